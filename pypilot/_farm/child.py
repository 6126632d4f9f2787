"""The program of an isolated child. `isolation.py` starts it and is its only peer."""

import contextlib
import faulthandler
import os
import signal
import sys
from typing import Any

from pypilot._farm import early_warnings
from pypilot._farm.messages import Measured
from pypilot._farm.pipes import Answer, Pipe
from pypilot._farm.runner import Runner
from pypilot._shipping.buffers import BufferCache

LINK_FILE = 3
STACK_FILE = 4
"""Where Python writes its stack on a crash, or on `STACK_SIGNAL`, which then ends the child."""
STACK_SIGNAL = signal.SIGTERM


def main() -> None:
    for file in (LINK_FILE, STACK_FILE):
        os.set_inheritable(file, False)
    faulthandler.enable(STACK_FILE)
    faulthandler.register(STACK_SIGNAL, STACK_FILE, chain=True)
    # A task that has set no handler of its own goes on after an early warning.
    with early_warnings.passed_on(), contextlib.suppress(EOFError, ConnectionError):
        _serve(Pipe(LINK_FILE))


def _serve(pipe: Pipe) -> None:
    """Each request is a number, with a setup, a batch to get ready for, or a task's payload."""
    cache = BufferCache(pipe.send, lambda: pipe.receive()[1])
    (number, setup), sys.argv[:] = pipe.receive()
    cache.stock(setup.initializer.addresses if setup.initializer else (), ())
    runner = Runner(setup, cache, pipe.send, is_child=True)
    recipe: Any = None
    try:
        _answer(pipe, Answer(number, _cpu_so_far()), runner.broken)
        while True:
            (number, batch), payload = pipe.receive()
            if batch:
                recipe = batch.recipe or recipe
                cache.stock(batch.addresses, batch.forget)
                failure = runner.prepare(batch, recipe)
                _answer(pipe, Answer(number, _cpu_so_far()), failure)
                continue
            outcome = runner.run(payload)
            runner.leave_if_forked()
            result, *notes = outcome if type(outcome) is Measured else (outcome,)
            _answer(pipe, Answer(number, 0.0, notes), result)
            del payload, outcome, result
    finally:
        runner.close()


def _answer(pipe: Pipe, answer: Answer, body: object) -> None:
    # What has been printed must not be lost if the next task is killed.
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()
    pipe.send(answer, body)


def _cpu_so_far() -> float:
    return sum(os.times()[:4])
