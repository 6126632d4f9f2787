"""What a farm and its journal raise."""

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
    """One of "error", "crash", "timeout", "memory" and "stopped"."""
    attempts: int
    traceback: str


def own_error(error: BaseException) -> BaseException:
    """Return a task's own exception with the `TaskError` as its cause, if it can stand in."""
    own = error.__cause__
    if not isinstance(error, TaskError) or not isinstance(own, Exception):
        return error  # A SystemExit would end MAIN's program as if all were well.
    # StopIteration would end a loop over results, and a future ignores an error that is false.
    if isinstance(own, StopIteration) or not own:
        return error
    error.__cause__, own.__cause__ = None, error
    return own
