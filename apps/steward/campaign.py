"""Runs a plan's tasks on the pool until all have ended, and keeps the journal.

The journal never says "done" of a task that may be running: what has to run again is marked,
and that is committed, before anything starts. Results are committed in groups, so a crash may
cost a second's finished work, but never makes unfinished work count.
"""

import contextlib
import functools
import itertools
import time
from collections import Counter

from pypilot import journal, pool
from pypilot.progress import Progress, TaskLog
from pypilot_apps.common.errors import InputError
from pypilot_apps.common.text import tell

from . import outputs, ownership, records, signals
from .archive import damage
from .archiver import Archiver
from .attempts import attempt_of, named_inputs
from .auto_limits import AutoLimits
from .dispatch import Capacity, Deadline, PoolTask
from .estimation.estimator import Estimator
from .execution import CHECKPOINTED, INTERRUPTED, STOPPED, STOPPED_ERROR, TryResult
from .graph import Graph
from .options import Options
from .ordering import ReadyQueue
from .ready_source import ReadySource
from .records import DONE, FAILED, RUNNING, SKIPPED, WAITING, Record
from .revalidation import Revalidation
from .rules import Task
from .states import TaskStates
from .status import FAILURES_SHOWN, FailedTask, Summary

_COMMIT_SECONDS = 0.25
_COMMIT_SHARE = 0.1  # of MAIN's time, at most
_ARCHIVE_CHECK_SECONDS = 0.005
_HISTORY = 2000  # records of each rule that the estimates start from
_RECEIPTS_READ_QUICKLY = 10_000
# Running again gives a task new time, but seldom brings it under these limits.
_LASTING_LIMITS = ("memory", "disk")
_MOST_FORCED_CHECKPOINTS = 10  # in a row
_CHECKPOINTS_WORTH_TELLING = 100
_REUSED = pool.Ending("reused")


class Campaign:
    """One run. Making it finds what is left to do, and starts nothing."""

    def __init__(
        self, graph: Graph, writer: journal.Journal, capacity: Capacity, options: Options
    ) -> None:
        self._graph, self._journal, self._capacity = graph, writer, capacity
        self._plan = plan = graph.plan
        self._overwrite = options.overwrite
        self._workspace = outputs.Workspace.of(plan)
        self._estimator = Estimator()
        self._auto = AutoLimits(plan)
        self._learnt: Counter[str] = Counter()
        self._states = states = TaskStates(graph, options.targets(plan))
        self._undone: list[tuple[int, str, str]] = []
        states.assess(writer, self._resume, options.forced(plan))
        # A run that is refused leaves every task as it was.
        ownership.check(states, overwrite=self._overwrite)
        self._check_needs()
        self._mark_undone()
        self._estimator.start_run()
        self._reused = states.done.count(True, 0, len(plan))
        due = states.due()
        self._total = self._reused + due.count(True, 0, len(plan))
        self._counts = Counter({DONE: self._reused})
        self._failures: list[FailedTask] = []
        self._freed: list[int] = []
        """The tasks that have just got the last of their inputs."""
        self._tried = bytearray(len(plan))
        self._failed_tries: Counter[int] = Counter()
        self._checkpoints: Counter[int] = Counter()
        self._forced_checkpoints: Counter[int] = Counter()
        self._skipped = bytearray(graph.size)
        self._signal = 0
        self._ready = ReadyQueue(graph, due, self._estimator)
        self._ready.records = [self._learnt[rule.name] for rule in plan.rules]
        self._deadline = deadline = Deadline(plan, options.ends_at)
        self._archiver = plan.archive and Archiver(
            plan.archive, states, writer, deadline, overwrite=self._overwrite
        )
        self._source = ReadySource(
            states, self._ready, self._auto, capacity, deadline, self._archiver, self._approve
        )
        self._unmet = graph.before.counts.copy().data
        for node in range(graph.size):
            for waiter in graph.after(node) if states.done[node] else ():
                self._unmet[waiter] -= 1
        for task in range(len(plan)):
            if due[task] and not self._unmet[task]:
                self._source.enqueue(task)
        self._ready.refresh()

    @property
    def must_revalidate(self) -> bool:
        return bool(self._states.unvalidated)

    def revalidate(self, workers: pool.Workers) -> bool:
        """Return whether that was finished. Its results count for the next `Campaign`."""
        return Revalidation(self._states, self._journal, self._capacity, self._deadline).run(
            workers
        )

    def run(self, workers: pool.Workers, progress: Progress | None, log: TaskLog | None) -> Summary:
        """Run all that can be, until a signal or the end of the time."""
        plan, states, archiver = self._plan, self._states, self._archiver
        plan.tries.mkdir(exist_ok=True)
        self._pool = pool.Pool(workers, self._source, log=log)
        with contextlib.closing(self._pool), contextlib.ExitStack() as stack:
            if archiver:
                stack.callback(archiver.close)
            self._pool.expect(self._total)
            if log:
                done = filter(states.done.__getitem__, range(len(plan)))
                self._pool.settled_here(map(self._source.pool_task, done), _REUSED)
            else:
                self._pool.count(_REUSED.outcome, self._reused)
            self._show_checkpoints()
            self._work(progress)
            self._commit_and_report(progress)
        # A run that has to stop leaves its receipts to the next, if there may be no time for them.
        if len(plan) < _RECEIPTS_READ_QUICKLY or not self._deadline.has_passed:
            states.file_index.read_receipts()
            states.save(self._journal)
        with contextlib.suppress(OSError):  # It stays while it has notes or receipts.
            plan.tries.rmdir()
        self._counts[WAITING] = len(plan) - self._counts.total()
        problem, unarchived = (archiver.error, archiver.backlog) if archiver else (None, 0)
        left_out = len(plan) - self._total
        return Summary(self._counts, self._failures, problem, unarchived, self._signal, left_out)

    def _resume(self, task: int, row: journal.Task, record: Record, reason_to_run: str) -> None:
        states = self._states
        # If `--only` leaves such a task out, the next run can still judge it by its record.
        may_stay = states.is_held(task) or (row.state == FAILED and not record.checkpointed)
        is_marked = row.state == WAITING and not record.checkpointed
        if reason_to_run and not is_marked and (states.selected[task] or not may_stay):
            self._undone.append((task, row.key, row.name))
        if row.state == DONE and self._learnt[row.name] < _HISTORY:
            self._learn(row.name, record)

    def _check_needs(self) -> None:
        plan, refusal = self._plan, functools.cache(self._capacity.refusal)
        for rule, first in zip(plan.rules, plan.starts, strict=False):
            due = filter(self._states.is_due, range(first, first + len(rule)))
            for task in due if rule.swept_resources else itertools.islice(due, 1):
                cores, gpus, _, _ = plan.resources(task)
                if problem := refusal(pool.Need(cores, gpus=gpus or 0)):
                    key = "cores" if refusal(pool.Need(cores)) else "gpus"
                    raise plan.error(task, key, problem)

    def _mark_undone(self) -> None:
        states = self._states
        ownership.keep_edited(states, self._journal)
        for task, key, name in self._undone:
            self._put(task, key, name, WAITING)
        states.save(self._journal)
        for task, copy in states.damaged.items():
            raise InputError(damage(copy, self._plan.task(task).key))

    def _show_checkpoints(self) -> None:
        """Put back the checkpoints that were hidden while the plan was being worked out."""
        for number, record in self._states.checkpoints.items():
            if not record.error:
                task = self._plan.task(number)
                outputs.OutputGuard(self._workspace, task.key).begin(task, continues=True)

    def _work(self, progress: Progress | None) -> None:
        commit_at = 0.0
        while True:
            self._note_signal(signals.received())
            if self._archiver:
                self._archiver.advance(last=not (self._pool.is_busy or self._ready))
            self._pool.assign()
            archiving = self._archiver and self._archiver.busy
            if not (self._pool.is_busy or archiving):
                return
            if (now := time.monotonic()) >= commit_at:
                self._commit_and_report(progress)
                commit_at = now + max(_COMMIT_SECONDS, (time.monotonic() - now) / _COMMIT_SHARE)
            pause = max(0.0, commit_at - time.monotonic())
            pause = min(pause, _ARCHIVE_CHECK_SECONDS) if archiving else pause
            if report := self._pool.receive(pause):
                self._receive(report)
            self._source.check_printing()

    def _note_signal(self, signal: int) -> None:
        """Start nothing more once any rank has had a signal."""
        if signal and not self._signal:
            self._signal = signal
            self._deadline.expire()
            tell("steward", "stopping; waiting for the running tasks to end")

    def _commit_and_report(self, progress: Progress | None) -> None:
        self._journal.commit()
        self._states.named.committed()
        self._ready.refresh()
        running = [(task.number, seconds) for task, seconds in self._pool.running()]
        self._pool.seconds_left = self._ready.seconds_left(self._capacity.workers, running)
        if progress:
            progress.update(
                self._counts[DONE],
                failed=self._counts[FAILED],
                total=self._total,
                running=len(running),
                reused=self._reused,
                seconds_left=self._pool.seconds_left,
            )

    def _approve(self, tasks: list[PoolTask]) -> list[PoolTask]:
        """Fail each task that would replace a file which the user has made during the run."""
        approved = []
        for each in tasks:
            number = each.number
            is_new = not (self._tried[number] or number in self._states.checkpoints)
            path = is_new and not self._overwrite and ownership.users_file(self._states, each.task)
            if not path:
                each.failures = self._failed_tries[number]
                approved.append(each)
                continue
            error, _, advice = ownership.would_replace(path).partition("\n")
            self._give_up(number, each.task, Record(error=error, stderr=advice, named={}))
            self._pool.settled_here([each], pool.Ending(FAILED, error, advice))
            if self._archiver:
                self._archiver.returned(number)
        self._mark_running(approved)
        return approved

    def _mark_running(self, batch: list[PoolTask]) -> None:
        for each in batch[:1]:
            self._put(each.number, each.task.key, each.task.name, RUNNING)

    def _receive(self, report: pool.Report) -> None:
        endings = {}
        for each, result in zip(report.tasks, report.outcomes, strict=True):
            self._note_signal(result.signal)
            endings[each] = self._settle(each, result)
            if self._archiver:
                self._archiver.returned(each.number)
        self._pool.settle(report, endings)
        self._mark_running(self._pool.held_by(report.worker))
        while self._freed:
            self._reuse_or_enqueue(self._freed.pop())

    def _reuse_or_enqueue(self, number: int) -> None:
        if not (record := self._states.release(number)):
            self._source.enqueue(number)
            return
        each = self._source.pool_task(number)
        self._mark_done(number, each.task, record)
        self._reused += 1
        self._pool.settled_here([each], _REUSED)
        if self._archiver:
            self._archiver.returned(number)

    def _settle(self, each: PoolTask, result: TryResult) -> pool.Ending:
        """Record a try, and decide whether its task gets another."""
        number, task, spec = each.number, each.task, each.work
        outgrew = self._auto.note_outgrown(number, spec.limits, result.usage)
        has_checkpoint = result.outcome == CHECKPOINTED
        if each.is_stopped and result.outcome != DONE:
            if has_checkpoint:
                outputs.OutputGuard(self._workspace, task.key).undo(keep_checkpoint=True)
            result = result._replace(outcome=STOPPED, error=STOPPED_ERROR)
        elif has_checkpoint and not outgrew:
            result = self._count_checkpoint(number, task, result)
        self._tried[number] = True
        self._journal.add(attempt_of(spec, result, self._states.input_bytes(number)))
        if spec.continues and result.rejected:
            self._drop_checkpoint(number, task)
        record = self._record(number, task, result)
        has_failed = result.outcome not in (DONE, CHECKPOINTED, INTERRUPTED) and not outgrew
        if has_failed:
            self._failed_tries[number] += 1
        again = False
        if result.outcome == DONE:
            self._succeed(number, task, record)
        elif (
            result.outcome == STOPPED
            or self._failed_tries[number] > self._plan.rule(number).retries
        ):
            has_checkpoint = has_checkpoint or number in self._states.checkpoints
            self._give_up(number, task, record._replace(checkpointed=has_checkpoint))
        else:
            again = True
            if has_checkpoint and not has_failed:
                self._states.checkpoints[number] = record._replace(checkpointed=True)
            self._put(number, task.key, task.name, WAITING)
            if result.outcome == CHECKPOINTED and not spec.continues:
                # After a crash, only the journal can tell a checkpoint from a fragment.
                self._journal.commit()
            self._source.enqueue(number)
        seconds = result.usage.wall_seconds if result.usage else 0.0
        why = result.error, result.stderr
        return pool.Ending(result.outcome, *why, result.started, seconds, again)

    def _record(self, number: int, task: Task, result: TryResult) -> Record:
        states, usage = self._states, result.usage
        earlier = states.checkpoints.get(number, Record())
        peak = usage.peak_memory_bytes if usage else 0
        written = usage and "disk" in self._plan.rule(number).fixed.auto and usage.written_bytes
        record = Record(
            records.command_digest(task),
            0 if result.outcome == INTERRUPTED else states.inputs(number, result.seen),
            outputs=list(map(states.with_targets, task.outputs, result.outputs)),
            input_bytes=states.input_bytes(number),
            seconds=earlier.seconds + (usage.wall_seconds if usage else 0.0),
            # Peaks vary a little, and this try's alone could keep the allocation too small.
            peak_memory_bytes=max(peak, earlier.peak_memory_bytes, self._auto.peak(number)),
            error=result.error,
            stderr=result.stderr,
            disk_bytes=earlier.disk_bytes + (written or 0),
            validation=states.named.passed_validation(task),
            named=named_inputs(states, number, task, result),
        )
        states.named.note_in(self._journal)
        return record

    def _drop_checkpoint(self, number: int, task: Task) -> None:
        del self._states.checkpoints[number]
        self._put(number, task.key, task.name, WAITING)
        self._journal.commit()
        outputs.OutputGuard(self._workspace, task.key).drop_checkpoint()

    def _count_checkpoint(self, number: int, task: Task, result: TryResult) -> TryResult:
        """Keep a task that only ever checkpoints from running for ever unnoticed."""
        self._checkpoints[number] += 1
        if self._checkpoints[number] == _CHECKPOINTS_WORTH_TELLING:
            news = f"{task.key} has exited with status 85 {_CHECKPOINTS_WORTH_TELLING} times"
            tell("steward", f"{news}; it runs again as long as it does")
        usage = result.usage
        if not (usage and usage.limit in _LASTING_LIMITS):
            del self._forced_checkpoints[number]
            return result
        self._forced_checkpoints[number] += 1
        if self._forced_checkpoints[number] < _MOST_FORCED_CHECKPOINTS:
            return result
        outputs.OutputGuard(self._workspace, task.key).undo(keep_checkpoint=True)
        error = f"{usage.ending} {self._forced_checkpoints[number]} times in a row"
        return result._replace(outcome=usage.limit, error=error, stderr=usage.stderr_tail)

    def _succeed(self, number: int, task: Task, record: Record) -> None:
        self._states.checkpoints.pop(number, None)
        self._states.finish(number, task, record.outputs)
        self._learn(task.name, record)
        self._ready.records[self._plan.rule_number(number)] += 1
        self._mark_done(number, task, record)

    def _mark_done(self, number: int, task: Task, record: Record) -> None:
        self._end(number, DONE)
        self._journal.put(record.row(task.key, task.name, DONE))
        for needed in self._graph.after(number):
            self._unmet[needed] -= 1
            for reader in () if self._unmet[needed] else self._graph.after(needed):
                self._unmet[reader] -= 1
                if not self._unmet[reader] and self._states.selected[reader]:
                    self._freed.append(reader)

    def _give_up(self, number: int, task: Task, record: Record) -> None:
        self._end(number, FAILED)
        self._journal.put(record.row(task.key, task.name, FAILED))
        if len(self._failures) < FAILURES_SHOWN:
            self._failures.append(FailedTask(task.key, record.error, record.stderr))
        dependants = [number]
        while dependants:
            for node in self._graph.after(dependants.pop()):
                if self._skipped[node] or not self._states.selected[node]:
                    continue
                self._skipped[node] = True
                dependants.append(node)
                if node < len(self._plan):
                    self._end(node, SKIPPED)
                    self._pool.count(SKIPPED, 1)
                    skipped = self._plan.task(node)
                    self._put(node, skipped.key, skipped.name, SKIPPED)

    def _end(self, task: int, state: str) -> None:
        self._counts[state] += 1
        self._ready.close(task)
        del self._failed_tries[task], self._checkpoints[task], self._forced_checkpoints[task]
        self._auto.forget(task)

    def _put(self, task: int, key: str, name: str, state: str) -> None:
        checkpoint = self._states.checkpoints.get(task)
        row = checkpoint.row(key, name, state) if checkpoint else journal.Task(key, name, state)
        self._journal.put(row)

    def _learn(self, name: str, record: Record) -> None:
        self._estimator.learn(name, record.input_bytes, record.usage)
        self._learnt[name] += 1
        self._auto.learn(name, record)
