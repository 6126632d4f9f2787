"""Passes on SIGUSR1 and SIGUSR2, which schedulers send before the time limit, to isolated tasks.

A scheduler signals every rank. So MAIN must outlive the signal too, or the job would end before
any task had saved its work.
"""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

_SIGNALS = [getattr(signal, name) for name in ("SIGUSR1", "SIGUSR2") if hasattr(signal, name)]

children: set[Callable[[int], None]] = set()
"""What signals each child of this process that is ready for it."""


@contextlib.contextmanager
def passed_on() -> Iterator[None]:
    """The program's own handlers still run."""
    before: dict[int, Any] = {}

    def pass_on(number: int, frame: FrameType | None) -> None:
        for send_signal in list(children):
            send_signal(number)
        if callable(before.get(number)):
            before[number](number, frame)

    if threading.current_thread() is threading.main_thread():
        for number in _SIGNALS:
            if signal.getsignal(number) is not None:  # which stands for a handler of C's
                before[number] = signal.signal(number, pass_on)
    try:
        yield
    finally:
        for number, handler in before.items():
            if signal.getsignal(number) is pass_on:
                signal.signal(number, handler)
