"""MAIN's record of one call, from its submission until its owner has the result."""

import contextlib
import pickle
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from itertools import accumulate, count, repeat
from typing import TYPE_CHECKING, Any, Protocol

from pypilot._farm.errors import TaskError
from pypilot._farm.input_text import Arguments, input_text
from pypilot._farm.messages import Payload, TaskFailure
from pypilot._farm.options import TaskKind
from pypilot._farm.unread import Failures
from pypilot._pool import tasks as pool
from pypilot._shipping.buffers import Buffer
from pypilot._shipping.routines import Routine

if TYPE_CHECKING:
    from pypilot._farm.keys import Call
    from pypilot._shipping.identity import Fingerprint


class Owner(Protocol):
    """A future or a map, as the dispatcher's thread sees it."""

    failures: Failures
    kind: TaskKind

    def claim(self) -> bool:
        """Mark a task as running, unless it has been cancelled. It may be asked again."""

    def unclaim(self) -> None:
        """Note that a claimed task has come back without having begun."""

    def holds_back(self, task: "Task") -> bool:
        """Say whether a task must wait until the program has read earlier results."""

    def deliver(self, tasks: list["Task"]) -> None: ...

    def cancel(self) -> bool: ...

    def is_cancelled(self) -> bool: ...


class Task(pool.Task):
    # Most fields are set only when they are needed, so that a task is made sooner.
    buffers: Sequence[Buffer] = ()
    awaited: "Future[Callable[[], None]] | None" = None
    """Done when the futures among its arguments are. Its result is what completes the task."""
    stream: str | None = None
    """In a farm with a seed, what its random numbers are made from."""
    identity = ""
    """If it may use a team, its function and input, to which its checkpoints belong."""
    submission = 0
    """In a farm with a seed, which of the program's calls of `submit` and `map` made it."""
    arrival = 0
    """Its place in the order in which tasks began to wait for a worker."""
    key: str
    entry: "Call"
    """What a journal needs to know of it."""
    old: "Fingerprint"
    """How a journal of version 1 knows it."""
    position: int
    names: tuple[str, ...] = ()
    """With a journal, the strings in its arguments that may name files."""

    value: Any
    error: BaseException | None = None
    result_bytes = 0
    done = False
    neighbours: Sequence[Arguments] = ()
    """The calls of its function just before and after it."""

    def __init__(
        self,
        owner: Owner,
        index: int,
        args: tuple[Any, ...],
        payload: Payload = (),
        routine: Routine = None,  # type: ignore[assignment]  # unless it has failed on MAIN
        size: int = 0,
        keywords: dict[str, Any] | None = None,
    ) -> None:
        """`size` is about how many bytes its payload takes."""
        self.owner, self.index, self.args = owner, index, args
        self.payload, self.routine, self.size = payload, routine, size
        self.keywords = keywords

    @property
    def kind(self) -> TaskKind:  # type: ignore[override]
        return self.owner.kind

    def call(self, name: str) -> str:
        return f"{name}({self.input()})"

    def input(self) -> str:
        return input_text((self.args, self.keywords), self.neighbours)

    def fail(
        self,
        name: str,
        failure: TaskFailure,
        worker: str,
        cause: BaseException | None = None,
        attempts: int = 0,
    ) -> None:
        tries = f", the last of {attempts} attempts" if attempts > 1 else ""
        headline = f"task {self.call(name)} failed on {worker}{tries}: {failure.summary}"
        error = TaskError(f"{headline}\n{failure.traceback}".rstrip())
        error.input, error.keywords = self.args, self.keywords or {}
        error.worker, error.attempts = worker, attempts
        error.outcome, error.traceback = failure.outcome, failure.traceback
        error.__cause__ = cause
        if failure.cause is not None:
            with contextlib.suppress(Exception, SystemExit):
                error.__cause__ = pickle.loads(failure.cause)
        self.error = error
        self.result_bytes = self.size  # since the error holds the input


class Series(Task):
    """Many calls of a map whose arguments are small, so that tiny tasks need no record each.

    Its `rows` are their arguments, and its `value` their results. It is cut in two if it is too
    long for a batch, and split into single tasks unless all its calls succeed in one reply.
    """

    def __init__(
        self,
        owner: Owner,
        index: int,
        rows: list[Any],
        payloads: list[Payload],
        routine: Routine,
        each: int,
    ) -> None:
        """`each` is about how many bytes a payload takes."""
        super().__init__(owner, index, (), (), routine, each * len(rows))
        self.rows, self.payloads, self.calls, self._each = rows, payloads, len(rows), each
        self.parts: list[Task] = []
        self._uncut = rows, index

    def input(self) -> str:
        return input_text((self.rows[0], None))

    def cut(self, calls: int) -> list[Task]:
        """Return the first so many calls, and the rest."""
        self.parts = [self._part(0, calls), self._part(calls, self.calls)]
        return self.parts

    def split(self) -> list[Task]:
        owner, routine, size = repeat(self.owner), repeat(self.routine), repeat(self._each)
        parts = list(map(Task, owner, count(self.index), self.rows, self.payloads, routine, size))
        uncut, first = self._uncut
        for at, part in enumerate(parts, self.index - first):
            part.arrival = self.arrival
            part.neighbours = [(row, None) for row in uncut[at - 1 : at] + uncut[at + 1 : at + 2]]
        self.parts = parts
        return parts

    def _part(self, start: int, stop: int) -> Task:
        rows, payloads = self.rows[start:stop], self.payloads[start:stop]
        part = Series(self.owner, self.index + start, rows, payloads, self.routine, self._each)
        part.arrival, part._uncut = self.arrival, self._uncut
        return part if part.calls > 1 else part.split()[0]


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
    """Tasks in the order in which they were submitted, less those that their owners hold back."""

    def __init__(self) -> None:
        super().__init__()
        self.held: list[Task] = []
        self.is_passed_over = False

    def skip_held(self) -> None:
        while self and self[0].owner.holds_back(self[0]):
            self.held.append(self.popleft())

    def release(self) -> None:
        """Consider the held tasks again."""
        self.extendleft(reversed(self.held))
        self.held.clear()

    def drain(self) -> list[Task]:
        self.release()
        return [self.popleft() for _ in range(len(self))]


def take_first(tasks: deque[Task], sizes: list[int], room: int) -> list[Task]:
    """Take a task for each of the sizes, until one has used up the room."""
    last = bisect_left(list(accumulate(sizes)), room)
    return [tasks.popleft() for _ in sizes[: last + 1]]
