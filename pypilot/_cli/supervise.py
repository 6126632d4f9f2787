"""Runs a job as a child: relays its output, and never leaves it running."""

import codecs
import contextlib
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Iterator

from pypilot._cli.launcher import Job
from pypilot._cli.open_mpi_signals import INTERRUPTED, blocked_for, interrupt_ranks, shell_status

Sink = Callable[[str], object]

# A pypilot job reports an interrupt and ends within this time.
_GRACE_SECONDS = 2.0
_POLL_SECONDS = 0.1


def supervise(job: Job, stdout: Sink, stderr: Sink, *, timeout: float | None = None) -> int:
    """Return the job's exit status, as a shell would give it, or raise TimeoutError."""
    try:
        with blocked_for(job):
            process = subprocess.Popen(
                job.command,
                env=job.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
    except OSError as error:
        raise job.not_started(error) from None
    with process, selectors.DefaultSelector() as pipes:
        for pipe, sink in ((process.stdout, stdout), (process.stderr, stderr)):
            assert pipe is not None
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            pipes.register(pipe, selectors.EVENT_READ, (decoder, sink))
        try:
            if not _relay(process, pipes, timeout):
                raise TimeoutError
        except KeyboardInterrupt:
            # Terminals and Jupyter signal our whole process group, so any other launcher most
            # likely has this interrupt. A second would make it kill ranks before they report.
            if not job.bypassed or interrupt_ranks(process.pid):
                _relay(process, pipes, _GRACE_SECONDS)
            raise
        finally:
            _stop(process, pipes, signal.SIGTERM if job.bypassed else signal.SIGINT)
    return shell_status(process.returncode)


@contextlib.contextmanager
def exit_on_signals() -> Iterator[None]:
    """On SIGTERM or Ctrl-C, let `supervise` stop its job, then exit with a shell's status."""

    def leave(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    previous = signal.signal(signal.SIGTERM, leave)
    try:
        yield
    except KeyboardInterrupt:
        raise SystemExit(INTERRUPTED) from None
    finally:
        signal.signal(signal.SIGTERM, previous)


def _relay(
    process: subprocess.Popen[bytes], pipes: selectors.BaseSelector, seconds: float | None
) -> bool:
    """Pass output on until the job ends or the time is up. Tell whether the job has ended."""
    began = time.monotonic()
    while seconds is None or time.monotonic() - began < seconds:
        if not pipes.get_map():
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
                return True
            continue
        ended = process.poll() is not None
        ready = pipes.select(_POLL_SECONDS)
        if ended and not ready:
            return True  # Something that the job left in the background holds a pipe open.
        for key, _ in ready:
            decoder, sink = key.data
            chunk = os.read(key.fd, 1 << 16)
            if not chunk:
                pipes.unregister(key.fileobj)
            if text := decoder.decode(chunk, final=not chunk):
                sink(text)
    return False


def _stop(process: subprocess.Popen[bytes], pipes: selectors.BaseSelector, number: int) -> None:
    if process.poll() is not None:
        return
    try:
        process.send_signal(number)
        _relay(process, pipes, _GRACE_SECONDS)
    finally:
        process.kill()  # Ranks do not outlive their launcher, on either MPI.
        process.wait()
