"""Hands a plan's tasks to the workers until all have ended, and keeps the journal.

The journal never says "done" of a task that may be running: what has to run again is marked,
and that is committed, before anything starts. Results are committed in groups, so a crash may
cost a second's finished work, but never makes unfinished work count.
"""

import contextlib
import itertools
import math
import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pypilot import journal
from pypilot.progress import Progress, TaskLog, format_size
from pypilot_apps.common.errors import InputError
from pypilot_apps.common.text import tell

from . import outputs, ownership, records, signals
from .archive import damage
from .archiver import Archiver
from .auto_limits import AutoLimits
from .estimation.estimator import Estimator
from .execution import CHECKPOINTED, INTERRUPTED, Job, Order, Result
from .graph import Graph
from .hosts import Host, Need, Placement
from .options import Options
from .ordering import ReadyQueue
from .records import DONE, FAILED, RUNNING, SKIPPED, WAITING, Record
from .revalidation import Revalidation
from .rules import Task
from .states import TaskStates
from .status import FAILURES_SHOWN, Failure, Summary
from .task_trace import TaskTrace
from .workers import Workers

_GROUP_SECONDS = 0.1
_CHORE_SECONDS = 0.25
_CHORE_SHARE = 0.1  # of the time, at most
_ARCHIVE_CHECK_SECONDS = 0.005
_HISTORY = 2000  # records of each rule that the estimates start from
_LAST_CHORES_SECONDS = 1.0
_RECEIPTS_IN_A_MOMENT = 10_000
# Running again gives a task new time, but seldom brings it under these limits.
_LASTING_LIMITS = ("memory", "disk")
_MOST_FORCED_CHECKPOINTS = 10  # in a row
_CHECKPOINTS_WORTH_TELLING = 100
_RESOURCES = (
    *("user_seconds", "system_seconds", "peak_virtual_bytes"),
    *("read_bytes", "written_bytes", "read_calls", "write_calls"),
)


class _Group(NamedTuple):
    numbers: list[int]
    jobs: list[Job]
    began: float


class Campaign:
    """One run. Making it finds what is left to do, and starts nothing.

    `hosts` has each worker's host.
    """

    def __init__(
        self, graph: Graph, book: journal.Journal, hosts: Sequence[Host], options: Options
    ) -> None:
        overwrite, ends_at = options.overwrite, options.ends_at
        self._graph = graph
        self._plan = plan = graph.plan
        self._journal = book
        self._workspace = outputs.Workspace.of(plan)
        self._worker_count = len(hosts)
        self._placement = Placement(hosts)
        self._estimator = Estimator()
        self._auto = AutoLimits(plan)
        self._learnt: Counter[str] = Counter()
        self._states = states = TaskStates(graph, options.targets(plan))
        self._hosts = hosts
        self._overwrite = overwrite
        self._undone: list[tuple[int, str, str]] = []
        states.survey(book, self._resume, options.forced(plan))
        # A run that is refused leaves every task as it was.
        ownership.check(states, overwrite=overwrite)
        self._check_cores()
        self._mark_undone()
        self._tried = bytearray(len(plan))
        self._estimator.start_run()
        self._reused = states.done.count(True, 0, len(plan))
        self._left_out = sum(
            not (s or d) for s, d in zip(states.selected[: len(plan)], states.done, strict=False)
        )
        self._counts = Counter({DONE: self._reused})
        self._failures: list[Failure] = []
        self._failed: set[int] = set()
        self._freed: list[int] = []
        """The tasks that have just got the last of their inputs."""
        self._tries: Counter[int] = Counter()
        self._checkpoints: Counter[int] = Counter()
        self._forced_checkpoints: Counter[int] = Counter()
        self._signal = 0
        self._trace: TaskTrace | None = None
        self._told_of_room: set[str] = set()
        self._skipped = bytearray(graph.size)
        self._running: dict[int, _Group] = {}
        self._ready = ReadyQueue(graph, states.is_due, self._estimator)
        self._ready.records = [self._learnt[rule.name] for rule in plan.rules]
        self._unmet = graph.before.counts.copy().data
        for node in range(graph.size):
            for waiter in graph.after(node) if states.done[node] else ():
                self._unmet[waiter] -= 1
        for task in range(len(plan)):
            if not self._unmet[task] and states.is_due(task):
                self._enqueue(task)
        self._ready.refresh()
        left = max(0.0, ends_at - time.monotonic())
        self._grace = min(max(rule.longest_grace for rule in plan.rules), left / 4)
        self._stop_at = ends_at - self._grace - min(_LAST_CHORES_SECONDS, left / 10)
        self._archiver = plan.archive and Archiver(
            plan.archive, states, book, self._stop_at, overwrite=overwrite
        )

    @property
    def must_revalidate(self) -> bool:
        return bool(self._states.unvalidated)

    def revalidate(self, workers: Workers) -> bool:
        """Return whether that was finished. Its verdicts count for the next `Campaign`."""
        revalidation = Revalidation(self._states, self._journal, self._hosts)
        return revalidation.run(workers, self._stop_at, self._grace)

    def run(self, workers: Workers, progress: Progress | None, log: TaskLog | None) -> Summary:
        """Run all that can be, until a signal or the end of the time."""
        if log:
            self._trace = TaskTrace(log, self._plan)
            self._trace.reused(n for n in range(len(self._plan)) if self._states.done[n])
        self._plan.tries.mkdir(exist_ok=True)
        try:
            self._show_checkpoints()
            self._work(workers, progress)
        finally:
            if self._archiver:
                self._archiver.close()
        self._chores(progress)
        # A run that has to stop leaves its receipts to the next, if there may be no time for them.
        if len(self._plan) < _RECEIPTS_IN_A_MOMENT or time.monotonic() < self._stop_at:
            self._states.ledger.read_receipts()
            self._states.save(self._journal)
        with contextlib.suppress(OSError):  # It stays while it has notes or receipts.
            self._plan.tries.rmdir()
        self._counts[WAITING] = len(self._plan) - self._counts.total()
        problem = self._archiver.error if self._archiver else None
        unarchived = self._archiver.backlog if self._archiver else 0
        return Summary(
            self._counts, self._failures, problem, unarchived, self._signal, self._left_out
        )

    def _check_cores(self) -> None:
        most = self._placement.most_cores
        for rule, first in zip(self._plan.rules, self._plan.starts, strict=False):
            due = filter(self._states.is_due, range(first, first + len(rule)))
            for task in due if rule.swept_resources else itertools.islice(due, 1):
                if (cores := self._plan.resources(task).cores) > most:
                    problem = f"it needs {cores} cores, but no host gives this job more than {most}"
                    raise self._plan.error(task, "cores", problem)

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
                outputs.Guard(self._workspace, task.key).begin(task, continues=True)

    def _work(self, workers: Workers, progress: Progress | None) -> None:
        chores_at = 0.0
        while True:
            self._heed(signals.received())
            if self._archiver:
                self._archiver.advance(last=not (self._running or self._ready))
            self._start_groups(workers)
            archiving = self._archiver and self._archiver.busy
            if not (self._running or archiving):
                return
            if (now := time.monotonic()) >= chores_at:
                self._chores(progress)
                chores_at = now + max(_CHORE_SECONDS, (time.monotonic() - now) / _CHORE_SHARE)
            pause = max(0.0, chores_at - time.monotonic())
            if reply := workers.receive(min(pause, _ARCHIVE_CHECK_SECONDS) if archiving else pause):
                worker, results = reply
                self._placement.release(worker)
                self._receive(group := self._running.pop(worker), results)
                if self._trace:
                    self._trace.ended(worker, group.numbers, results, self._failed)

    def _heed(self, signal: int) -> None:
        """Start nothing more once any rank has had a signal."""
        if signal and not self._signal:
            self._signal, self._stop_at = signal, -math.inf
            if self._archiver:
                self._archiver.stop()
            tell("steward", "stopping; waiting for the running tasks to end")

    def _chores(self, progress: Progress | None) -> None:
        self._journal.commit()
        self._states.named.committed()
        self._ready.refresh()
        if progress:
            now = time.monotonic()
            running = [(group.numbers[0], now - group.began) for group in self._running.values()]
            progress.update(
                self._counts[DONE],
                failed=self._counts[FAILED],
                total=len(self._plan) - self._left_out,
                running=len(running),
                reused=self._reused,
                seconds_left=self._ready.seconds_left(self._worker_count, running),
            )

    def _resume(self, task: int, row: journal.Task, record: Record, reason_to_run: str) -> None:
        states = self._states
        # The next run can still judge these by their records, if this one leaves them out.
        stands = states.is_held(task) or (row.state == FAILED and not record.checkpointed)
        is_marked = row.state == WAITING and not record.checkpointed
        if reason_to_run and not is_marked and (states.selected[task] or not stands):
            self._undone.append((task, row.key, row.name))
        if row.state == DONE and self._learnt[row.name] < _HISTORY:
            self._learn(row.name, record)

    def _start_groups(self, workers: Workers) -> None:
        archiver, placement = self._archiver, self._placement
        placement.begin_round()
        while placement.idle and (head := self._ready.peek()):
            if time.monotonic() >= self._stop_at or (archiver and archiver.error):
                break
            name, need = self._plan.rule(head[0]).name, self._need(head[0])
            if (worker := placement.find(name, need)) is None:
                self._tell_of_room(name, need)
                self._ready.pass_over()
                continue
            if not (numbers := self._next_group(need)):
                break
            jobs = [self._job(task) for task in numbers]
            if self._refuse_any(numbers, jobs):
                continue
            known = {p: self._states.ledger.known(p) for job in jobs for p in job.watched}
            self._put(numbers[0], jobs[0].task.key, name, RUNNING)
            placement.take(worker, name, need)
            self._running[worker] = _Group(numbers, jobs, now := time.monotonic())
            if self._trace:
                self._trace.began(worker, numbers)
            left, shared = self._stop_at - now, self._worker_count > 1
            workers.send(worker, Order(self._workspace, jobs, left, self._grace, shared, known))
        self._ready.recall()

    def _refuse_any(self, numbers: list[int], jobs: list[Job]) -> bool:
        """Fail the tasks whose names the user has taken during the run, and hand back the rest."""
        taken = {
            number: path
            for number, job in zip(numbers, jobs, strict=True)
            if not (self._overwrite or self._tried[number] or job.continues)
            and (path := ownership.users_file(self._states, job.task))
        }
        for number, job in zip(numbers, jobs, strict=True) if taken else ():
            if number in taken:
                error, _, advice = ownership.would_replace(taken[number]).partition("\n")
                self._give_up(number, job.task, Record(error=error, stderr=advice, named={}))
            else:
                self._enqueue(number)
            if self._archiver:
                self._archiver.came_back(number)
        return bool(taken)

    def _need(self, task: int) -> Need:
        return self._auto.need(task)

    def _tell_of_room(self, name: str, need: Need) -> None:
        """A memory limit may have been meant as a mere guard, so say what it costs."""
        memory = self._placement.most_memory(need.cores)
        if name not in self._told_of_room and need.memory * self._placement.most_workers > memory:
            self._told_of_room.add(name)
            sizes = f"{format_size(need.memory)} of a host's {format_size(memory)}"
            tell("steward", f"workers wait, as each task {name!r} may use {sizes}")

    def _next_group(self, need: Need) -> list[int]:
        """Take the next tasks that have this need, as many as are quickly done."""
        archiver = self._archiver
        numbers: list[int] = []
        seconds = 0.0
        share = math.ceil(len(self._ready) / self._worker_count)
        while len(numbers) < share and (head := self._ready.peek()):
            task, expected = head
            seconds += expected
            # One quick task says little, so groups grow with the number of records.
            trusted = self._ready.records[self._plan.rule_number(task)]
            full = seconds > _GROUP_SECONDS or len(numbers) >= trusted
            if numbers and (full or self._need(task) != need):
                break
            if archiver and not (archiver.admit(task) and archiver.bring_back(task)):
                break
            self._ready.pop()
            numbers.append(task)
            if not trusted:
                break
        return numbers

    def _job(self, number: int) -> Job:
        states, task, full = self._states, self._plan.task(number), self._plan.resources(number)
        limits, continues = self._auto.limits(number), number in states.checkpoints
        states.read_patterns(number)
        watched = list({*self._graph.given_files(number), *states.named.of(task)})
        return Job(task, limits, full.limits, full.cores, continues, watched)

    def _receive(self, group: _Group, results: list[Result]) -> None:
        for number, job, result in zip(group.numbers, group.jobs, results, strict=False):
            self._heed(result.signal)
            self._settle(number, job, result)
        for number in group.numbers[len(results) :]:
            self._enqueue(number)
        if self._archiver:
            for number in group.numbers:
                self._archiver.came_back(number)
        while self._freed:
            self._reuse_or_enqueue(self._freed.pop())

    def _reuse_or_enqueue(self, number: int) -> None:
        if not (record := self._states.release(number)):
            self._enqueue(number)
            return
        self._mark_done(number, self._plan.task(number), record)
        self._reused += 1
        if self._trace:
            self._trace.reused([number])
        if self._archiver:
            self._archiver.came_back(number)

    def _settle(self, number: int, job: Job, result: Result) -> None:
        task, usage, rule = job.task, result.usage, self._plan.rule(number)
        outgrew = self._auto.note_outgrown(number, job.limits, usage)
        if result.outcome == CHECKPOINTED and not outgrew:
            result = self._count_checkpoint(number, task, result)
        self._tried[number] = True
        states, seen = self._states, result.seen or {}
        input_bytes = states.input_bytes(number)
        self._journal.add(_attempt(job, result, input_bytes))
        if job.continues and result.rejected:
            self._drop_checkpoint(number, task)
        earlier = self._states.checkpoints.get(number, Record())
        peak = usage.peak_memory_bytes if usage else 0
        written = usage and "disk" in rule.fixed.auto and usage.written_bytes
        record = Record(
            records.command_digest(task),
            0 if result.outcome == INTERRUPTED else states.inputs(number, seen),
            outputs=list(map(states.with_targets, task.outputs, result.outputs)),
            input_bytes=input_bytes,
            seconds=earlier.seconds + (usage.wall_seconds if usage else 0.0),
            # Peaks vary a little, and this try's alone could keep the allocation too small.
            peak_memory_bytes=max(peak, earlier.peak_memory_bytes, self._auto.peak(number)),
            error=result.error,
            stderr=result.stderr,
            disk_bytes=earlier.disk_bytes + (written or 0),
            validation=states.named.passed_validation(task),
            named=self._named_inputs(number, task, result),
        )
        if result.outcome == DONE:
            self._succeed(number, task, record)
            return
        if result.outcome == CHECKPOINTED:
            self._states.checkpoints[number] = record._replace(checkpointed=True)
        elif result.outcome != INTERRUPTED and not outgrew:
            self._tries[number] += 1
            if self._tries[number] > rule.retries:
                self._give_up(number, task, record._replace(checkpointed=earlier.checkpointed))
                return
        self._put(number, task.key, task.name, WAITING)
        if result.outcome == CHECKPOINTED and not job.continues:
            # After a crash, only the journal can tell a checkpoint from a fragment.
            self._journal.commit()
        self._enqueue(number)

    def _named_inputs(self, number: int, task: Task, result: Result) -> dict[str, int]:
        seen = dict(result.seen or {})
        for path, sighting in seen.items():
            if sighting.version:
                self._states.ledger.learn(path, sighting.version)
        for path in self._graph.given_files(number):
            seen.pop(path, None)
        written = result.usage.written_bytes if result.usage else None
        contents = self._states.named.record(
            task,
            seen,
            succeeded=result.outcome == DONE,
            wrote_more=written != sum(output.size for output in result.outputs),
            alone=len(self._plan.rule(number)) == 1,
        )
        self._states.named.note_in(self._journal)
        return contents

    def _drop_checkpoint(self, number: int, task: Task) -> None:
        del self._states.checkpoints[number]
        self._put(number, task.key, task.name, WAITING)
        self._journal.commit()
        outputs.Guard(self._workspace, task.key).drop_checkpoint()

    def _count_checkpoint(self, number: int, task: Task, result: Result) -> Result:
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
        outputs.Guard(self._workspace, task.key).undo(keep_checkpoint=True)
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
        self._failed.add(number)
        self._journal.put(record.row(task.key, task.name, FAILED))
        if len(self._failures) < FAILURES_SHOWN:
            self._failures.append(Failure(task.key, record.error, record.stderr))
        doomed = [number]
        while doomed:
            for node in self._graph.after(doomed.pop()):
                if self._skipped[node] or not self._states.selected[node]:
                    continue
                self._skipped[node] = True
                doomed.append(node)
                if node < len(self._plan):
                    self._end(node, SKIPPED)
                    skipped = self._plan.task(node)
                    self._put(node, skipped.key, skipped.name, SKIPPED)

    def _end(self, task: int, state: str) -> None:
        self._counts[state] += 1
        self._ready.close(task)
        del self._tries[task], self._checkpoints[task], self._forced_checkpoints[task]
        self._auto.forget(task)

    def _enqueue(self, task: int) -> None:
        self._ready.push(task, self._states.input_bytes(task))

    def _put(self, task: int, key: str, name: str, state: str) -> None:
        checkpoint = self._states.checkpoints.get(task)
        row = checkpoint.row(key, name, state) if checkpoint else journal.Task(key, name, state)
        self._journal.put(row)

    def _learn(self, name: str, record: Record) -> None:
        self._estimator.learn(name, record.input_bytes, record.usage)
        self._learnt[name] += 1
        self._auto.learn(name, record)


def _attempt(job: Job, result: Result, input_bytes: int) -> journal.Attempt:
    extra: dict[str, object] = {"input_bytes": input_bytes}
    if result.outcome == DONE:
        extra["output_bytes"] = sum(output.size for output in result.outputs)
    given = {"time": job.limits.time, "memory": job.limits.memory, "disk": job.limits.disk}
    if limits := {name: value for name, value in given.items() if value}:
        extra["limits"] = limits
    attempt = journal.Attempt(
        job.task.key,
        job.task.name,
        result.outcome,
        host=result.host,
        started=result.started,
        error=f"{result.error}\n{result.stderr}".strip(),
        extra=extra,
    )
    if not (usage := result.usage):
        return attempt
    extra["ending"] = usage.ending
    extra |= {name: value for name in _RESOURCES if (value := getattr(usage, name)) is not None}
    return attempt._replace(
        wall_seconds=usage.wall_seconds,
        cpu_seconds=usage.cpu_seconds,
        peak_memory_bytes=usage.peak_memory_bytes,
    )
