"""MAIN's record of one call, from its submission until its owner has the result."""

import contextlib
import pickle
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import accumulate, count, repeat
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from pypilot._farm.errors import TaskError
from pypilot._farm.input_text import Arguments, input_text
from pypilot._farm.messages import Failure, Payload
from pypilot._farm.unread import Failures
from pypilot._shipping.buffers import Buffer
from pypilot._shipping.routines import Routine

if TYPE_CHECKING:
    from pypilot._farm.keys import Call
    from pypilot._shipping.identity import Fingerprint

NUMBER_BYTES = 16


class Owner(Protocol):
    """A future or a map, as the dispatcher's thread sees it."""

    failures: Failures

    def claim(self) -> bool:
        """Mark a task as running, unless it has been cancelled. It may be asked again."""

    def unclaim(self) -> None:
        """Note that a claimed task has come back without having begun."""

    def holds_back(self, task: "Task") -> bool:
        """Say whether a task must wait until the program has read earlier results."""

    def deliver(self, tasks: list["Task"]) -> None: ...

    def cancel(self) -> bool: ...

    def is_cancelled(self) -> bool: ...


@dataclass(eq=False, repr=False, slots=True)
class Task:
    calls: ClassVar[int] = 1

    owner: Owner
    index: int
    args: tuple[Any, ...]
    payload: Payload = ()
    routine: Routine = None  # type: ignore[assignment]  # unless it has failed on MAIN
    size: int = 0
    """About how many bytes its payload takes."""
    keywords: dict[str, Any] | None = None
    buffers: Sequence[Buffer] = ()
    awaited: "Future[Callable[[], None]] | None" = None
    """Done when the futures among its arguments are. Its result is what completes the task."""
    stream: str | None = None
    """In a farm with a seed, what its random numbers are made from."""
    turn: int = 0
    """In such a farm, which of the program's calls of `submit` and `map` made it."""
    # Fields without a value are set only when they are needed, so that a task is made sooner.
    key: str = field(init=False)
    entry: "Call" = field(init=False)
    """What a journal needs to know of it."""
    old: "Fingerprint" = field(init=False)
    """How a journal of version 1 knows it."""
    position: int = field(init=False)
    names: tuple[str, ...] = ()
    """With a journal, the strings in its arguments that may name files."""

    name: str = ""
    """Of its function, once it has failed."""
    failures: int = 0
    avoids: frozenset[int] = frozenset()
    retry_since: float = field(init=False)

    value: Any = field(init=False)
    error: BaseException | None = None
    result_bytes: int = 0
    done: bool = False
    neighbours: Sequence[Arguments] = ()
    """The calls of its function just before and after it."""

    def call(self, name: str) -> str:
        return f"{name}({self.input()})"

    def input(self) -> str:
        return input_text((self.args, self.keywords), self.neighbours)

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
        self.name, self.error = name, error
        self.result_bytes = self.size  # since the error holds the input


class Series(Task):
    """Many calls of a map whose arguments are numbers, so that tiny tasks need no record each.

    It is split into plain tasks as soon as its calls do not all share one batch, and one reply of
    numbers. Until then its `rows` are their arguments, and its `value` their results.
    """

    def __init__(self, owner: Owner, index: int, rows: list[Any], routine: Routine) -> None:
        super().__init__(owner, index, (), (), routine, NUMBER_BYTES * len(rows))
        self.rows, self.calls = rows, len(rows)  # type: ignore[misc]
        self.parts: list[Task] = []

    def split(self) -> list[Task]:
        rows, routine, size = self.rows, repeat(self.routine), repeat(self.size // self.calls)
        self.parts = list(
            map(Task, repeat(self.owner), count(self.index), rows, rows, routine, size)
        )
        return self.parts


class Neighbours:
    """Tells each task of the calls next to it. It keeps only the latest of each function."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[Arguments, list[Arguments]]] = {}

    def introduce(self, tasks: list[Task]) -> None:
        for task in tasks:
            if task.routine and (task.args or task.keywords):
                own: Arguments = task.args, task.keywords
                task.neighbours = neighbours = []
                if before := self._latest.get(task.routine.name):
                    neighbours.append(before[0])
                    before[1].append(own)
                self._latest[task.routine.name] = own, neighbours

    def clear(self) -> None:
        self._latest.clear()


def calls_in(tasks: Iterable[Task]) -> int:
    return sum([task.calls for task in tasks])


class Backlog(deque[Task]):
    """Tasks in the order of their turns, less those that their owners hold back."""

    def __init__(self) -> None:
        super().__init__()
        self._held: list[Task] = []

    def skip_held(self) -> None:
        while self and self[0].owner.holds_back(self[0]):
            self._held.append(self.popleft())

    def release(self) -> None:
        """Consider the held tasks again."""
        self.extendleft(reversed(self._held))
        self._held.clear()

    def drain(self) -> list[Task]:
        self.release()
        return [self.popleft() for _ in range(len(self))]


def take_first(tasks: deque[Task], sizes: list[int], room: int) -> list[Task]:
    """Take a task for each of the sizes, until one has used up the room."""
    last = bisect_left(list(accumulate(sizes)), room)
    return [tasks.popleft() for _ in sizes[: last + 1]]
