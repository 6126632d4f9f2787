"""Runs a new `validate` on finished outputs, before any task starts that would read them."""

import collections
import contextlib
import os
import time

from pypilot import pool
from pypilot.journal import Journal
from pypilot_apps.common.errors import InputError
from pypilot_apps.common.text import tell

from . import signals
from .archive import Archive, DamagedCopy, damage
from .auto_limits import AutoLimits
from .dispatch import Capacity, CommandSource, Deadline, PoolTask
from .execution import INTERRUPTED, BatchContext, TryResult, TrySpec
from .records import DONE, WAITING, Record
from .states import TaskStates

_COMMIT_SECONDS = 1.0
_TOLD = 5


class Revalidation(CommandSource):
    """A task that fails is marked as waiting, so that the next run repeats it."""

    def __init__(
        self, states: TaskStates, journal: Journal, capacity: Capacity, deadline: Deadline
    ) -> None:
        super().__init__(plan := states.plan, capacity, deadline)
        self._states = states
        self._journal = journal
        self._auto = AutoLimits(plan)
        self._waiting = collections.deque(sorted(states.unvalidated))
        self._is_passed_over = self._is_interrupted = False
        self._archive = plan.archive and Archive(plan.folder, plan.archive.folder)
        self._users = collections.Counter(
            maker for task in states.unvalidated for maker in self._archived(task)
        )
        self._rejected = 0

    def run(self, workers: pool.Workers) -> bool:
        """Return whether all have been validated. Raises OSError if the archive fails."""
        with contextlib.closing(pool.Pool(workers, self)) as tasks:
            tasks.expect(len(self))
            commit_at = 0.0
            while True:
                tasks.assign()
                if not tasks.is_busy:
                    break
                if report := tasks.receive(_COMMIT_SECONDS):
                    for task, result in zip(report.tasks, report.outcomes, strict=True):
                        self._settle(task.number, result)
                    tasks.settle(report, {})
                self.check_printing()
                if time.monotonic() > commit_at:
                    self._journal.commit()
                    commit_at = time.monotonic() + _COMMIT_SECONDS
        self._journal.commit()
        return not (self._waiting or self._is_interrupted)

    def __len__(self) -> int:
        return len(self._waiting)

    def peek(self) -> pool.Kind | None:
        must_end = self._is_interrupted or signals.received() or self._deadline.has_passed
        if must_end or self._is_passed_over or not self._waiting:
            return None
        return self._kind(self._waiting[0])

    def pass_over(self) -> None:
        self._is_passed_over = True

    def recall(self) -> None:
        self._is_passed_over = False

    def take(self, most: int) -> list[PoolTask]:
        """One at a time, so that few outputs are out of the archive at once."""
        self._restore_inputs(number := self._waiting.popleft())
        each = PoolTask(self._kind(number), number, self._plan.task(number))
        resources = self._plan.resources(number)
        each.work = TrySpec(each.task, resources.limits, resources, only_validates=True)
        return [each]

    def load(self, worker: int, tasks: list[PoolTask]) -> tuple[list[PoolTask], BatchContext]:
        return tasks, self._context({})

    def _kind(self, number: int) -> pool.Kind:
        """The outputs may have been made on a host with more cores than any has now."""
        need = self._auto.need(number)
        need = need._replace(cores=min(need.cores, self._capacity.most_cores))
        kind = self._capacity.kind(self._plan.rule(number), need)
        if need.gpus and (problem := self._capacity.refusal(kind.need)):
            raise self._plan.error(number, "gpus", f"its new `validate` cannot run, as {problem}")
        return kind

    def _settle(self, number: int, result: TryResult) -> None:
        task = self._plan.task(number)
        if result.outcome == INTERRUPTED:
            self._is_interrupted = True
            return
        self._release(number)
        if result.outcome == DONE:
            validation = self._states.named.passed_validation(task)
            self._states.named.note_in(self._journal)
            record = self._record(number)._replace(validation=validation)
            self._journal.put(record.row(task.key, task.name, DONE))
            return
        self._journal.put(Record().row(task.key, task.name, WAITING))
        self._rejected += 1
        if self._rejected <= _TOLD:
            tell("steward", f"{task.key} runs again, as its outputs fail now: {result.error}")

    def _archived(self, task: int) -> set[int]:
        """Return the tasks whose archived outputs this one's `validate` may read."""
        graph = self._states.graph
        inputs = graph.before(task) if self._archive else ()
        makers = [maker for node in inputs for maker in graph.before(node)]
        return set(filter(self._states.archived.__getitem__, [task, *makers]))

    def _restore_inputs(self, number: int) -> None:
        for maker in self._archived(number):
            task = self._plan.task(maker)
            if not self._archive or all(
                os.path.lexists(self._plan.folder / path) for path in task.outputs
            ):
                continue
            try:
                for path, output in zip(task.outputs, self._record(maker).outputs, strict=True):
                    self._archive.restore(path, output)
            except DamagedCopy as error:
                self._journal.put(Record().row(task.key, task.name, WAITING))
                raise InputError(damage(error.filename, task.key)) from None

    def _release(self, number: int) -> None:
        for maker in self._archived(number):
            self._users[maker] -= 1
            if self._archive and not (self._users[maker] or self._states.working[maker]):
                for path in self._plan.task(maker).outputs:
                    self._archive.release(path)

    def _record(self, number: int) -> Record:
        key = self._plan.task(number).key
        return self._states.record(self._journal.find([key])[key])
