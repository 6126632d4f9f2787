"""The program of an isolated child. `isolation.py` starts it and is its only peer."""

import contextlib
import faulthandler
import os
import signal
import sys
from multiprocessing.connection import Connection

from pypilot._farm.runner import Runner

LINK_FILE = 3
STACK_FILE = 4
"""Where Python writes its stack on a crash, or on `STACK_SIGNAL`, which then ends the child."""
STACK_SIGNAL = signal.SIGTERM


def main() -> None:
    for file in (LINK_FILE, STACK_FILE):
        os.set_inheritable(file, False)
    faulthandler.enable(STACK_FILE)
    faulthandler.register(STACK_SIGNAL, STACK_FILE, chain=True)
    link = Connection(LINK_FILE)
    with contextlib.suppress(EOFError, ConnectionError):
        _serve(link)


def _serve(link: Connection) -> None:
    sys.argv[:], setup = link.recv()
    runner = Runner(setup, owns_interrupts=True)
    del setup
    _answer(link, (runner.broken, _cpu_so_far()))
    while True:
        if stocking := link.recv():
            parcels, forget, recipe = stocking
            runner.stock(parcels, forget)
            _answer(link, (runner.prepare(recipe), _cpu_so_far()))
        else:
            result, *rest = runner.run(recipe, link.recv_bytes())
            _answer(link, rest)
            # Pickling the result once more would take memory that the task is not charged for.
            link.send_bytes(result)
            del result


def _answer(link: Connection, answer: object) -> None:
    # What has been printed must not be lost if the next task is killed.
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()
    link.send(answer)


def _cpu_so_far() -> float:
    return sum(os.times()[:4])
