"""A farm's use of its journal: recalling finished tasks, and committing new ones in groups."""

import functools
import json
import math
import os
import pickle
import time
from collections import defaultdict
from itertools import islice
from typing import Any

from pypilot._base.stderr import say
from pypilot._farm import recomputing
from pypilot._farm.file_check import FileCheck
from pypilot._farm.file_states import shown
from pypilot._farm.keys import Basis, Ignored
from pypilot._farm.losses import Losses
from pypilot._farm.messages import Cost, Files, TaskFailure
from pypilot._farm.repeats import Repeats
from pypilot._farm.tasks import Backlog, Task, take_first
from pypilot._farm.version_1 import OldResult, Version1
from pypilot._journal import store
from pypilot._journal.farm_tables import FarmJournal, Row, Stored, key_prefix
from pypilot._shipping import ownership

# SQLite refuses a row of a billion bytes.
LARGEST_RESULT_BYTES = 999_000_000
_SUSPICIOUS_LOSSES = 2
_RECALL_TASKS = 500
_RECALL_BYTES = 2**22
_PAUSE_PER_COMMIT_SECOND = 10
_LONGEST_PAUSE_SECONDS = 0.4
_QUIET_SECONDS = 0.5
_THIS_PROGRAM = os.urandom(8).hex()


class Ledger:
    def __init__(self, options: Any, ignored: Ignored) -> None:
        # In a notebook, one process makes many runs.
        run = _THIS_PROGRAM if ownership.file_of("__main__") else os.urandom(8).hex()
        journal = self._journal = FarmJournal(options.journal, run)
        self._ignored = ignored
        self._numbers: dict[str, int] = {}
        self._alike: dict[str, list[int]] = defaultdict(list)
        """The numbers of the stored bases that are the same but for what is ignored."""
        try:
            self.losses, self._files = Losses(journal), FileCheck(journal, ignored)
            for number, digest, parts in journal.bases(with_parts=bool(ignored.names)):
                self._numbers[digest] = number
                self._alike[ignored.digest(parts) if parts else digest].append(number)
            old = journal.results_of_version_1()
            self.version_1 = Version1(journal, old, options) if old else None
        except BaseException:
            journal.close()
            raise
        self._last_stored_basis = len(self._numbers)
        self._stored_parts = functools.lru_cache(maxsize=64)(journal.parts)
        self._repeats, self._reasons = Repeats(), recomputing.Reasons()
        self._is_restart = recomputing.is_restart()
        self._reused: set[str] = set()
        self._records: set[str] = set()
        self.recallable = Backlog()
        self.draws: set[str] = set()
        """The generators from which reused tasks drew."""
        self._uncommitted: list[Task] = []
        self._earliest_commit = self._admitted_at = 0.0
        self._dirty = self._has_named_a_killer = False

    @property
    def commit_time(self) -> float:
        return self._earliest_commit if self._dirty else math.inf

    def admit(self, tasks: list[Task]) -> list[Task]:
        """Give the tasks their keys. Keep those with a result for `recall`, and return the rest."""
        fresh = [task for page in store.pages(tasks) for task in self._admit_page(page)]
        self._admitted_at = time.monotonic()
        return fresh

    def tell_reasons(self, now: float) -> None:
        """Call this while no map has unread input, so that the counts are likely to be whole."""
        if now > self._admitted_at + _QUIET_SECONDS:
            self._reasons.tell(is_final=False)

    def next_recallable(self) -> list[Task]:
        """Take so few that a resumed map needs no more memory than it did at first."""
        self.recallable.skip_held()
        sizes = [task.result_bytes for task in islice(self.recallable, _RECALL_TASKS)]
        return take_first(self.recallable, sizes, _RECALL_BYTES)

    def recall(self, tasks: list[Task]) -> tuple[list[Task], list[Task]]:
        """Read earlier results. Return their tasks, and those that must run after all."""
        if self.version_1:
            self._journal.commit()  # which gives their results the new keys
        found = self._journal.find(task.key for task in tasks)
        recalled: list[Task] = []
        fresh: list[Task] = []
        for task in tasks:
            try:
                task.value = pickle.loads(found[task.key].result or b"")
            except Exception:
                self._reasons.add(task.routine.name, ["a class of its results"])
                fresh.append(task)
            else:
                self._journal.rows["latest"].append((task.position, task.key))
                recalled.append(task)
        self._dirty = True
        return recalled, fresh

    def must_isolate(self, task: Task) -> bool:
        """Say whether a task may be one that kills its rank."""
        if self.losses.counts[task.key] < _SUSPICIOUS_LOSSES:
            return False
        if not self._has_named_a_killer:
            self._has_named_a_killer, name = True, task.routine.name
            say(
                f"{self._journal.path}: a task of {name} that was running at two losses of a rank "
                f"now runs isolated: {task.call(name)}"
            )
        return True

    def note_files(self, task: Task, files: Files) -> None:
        self._files.add(task.entry.basis.function, files)

    def attempted(
        self, task: Task, worker: str, host: str, failure: TaskFailure | None, cost: Cost | None
    ) -> None:
        outcome, error = (failure.outcome, failure.summary) if failure else ("done", "")
        started, wall, cpu, peak = cost or (None, None, None, None)
        self._journal.add(
            store.Attempt(
                task.key, task.routine.name, outcome, worker, host, started, wall, cpu, peak, error
            )
        )
        self._dirty = True

    def finished(
        self,
        task: Task,
        result: bytes | None,
        cost: Cost | None,
        files: str,
        draws: tuple[str, ...],
    ) -> None:
        """Keep a task from the program until it has been committed."""
        files = self._files.store([], files, draws) if draws else files
        row = self._row(task, result, cost and cost.wall_seconds, files or None)
        self._journal.rows["tasks"].append(row)
        self._journal.rows["latest"].append((task.position, task.key))
        self._uncommitted.append(task)

    def commit(self) -> list[Task]:
        """Return the tasks that are now safe. The slower the disk, the larger the next group."""
        began = time.monotonic()
        self._files.before_commit()
        self._journal.commit()
        ended = time.monotonic()
        pause = min((ended - began) * _PAUSE_PER_COMMIT_SECOND, _LONGEST_PAUSE_SECONDS)
        self._earliest_commit, self._dirty = ended + pause, False
        tasks, self._uncommitted = self._uncommitted, []
        return tasks

    def close(self) -> None:
        self._reasons.tell(is_final=True)
        self.losses.close()
        self._repeats.close()
        if self.version_1:
            self.version_1.close()
        self._journal.close()

    def _admit_page(self, tasks: list[Task]) -> list[Task]:
        calls = self._number(tasks)
        olds = self.version_1.find(tasks, self._ignored) if self.version_1 else {}
        fresh, new_calls = [], []
        for task, call, found in zip(tasks, calls, self._stored(tasks, calls), strict=True):
            if found:
                change = self._choose(task, call, found)
            else:
                task.key = self._prefix(task, call) + "0"
                if task not in olds:
                    new_calls.append((task, call))
                    fresh.append(task)
                    continue
                if not (change := olds[task].change):
                    self._adopt(task, olds[task])
            if change:
                self._reasons.add(task.routine.name, [change])
                fresh.append(task)
            else:
                self._reused.add(task.routine.name)
                self.recallable.append(task)
        self._explain(new_calls)
        self._files.forget()
        for task in tasks:
            task.position = self._journal.next_position()
        return fresh

    def _number(self, tasks: list[Task]) -> list[str]:
        """Return each task's call, with the count of equal calls on the same basis before it."""
        calls = [task.entry.digest + (task.stream or "").replace("-", ".") for task in tasks]
        whole = [call + task.entry.basis.counted for call, task in zip(calls, tasks, strict=True)]
        pairs = zip(calls, whole, self._repeats.number(whole, tasks), strict=True)
        return [call + numbered[len(bare) :] for call, bare, numbered in pairs]

    def _prefix(self, task: Task, call: str) -> str:
        basis = task.entry.basis
        if basis.digest not in self._numbers:
            number = self._numbers[basis.digest] = len(self._numbers) + 1
            text = json.dumps({"parts": basis.parts, "classes": basis.classes})
            self._journal.rows["bases"].append((number, basis.digest, text))
        return key_prefix(call, self._numbers[basis.digest])

    def _stored(self, tasks: list[Task], calls: list[str]) -> list[list[Stored]]:
        """Return each task's stored results that have its basis."""
        if not self._alike:
            return [[]] * len(tasks)
        numbers = [self._alike.get(task.entry.basis.counted, []) for task in tasks]
        pairs = [(call, some) for call, some in zip(calls, numbers, strict=True) if some]
        ranges = [
            (key_prefix(call, some[0]), key_prefix(call, some[-1] + 1)) for call, some in pairs
        ]
        found = iter(self._journal.stored(ranges, last_only=False))
        return [
            [row for row in next(found) if row.basis in some] if some else [] for some in numbers
        ]

    def _choose(self, task: Task, call: str, found: list[Stored]) -> str | None:
        """Give a task the key of a result that still holds, or else say what has changed."""
        name, folder, changes = task.entry.basis.function, task.routine.surroundings.folder, []
        for row in sorted(found, key=lambda row: -row.order) if len(found) > 1 else found:
            change = row.files and self._files.change(row.files, name, folder)
            if row.files and not change:
                change = self._overwritten(call, row)
            if not change:
                task.key, task.result_bytes = row.key, row.size
                self.draws.update(
                    self._files.record(row.files).get("draws", ()) if row.files else ()
                )
                return None
            changes.append(change)
        prefix = self._prefix(task, call)
        variants = [row.variant for row in found if row.key.startswith(prefix)]
        task.key = f"{prefix}{max(variants, default=-1) + 1}"
        return changes[0]

    def _overwritten(self, call: str, row: Stored) -> str | None:
        """Name an output that the same call has written since, from other inputs."""
        if outputs := self._files.outputs(row.files):
            [others] = self._journal.stored([(f"{call}/", f"{call}0")], last_only=False)
            for other in others:
                if other.order > row.order and (both := outputs & self._files.outputs(other.files)):
                    return f"the output {shown(min(both))}"
        return None

    def _adopt(self, task: Task, old: OldResult) -> None:
        assert self.version_1
        files = self._files.store(self.version_1.entries(task, self._files.states)) or None
        self._journal.rename(old.key, old.attempts, self._row(task, b"", old.seconds, files))
        task.result_bytes = old.size

    def _explain(self, tasks: list[tuple[Task, str]]) -> None:
        """Find what has changed for the tasks whose call has a result on another basis."""
        if not self._last_stored_basis:
            return
        ranges = [(f"{call}/", key_prefix(call, self._last_stored_basis + 1)) for _, call in tasks]
        causes: dict[tuple[int, str], list[str]] = {}
        for (task, _), found in zip(
            tasks, self._journal.stored(ranges, last_only=True), strict=True
        ):
            if found and found[0].run < self._journal.run:
                name, basis = task.routine.name, task.entry.basis
                if (pair := (found[0].basis, basis.digest)) not in causes:
                    causes[pair] = self._causes(found[0].basis, basis)
                changes = causes[pair]
                is_afresh = found[0].run == self._journal.run - 1 and name not in self._reused
                if self._is_restart and is_afresh:
                    raise recomputing.refusal_to_begin_afresh(name, changes)
                self._reasons.add(name, changes)

    def _causes(self, stored: int, basis: Basis) -> list[str]:
        old, new = self._stored_parts(stored), basis.parts
        labels = {label for label, _ in old.items() ^ new.items()}
        labels = {label for label in labels if not self._ignored.hides(label)}
        # Names that an edit has added or dropped are its effects, so they are not given as causes.
        edited = labels & old.keys() & new.keys()
        return sorted({label.rstrip() for label in edited or labels})

    def _row(self, task: Task, result: bytes | None, seconds: Any, files: str | None) -> Row:
        entry, name = task.entry, task.routine.name
        if entry.signature not in self._records or entry.arguments:
            new = {name: data for name, data in entry.records.items() if name not in self._records}
            self._records.update(new)
            self._journal.rows["records"] += new.items()
        payload = task.payload
        arguments = entry.arguments or payload
        if not isinstance(arguments, bytes):
            arguments = pickle.dumps((payload, None))
        state, text = "failed" if result is None else "done", store.storable(task.call(name))
        details = self._journal.run, seconds, files, entry.signature, arguments
        return Row(task.key, store.storable(name), state, text, result, "", *details)
