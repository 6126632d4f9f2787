"""MAIN's record of one call, from its submission until its owner has the result."""

import contextlib
import pickle
import reprlib
from dataclasses import dataclass, field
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


@dataclass(eq=False, slots=True)
class Task:
    owner: Owner
    index: int
    args: tuple[Any, ...]
    keywords: dict[str, Any] | None = None
    payload: bytes = b""
    routine: Routine = field(init=False)
    key: str = ""
    stamp: str = ""

    failures: int = 0
    avoids: frozenset[int] = frozenset()
    retry_since: float = 0.0

    value: Any = None
    error: BaseException | None = None
    result_bytes: int = 0
    done: bool = False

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
