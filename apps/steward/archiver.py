"""Decides when results move to the archive and when they come back."""

import collections
from concurrent.futures import Future, ThreadPoolExecutor

from pypilot.journal import Journal
from pypilot.progress import format_size
from pypilot_apps.common.text import tell

from .archive import Archive, DamagedCopy, damage
from .dispatch import Deadline
from .plan import ArchiveSettings
from .records import DONE, WAITING, Record, add_own_path, is_own_path
from .rules import Task
from .states import TaskStates

Batch = list[tuple[Task, Record]]

_BATCHES_IN_WORKING_STORAGE = 2


class Archiver:
    """Copies one batch at a time on a thread of its own. All else happens on the caller's."""

    def __init__(
        self,
        settings: ArchiveSettings,
        states: TaskStates,
        journal: Journal,
        deadline: Deadline,
        *,
        overwrite: bool,
    ) -> None:
        self.error: str | None = None
        self._archive = Archive(states.plan.folder, settings.folder)
        self._batch = settings.batch
        self._budget = settings.budget or 0
        self._states = states
        self._journal = journal
        self._deadline = deadline
        self._overwrite = overwrite
        self._thread = ThreadPoolExecutor(1, "archive")
        self._copying: Future[Batch] | None = None
        self._unneeded: collections.deque[int] = collections.deque()
        self._in_copy: list[int] = []
        self._reserved: dict[int, int] = {}
        """The bytes that are expected of each running task whose result no other needs."""
        self._reserved_bytes = 0
        self._backlog_bytes = 0
        self._largest: dict[int, int] = {}
        """The largest result of each rule so far."""
        self._has_told = self._is_closed = False
        self._restored: set[int] = set()
        self.backlog = 0
        """The results in working storage that no task needs."""
        graph, done = states.graph, states.done
        tasks = len(states.plan)
        # For an input, its unfinished readers. For a task, the inputs it makes that have any.
        self._wanted = [0] * graph.size
        for node in range(tasks, graph.size):
            self._wanted[node] = sum([not done[reader] for reader in graph.after(node)])
            for maker in graph.before(node) if self._wanted[node] else ():
                self._wanted[maker] += 1
        for task in filter(done.__getitem__, range(tasks)):
            self._learn(task)
            self._offer(task)
        try:
            for path in states.archived_folders:
                self._archive.tidy(path)
            self._archive.prepare()
        except OSError as error:
            self._fail(error)

    @property
    def busy(self) -> bool:
        return self._copying is not None

    def admit(self, task: int) -> bool:
        """Keep room for a task's result, if there is any."""
        slots = self._states.graph.first_slot
        if self._wanted[task] or slots[task] == slots[task + 1]:
            return True
        if self.backlog + len(self._reserved) >= _BATCHES_IN_WORKING_STORAGE * self._batch:
            return False
        size = self._expected_bytes(task) if self._budget else 0
        taken = self._backlog_bytes + self._reserved_bytes
        # A result that is larger than the whole budget gets all of it.
        if self._budget and taken and taken + size > self._budget:
            self._begin_copy()
            self._tell_of_wait(task, size)
            return False
        self._reserved[task] = size
        self._reserved_bytes += size
        return True

    def returned(self, task: int) -> None:
        """Take note of a task that was admitted, done or not."""
        self._reserved_bytes -= self._reserved.pop(task, 0)
        if not self._states.done[task]:
            return
        graph = self._states.graph
        self._learn(task)
        self._offer(task)
        for node in graph.before(task):
            self._wanted[node] -= 1
            for maker in () if self._wanted[node] else graph.before(node):
                self._wanted[maker] -= 1
                self._offer(maker)

    def restore_inputs(self, task: int) -> bool:
        """Restore a task's inputs from the archive. False: that failed, or time ran out."""
        states = self._states
        for node in set(states.graph.before(task)) - self._restored:
            for maker in filter(states.archived.__getitem__, states.graph.before(node)):
                if self._is_late or not self._restore(maker):
                    return False
            self._restored.add(node)
        return True

    def advance(self, *, last: bool) -> None:
        """Finish a batch that has been copied, and start the next if it is full or the last."""
        if self._copying and self._copying.done():
            copied, self._copying = self._copying.result(), None
            self._release(copied)
        is_half_spent = 0 < self._budget <= _BATCHES_IN_WORKING_STORAGE * self._backlog_bytes
        if last or is_half_spent or len(self._unneeded) >= self._batch:
            self._begin_copy()

    def close(self) -> None:
        self._is_closed = True
        self._thread.shutdown()

    @property
    def _is_late(self) -> bool:
        return self._is_closed or self._deadline.has_passed

    def _learn(self, task: int) -> None:
        if self._budget:
            rule, size = self._states.plan.rule_number(task), self._states.output_bytes(task)
            self._largest[rule] = max(size, self._largest.get(rule, 0))

    def _expected_bytes(self, task: int) -> int:
        """A disk limit is a sure bound. With no limit and no result yet, any size is possible."""
        plan = self._states.plan
        if (limit := plan.resources(task).limits.disk) and limit <= self._budget:
            return limit
        return self._largest.get(plan.rule_number(task), self._budget)

    def _tell_of_wait(self, task: int, size: int) -> None:
        if not (self.backlog or self._has_told):
            self._has_told = True
            name = self._states.plan.rule(task).name
            sizes = f"{format_size(size)} of the archive's budget of {format_size(self._budget)}"
            hint = "`limits.disk` says how much it can be"
            tell(
                "steward",
                f"workers wait, as the result of a task {name!r} may take {sizes}; {hint}",
            )

    def _begin_copy(self) -> None:
        if self._copying or self.error or not self._unneeded or self._is_late:
            return
        count = min(self._batch, len(self._unneeded))
        self._in_copy = [self._unneeded.popleft() for _ in range(count)]
        self._journal.commit()
        batch = self._records(self._in_copy)
        paths = [path for task, _ in batch for path in task.outputs]
        ours = {path for path in paths if is_own_path(self._journal, "archived", path)}
        self._copying = self._thread.submit(self._copy, batch, ours)

    def _offer(self, task: int) -> None:
        if self._states.working[task] and not self._wanted[task]:
            self._unneeded.append(task)
            self.backlog += 1
            self._backlog_bytes += self._states.output_bytes(task)

    def _records(self, numbers: list[int]) -> Batch:
        tasks = [self._states.plan.task(number) for number in numbers]
        rows = self._journal.find([task.key for task in tasks])
        return [(task, self._states.record(rows[task.key])) for task in tasks]

    def _copy(self, batch: Batch, ours: set[str]) -> Batch:
        copied = []
        try:
            for task, record in batch:
                if self._is_late:
                    break
                outputs = [
                    self._archive.store(path, output, replace=self._overwrite or path in ours)
                    for path, output in zip(task.outputs, record.outputs, strict=True)
                ]
                copied.append((task, record._replace(outputs=outputs)))
        except OSError as error:
            self._fail(error)
        try:
            self._archive.flush(path for task, _ in copied for path in task.outputs)
        except OSError as error:
            self._fail(error)
            return []
        return copied

    def _release(self, copied: Batch) -> None:
        for task, record in copied:
            self._journal.put(record.row(task.key, task.name, DONE))
            for path in task.outputs:
                add_own_path(self._journal, "archived", path)
        self._journal.commit()
        try:
            for number, (task, _) in zip(self._in_copy, copied, strict=False):
                for path in task.outputs:
                    self._archive.release(path)
                self.backlog -= 1
                self._backlog_bytes -= self._states.output_bytes(number)
        except OSError as error:
            self._fail(error)

    def _restore(self, maker: int) -> bool:
        [(task, record)] = self._records([maker])
        try:
            for path, output in zip(task.outputs, record.outputs, strict=True):
                self._archive.restore(path, output)
        except DamagedCopy as error:
            self._journal.put(Record().row(task.key, task.name, WAITING))
            self.error = damage(error.filename, task.key)
            return False
        except OSError as error:
            self._fail(error)
            return False
        self._states.archived[maker], self._states.working[maker] = False, True
        return True

    def _fail(self, error: OSError) -> None:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        self.error = self.error or (
            f"cannot use the archive {self._archive.folder}: {cause}\n"
            "No result is lost. Put that right and run again."
        )
