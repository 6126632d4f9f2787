"""Lets a trace tell a program that has exited from one that was killed after its job.

MAIN keeps its file of entries locked for as long as it lives, and adds a last entry as it exits.
"""

import atexit
import contextlib
import json
import os
from pathlib import Path
from time import perf_counter_ns as clock

from pypilot._trace.record.locks import hold_while_alive

# The descriptor of the latest trace's entries, by the process that opened it and not its forks.
_followed: dict[int, int] = {}


def enter_exit_in(path: Path) -> bool:
    """Return whether the entry will be written. An earlier trace is followed no further."""
    _enter_exit()
    with contextlib.suppress(OSError):
        _followed[os.getpid()] = descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)
        hold_while_alive(descriptor, True)
    return os.getpid() in _followed


@atexit.register
def _enter_exit() -> None:
    if (descriptor := _followed.pop(os.getpid(), None)) is not None:
        with contextlib.suppress(OSError), open(descriptor, "wb") as file:
            file.write(json.dumps({"type": "left", "time": clock()}).encode() + b"\n")
