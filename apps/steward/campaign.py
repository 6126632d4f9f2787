"""Feeds a plan's tasks to a farm until all have ended, and keeps the journal.

The journal never says "done" of a task that may be running: what has to run again is marked,
and that is committed, before anything starts. Results are committed in groups, so a crash may
cost a second's finished work, but never makes unfinished work count.
"""

import math
import queue
import sys
import time
from collections import Counter
from concurrent.futures import Executor, Future
from typing import NamedTuple

from pypilot import journal
from pypilot.progress import Progress

from . import records, signals
from .archiver import Archiver
from .estimation.allocation import MemoryAllocator
from .estimation.estimator import Estimator
from .execution import CHECKPOINTED, INTERRUPTED, Job, Result, Slot, run_group
from .graph import Graph
from .ordering import ReadyQueue
from .outputs import OutputFolders
from .records import DONE, FAILED, RUNNING, SKIPPED, WAITING, Record
from .report import FAILURES_SHOWN, Failure, Summary
from .rules import Task
from .states import TaskStates

_GROUP_SECONDS = 0.1
_CHORE_SECONDS = 0.25
_CHORE_SHARE = 0.1  # of the time, at most
_HISTORY = 2000  # records of each rule that the estimates start from
_LAST_CHORES_SECONDS = 1.0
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
    """`ends_at`, on the monotonic clock, is when the whole run has to be over."""

    def __init__(self, graph: Graph, book: journal.Journal, ends_at: float = math.inf) -> None:
        self._graph = graph
        self._plan = plan = graph.plan
        self._journal = book
        self._estimator = Estimator()
        self._allocators = {
            rule.name: MemoryAllocator(rule.limits.memory)
            for rule in plan.rules
            if rule.auto_memory and rule.limits.memory
        }
        self._learnt: Counter[str] = Counter()
        self._states = states = TaskStates(graph)
        records.claim(book)
        states.survey(book, self._resume)
        self._folders = OutputFolders(states, book)
        book.commit()
        self._estimator.start_run()
        self._reused = states.done.count(True, 0, len(plan))
        self._counts = Counter({DONE: self._reused})
        self._failures: list[Failure] = []
        self._tries: Counter[int] = Counter()
        self._checkpoints: Counter[int] = Counter()
        self._forced_checkpoints: Counter[int] = Counter()
        self._signal = 0
        self._outgrown: dict[int, int] = {}
        self._skipped = bytearray(graph.size)
        self._running: dict[Future[list[Result]], _Group] = {}
        # Not a SimpleQueue, whose `get` can block for ever on a very short timeout in Python 3.11.
        self._events: queue.Queue[Future[list[Result]] | None] = queue.Queue()
        self._ready = ReadyQueue(graph, states.done, self._estimator)
        self._ready.records = [self._learnt[rule.name] for rule in plan.rules]
        self._unmet = graph.before.counts.copy().data
        for node in range(graph.size):
            for waiter in graph.after(node) if states.done[node] else ():
                self._unmet[waiter] -= 1
        for task in range(len(plan)):
            if not (states.done[task] or self._unmet[task]):
                self._enqueue(task)
        self._ready.refresh()
        left = max(0.0, ends_at - time.monotonic())
        self._grace = min(max(rule.limits.grace for rule in plan.rules), left / 4)
        self._stop_at = ends_at - self._grace - min(_LAST_CHORES_SECONDS, left / 10)
        self._archiver = plan.archive and Archiver(
            plan.archive, states, book, deadline=self._stop_at, wake=lambda: self._events.put(None)
        )

    def run(self, farm: Executor, workers: int, progress: Progress | None) -> Summary:
        try:
            self._work(farm, workers, progress)
        finally:
            if self._archiver:
                self._archiver.close()
        self._chores(workers, progress)
        self._counts[WAITING] = len(self._plan) - self._counts.total()
        problem = self._archiver.error if self._archiver else None
        unarchived = self._archiver.backlog if self._archiver else 0
        return Summary(self._counts, self._failures, problem, unarchived, self._signal)

    def _work(self, farm: Executor, workers: int, progress: Progress | None) -> None:
        chores_at = 0.0
        while True:
            self._heed(signals.received())
            if self._archiver:
                self._archiver.advance(last=not (self._running or self._ready))
            while len(self._running) < workers and (group := self._next_group(workers)):
                slot = Slot(self._stop_at - time.monotonic(), self._grace)
                future = farm.submit(run_group, str(self._plan.folder), group.jobs, slot)
                self._running[future] = group
                future.add_done_callback(self._events.put)
            if not (self._running or (self._archiver and self._archiver.busy)):
                return
            if (now := time.monotonic()) >= chores_at:
                self._chores(workers, progress)
                chores_at = now + max(_CHORE_SECONDS, (time.monotonic() - now) / _CHORE_SHARE)
            try:
                ended = self._events.get(timeout=max(0.0, chores_at - time.monotonic()))
            except queue.Empty:
                continue
            if ended:
                self._receive(self._running.pop(ended), ended.result())

    def _heed(self, signal: int) -> None:
        """Start nothing more once any rank has had a signal."""
        if signal and not self._signal:
            self._signal, self._stop_at = signal, -math.inf
            if self._archiver:
                self._archiver.stop()
            print("steward: stopping; waiting for the running tasks to end", file=sys.stderr)

    def _chores(self, workers: int, progress: Progress | None) -> None:
        self._journal.commit()
        self._ready.refresh()
        if progress:
            now = time.monotonic()
            running = [(group.numbers[0], now - group.began) for group in self._running.values()]
            progress.update(
                self._counts[DONE],
                failed=self._counts[FAILED],
                total=len(self._plan),
                running=len(running),
                reused=self._reused,
                seconds_left=self._ready.seconds_left(workers, running),
            )

    def _resume(self, task: int, row: journal.Task, record: Record, state: str) -> None:
        if row.state != state:
            self._put(task, row.key, row.name, state)
        if row.state == DONE and self._learnt[row.name] < _HISTORY:
            self._learn(row.name, record)

    def _next_group(self, workers: int) -> _Group | None:
        archiver = self._archiver
        if time.monotonic() >= self._stop_at or (archiver and archiver.error):
            return None
        numbers: list[int] = []
        seconds = 0.0
        share = math.ceil(len(self._ready) / workers)
        while len(numbers) < share:
            task, expected = self._ready.peek()
            seconds += expected
            # One quick task says little, so groups grow with the number of records.
            trusted = self._ready.records[self._plan.rule_number(task)]
            if numbers and (seconds > _GROUP_SECONDS or len(numbers) >= trusted):
                break
            if archiver and not (archiver.admit(task) and archiver.bring_back(task)):
                break
            self._ready.pop()
            numbers.append(task)
            if not trusted:
                break
        if not numbers:
            return None
        jobs = [self._job(task) for task in numbers]
        self._folders.claim(job.task for job in jobs)
        self._put(numbers[0], jobs[0].task.key, jobs[0].task.name, RUNNING)
        return _Group(numbers, jobs, time.monotonic())

    def _job(self, task: int) -> Job:
        rule = self._plan.rule(task)
        memory = rule.limits.memory
        if rule.auto_memory and task not in self._outgrown:
            memory = self._allocators[rule.name].allocation()
        return Job(self._plan.task(task), rule.limits, memory, task in self._states.checkpoints)

    def _receive(self, group: _Group, results: list[Result]) -> None:
        for number, job, result in zip(group.numbers, group.jobs, results, strict=False):
            self._heed(result.signal)
            self._settle(number, job, result)
        for number in group.numbers[len(results) :]:
            self._enqueue(number)
        if self._archiver:
            for number in group.numbers:
                self._archiver.came_back(number)

    def _settle(self, number: int, job: Job, result: Result) -> None:
        task, usage, rule = job.task, result.usage, self._plan.rule(number)
        outgrew = bool(usage and usage.limit == "memory" and job.memory != job.limits.memory)
        if result.outcome == CHECKPOINTED and not outgrew:
            result = self._count_checkpoint(number, task, result)
        inputs, input_bytes = self._states.inputs(number)
        self._journal.add(_attempt(job, result, input_bytes))
        continued = number in self._states.checkpoints
        if result.rejected:
            self._states.checkpoints.pop(number, None)
        earlier = self._states.checkpoints.get(number, Record())
        peak = usage.peak_memory_bytes if usage else 0
        record = Record(
            records.command_digest(task),
            inputs,
            outputs=result.outputs,
            input_bytes=input_bytes,
            seconds=earlier.seconds + (usage.wall_seconds if usage else 0.0),
            peak_memory_bytes=max(peak, earlier.peak_memory_bytes, self._outgrown.get(number, 0)),
            error=result.error,
            stderr=result.stderr,
        )
        if result.outcome == DONE:
            self._succeed(number, task, record)
            return
        if outgrew:
            # Peaks vary a little, and the next try's alone could keep the allocation too small.
            self._outgrown[number] = peak
        if result.outcome == CHECKPOINTED:
            self._states.checkpoints[number] = record._replace(checkpointed=True)
        elif result.outcome != INTERRUPTED and not outgrew:
            self._tries[number] += 1
            if self._tries[number] > rule.retries:
                self._give_up(number, task, record._replace(checkpointed=earlier.checkpointed))
                return
        self._put(number, task.key, task.name, WAITING)
        if continued != (number in self._states.checkpoints):
            # After a crash, only the journal can tell a checkpoint from leftovers.
            self._journal.commit()
        self._enqueue(number)

    def _count_checkpoint(self, number: int, task: Task, result: Result) -> Result:
        """Keep a task that only ever checkpoints from running for ever unnoticed."""
        self._checkpoints[number] += 1
        if self._checkpoints[number] == _CHECKPOINTS_WORTH_TELLING:
            news = f"{task.key} has exited with status 85 {_CHECKPOINTS_WORTH_TELLING} times"
            print(f"steward: {news}; it runs again as long as it does", file=sys.stderr)
        usage = result.usage
        if not (usage and usage.limit in _LASTING_LIMITS):
            del self._forced_checkpoints[number]
            return result
        self._forced_checkpoints[number] += 1
        if self._forced_checkpoints[number] < _MOST_FORCED_CHECKPOINTS:
            return result
        error = f"{usage.ending} {self._forced_checkpoints[number]} times in a row"
        return result._replace(outcome=usage.limit, error=error, stderr=usage.stderr_tail)

    def _succeed(self, number: int, task: Task, record: Record) -> None:
        self._end(number, DONE)
        self._journal.put(record.row(task.key, task.name, DONE))
        self._states.checkpoints.pop(number, None)
        self._states.finish(number, task, record.outputs)
        self._learn(task.name, record)
        self._ready.records[self._plan.rule_number(number)] += 1
        for needed in self._graph.after(number):
            self._unmet[needed] -= 1
            for reader in () if self._unmet[needed] else self._graph.after(needed):
                self._unmet[reader] -= 1
                if not self._unmet[reader]:
                    self._enqueue(reader)

    def _give_up(self, number: int, task: Task, record: Record) -> None:
        self._end(number, FAILED)
        self._journal.put(record.row(task.key, task.name, FAILED))
        if len(self._failures) < FAILURES_SHOWN:
            self._failures.append(Failure(task.key, record.error, record.stderr))
        doomed = [number]
        while doomed:
            for node in self._graph.after(doomed.pop()):
                if self._skipped[node]:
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
        self._outgrown.pop(task, None)

    def _enqueue(self, task: int) -> None:
        self._ready.push(task, self._states.inputs(task)[1])

    def _put(self, task: int, key: str, name: str, state: str) -> None:
        checkpoint = self._states.checkpoints.get(task)
        row = checkpoint.row(key, name, state) if checkpoint else journal.Task(key, name, state)
        self._journal.put(row)

    def _learn(self, name: str, record: Record) -> None:
        self._estimator.learn(name, record.input_bytes, record.usage)
        self._learnt[name] += 1
        if allocator := self._allocators.get(name):
            allocator.learn(record.peak_memory_bytes, record.seconds)


def _attempt(job: Job, result: Result, input_bytes: int) -> journal.Attempt:
    extra: dict[str, object] = {"input_bytes": input_bytes}
    if result.outcome == DONE:
        extra["output_bytes"] = sum(output.size for output in result.outputs)
    given = {"time": job.limits.time, "memory": job.memory, "disk": job.limits.disk}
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
