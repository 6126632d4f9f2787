"""Begins a job, starts it, and runs each process's part to its end."""

import os
from collections.abc import Sequence
from types import TracebackType
from typing import Any, NoReturn

from pypilot._api.context import Phase
from pypilot._api.task_log import TaskLog
from pypilot._base.errors import PilotError
from pypilot._base.failure import Failure, Kind
from pypilot._base.options import take_options
from pypilot._job.launched import current_mode
from pypilot._job.modes import Mode
from pypilot._runtime.exit_hooks import hooks
from pypilot._runtime.failure import failing_status, is_success, leave_forked_child
from pypilot._runtime.job import Job
from pypilot._runtime.marks import marks


def new_job(
    argv: list[str] | None,
    comm: Any = None,
    check: int | None = None,
    services: str | None = None,
    log: str | os.PathLike[str] | None = None,
    event: str = "configure() was called",
) -> Job:
    if previous := hooks.job:
        if previous.context.phase in (Phase.RUNNING, Phase.FINISHING):
            raise PilotError(
                f"{event} while a job is running. Only one runs at a time, and that of a "
                "`with pi.Farm()` block lasts until the program ends. To run one job after "
                "another, use run() in place of the block."
            )
        if previous.workers_exit and not previous.is_alone:
            raise PilotError(
                f"{event} after a `with` block that ended the workers. To run one "
                "job after another, use run() in place of the block: it returns on every rank."
            )
        if previous.is_active:
            previous.close()
        previous.release()
    hooks.install()
    hooks.job = None
    marks.connect()
    mode = current_mode()
    if comm is None:
        marks.tell("starting")
    try:
        transport = mode.connect(comm)
    except BaseException:
        marks.tell("left")
        raise
    job = hooks.job = Job(transport, mode.report)
    marks.tell("joined")
    job.context.set_options(take_options(argv, check, services, log))
    return job


def start(job: Job, call: str) -> None:
    context = job.context
    context.require_configuring(call)
    hooks.forget_exit()
    mode = current_mode()
    mode.jobs_started += 1
    mode.before_start(job)
    job.meet_the_others()
    # A worker of a serial fallback passes the jobs that are too small to need it.
    if context.options.recording and mode.may_record and context.rank < job.transport.size:
        _start_recording(job, mode)
    mode.after_start(job)
    context.set_phase(Phase.RUNNING)
    for text in job.early_notes:
        job.log(text)


def _start_recording(job: Job, mode: Mode) -> None:
    from pypilot._trace.record.recorder import start_recording

    # With the lock held, the helper thread takes in no message that a tape would miss.
    with job.context:
        trace = start_recording(job.context)
        if trace and job.context.options.replay:
            from pypilot._job.tape.recording import start_tape

            start_tape(job, mode, *trace)


def work(job: Job) -> None:
    """Run this rank's process, if it has one, and wait for the end of the job."""
    with Running(job):
        function, args = job.context.graph.work.get(job.context.rank, (lambda: None, ()))
        try:
            function(*args)
        except SystemExit as request:
            if not is_success(request.code) or os.getpid() != job.pid:
                raise


def task_log(job: Job, workers: Sequence[str]) -> TaskLog | None:
    if not job.context.observers:
        return None
    from pypilot._trace.record.recorder import writer_of

    writer = writer_of(job.context)
    return TaskLog(writer.enter, workers) if writer else None


def abort(job: Job, message: str, code: int, place: str) -> NoReturn:
    event = f"aborted the job at {place}: {message}"
    job.aborter.fail(Failure(Kind.EXIT, job.context.who, event, status=failing_status(code)))


class Running:
    """Ends a process's part in the job, cleanly or by ending the whole job."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def __enter__(self) -> None:
        self._job.context.require_running("the `with` block")

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        job = self._job
        if os.getpid() != job.pid:
            leave_forked_child(error)
        if error is not None and not (isinstance(error, SystemExit) and is_success(error.code)):
            job.fail(error)
            return
        # Peers may be waiting for the rest of such a call, so the job cannot end as usual.
        for origin in job.context.unfinished.values():
            from pypilot._api.pending import never_finished

            job.fail(unfinished := never_finished(origin))
            raise unfinished
        try:
            if error is None:
                hooks.forget_exit()
            job.finish()
        except BaseException as interruption:
            job.aborter.on_exception(interruption)
