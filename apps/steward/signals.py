"""SIGTERM and Ctrl-C, which ask a run to stop as it would for `--max-time`.

A launcher or a batch system signals every rank, so each keeps its own note of it.
"""

import contextlib
import signal
from collections.abc import Iterator

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_received: list[int] = []
_at_once: list[bool] = []


class Stopped(BaseException):
    """A signal came while no task was running."""


def end_quietly() -> None:
    """Have SIGTERM end this process without pypilot's dump of its stack, until `listen`."""
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def listen() -> None:
    for number in _SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _note)


def received() -> int:
    """Return the signal that this process got, or 0."""
    return _received[0] if _received else 0


@contextlib.contextmanager
def stopping_at_once() -> Iterator[None]:
    """Raise `Stopped` in the block as soon as a signal comes, or has come."""
    _at_once.append(True)
    try:
        if _received:
            raise Stopped
        yield
    finally:
        _at_once.clear()


def _note(number: int, _frame: object) -> None:
    _received.append(number)
    # A batch system and its launcher may both send SIGTERM, so only a second Ctrl-C is fatal.
    if number == signal.SIGINT:
        signal.signal(number, signal.SIG_DFL)
    if _at_once:
        _at_once.clear()
        raise Stopped
