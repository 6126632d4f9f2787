"""Prints reports and warnings, in which text from users' files stays text."""

import os
import sys
from collections.abc import Iterable

from pypilot_apps.common.errors import InputError
from pypilot_apps.common.text import tell

_BROKEN_PIPE = 141


def warn(message: str) -> None:
    tell("condor-report", f"warning: {message}")


def emit(parts: Iterable[str]) -> None:
    """Write UTF-8 whatever the locale, since cron's is often ASCII."""
    if sys.stdout is None:
        raise InputError("the report could not be written: standard output is closed")
    try:
        sys.stdout.buffer.writelines(part.encode() for part in parts)
        sys.stdout.buffer.flush()
    except OSError as error:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(_BROKEN_PIPE)
        raise InputError(f"the report could not be written: {error.strerror}") from None
