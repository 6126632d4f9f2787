"""One try at a task, on a worker: clear its outputs, run it, and judge what it left."""

import atexit
import contextlib
import dataclasses
import functools
import math
import os
import socket
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pypilot.measure import Limits, Supervisor, Usage

from . import outputs as leftovers
from . import signals
from .records import DONE, FAILED, Output, look_at
from .rules import Task

CHECKPOINT_STATUS = 85
CHECKPOINTED = "checkpointed"
INTERRUPTED = "interrupted"

# A group that turns out slow hands back its rest, for other workers to take.
_LONGEST_GROUP_SECONDS = 0.3
_SIGNAL_CHECK_SECONDS = 0.1


class Job(NamedTuple):
    task: Task
    limits: Limits
    memory: int | None
    """The command's own memory limit, which "auto" makes less than that of `limits`."""
    continues: bool
    """Whether it has checkpointed, so that its outputs so far must stay."""


class Result(NamedTuple):
    outcome: str
    host: str
    started: float
    usage: Usage | None
    error: str = ""
    stderr: str = ""
    outputs: Sequence[Output] = ()
    rejected: bool = False
    """Whether it ran to its end and failed validation, so that there is nothing to continue."""
    signal: int = 0
    """The signal that has asked this worker to stop."""


class Slot(NamedTuple):
    """The seconds until running tasks get SIGTERM, and from then until they are killed."""

    seconds: float = math.inf
    grace: float = math.inf


def run_group(folder: str, jobs: list[Job], slot: Slot) -> list[Result]:
    """Run the first job, and more while that is quick."""
    began = time.monotonic()
    results = []
    for job in jobs:
        results.append(result := _Try(folder, job, began + slot.seconds, slot.grace).result())
        slow = time.monotonic() - began > min(_LONGEST_GROUP_SECONDS, slot.seconds)
        # Until the journal has a checkpoint, a crash would have its outputs taken for leftovers.
        if slow or result.signal or result.outcome == CHECKPOINTED:
            break
    return results


@functools.cache
def _supervisor() -> Supervisor:
    supervisor = Supervisor()
    atexit.register(supervisor.close)
    return supervisor


class _Try:
    def __init__(self, folder: str, job: Job, stop_at: float, grace: float) -> None:
        self._folder = folder
        self._job = job
        self._paths = [os.path.join(folder, path) for path in job.task.outputs]
        self._stop_at = stop_at
        self._grace = grace
        self._started = time.time()
        self._usage: Usage | None = None
        self._cut_short = False

    def result(self) -> Result:
        if signals.received():
            return self._end(INTERRUPTED)
        kept = [] if self._job.continues else self._old_folders()
        result = self._verdict()
        if kept and result.outcome == FAILED:
            hint = f"the old folder {kept[0]} was kept, as its name does not end with '/'"
            result = result._replace(error=f"{result.error} ({hint})")
        # A later try would take an old file that came back for part of a checkpoint.
        restore = not self._job.continues and result.outcome not in (DONE, CHECKPOINTED)
        for path in self._paths:
            leftovers.settle(path, restore=restore)
        return result

    def _old_folders(self) -> list[str]:
        task = self._job.task
        outputs = zip(task.outputs, self._paths, strict=True)
        return [name for name, path in outputs if name not in task.folders and os.path.isdir(path)]

    def _verdict(self) -> Result:
        try:
            return self._attempt()
        except OSError as error:
            name = str(error.filename or "").removeprefix(os.path.join(self._folder, ""))
            return self._end(FAILED, f"{name}: {error.strerror}" if name else str(error))
        except ValueError as error:
            return self._end(FAILED, str(error))

    def _attempt(self) -> Result:
        task, paths = self._job.task, self._paths
        for output, path in zip(task.outputs, paths, strict=True):
            self._prepare(path, output in task.folders)
        usage = self._usage = self._run(task.command, task.stdout, self._job.memory)
        if usage.status == CHECKPOINT_STATUS:
            return self._end(CHECKPOINTED)
        if failure := self._failure("", usage):
            return failure
        for output, path in zip(task.outputs, paths, strict=True):
            if not os.path.exists(path):
                return self._end(FAILED, f"did not make {output}", usage.stderr_tail)
        if task.validate:
            verdict = self._run(task.validate, None, self._job.limits.memory)
            if failure := self._failure("validation ", verdict):
                return failure._replace(rejected=failure.outcome == FAILED)
        outputs = [output for output in map(look_at, paths) if output]
        if len(outputs) < len(paths):
            return self._end(FAILED, "validation removed an output")
        return self._end(DONE)._replace(outputs=outputs)

    def _prepare(self, path: str, is_folder: bool) -> None:
        if not self._job.continues:
            leftovers.clear(path, is_folder=is_folder)
        if not os.path.isdir(parent := os.path.dirname(path)):
            os.makedirs(parent, exist_ok=True)

    def _run(self, command: Sequence[str], stdout: str | None, memory: int | None) -> Usage:
        limits = dataclasses.replace(self._job.limits, memory=memory)
        left = max(self._stop_at - time.monotonic(), 0.001)
        self._cut_short = left < (limits.time or math.inf)
        if left < (limits.time or math.inf) + limits.grace:
            seconds = min(left, limits.time or math.inf)
            grace = min(limits.grace, self._grace + left - seconds)
            limits = dataclasses.replace(limits, time=seconds, grace=grace)
        supervisor = _supervisor()
        with contextlib.ExitStack() as stack:
            files = {}
            if stdout:
                files[1] = stack.enter_context(Path(self._folder, stdout).open("ab")).fileno()
            supervisor.start(
                command,
                cwd=self._folder,
                limits=limits,
                files=files,
                outputs=self._job.task.outputs,
                keep_stderr=True,
            )
        while not (usage := supervisor.wait(_SIGNAL_CHECK_SECONDS)):
            if signals.received():
                supervisor.stop()
        return usage

    def _failure(self, subject: str, usage: Usage) -> Result | None:
        # A batch system signals commands too, and some exit with 0 half-way when it does.
        if signals.received() or (usage.limit == "time" and self._cut_short):
            return self._end(INTERRUPTED)
        if not (usage.status or usage.limit):
            if not usage.cut_off:
                return None
            problem = f"left a process behind that was still writing {usage.cut_off}"
            return self._end(FAILED, subject + problem, usage.stderr_tail)
        outcome = usage.limit if usage.limit and not subject else FAILED
        return self._end(outcome, subject + usage.ending, usage.stderr_tail)

    def _end(self, outcome: str, error: str = "", stderr: str = "") -> Result:
        host, signal = socket.gethostname(), signals.received()
        return Result(outcome, host, self._started, self._usage, error, stderr, signal=signal)
