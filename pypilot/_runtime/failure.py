"""Turns an exception into a `Failure`."""

from __future__ import annotations

import os
import sys
from types import FrameType, TracebackType
from typing import TYPE_CHECKING, NoReturn

from pypilot._base import stderr
from pypilot._base.errors import FormatMismatch, PilotError
from pypilot._base.failure import INTERRUPT_STATUS, MISMATCH_STATUS, Failure, Kind
from pypilot._base.place import is_internal, shortened
from pypilot._runtime.output import flush_output

if TYPE_CHECKING:
    import traceback


def is_success(code: object) -> bool:
    """Return whether `sys.exit(code)` means success."""
    return code is None or (isinstance(code, int) and code == 0)


def failing_status(code: object) -> int:
    """Return an exit status that no launcher takes for success, as it would 0 or 256."""
    return (code % 256 or 1) if isinstance(code, int) else 1


def exit_failure(who: str, code: object, place: str) -> Failure:
    event = f"called sys.exit({code!r}) at {place}"
    return Failure(Kind.EXIT, who, event, status=failing_status(code))


def failure_of(error: BaseException, who: str) -> Failure:
    import traceback

    if isinstance(error, SystemExit):
        frames = _users_frames(traceback.extract_tb(error.__traceback__))
        place = (
            f"{shortened(frames[-1].filename)}:{frames[-1].lineno}"
            if frames
            else "an unknown place"
        )
        return exit_failure(who, error.code, place)._replace(error=error)
    summary = traceback.TracebackException.from_exception(error)
    if isinstance(error, (PilotError, KeyboardInterrupt, TimeoutError)):
        summary.stack = traceback.StackSummary.from_list(_users_frames(summary.stack))
    while len(summary.stack) > 1 and is_internal(summary.stack[0].filename):
        del summary.stack[0]
    details = "".join(summary.format()).rstrip()
    if isinstance(error, KeyboardInterrupt):
        return Failure(Kind.INTERRUPT, who, "was interrupted", details, INTERRUPT_STATUS, error)
    if isinstance(error, FormatMismatch):
        return Failure(Kind.MISMATCH, who, "format mismatch", details, MISMATCH_STATUS, error)
    return Failure(Kind.EXCEPTION, who, "failed", details, 1, error)


def in_one_line(error: BaseException) -> str:
    import traceback

    lines = traceback.format_exception_only(error)
    text = next(line for line in lines if not line.startswith(" ")).partition("\n")[0]
    return text.removeprefix(f"{type(error).__module__}.")


def with_callers(error: BaseException) -> BaseException:
    """Extend a traceback to the frames through which the error will now never pass."""
    trace = error.__traceback__
    frame: FrameType | None = sys._getframe()
    while frame and is_internal(frame.f_code.co_filename):
        frame = frame.f_back
    while frame:
        trace = TracebackType(trace, frame, frame.f_lasti, frame.f_lineno)
        frame = frame.f_back
    return error.with_traceback(trace)


def leave_forked_child(error: BaseException | None) -> NoReturn:
    """End a child of `os.fork` before it can finish the job, or MPI, in its parent's name."""
    flush_output()
    if error is None or (isinstance(error, SystemExit) and is_success(error.code)):
        os._exit(0)
    failure = failure_of(error, "a forked child")
    if not (isinstance(error, SystemExit) and isinstance(error.code, int)):
        stderr.write(f"{failure.report}\n")
    os._exit(failure.status)


def users_stack(frame: FrameType) -> str:
    import traceback

    return "".join(traceback.format_list(_users_frames(traceback.extract_stack(frame)))).rstrip()


def _users_frames(frames: traceback.StackSummary) -> list[traceback.FrameSummary]:
    return [frame for frame in frames if not is_internal(frame.filename)]
