"""One try at a task, on a worker: hide the old outputs, run the command, and check the new ones."""

import contextlib
import dataclasses
import math
import os
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from pypilot import pool
from pypilot.measure import Limits, Supervisor, Usage

from . import signals
from .contents import Output, Version, look_at, versions_in, with_content
from .file_index import UNREAD, write_receipt
from .modes import keep_mode, start_mode
from .named import FileWatch, Observation
from .outputs import OutputGuard, Workspace, is_kept_folder, old_output
from .printing import LinePipe
from .records import DONE, FAILED
from .resources import DEVICES, Resources
from .rules import Task

CHECKPOINT_STATUS = 85
CHECKPOINTED = "checkpointed"
INTERRUPTED = "interrupted"
STOPPED = "stopped"
STOPPED_ERROR = "was stopped with `pypilot stop`"

_SIGNAL_CHECK_SECONDS = 0.1
_TAIL_BYTES = 2000
_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class TrySpec(NamedTuple):
    task: Task
    limits: Limits
    """The command's, which "auto" makes less than those of `resources`."""
    resources: Resources
    continues: bool = False
    """Whether it has checkpointed, so that it starts with its outputs so far."""
    watched: Sequence[str] = ()
    """The single files that it may read, and that no task declares."""
    only_validates: bool = False


class BatchContext(NamedTuple):
    workspace: Workspace
    seconds: float
    """The time until a running task gets SIGTERM."""
    grace: float
    """The time from then until it is killed."""
    shares_stdout: bool
    """Whether other workers' commands may print at the same time."""
    known: Mapping[str, Version]
    """The watched files as they were last read."""


class TryResult(NamedTuple):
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
    seen: Mapping[str, Observation] | None = None


class CommandRunner(pool.Runner):
    """A thread can be a worker, because each command runs and is measured in its own processes."""

    def __init__(self, post: pool.Post, _setup: object) -> None:
        self._post = post
        self._supervisor = Supervisor()
        self._try: _Try | None = None

    def prepare(self, context: BatchContext, grant: pool.Grant) -> None:
        self._context, self._devices = context, grant.variables()
        self._known = dict(context.known)
        self._stop_at = time.monotonic() + context.seconds

    def run(self, work: TrySpec) -> TryResult:
        watch = FileWatch(self._context.workspace.folder, work.watched, self._known)
        self._try = _Try(
            work, self._context, self._stop_at, self._devices, self._supervisor, self._post.send
        )
        result, self._try = self._try.result(), None
        ended = result.started + (result.usage.wall_seconds if result.usage else 0.0)
        # Reading large inputs would hold up a worker that has been asked to stop.
        seen = watch.observations(ended, read=result.outcome != INTERRUPTED)
        # Until the journal has a checkpoint, a crash would have it taken for a fragment.
        if result.outcome == CHECKPOINTED or result.signal or time.monotonic() > self._stop_at:
            self._post.end_batch()
        return result._replace(seen=seen)

    def stop(self) -> bool:
        if running := self._try:
            running.is_stopped = True
        return bool(running)

    def close(self) -> None:
        self._supervisor.close()


class _Try:
    def __init__(
        self,
        spec: TrySpec,
        context: BatchContext,
        stop_at: float,
        devices: Mapping[str, str],
        supervisor: Supervisor,
        show: Callable[[bytes], None],
    ) -> None:
        self.is_stopped = False
        """Another thread sets this for `pypilot stop`."""
        self._spec = spec
        self._tries = context.workspace.tries
        self._show = show if context.shares_stdout else None
        self._folder = context.workspace.folder
        self._paths = [os.path.join(self._folder, path) for path in spec.task.outputs]
        self._guard = OutputGuard(context.workspace, spec.task.key)
        self._stop_at = stop_at
        self._grace = context.grace
        self._devices = {DEVICES: ""} if spec.resources.gpus == 0 else devices
        self._supervisor = supervisor
        self._started = time.time()
        self._usage: Usage | None = None
        self._cut_short = False

    def result(self) -> TryResult:
        if signals.received():
            return self._end(INTERRUPTED)
        if self._spec.only_validates:
            return self._judged(lambda: self._rejection() or self._end(DONE))
        task, continues = self._spec.task, self._spec.continues
        outputs = () if continues else zip(task.outputs, self._paths, strict=True)
        kept = [name for name, path in outputs if is_kept_folder(task, name, path)]
        result = self._judged(self._attempt)
        if kept and result.outcome == FAILED:
            hint = f"the old folder {kept[0]} was kept, as its name does not end with '/'"
            result = result._replace(error=f"{result.error} ({hint})")
        goes_on = result.outcome == CHECKPOINTED or (continues and result.outcome == INTERRUPTED)
        if goes_on or (result.outcome == DONE and not task.outputs):
            return result
        try:
            if result.outcome == DONE:
                self._guard.accept()
            else:
                self._guard.undo(keep_checkpoint=continues)
        except OSError as error:
            problem = f"its outputs cannot be put in order: {self._explain(error)}"
            return self._end(FAILED, f"{result.error}; {problem}".lstrip("; "), result.stderr)
        return result

    def _judged(self, action: Callable[[], TryResult]) -> TryResult:
        try:
            return action()
        except (OSError, ValueError) as error:
            return self._end(FAILED, self._explain(error))

    def _explain(self, error: Exception) -> str:
        if not (isinstance(error, OSError) and error.filename):
            return str(error)
        name = str(error.filename).removeprefix(os.path.join(self._folder, ""))
        return f"{name}: {error.strerror}"

    def _attempt(self) -> TryResult:
        task, paths = self._spec.task, self._paths
        for path in [*paths, os.path.join(self._folder, task.stderr)] if task.stderr else paths:
            if not os.path.isdir(parent := os.path.dirname(path)):
                os.makedirs(parent, exist_ok=True)
        self._guard.begin(task, continues=self._spec.continues)
        usage = self._usage = self._run_command()
        if usage.status == CHECKPOINT_STATUS:
            return self._end(CHECKPOINTED)
        if failure := self._failure("", usage):
            return failure
        for output, path in zip(task.outputs, paths, strict=True):
            if not os.path.exists(path):
                return self._end(FAILED, f"did not make {output}", usage.stderr_tail)
        if rejection := self._rejection():
            return rejection
        if not all(map(os.path.lexists, paths)):
            return self._end(FAILED, "validation removed an output")
        return self._end(DONE)._replace(outputs=list(map(self._take, task.outputs, paths)))

    def _rejection(self) -> TryResult | None:
        if not self._spec.task.validate:
            return None
        usage = self._run(self._spec.task.validate, self._spec.resources.limits, {})
        failure = self._failure("validation ", usage)
        return failure and failure._replace(rejected=failure.outcome == FAILED)

    def _take(self, name: str, path: str) -> Output:
        """Read a finished output, and give a receipt for its files."""
        keep_mode(old := old_output(path), path)
        output, versions = look_at(path) or Output(0, 0), versions_in(path)
        made = {name + inner: version for inner, version in versions.items()}
        if is_kept_folder(self._spec.task, name, path) and os.path.isdir(old):
            found = [name + inner for inner in versions if os.path.lexists(old + inner)]
            self._receipt("kept", {file: made.pop(file) for file in found})
        elif "" not in versions:
            made[f"{name}/"] = UNREAD
        self._receipt("output", made)
        return with_content(output, versions)

    def _receipt(self, kind: str, files: Mapping[str, Version]) -> None:
        write_receipt(self._tries, self._started, self._spec.task.key, kind, files)

    def _run_command(self) -> Usage:
        task = self._spec.task
        streams = (
            (task.stdin, "rb"),
            (task.stdout, "ab"),
            (task.stderr, "ab" if self._spec.continues else "wb"),
        )
        with contextlib.ExitStack() as stack:
            files: dict[int, int] = {}
            if task.log:
                self._receipt("log", {task.log: UNREAD})
                stack.callback(self._read_log, task.log)
            for number, (name, mode) in enumerate(streams):
                if name and number == 2 and name == task.stdout:
                    files[2] = files[1]
                elif name:
                    file = stack.enter_context(open(os.path.join(self._folder, name), mode))
                    files[number] = file.fileno()
                    if number == 1 and name in task.outputs:
                        start_mode(old_output(file.name), files[1])
            usage = self._run(task.command, self._spec.limits, files)
        if not task.stderr:
            return usage
        return dataclasses.replace(
            usage, stderr_tail=_tail(os.path.join(self._folder, task.stderr))
        )

    def _read_log(self, log: str) -> None:
        # The command may have removed its own log.
        with contextlib.suppress(FileNotFoundError):
            versions = versions_in(os.path.join(self._folder, log))
            self._receipt("log", {log + name: version for name, version in versions.items()})

    def _run(self, command: Sequence[str], limits: Limits, files: dict[int, int]) -> Usage:
        left = max(self._stop_at - time.monotonic(), 0.001)
        self._cut_short = left < (limits.time or math.inf)
        if left < (limits.time or math.inf) + limits.grace:
            seconds = min(left, limits.time or math.inf)
            grace = min(limits.grace, self._grace + left - seconds)
            limits = dataclasses.replace(limits, time=seconds, grace=grace)
        cores = self._spec.resources.cores
        threads = dict.fromkeys(_THREAD_COUNTS if cores else (), str(cores))
        pipe = LinePipe(self._show) if self._show and 1 not in files else None
        with contextlib.closing(pipe) if pipe else contextlib.nullcontext():
            self._supervisor.start(
                command,
                cwd=self._folder,
                limits=limits,
                files=files | {1: pipe.writer.fileno()} if pipe else files,
                outputs=self._spec.task.outputs,
                keep_stderr=2 not in files,
                variables={**threads, **self._devices, **dict(self._spec.task.env)},
            )
            return self._wait(pipe)

    def _wait(self, pipe: LinePipe | None) -> Usage:
        if pipe:
            pipe.writer.close()
        usage = None
        while not usage:
            if signals.received() or self.is_stopped:
                self._supervisor.stop()
            try:
                if pipe:
                    pipe.pump(_SIGNAL_CHECK_SECONDS)
            except (OSError, ValueError):
                self._supervisor.kill()
                raise
            usage = self._supervisor.wait(0 if pipe and not pipe.ended else _SIGNAL_CHECK_SECONDS)
        if pipe:
            pipe.drain()
        return usage

    def _failure(self, subject: str, usage: Usage) -> TryResult | None:
        # A batch system signals commands too, and some exit with 0 half-way when it does.
        if signals.received() or (usage.limit == "time" and self._cut_short):
            return self._end(INTERRUPTED)
        if self.is_stopped:
            return self._end(STOPPED, subject + STOPPED_ERROR, usage.stderr_tail)
        if not (usage.status or usage.limit):
            if not usage.cut_off:
                return None
            problem = f"left a process behind that was still writing {usage.cut_off}"
            return self._end(FAILED, subject + problem, usage.stderr_tail)
        outcome = usage.limit if usage.limit and not subject else FAILED
        return self._end(outcome, subject + usage.ending, usage.stderr_tail)

    def _end(self, outcome: str, error: str = "", stderr: str = "") -> TryResult:
        host, signal = socket.gethostname(), signals.received()
        return TryResult(outcome, host, self._started, self._usage, error, stderr, signal=signal)


def _tail(path: str) -> str:
    # The command may have removed its own log.
    with contextlib.suppress(OSError), open(path, "rb") as file:
        file.seek(max(0, os.path.getsize(path) - _TAIL_BYTES))
        return file.read(_TAIL_BYTES).decode(errors="backslashreplace")
    return ""
