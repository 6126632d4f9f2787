"""Finds the line of the user's program behind a call or an exception."""

import functools
import linecache
import os
import sys
import sysconfig
import threading
import traceback
from types import FrameType

from pypilot._base.place import is_internal
from pypilot._trace.format import Place

_LINES_AROUND = 4
_LONGEST_LINE = 300
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep


def _is_installed(filename: str) -> bool:
    return "site-packages" in filename or "dist-packages" in filename


@functools.cache
def is_library(filename: str) -> bool:
    standard = filename.startswith((_STANDARD_LIBRARY, "<frozen ")) and not _is_installed(filename)
    return standard or is_internal(filename)


def users_frame(caller: FrameType) -> FrameType:
    """Return the program's innermost frame; for a thread of pypilot's own, the main thread's."""
    return (
        _outside_libraries(caller)
        or _outside_libraries(sys._current_frames().get(threading.main_thread().ident or 0))
        or caller
    )


def outside_packages(frame: FrameType) -> FrameType:
    """As `users_frame`, but it passes over installed packages too, if the program is not one."""
    own = (
        outer
        for outer, _ in traceback.walk_stack(frame)
        if not is_library(name := outer.f_code.co_filename) and not _is_installed(name)
    )
    return next(own, users_frame(frame))


def _outside_libraries(frame: FrameType | None) -> FrameType | None:
    while frame and is_library(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def place_of(frame: FrameType, line: int | None = None) -> Place:
    return _place(frame.f_code.co_filename, line or frame.f_lineno or 0)


def place_of_error(error: BaseException) -> Place:
    """Return the innermost line that the user wrote, or else that is not pypilot's or Python's."""
    steps = [
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not is_library(frame.f_code.co_filename)
    ]
    own = [(frame, line) for frame, line in steps if not _is_installed(frame.f_code.co_filename)]
    # An installed program's only line of its own is the script that starts it.
    return place_of(*(own if len(own) > 1 else steps)[-1]) if steps else Place()


def _place(filename: str, line: int) -> Place:
    first = max(1, line - _LINES_AROUND)
    source = linecache.getlines(filename)[first - 1 : line + _LINES_AROUND]
    return Place(filename, line, first, tuple(text.rstrip()[:_LONGEST_LINE] for text in source))
