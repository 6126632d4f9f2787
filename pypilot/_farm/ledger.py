"""A farm's use of its journal: recalling finished tasks, and committing new ones in groups."""

import math
import os
import pickle
import time
from itertools import islice

from pypilot._farm.errors import warn
from pypilot._farm.losses import Losses
from pypilot._farm.messages import Cost, Failure
from pypilot._farm.repeats import Repeats
from pypilot._farm.tasks import Backlog, Task, take_first
from pypilot._journal import store as journal
from pypilot._shipping.identity import changed_globals, of_values

# SQLite refuses a row of a billion bytes.
LARGEST_RESULT_BYTES = 999_000_000
_SUSPICIOUS_LOSSES = 2
_RECALL_TASKS = 500
_RECALL_BYTES = 2**22
_PAUSE_PER_COMMIT_SECOND = 10
_LONGEST_PAUSE_SECONDS = 0.4


class Ledger:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._journal = journal.Journal(path)
        try:
            self.losses = Losses(self._journal)
        except BaseException:
            self._journal.close()
            raise
        self._repeats = Repeats()
        self.recallable = Backlog()
        self._uncommitted: list[Task] = []
        self._earliest_commit = 0.0
        self._dirty = False
        self._warned: set[str] = set()

    @property
    def commit_time(self) -> float:
        return self._earliest_commit if self._dirty else math.inf

    def admit(self, tasks: list[Task]) -> list[Task]:
        """Number the tasks' keys. Keep those with a result for `recall`, and return the others."""
        fresh = []
        for page in journal.pages(tasks):
            self._number(page)
            sizes = journal.result_sizes(self._journal, [task.key for task in page])
            for task in page:
                if task.key in sizes:
                    task.result_bytes = sizes[task.key]
                    self.recallable.append(task)
                    continue
                fresh.append(task)
                if task.doubt:
                    self._warn(
                        f"the next run may not find the results of {task.routine.name}",
                        f"its calls hold {task.doubt}",
                    )
        return fresh

    def next_recallable(self) -> list[Task]:
        """Take so few that a resumed map needs no more memory than it did at first."""
        self.recallable.skip_held()
        sizes = [task.result_bytes for task in islice(self.recallable, _RECALL_TASKS)]
        return take_first(self.recallable, sizes, _RECALL_BYTES)

    def recall(self, tasks: list[Task]) -> tuple[list[Task], list[Task]]:
        """Read earlier results. Return their tasks, and those that must run after all."""
        found = self._journal.find(task.key for task in tasks)
        recalled: list[Task] = []
        fresh: list[Task] = []
        for task in tasks:
            (recalled if self._restore(task, found.get(task.key)) else fresh).append(task)
        return recalled, fresh

    def must_isolate(self, task: Task) -> bool:
        """Say whether a task may be one that kills its rank."""
        if self.losses.counts[task.key] < _SUSPICIOUS_LOSSES:
            return False
        name = task.routine.name
        self._warn(
            f"a task of {name} that was running at two losses of a rank now runs isolated",
            task.call(name),
        )
        return True

    def attempted(
        self, task: Task, worker: str, host: str, failure: Failure | None, cost: Cost | None
    ) -> None:
        outcome, error = (failure.outcome, failure.summary) if failure else ("done", "")
        started, wall, cpu, peak = cost or (None, None, None, None)
        self._journal.add(
            journal.Attempt(
                task.key, task.routine.name, outcome, worker, host, started, wall, cpu, peak, error
            )
        )
        self._dirty = True

    def finished(self, task: Task, result: bytes | None) -> None:
        """Keep a task from the program until it has been committed."""
        name, state = task.routine.name, "failed" if result is None else "done"
        self._journal.put(journal.Task(task.key, name, state, task.call(name), result, task.stamp))
        self._uncommitted.append(task)

    def commit(self) -> list[Task]:
        """Return the tasks that are now safe. The slower the disk, the larger the next group."""
        began = time.monotonic()
        self._journal.commit()
        ended = time.monotonic()
        pause = min((ended - began) * _PAUSE_PER_COMMIT_SECOND, _LONGEST_PAUSE_SECONDS)
        self._earliest_commit, self._dirty = ended + pause, False
        tasks, self._uncommitted = self._uncommitted, []
        return tasks

    def close(self) -> None:
        self.losses.close()
        self._repeats.close()
        self._journal.close()

    def _number(self, tasks: list[Task]) -> None:
        calls = [t.key if t.stream is None else of_values(t.key, t.stream).hex() for t in tasks]
        for task, key in zip(tasks, self._repeats.number(calls, tasks), strict=True):
            task.key = key

    def _restore(self, task: Task, entry: journal.Task | None) -> bool:
        if entry is None or entry.result is None:
            return False
        try:
            task.value = pickle.loads(entry.result)
        except Exception as error:
            self._warn(f"results of {entry.name} that no longer unpickle are computed again", error)
            return False
        if changed := entry.stamp != task.stamp and changed_globals(entry.stamp, task.stamp):
            self._warn(
                f"results of {entry.name} are reused although they were made with other values "
                f"of {', '.join(changed)}",
                "to compute them again, give the farm a new `version`",
            )
        return True

    def _warn(self, text: str, detail: object) -> None:
        if text not in self._warned:
            self._warned.add(text)
            warn(f"{self._journal.path}: {text}: {detail}")
