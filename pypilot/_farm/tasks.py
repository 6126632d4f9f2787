"""MAIN's record of one call, from its submission until its owner has the result."""

import contextlib
import pickle
import reprlib
from typing import Any, Protocol

from pypilot._farm.errors import TaskError
from pypilot._farm.messages import Failure
from pypilot._farm.packing import Routine

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 200
_BRIEF.maxlist = _BRIEF.maxtuple = _BRIEF.maxdict = _BRIEF.maxset = 12
_BRIEF.maxlevel = 3
_LONGEST_CALL = 1000


class Owner(Protocol):
    """A future or a map, as the dispatcher's thread sees it."""

    def claim(self) -> bool:
        """Mark a task as running, unless it has been cancelled. It may be asked again."""

    def holds_back(self, task: "Task") -> bool:
        """Say whether a task must wait until the program has read earlier results."""

    def deliver(self, tasks: list["Task"]) -> None: ...

    def cancel(self) -> bool: ...

    def cancelled(self) -> bool: ...


class Task:
    # Most tasks never change these, and a task that sets less is made sooner.
    keywords: dict[str, Any] | None = None
    error: BaseException | None = None
    done = False
    result_bytes = 0
    failures = 0
    avoids: frozenset[int] = frozenset()
    retry_since = 0.0
    key = stamp = ""

    routine: Routine
    value: Any

    def __init__(self, owner: Owner, index: int, args: tuple[Any, ...]) -> None:
        self.owner = owner
        self.index = index
        self.args = args
        self.payload = b""

    def call(self, name: str) -> str:
        words = [_brief(value) for value in self.args]
        words += [f"{key}={_brief(value)}" for key, value in (self.keywords or {}).items()]
        text = ", ".join(words)
        return f"{name}({text[:_LONGEST_CALL]}{'...' * (len(text) > _LONGEST_CALL)})"

    def fail(
        self, name: str, failure: Failure, worker: str, cause: BaseException | None = None
    ) -> None:
        tries = f", the last of {self.failures} attempts" if self.failures > 1 else ""
        headline = f"task {self.call(name)} failed on {worker}{tries}: {failure.summary}"
        error = TaskError(f"{headline}\n{failure.traceback}".rstrip())
        error.input, error.keywords = self.args, self.keywords or {}
        error.worker, error.attempts = worker, self.failures
        error.outcome, error.traceback = failure.outcome, failure.traceback
        error.__cause__ = cause
        if failure.cause is not None:
            with contextlib.suppress(Exception, SystemExit):
                error.__cause__ = pickle.loads(failure.cause)
        self.error = error


def _brief(value: object) -> str:
    try:
        return " ".join(line.strip() for line in _BRIEF.repr(value).splitlines())
    except (Exception, SystemExit):
        return f"<{type(value).__name__}>"
