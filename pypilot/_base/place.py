"""Finds the line of the user's program that called pypilot."""

import os
import sys
from types import FrameType

# In a traceback, compiled modules give their paths from the top of the source tree.
_OWN_FILES = (os.path.dirname(os.path.dirname(__file__)) + os.sep, "pypilot/_")


def is_internal(filename: str) -> bool:
    return filename.startswith(_OWN_FILES)


def user_place(frame: FrameType | None = None) -> str:
    """Return `file:line` of the innermost frame outside pypilot."""
    frame = frame or sys._getframe()
    while frame.f_back and is_internal(frame.f_code.co_filename):
        frame = frame.f_back
    return f"{shortened(frame.f_code.co_filename)}:{frame.f_lineno}"


def shortened(path: str) -> str:
    try:
        return path.removeprefix(os.getcwd() + os.sep)
    except OSError:
        return path
