"""Prints pypilot's own news on standard error."""

import contextlib
import os
import sys

PREFIX = "pypilot: "
WARNING = f"{PREFIX}warning: "


def say(news: str) -> None:
    write(f"{PREFIX}{news}\n")


def warn(news: str) -> None:
    """A warning is for a run whose answers are right."""
    write(f"{WARNING}{news}\n")


def write(text: str) -> None:
    """Write in one piece, so that the lines of several ranks do not mix."""
    # A closed terminal or a full disk is no reason to lose the job.
    with contextlib.suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(text)
        sys.stderr.flush()


def write_unbuffered(text: str, descriptor: int = 2) -> None:
    """Write past any redirection of `sys.stderr`, whose buffer an abort would lose."""
    remaining = text.encode(errors="backslashreplace")
    with contextlib.suppress(OSError):
        while remaining:
            remaining = remaining[os.write(descriptor, remaining) :]
