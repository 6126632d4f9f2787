"""Runs a new `validate` on finished outputs, before any task starts that would read them."""

import collections
import os
import time
from collections.abc import Sequence

from pypilot.journal import Journal
from pypilot_apps.common.errors import InputError
from pypilot_apps.common.text import tell

from . import signals
from .archive import Archive, DamagedCopy, damage
from .auto_limits import AutoLimits
from .execution import INTERRUPTED, Job, Order, Result
from .hosts import Host, Placement
from .outputs import Workspace
from .records import DONE, WAITING, Record
from .states import TaskStates
from .workers import Workers

_COMMIT_SECONDS = 1.0
_TOLD = 5


class Revalidation:
    """A task that fails is marked as waiting, so that the next survey has it run again."""

    def __init__(self, states: TaskStates, journal: Journal, hosts: Sequence[Host]) -> None:
        self._states = states
        self._plan = plan = states.plan
        self._journal = journal
        self._placement = Placement(hosts)
        self._auto = AutoLimits(plan)
        self._shares_stdout = len(hosts) > 1
        self._archive = plan.archive and Archive(plan.folder, plan.archive.folder)
        self._users = collections.Counter(
            maker for task in states.unvalidated for maker in self._archived(task)
        )
        self._rejected = 0

    def run(self, workers: Workers, stop_at: float, grace: float) -> bool:
        """Return whether all have had their verdict. Raises OSError if the archive fails."""
        workspace, placement = Workspace.of(self._plan), self._placement
        waiting = collections.deque(sorted(self._states.unvalidated))
        running: dict[int, int] = {}
        whole, commit_at = True, 0.0
        while running or (waiting and whole):
            whole = whole and not signals.received() and time.monotonic() < stop_at
            placement.begin_round()
            if waiting and whole:
                task, rule = self._plan.task(waiting[0]), self._plan.rule(waiting[0])
                need = self._auto.need(waiting[0])
                need = need._replace(cores=min(need.cores, placement.most_cores))
                if (worker := placement.find(rule.name, need)) is not None:
                    self._bring_back(waiting[0])
                    placement.take(worker, rule.name, need)
                    cores, _, limits, _ = self._plan.resources(waiting[0])
                    running[worker] = waiting.popleft()
                    job = Job(task, limits, limits, cores, only_validates=True)
                    left = stop_at - time.monotonic()
                    workers.send(worker, Order(workspace, [job], left, grace, self._shares_stdout))
                    continue
            if running and (reply := workers.receive(_COMMIT_SECONDS)):
                worker, [result] = reply
                placement.release(worker)
                whole = self._settle(running.pop(worker), result) and whole
            if time.monotonic() > commit_at:
                self._journal.commit()
                commit_at = time.monotonic() + _COMMIT_SECONDS
        self._journal.commit()
        return whole

    def _settle(self, number: int, result: Result) -> bool:
        task = self._plan.task(number)
        if result.outcome == INTERRUPTED:
            return False
        self._release(number)
        if result.outcome == DONE:
            validation = self._states.named.passed_validation(task)
            self._states.named.note_in(self._journal)
            record = self._record(number)._replace(validation=validation)
            self._journal.put(record.row(task.key, task.name, DONE))
            return True
        self._journal.put(Record().row(task.key, task.name, WAITING))
        self._rejected += 1
        if self._rejected <= _TOLD:
            tell("steward", f"{task.key} runs again, as its outputs fail now: {result.error}")
        return True

    def _archived(self, task: int) -> set[int]:
        """Return the tasks whose archived outputs this one's `validate` may read."""
        graph = self._states.graph
        inputs = graph.before(task) if self._archive else ()
        makers = [maker for node in inputs for maker in graph.before(node)]
        return set(filter(self._states.archived.__getitem__, [task, *makers]))

    def _bring_back(self, number: int) -> None:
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
