"""The program of an isolated child. `isolation.py` starts it and is its only peer."""

import contextlib
import faulthandler
import os
import signal
import sys
import time
from typing import Any

from pypilot._farm import early_warnings
from pypilot._farm.messages import Measured, Outcome
from pypilot._farm.pipes import ChildReply, Pipe
from pypilot._farm.runner import Runner
from pypilot._farm.slate import BEGUN, STARTED, Slate
from pypilot._pool.schedule import REPLY_BYTES
from pypilot._shipping.buffers import BufferCache
from pypilot._shipping.large import PICKLES

LINK_FILE = 3
STACK_FILE = 4
"""Where Python writes its stack on a crash, or on `STACK_SIGNAL`, which then ends the child."""
STACK_SIGNAL = signal.SIGTERM
SLATE_FILE = 5


def main() -> None:
    for file in (LINK_FILE, STACK_FILE):
        os.set_inheritable(file, False)
    slate = Slate(SLATE_FILE)
    os.close(SLATE_FILE)
    faulthandler.enable(STACK_FILE)
    faulthandler.register(STACK_SIGNAL, STACK_FILE, chain=True)
    # A task that has set no handler of its own goes on after an early warning.
    with early_warnings.passed_on(), contextlib.suppress(EOFError, ConnectionError):
        _serve(Pipe(LINK_FILE), slate)


def _serve(pipe: Pipe, slate: Slate) -> None:
    """Each request is a number, with a setup, an order, or a deadline and tasks."""
    cache = BufferCache(pipe.send, lambda: pipe.receive()[1])
    (number, (setup, grant)), sys.argv[:] = pipe.receive()
    cache.refresh(setup.initializer.addresses if setup.initializer else (), ())
    runner = Runner(setup, cache, pipe.send, is_child=True, grant=grant)
    recipe: Any = None
    try:
        _answer(pipe, ChildReply(number, _cpu_so_far()), runner.broken)
        while True:
            (number, request), body = pipe.receive()
            if type(request) is tuple:
                order, attempt, cores = request
                recipe = order.recipe or recipe
                cache.refresh(order.addresses, order.forget)
                failure = runner.prepare(order._replace(recipe=recipe), attempt, cores)
                _answer(pipe, ChildReply(number, _cpu_so_far()), failure)
                continue
            last = _run(runner, slate, body, request)
            result, *notes = last[0] if last and type(last[0]) is Measured else last or [None]
            _answer(pipe, ChildReply(number, 0.0, notes, bool(last)), result)
            del body, last, result
    finally:
        runner.close()


def _run(runner: Runner, slate: Slate, payloads: list[Any], deadline: float) -> list[Outcome]:
    """Put the outcomes on the slate. Return the last one instead, if no task is to follow it."""
    marks, clock, last = slate.marks, time.monotonic, len(payloads) - 1
    for place, payload in enumerate(payloads):
        outcome = runner.run(payload)
        runner.leave_if_forked()
        result = outcome.result if type(outcome) is Measured else outcome
        if place == last or (type(result) in PICKLES and len(result) > REPLY_BYTES):
            break
        _flush()
        marks[STARTED] = clock()
        if not slate.add(place, outcome):
            break
        marks[BEGUN] = place + 2
        if clock() > deadline:
            return []
    return [outcome]


def _answer(pipe: Pipe, answer: ChildReply, body: object) -> None:
    _flush()
    pipe.send(answer, body)


def _flush() -> None:
    """What has been printed must not be lost if the next task is killed."""
    for stream in (sys.stdout, sys.stderr):
        try:  # noqa: SIM105  # `suppress` costs more than a tiny task.
            stream.flush()
        except (OSError, ValueError, AttributeError):
            pass


def _cpu_so_far() -> float:
    return sum(os.times()[:4])
