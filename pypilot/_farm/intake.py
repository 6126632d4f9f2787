"""Makes tasks of the program's calls, on the program's own thread and at the time of the call."""

import copy
import itertools
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pypilot._farm import futures
from pypilot._farm.keys import Keys
from pypilot._farm.messages import Payload
from pypilot._farm.runner import describe
from pypilot._farm.tasks import Owner, Series, Task
from pypilot._farm.version_1 import Version1
from pypilot._shipping import functions, identity, sharing
from pypilot._shipping.buffers import LARGE_BYTES
from pypilot._shipping.functions import NUMBERS
from pypilot._shipping.large import Pickle
from pypilot._shipping.packed import Token
from pypilot._shipping.packing import Packed, Packer
from pypilot._shipping.plain import Copier
from pypilot._shipping.references import Edges
from pypilot._shipping.routines import Routine, Routines, file_names
from pypilot._shipping.survey import plain_digest, survey

_NUMBER_BYTES = 16
_SHORTEST_SERIES = 32
_LARGEST_IN_SERIES = 1024
_LONGEST_PLAIN_TEXT = 4096
_INPUT = "while pickling its input"


@dataclass
class SubmitContext:
    """What the intakes of one farm share."""

    packer: Packer
    routines: Routines
    seed: int | None
    is_traced: bool
    keys: Keys | None
    """None without a journal."""
    version_1: Version1 | None
    has_teams: bool
    large_arguments: dict[object, tuple[object, bool | None]] = field(default_factory=dict)
    """The arguments of the latest large call, and whether each is large, once that is known."""

    submissions: Iterator[int] = field(default_factory=itertools.count)
    unread_submissions: set[int] = field(default_factory=set)
    """Those of the maps that have not come to the end of their input."""

    def clear(self) -> None:
        """Let go of all that was kept for later calls, since the program may keep its farm."""
        self.packer.clear()
        self.routines.clear()
        self.large_arguments = {}


class Intake:
    """Takes calls of one function. A call that cannot be pickled becomes a task that has failed."""

    def __init__(self, function: Callable[..., Any], calls: SubmitContext) -> None:
        self.name, self._calls = functions.name_of(function), calls
        self._submission = next(calls.submissions)
        self._unsendable: BaseException | None = None
        self._is_plain = calls.seed is None and calls.keys is None and not calls.is_traced
        self._handle: Any = self
        self._had_small_payload = False
        # What the latest pickled arguments reached, and so the routine does.
        self._covered: Edges = {}
        self._function = function
        try:
            self._routine = calls.routines.of(self.name, function)
        except (Exception, SystemExit) as error:
            self._unsendable, self._is_plain = error, False

    @property
    def is_plain(self) -> bool:
        """Whether a task needs nothing but its arguments."""
        return self._is_plain and not self._has_team(self._routine)

    def task(
        self, owner: Owner, index: int, args: tuple[Any, ...], keywords: dict[str, Any] | None
    ) -> Task:
        task = Task(owner, index, args, keywords=keywords)
        if self._unsendable is not None:
            self._fail(task, self._unsendable, "while pickling its function")
            return task
        try:
            packed = self._load(task)
            if packed and packed.futures:
                task.awaited = _Awaited(self, task, packed.futures).ready
            if self._calls.seed is not None:
                task.stream = identity.of_values(self._calls.seed, self.name, keywords, *args).hex()
                task.submission = self._submission
            if not task.awaited:
                self._identify(task)
        except (Exception, SystemExit) as error:
            self._fail(task, error, _INPUT)
        return task

    def note_input(self, *, is_unread: bool) -> None:
        submissions = self._calls.unread_submissions
        (submissions.add if is_unread else submissions.discard)(self._submission)

    def small_payload(self, args: tuple[Any, ...]) -> bytes | None:
        """Return a call's pickle, unless it needs more than that, which only `task` can give."""
        if self._had_small_payload:
            try:
                payload, packed = self._calls.packer.pack_arguments((args, None))
            except (Exception, SystemExit):
                return None
            if _is_small(payload, packed) and packed.edges.keys() <= self._covered.keys():
                return payload  # type: ignore[return-value]
        return None

    def tasks_of_rows(
        self, owner: Owner, first: int, rows: list[Any], payloads: list[Payload], each: int
    ) -> list[Task]:
        """If this `is_plain`, do at once what `task` would do for payloads of this size."""
        series = Series(owner, first, rows, payloads, self._routine, each)
        return [series] if len(rows) >= _SHORTEST_SERIES else series.split()

    def _load(self, task: Task) -> Packed | None:
        """Give a task its payload. Arguments that nobody can change need no copy."""
        size, is_fixed, copier = 0, not task.keywords, Copier()
        copied = copier.copy(task.args)
        if is_fixed and copier.size():
            task.payload, task.size, task.routine = copied, copier.size(), self._routine
            return None
        for value in task.args:
            kind = type(value)
            if kind in NUMBERS:
                size += _NUMBER_BYTES
            elif (kind is str or kind is bytes) and len(value) < _LONGEST_PLAIN_TEXT:
                size += _NUMBER_BYTES + len(value)
            elif value is self._handle:
                task.buffers = sharing.source_of(value).buffers
            else:
                is_fixed = False
                break
        if is_fixed:
            task.payload, task.size, task.routine = task.args, size, self._routine
            return None
        began = time.perf_counter()
        payload, packed = self._calls.packer.pack_arguments((task.args, task.keywords))
        task.routine = self._routine = self._calls.routines.widened(self._routine, packed.edges, {})
        task.payload, task.buffers, task.size = payload, packed.buffers, len(payload)
        self._had_small_payload, self._covered = _is_small(payload, packed), packed.edges
        if packed.handles:
            self._handle = packed.handles[0]  # The routine now has all that it needs.
        if task.size >= LARGE_BYTES:
            self._charge_repeated_arguments(task, began)
        return packed

    def _charge_repeated_arguments(self, task: Task, began: float) -> None:
        packer, before, now = self._calls.packer, self._calls.large_arguments, {}
        for place, value in [*enumerate(task.args, 1), *(task.keywords or {}).items()]:
            earlier, is_large = before.get(place, (None, None))
            if earlier is not value:
                is_large = None
            elif is_large is None:
                is_large = len(packer.pack_arguments(value)[0]) >= LARGE_BYTES
            if is_large:
                packer.stopwatch.charge(f"argument {place!r} of {self.name}", began)
            now[place] = value, is_large
        self._calls.large_arguments = now

    def _has_team(self, routine: Routine) -> bool:
        return self._calls.has_teams or routine.recipe.needs.names_team

    def _identify(self, task: Task) -> None:
        if self._has_team(task.routine):
            digest = identity.of_values(task.keywords, *task.args).hex()
            task.identity = f"the task {self.name} with the input {digest}"
        if self._calls.keys:
            self._give_key(task, self._calls.keys)

    def _give_key(self, task: Task, keys: Keys) -> None:
        strings: set[str] = set()
        found, digest = None, plain_digest((task.args, task.keywords), strings)
        if digest is None:
            found = survey((task.args, task.keywords))
            digest, strings = found.data, found.strings
            self._routine = self._calls.routines.widened(self._routine, found.edges, found.edges)
            task.routine = self._routine
        if strings:
            task.names = file_names(strings)
        task.entry = keys.call(self._function, task.routine, digest, found, strings)
        if type(task.payload) is not tuple:
            task.entry = keys.with_arguments(task.entry, task.args, task.keywords, task.payload)
        if self._calls.version_1:
            task.old = self._calls.version_1.know(self._function, task)

    def _fail(self, task: Task, error: BaseException, stage: str) -> None:
        task.fail(self.name, describe(error, stage), "MAIN", error)


def _is_small(payload: Pickle, packed: Packed) -> bool:
    return len(payload) <= _LARGEST_IN_SERIES and not (packed.buffers or packed.futures)


class _Awaited:
    """The futures among a task's arguments. Each result is copied as soon as there is one."""

    def __init__(self, intake: Intake, task: Task, futures_by_token: dict[Token, Any]) -> None:
        # A copy, since the dispatcher's thread will use it while a map goes on with the original.
        self._intake, self._task = copy.copy(intake), task
        self._pickled: Any = task.payload
        # These must live, since a token is a future's id.
        self._futures = futures_by_token
        self._results: dict[Token, Pickle] = {}
        self._last_word = [None]  # Only one thread can take it.
        self.ready = Future[Callable[[], None]]()
        for token, future in futures_by_token.items():
            futures.follow(future, partial(self._settled, token))

    def _settled(self, token: Token, value: Any, error: BaseException | None) -> None:
        if error is not None:
            return self._end(partial(setattr, self._task, "error", error))
        try:
            self._results[token] = self._intake._calls.packer.pack_arguments(value)[0]
        except (Exception, SystemExit) as problem:
            return self._end(partial(self._intake._fail, self._task, problem, _INPUT))
        if len(self._results) == len(self._futures):
            self._end(self._complete)

    def _end(self, completion: Callable[[], None]) -> None:
        try:
            self._last_word.pop()
        except IndexError:
            return
        self.ready.set_result(completion)

    def _complete(self) -> None:
        intake, task, size = self._intake, self._task, self._task.size
        unpack = intake._calls.packer.unpack_arguments
        try:
            results = {token: unpack(pickled, {}) for token, pickled in self._results.items()}
            task.args, task.keywords = unpack(self._pickled, results)
            intake._load(task)
            intake._identify(task)
        except (Exception, SystemExit) as error:
            intake._fail(task, error, _INPUT)
        task.size = size  # which its map has counted
