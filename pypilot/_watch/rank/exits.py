"""Notices how a watched program ends: by an exception, an exit, its last line or `Finalize`."""

import functools
import opcode
import os
import sys
from collections.abc import Callable
from types import TracebackType
from typing import NoReturn

from mpi4py import MPI

from pypilot._base.failure import Failure, Kind
from pypilot._base.place import is_internal, user_place


class Exits:
    def __init__(
        self,
        who: str,
        fail: Callable[[Failure], None],
        finish: Callable[[Failure | None, bool], None],
    ) -> None:
        """`fail` returns only if the program is to end as it would unwatched."""
        self._who, self._fail, self._finish = who, fail, finish
        self._pid = os.getpid()
        self._exit: tuple[object, str] | None = None
        self._has_failed = False
        outermost = sys._getframe()
        while outermost.f_back:
            outermost = outermost.f_back
        self._outermost = [outermost]
        if sys.excepthook is sys.__excepthook__:
            sys.excepthook = self._on_uncaught
        plain_exit, plain_finalize = sys.exit, MPI.Finalize

        @functools.wraps(plain_exit)
        def exit(code: object = None, /) -> NoReturn:
            self._exit = code, user_place()
            plain_exit(code)  # type: ignore[arg-type]

        @functools.wraps(plain_finalize)
        def finalize() -> None:
            finish(self._failure_in_flight(), False)
            plain_finalize()

        sys.exit, MPI.Finalize = exit, finalize

    def _failure_in_flight(self) -> Failure | None:
        """In a `finally` block, `Finalize` waits for the others before Python prints the error."""
        if (error := sys.exception()) is None:
            return None
        from pypilot._runtime.failure import failure_of, is_success

        if isinstance(error, SystemExit) and is_success(error.code):
            return None
        return failure_of(error, self._who)._replace(error=None)

    def _on_uncaught(
        self, kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        from pypilot._runtime.failure import failure_of

        self._has_failed = True
        trace = _without_own_frames(trace)
        error.__traceback__ = trace
        if os.getpid() == self._pid and not sys.flags.inspect and not hasattr(sys, "ps1"):
            self._fail(failure_of(error, self._who))
        sys.__excepthook__(kind, error, trace)

    def at_exit(self) -> None:
        # Python flushes the files that a program left open only if its globals are freed.
        frame = self._outermost.pop()
        has_returned = "RETURN" in opcode.opname[frame.f_code.co_code[frame.f_lasti]]
        trace = getattr(sys, "last_traceback", None)
        is_uncaught = trace is not None and trace.tb_frame is frame
        del frame, trace
        if os.getpid() != self._pid:
            return
        if is_uncaught and not self._has_failed and not sys.flags.inspect:
            # The program's own excepthook has printed it.
            error = sys.last_value
            self._fail(Failure(Kind.EXCEPTION, self._who, f"failed with {error!r}", error=error))
        failure = None
        if self._exit and not has_returned and self._exit[0] not in (None, 0):
            from pypilot._runtime.failure import exit_failure

            failure = exit_failure(self._who, *self._exit)
        self._finish(failure, True)


def _without_own_frames(trace: TracebackType | None) -> TracebackType | None:
    """Leave out the wrappers, and keep all else of pypilot's that is on the way to the error."""
    entries = []
    while trace:
        file = trace.tb_frame.f_code.co_filename
        if not (is_internal(file) and os.path.basename(os.path.dirname(file)) == _FOLDER):
            entries.append(trace)
        trace = trace.tb_next
    for entry in reversed(entries):
        entry.tb_next, trace = trace, entry
    return trace


_FOLDER = os.path.basename(os.path.dirname(__file__))
