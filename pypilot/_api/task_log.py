"""Tells a trace of the tasks that a process hands out, as docs/internals/trace-format.md says."""

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pypilot._base.words import without_middle

_LONGEST_TEXT = 300
_LONGEST_INPUT = 900
_LONGEST_DETAILS = 4000


class TaskAttempt(NamedTuple):
    """One try at a task, or the reuse of its earlier result."""

    task: int
    """A number that the attempts at one task share."""
    function: str
    input: str
    outcome: str
    """"done", "reused", or a word for what happened instead."""
    started: float | None = None
    """Unix time on the worker's host. Without it, the attempt ended just now."""
    seconds: float = 0.0
    error: str = ""
    """Why it failed, in one line. An attempt with no error has not failed."""
    details: str = ""
    will_retry: bool = False
    """Whether it has failed, and the task is to be tried again."""


class TaskLog:
    """Puts tasks in a trace. `pilot.task_log` makes it, and one thread at a time may use it.

    Its calls do not wait, and do not raise if the trace cannot be written.
    """

    def __init__(self, enter: Callable[..., None], workers: Sequence[str]) -> None:
        self._enter = enter
        self._free_since = dict.fromkeys(workers, time.perf_counter_ns())
        self._cpu_clock: int | None = None
        if hasattr(time, "pthread_getcpuclockid"):
            self._cpu_clock = time.pthread_getcpuclockid(threading.get_ident())
        self._cpu = 0
        self._record("dispatch", time.perf_counter_ns(), workers=list(workers))

    def expect(self, tasks: int, *, or_more: bool = False) -> None:
        """Say how many tasks there are in all, so that a run that stops early shows it."""
        self._record("expected", time.perf_counter_ns(), tasks=tasks, or_more=or_more)

    def began(
        self,
        worker: str,
        task: int,
        function: str,
        input: str,
        *,
        others: int = 0,
        is_next: bool = False,
    ) -> None:
        """Say what a worker has been given, so that a run that never ends shows it.

        The worker holds so many `others` after this task. If the task `is_next`, the worker has
        held it for a while, and began it when its last attempt ended.
        """
        now = time.perf_counter_ns()
        since = self._free_since[worker] = self._free_since.get(worker, now) if is_next else now
        row = [task, function[:_LONGEST_TEXT], without_middle(input, _LONGEST_INPUT)]
        self._record("began", now, worker=worker, task=row, others=others, since=since)

    def ended(self, worker: str, attempts: Sequence[TaskAttempt]) -> None:
        """Record attempts that one worker has made in turn. It then counts as having no task."""
        now, unix_now = time.perf_counter_ns(), time.time()
        free = self._free_since.get(worker, 0)
        rows = []
        # Whatever the worker's clock says, its attempts lie between its order and its answer.
        left = sum(round(attempt.seconds * 1e9) for attempt in attempts)
        for task, function, given, outcome, started, seconds, error, details, _ in attempts:
            claimed = now if started is None else now + round((started - unix_now) * 1e9)
            start, length = max(free, min(claimed, now - left)), round(seconds * 1e9)
            free, left = min(now, start + length), left - length
            names = task, function[:_LONGEST_TEXT], without_middle(given, _LONGEST_INPUT)
            ending = outcome, _start_of(error), details[-_LONGEST_DETAILS:]
            rows.append([*names, start, free, *ending])
        self._free_since[worker] = free
        retried = [row for row, attempt in enumerate(attempts) if attempt.will_retry]
        self._record("ended", now, worker=worker, attempts=rows, will_retry=retried)

    def _record(self, kind: str, now: int, **fields: object) -> None:
        if self._cpu_clock is not None:
            with contextlib.suppress(OSError):  # The thread that made the log may have ended.
                self._cpu = time.clock_gettime_ns(self._cpu_clock)
        self._enter(kind, now, cpu=self._cpu, **fields)


def _start_of(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"
