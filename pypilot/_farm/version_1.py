"""Finds the results that a journal of version 1 holds, so that they can be given today's keys.

Such a result is known by a digest that leaves out globals, modules and files. It is taken if its
stamp of the globals agrees, and no module that it reaches or file that it names is newer than it.
"""

import os
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from pypilot._farm import file_states
from pypilot._farm.file_states import Entry, FileStates
from pypilot._farm.keys import Ignored
from pypilot._farm.messages import PROGRAM_START
from pypilot._farm.repeats import Repeats
from pypilot._farm.tasks import Task
from pypilot._journal.farm_tables import FarmJournal
from pypilot._shipping import identity, ownership


class OldResult(NamedTuple):
    key: str
    size: int
    seconds: float | None
    attempts: list[int]
    change: str | None
    """What keeps it from being reused."""


class Version1:
    def __init__(
        self, journal: FarmJournal, results: dict[str, tuple[str, int]], options: Any
    ) -> None:
        self._journal, self._results = journal, results
        self._attempts: dict[str, list[Any]] = defaultdict(list)
        for number, key, started, seconds in journal.attempt_times():
            if key in results:
                self._attempts[key].append((number, started or 0.0, seconds))
        times = [(t, t + (s or 0)) for tries in self._attempts.values() for _, t, s in tries]
        self._began = min((start for start, _ in times), default=0.0)
        self._ended = max((end for _, end in times), default=0.0)
        self._repeats = Repeats()
        self.close = self._repeats.close
        code = options.initializer and identity.of_function(options.initializer)
        whole = identity.of_call((options.version, code and code.digest, options.initargs), {})
        self._context = whole.digest, identity.joined(code.stamp if code else "", whole.stamp)

    def know(self, function: Callable[..., Any], task: Task) -> identity.Fingerprint:
        """Return a call's digest and stamp. This is for the program's thread."""
        memo = task.routine.memo
        if "version 1" not in memo:
            memo["version 1"] = identity.of_function(function), {}
        own, stamps = memo["version 1"]
        call = identity.of_call((self._context[0] + own.digest, task.keywords, *task.args), stamps)
        return call._replace(stamp=identity.joined(self._context[1], own.stamp, call.stamp))

    def find(self, tasks: list[Task], ignored: Ignored) -> dict[Task, OldResult]:
        """This must see every task, in order, since equal calls are counted."""
        digests = [(task.old.digest.hex(), task.stream) for task in tasks]
        calls = [d if s is None else identity.of_values(d, s).hex() for d, s in digests]
        keys = self._repeats.number(calls, tasks)
        pairs = [pair for pair in zip(keys, tasks, strict=True) if pair[0] in self._results]
        return {task: self._result(key, task, ignored) for key, task in pairs}

    def entries(self, task: Task, states: FileStates) -> list[Entry]:
        """Return the files that a call names, as they are now."""
        entries = []
        for name, path, modified in self._named(task):
            is_new = modified > PROGRAM_START and name not in task.names
            if not (is_new or self._began <= modified <= self._ended):  # as a log of the tasks is
                place = file_states.in_scripts_folder(name) or os.path.join(".", name)
                entries.append(Entry("named", place, states.now("named", path)))
        return entries

    def _result(self, key: str, task: Task, ignored: Ignored) -> OldResult:
        (stamp, size), attempts = self._results[key], self._attempts[key]
        _, started, seconds = attempts[-1] if attempts else (0, 0.0, None)
        # The first release stamped fewer names, so one that only the new stamp has is no change.
        changes = [word.partition("=")[0] for word in {*stamp.split()} - {*task.old.stamp.split()}]
        for module in task.entry.basis.modules - {"__main__"}:
            status = file_states.status_of(ownership.file_of(module) or "")
            changes += [module] if status and status.modified / 1e9 > started else []
        changes = [name for name in changes if not ignored.hides(name)]
        for name, path, modified in self._named(task):
            if self._ended < modified < PROGRAM_START and not ignored.hides_path(path):
                changes.append(name)
        return OldResult(key, size, seconds, [a[0] for a in attempts], min(changes, default=None))

    def _named(self, task: Task) -> list[tuple[str, str, float]]:
        watchlist, folder = task.routine.recipe.watchlist, task.routine.surroundings.folder
        found = []
        for name in (*task.names, *(watchlist.names if watchlist else ())):
            status = file_states.status_of(path := os.path.join(folder, name))
            if status and status.is_file and not path.startswith(str(self._journal.path.resolve())):
                found.append((name, path, status.modified / 1e9))
        return found
