"""`Farm.map`: reads its input a little ahead of its results, and gives them back.

The input is read by the thread that reads the results, never by the dispatcher. So it may be a
database cursor or another map, and a slow one holds up no other task.

Memory is bounded at both ends. Input is read while the window has room, in tasks and in bytes.
Results cannot be sized beforehand, so tasks are held back while many bytes of them are unread.
"""

import math
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import CancelledError
from itertools import islice, takewhile
from operator import attrgetter
from typing import Any, Generic, NamedTuple, Self, TypeVar

from pypilot._base.errors import PilotError
from pypilot._base.stderr import say
from pypilot._farm import reentry
from pypilot._farm.dispatcher import Dispatcher
from pypilot._farm.intake import Intake
from pypilot._farm.options import TaskKind
from pypilot._farm.tasks import Series, Task, calls_in, take_first
from pypilot._farm.unread import Failures
from pypilot._pool.schedule import MOST_TASKS
from pypilot._shipping.plain import Copier

_Result = TypeVar("_Result")

_LEAST_WINDOW = 512
_BATCHES_AHEAD = 3
# How far the others may get ahead of a slow task whose result is the next to be given.
_OVERTAKING = 20_000
_INPUT_BYTES = 2**25
_RESULT_BYTES = 2**25
_HANDFUL = MOST_TASKS
_SLICE_SECONDS = 0.005
_PRIMING_SECONDS = 0.1
_QUIET_SECONDS = 10.0


class Calls(NamedTuple):
    """A map's input."""

    rows: Iterator[tuple[Any, ...]]
    length: int | None

    @classmethod
    def of_columns(cls, columns: tuple[Iterable[Any], ...]) -> "Calls":
        lengths = [len(items) for items in columns if isinstance(items, Sized)]
        length = min(lengths, default=0) if len(lengths) == len(columns) else None
        return cls(zip(*columns, strict=False), length)

    @classmethod
    def of_rows(cls, rows: Iterable[Iterable[Any]]) -> "Calls":
        return cls(map(tuple, rows), len(rows) if isinstance(rows, Sized) else None)


class Map:
    def __init__(
        self,
        intake: Intake,
        kind: TaskKind,
        calls: Calls,
        dispatcher: Dispatcher,
        workers: int,
        *,
        timeout: float | None,
        buffersize: int | None,
        unordered: bool,
        retire: Callable[["Map"], None],
    ) -> None:
        self._intake, self._dispatcher, self._workers = intake, dispatcher, workers
        self._deadline = math.inf if timeout is None else time.monotonic() + timeout
        self._buffersize = buffersize or math.inf
        self._retire, self.failures, self.kind = retire, Failures(), kind
        self._new_task = reentry.exclusive(intake.task)
        self._small_payload = reentry.exclusive(intake.small_payload)
        self._input, self._length = calls
        self._unordered = unordered
        self._input_error: Exception | None = None
        self._exhausted = self._cancelled = self._holding = self._is_feeding = False
        # Tasks join it when they are made, or in an unordered map when they have finished.
        self._window: deque[Task] = deque()
        self._reading = threading.RLock()
        self._changed = threading.Condition()
        # Each count is written by one thread: these by the reader, and those by the dispatcher.
        self._fed = self._taken = self._fed_bytes = self._taken_bytes = 0
        self._finished = self._finished_bytes = self._result_bytes = 0

    def start(self) -> "Results[Any]":
        """Set the first tasks going, so that they run while the program does something else."""
        results = Results[Any](self)
        self._results = weakref.ref(results)
        self._intake.note_input(is_unread=True)
        self._dispatcher.expect(self._length or 0, endless=self._length is None)
        until = time.monotonic() + _PRIMING_SECONDS
        most = self._span() if self._length is None else self._overtaking()
        while self._feed(most - self._fed):
            if time.monotonic() > until and self._length is None and self._fed > self._workers:
                break
        return results

    def unread_input(self) -> int | None:
        if self._exhausted or self._cancelled:
            return 0
        return None if self._length is None else max(0, self._length - self._fed)

    def claim(self) -> bool:
        return not self._cancelled

    def unclaim(self) -> None:
        """A map can be cancelled at any time."""

    def cancel(self) -> bool:
        self.failures.dismiss()
        with self._changed:
            self._cancelled = True
            self._changed.notify_all()
        self._dispatcher.release()
        self._retire(self)
        return True

    def is_cancelled(self) -> bool:
        return self._cancelled

    def holds_back(self, task: Task) -> bool:
        with self._changed:
            held = self._is_full() and task.index > self._taken and not self._cancelled
            self._holding |= held
        return held

    def deliver(self, tasks: list[Task]) -> None:
        with self._changed:
            sizes = result_sizes = 0
            for task in tasks:
                sizes += task.size
                result_sizes += task.result_bytes
                task.payload = task.args = task.buffers = task.neighbours = ()
                task.done = True
            if self._unordered:
                self._window.extend(tasks)
            self._finished_bytes += sizes
            self._result_bytes += result_sizes
            self._finished += calls_in(tasks)
            self._changed.notify_all()

    def fill(self, ready: deque[Task]) -> None:
        """Wait for the next tasks, if any are left. The lock keeps `finish` from overtaking."""
        with self._reading:
            if not ready:
                ready.extend(self._take(self._deadline))
            if not ready and self._input_error:
                error, self._input_error = self._input_error, None
                self._retire(self)
                raise error
            if self._exhausted and not (self._untaken() or self._input_error):
                self._retire(self)

    def finish(self) -> Exception | None:
        """Run all that is left, and return the input's error if there was one.

        Results are kept if the program can still ask for them.
        """
        tell_at = time.monotonic() + _QUIET_SECONDS
        with self._reading:
            while not self._cancelled and (tasks := self._take(math.inf)):
                if results := self._results():
                    results._ready.extend(tasks)
                del results
                if time.monotonic() > tell_at and self.unread_input() is None:
                    tell_at = math.inf
                    say(
                        f"the farm is finishing a map of {self._intake.name}. If its input has "
                        "no end, call close() on its results before leaving the farm."
                    )
        self._retire(self)
        return self._input_error

    def _take(self, deadline: float) -> list[Task]:
        reentry.refuse()
        if self._is_feeding:
            raise PilotError(
                "a map was read or finished while it was reading its input\n"
                "Do that from the program itself, and not from the input or a signal handler."
            )
        window = self._window
        while True:
            finished = self._finished
            while window and type(series := window[0]) is Series and series.parts:
                window.popleft()
                window.extendleft(reversed(series.parts))
            if window and window[0].done:
                tasks = self._take_finished()
                if self._untaken() < self._span() / 2 or self._fed - finished <= self._workers:
                    self._feed(self._span() - self._untaken())
                return tasks
            if self._exhausted and not self._untaken():
                return []
            if self._cancelled:
                raise CancelledError
            if time.monotonic() >= deadline:
                self.cancel()
                raise TimeoutError
            self._release()
            room = min(self._span() - (self._fed - finished), self._overtaking() - self._untaken())
            if not self._feed(room) and self._untaken():
                self._dispatcher.refuse_endless_wait("read the results of a map")
                with self._changed:
                    if self._finished == finished and not self._cancelled:
                        self._changed.wait(min(deadline - time.monotonic(), threading.TIMEOUT_MAX))

    @reentry.guarded
    def _take_finished(self) -> list[Task]:
        with self._changed:
            finished = takewhile(attrgetter("done"), islice(self._window, _HANDFUL))
            sizes = [task.result_bytes for task in finished]
        tasks = take_first(self._window, sizes, _RESULT_BYTES // 4)
        self._taken += calls_in(tasks)
        self._taken_bytes += sum(sizes[: len(tasks)])
        if not self._is_full():
            self._release()
        return tasks

    def _untaken(self) -> int:
        return self._fed - self._taken

    def _is_full(self) -> bool:
        unread = self._finished - self._taken
        return self._result_bytes - self._taken_bytes > _RESULT_BYTES and unread > 4 * self._workers

    def _release(self) -> None:
        with self._changed:
            holding, self._holding = self._holding, False
        if holding:
            self._dispatcher.release()

    def _span(self) -> int:
        """Return how many unfinished tasks keep every worker busy."""
        batch = self._dispatcher.batch_size(self._intake.name)
        return max(_LEAST_WINDOW, _BATCHES_AHEAD * self._workers * batch)

    def _overtaking(self) -> int:
        return max(_OVERTAKING, 2 * self._span(), 100 * self._workers)

    def _feed(self, room: int) -> bool:
        """Read input for a moment, if there is room. Say whether any was read."""
        room = int(min(room, _HANDFUL, self._buffersize - self._untaken()))
        byte_room = _INPUT_BYTES - (self._fed_bytes - self._finished_bytes)
        starving = self._fed - self._finished < 2 * self._workers
        if self._exhausted or self._cancelled or room <= 0 or (byte_room <= 0 and not starving):
            return False
        self._dispatcher.refuse_forked_child()
        new_task, clock, copier = self._new_task, time.monotonic, Copier()
        until = clock() + _SLICE_SECONDS
        rows: list[tuple[Any, ...]] = []
        pickles: list[bytes] = []
        tasks: list[Task] = []
        size, is_plain = 0, self._intake.is_plain
        try:
            self._is_feeding = True
            rest: Iterator[tuple[Any, ...]] | None = islice(self._input, room)
            if rest and is_plain:
                rest = copier.copy_rows(rest, rows, until)
            for args in rest or ():
                if is_plain and not tasks and (pickled := self._small_payload(args)):
                    rows.append(args)
                    pickles.append(pickled)
                else:
                    tasks.append(new_task(self, self._fed + len(rows) + len(tasks), args, None))
                    size += tasks[-1].size
                if size >= byte_room or clock() > until:
                    break
            else:
                self._exhausted = rest is not None and len(rows) + len(tasks) < room
        except Exception as error:
            self._input_error, self._exhausted = error, True
        finally:
            payloads = [*rows[: len(rows) - len(pickles)], *pickles] if pickles else rows
            self._post(rows, payloads, copier.rows_size + sum(map(len, pickles)), tasks)
        return bool(rows or tasks)

    @reentry.guarded
    def _post(self, rows: list[Any], payloads: list[Any], size: int, tasks: list[Task]) -> None:
        self._is_feeding = False
        if self._exhausted:
            self._intake.note_input(is_unread=False)
        if self._length is None:
            self._dispatcher.expect(len(rows) + len(tasks), endless=-self._exhausted)
        if rows:
            each = size // len(rows)
            tasks = self._intake.tasks_of_rows(self, self._fed, rows, payloads, each) + tasks
        if tasks:
            calls = calls_in(tasks)
            self._dispatcher.post(tasks, calls)
            if not self._unordered:
                self._window.extend(tasks)
            self._fed += calls
            self._fed_bytes += sum([task.size for task in tasks])


class Results(Generic[_Result]):
    """The results of a map. After a task's error, `next` goes on with the next task."""

    def __init__(self, source: Map) -> None:
        self._map = source
        self._ready: deque[Task] = deque()
        self._values: Iterator[_Result] = iter(())
        self._closed = False

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> _Result:
        for value in self._values:
            return value
        ready = self._ready
        if not ready:
            if not self._closed:
                self._map.fill(ready)
            if not ready:
                raise StopIteration
        task = ready.popleft()
        if task.error:
            self._map.failures.dismiss()
            raise task.error
        if type(task) is Series:
            self._values = iter(task.value)
            return next(self)
        return task.value  # type: ignore[no-any-return]

    def close(self) -> None:
        """Give up the tasks that have not begun, and read no more input."""
        self._closed = True
        self._ready.clear()
        self._values = iter(())
        self._map.cancel()
