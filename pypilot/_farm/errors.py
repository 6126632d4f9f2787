"""What a farm and its journal raise."""

import sys
from typing import Any

from pypilot._base.errors import PilotError


class TaskError(PilotError):
    """A task failed. Its own exception is the `__cause__`, where that could be brought back."""

    __module__ = "pypilot"

    input: tuple[Any, ...]
    """The task's positional arguments."""
    keywords: dict[str, Any]
    worker: str
    """The name of the process on which the last attempt failed."""
    outcome: str
    """One of "error", "crash", "timeout" and "memory"."""
    attempts: int
    traceback: str


def warn(text: str) -> None:
    print(f"pypilot: {text}", file=sys.stderr, flush=True)
