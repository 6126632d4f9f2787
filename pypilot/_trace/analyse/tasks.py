"""Works out what became of each task, and where the time went in a run that hands out tasks."""

import heapq
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from pypilot._base.units import format_duration
from pypilot._base.words import abridged, counted
from pypilot._trace.analyse.rows import LONGEST_TABLE, NOTABLE_SHARE, Row
from pypilot._trace.read.model import Attempt, Trace

STATES = ("done", "retried", "failed", "reused", "unfinished")
_LONGEST_INPUT = 50


@dataclass
class Tasks:
    """`states`, `numbers` and `previous` have a row for each of `attempts`."""

    lanes: list[str]  # the processes, and then the workers that are not processes
    attempts: list[Attempt]  # ordered by lane and then by time
    lane_of: dict[str, int]
    states: list[str] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)  # which of its task's attempts it is, from 1
    previous: list[int | None] = field(default_factory=list)
    busy: dict[int, int] = field(default_factory=dict)  # of workers, and of those who hand out
    pauses: list[tuple[int, int, int]] = field(default_factory=list)  # process, start and end

    @property
    def running(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if not attempt.outcome]

    def call_of(self, attempt: Attempt) -> str:
        """Return a short text that tells a task from the others of its function."""
        return f"{attempt.function}({self._short_inputs[attempt.function][attempt.input]})"

    @cached_property
    def _short_inputs(self) -> dict[str, dict[str, str]]:
        inputs = defaultdict(list)
        for attempt in self.attempts:
            inputs[attempt.function].append(attempt.input)
        return {function: abridged(texts, _LONGEST_INPUT) for function, texts in inputs.items()}


def find_tasks(trace: Trace) -> Tasks | None:
    """Return None unless the run handed out tasks."""
    if not trace.cpu_readings:
        return None
    workers = dict.fromkeys([*trace.workers, *(attempt.worker for attempt in trace.attempts)])
    lane_of = {name: rank for rank, name in enumerate(trace.graph.processes)}
    lanes = [*trace.graph.processes, *(name for name in workers if name not in lane_of)]
    lane_of = {name: lane for lane, name in enumerate(lanes)}

    recorded = trace.attempts
    order = sorted(range(len(recorded)), key=lambda n: lane_of[recorded[n].worker])
    tasks = Tasks(lanes, [recorded[n] for n in order], lane_of)
    _keep_apart(tasks.attempts, trace.duration)
    _follow_retries(tasks, sorted(range(len(order)), key=order.__getitem__))
    tasks.busy = {lane_of[name]: 0 for name in workers}
    for attempt in tasks.attempts:
        tasks.busy[lane_of[attempt.worker]] += attempt.length
    _find_pauses(trace, tasks)
    return tasks


def _keep_apart(attempts: list[Attempt], duration: int) -> None:
    """A worker does one thing at a time, whatever its clock said."""
    worker, free = None, 0
    for attempt in attempts:
        attempt.start = max(attempt.start, free if attempt.worker == worker else 0)
        attempt.end = max(attempt.start, attempt.end if attempt.outcome else duration)
        worker, free = attempt.worker, attempt.end


def _follow_retries(tasks: Tasks, as_recorded: list[int]) -> None:
    tasks.states = [_state_if_last(attempt) for attempt in tasks.attempts]
    tasks.numbers = [1] * len(as_recorded)
    tasks.previous = [None] * len(as_recorded)
    latest: dict[tuple[int, int, int], int] = {}
    for row in as_recorded:
        task = tasks.attempts[row].task
        if (before := latest.get(task)) is not None:
            tasks.states[before] = "retried"
            tasks.previous[row], tasks.numbers[row] = before, tasks.numbers[before] + 1
        latest[task] = row


def _state_if_last(attempt: Attempt) -> str:
    if attempt.outcome in ("done", "reused"):
        return attempt.outcome
    return "failed" if attempt.error and not attempt.will_retry else "unfinished"


def _find_pauses(trace: Trace, tasks: Tasks) -> None:
    """Whoever hands out tasks waits for futures, outside any call. Its CPU time tells how long."""
    for process in sorted({reading.process for reading in trace.cpu_readings}):
        lane = trace.lanes[process]
        readings = [reading for reading in trace.cpu_readings if reading.process == process]
        pauses = [
            (process, before.time + max(0, after.cpu - before.cpu), after.time)
            for before, after in pairwise(readings)
        ]
        if tasks.running:
            pauses.append((process, readings[-1].time, lane.end))
        pauses = [(process, start, end) for _, start, end in pauses if start < end]
        tasks.pauses += pauses
        idle = sum(end - start for _, start, end in pauses)
        tasks.busy[process] = max(0, lane.end - lane.start - idle)


def early_stop(trace: Trace, tasks: Tasks) -> str:
    """Say how many of the tasks came to an end, unless all did."""
    states = Counter(tasks.states)
    ended = states["done"] + states["failed"] + states["reused"]
    count = ended + states["unfinished"] + trace.tasks_not_run
    if ended == count:
        return ""
    return f"{ended:,} of {'at least ' * trace.has_unread_input}{counted(count, 'task')} ran"


def task_findings(trace: Trace, tasks: Tasks) -> Row:
    attempts, states = tasks.attempts, Counter(tasks.states)
    ran = [row for row, state in enumerate(tasks.states) if state != "reused"]
    slowest = heapq.nlargest(LONGEST_TABLE, ran, key=lambda row: attempts[row].length)
    failed = [row for row in ran if tasks.states[row] == "failed"]
    counts = Counter(attempts[row].worker for row in ran)
    return {
        "count": len(attempts) - states["retried"] + trace.tasks_not_run,
        "or_more": trace.has_unread_input,
        "not_run": trace.tasks_not_run,
        "attempts": len(ran),
        **{state: states[state] for state in STATES},
        "workers": [
            {
                "name": name,
                "attempts": counts[name],
                "busy_seconds": tasks.busy[tasks.lane_of[name]] / 1e9,
            }
            for name in dict.fromkeys(trace.workers)
        ],
        "slowest": [_row(tasks, row) for row in slowest],
        "failures": [_row(tasks, row) for row in sorted(failed, key=lambda r: attempts[r].end)],
    }


def _row(tasks: Tasks, row: int) -> Row:
    attempt = tasks.attempts[row]
    return {
        "index": row,
        "function": attempt.function,
        "input": attempt.input,
        "call": tasks.call_of(attempt),
        "worker": attempt.worker,
        "attempt": tasks.numbers[row],
        "start": attempt.start / 1e9,
        "seconds": attempt.length / 1e9,
        "state": tasks.states[row],
        "outcome": attempt.outcome,
        "error": attempt.error,
    }


def count_tasks(found: Row) -> str:
    parts = [f"{found[s]:,} {s}" for s in ("done", "failed", "reused", "unfinished") if found[s]]
    parts += [f"{found['not_run']:,} not run"] * bool(found["not_run"])
    parts += [counted(found["retried"], "retry", "retries")] * bool(found["retried"])
    count: str = "at least " * found["or_more"] + counted(found["count"], "task")
    return count + (f" ({', '.join(parts)})" if parts else "")


def explain_tasks(found: Row, seconds: float) -> str:
    """Put the main finding about the tasks' time into a sentence."""
    if not found["slowest"] or not seconds:
        return ""
    row, workers = found["slowest"][0], found["workers"]
    sentence = f"The slowest task, {row['call']}, takes {format_duration(row['seconds'])}"
    if (share := row["seconds"] / seconds) >= NOTABLE_SHARE:
        return f"{sentence}, which is {share:.0%} of the run."
    busy = sum(worker["busy_seconds"] for worker in workers) / (len(workers) or 1) / seconds
    return f"{sentence}. Tasks fill {busy:.0%} of the workers' time."
