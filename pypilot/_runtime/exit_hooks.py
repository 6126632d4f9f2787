"""Catches the ways in which a program can end outside pypilot's own calls.

Left alone, an uncaught exception or an exit on one rank leaves the others waiting for ever.
"""

import atexit
import builtins
import opcode
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType, TracebackType
from typing import Any, NamedTuple, NoReturn

from pypilot._api.context import Phase
from pypilot._base import stderr
from pypilot._base.failure import Failure, Kind
from pypilot._base.place import user_place
from pypilot._runtime.c_exit import change_exit_status
from pypilot._runtime.failure import (
    exit_failure,
    failing_status,
    failure_of,
    in_one_line,
    is_success,
)
from pypilot._runtime.job import Job
from pypilot._runtime.marks import marks
from pypilot._runtime.output import flush_output, print_last_words, usage
from pypilot._runtime.start_check import StartCheck
from pypilot._transport.environment import launched_rank
from pypilot._transport.library import WrongLauncher

# How long a rank that exits with a failure waits to learn that all the others are exiting too,
# as they do after a usage error.
_EXIT_PATIENCE = 1.2


class _Exit(NamedTuple):
    code: object
    place: str
    handling: str = ""  # the exception in whose handler the program exited


_ITS_END = _Exit(None, "its end")


class ExitHooks:
    """There is one of these in a process. It follows the latest job."""

    def __init__(self) -> None:
        self.job: Job | None = None
        self.last_of_all: Callable[[], None] = lambda: None
        self.late_failure: Callable[[], str] = lambda: ""
        """Reports what makes the program a failure although it has come to its end."""
        self._fails_late = False
        self._is_installed = False
        self._plain_excepthook = sys.excepthook
        self._plain_exit = sys.exit
        # Python tells an exit handler nothing of how the program ended. These two do.
        self._noted_exit: _Exit | None = None
        self._outermost: FrameType | None = None
        self._text_is_withheld = False
        self._masks: dict[int, set[Any]] = {}

    def install(self) -> None:
        self.forget_exit()
        if self._is_installed:
            return
        self._is_installed = True
        self._outermost = sys._current_frames().get(threading.main_thread().ident or 0)
        while self._outermost and self._outermost.f_back:
            self._outermost = self._outermost.f_back
        self._plain_exit, sys.exit = sys.exit, self._exit
        if not hasattr(sys, "ps1") and hasattr(builtins, "exit"):
            vars(builtins).update(exit=self._exit, quit=self._exit)
        self._plain_excepthook, sys.excepthook = sys.excepthook, self._on_uncaught
        atexit.register(self._at_exit)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._hold_sigterm,
                after_in_parent=self._release_sigterm,
                after_in_child=self._in_forked_child,
            )

    def forget_exit(self) -> None:
        """The program has gone on, so it caught any exit that was noted."""
        self._noted_exit = None

    def note_return(self) -> None:
        """A program that pypilot itself has started has come to its end."""
        self._noted_exit = _ITS_END

    def _hold_sigterm(self) -> None:
        """A child that was ended at once would otherwise print its stack, as a rank does."""
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        self._masks[threading.get_ident()] = mask

    def _release_sigterm(self) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, self._masks.pop(threading.get_ident()))

    def _in_forked_child(self) -> None:
        """A child is no rank, and its signals are not its parent's."""
        usage.release(prints=False)
        if self.job:
            self.job.signals.restore()
            if self.job.context.is_running:
                self.job.context.note_fork()
        self.job = None
        self._release_sigterm()

    def _on_uncaught(
        self, kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        job = self.job
        if job and job.context.options.recording and not hasattr(sys, "ps1"):
            job.note_late_failure(failure_of(error, job.context.who))
        if isinstance(error, WrongLauncher):
            if launched_rank(os.environ):
                # Rank 0 speaks for all, unless a launcher ends it first for this rank's exit.
                time.sleep(_EXIT_PATIENCE)
            else:
                print_last_words(f"{stderr.PREFIX}{error}")
        elif job is None or hasattr(sys, "ps1"):
            self._plain_excepthook(kind, error, trace)
        elif not job.is_alone and (job.is_active or not job.workers_exit):
            job.aborter.on_exception(error)
        else:
            print_last_words(failure_of(error, job.context.who).report)

    def _exit(self, code: object = None) -> NoReturn:
        error = None if is_success(code) else sys.exception()
        self._noted_exit = _Exit(code, user_place(), in_one_line(error) if error else "")
        self._plain_exit(self._adjusted(code))  # type: ignore[arg-type]

    def _adjusted(self, code: object) -> object:
        job = self.job
        if job is None or is_success(code) or (job.is_alone and not job.is_active):
            return code
        if isinstance(code, int):
            return code if code % 256 else failing_status(code)
        # Every rank would print the same text, so all but MAIN keep theirs until that is known.
        self._text_is_withheld = job.context.rank > 0 and job.context.phase is Phase.CONFIGURING
        return 1 if self._text_is_withheld else code

    def _at_exit(self) -> None:
        frame, self._outermost = self._outermost, None
        has_returned = frame and "RETURN" in opcode.opname[frame.f_code.co_code[frame.f_lasti]]
        outcome = _ITS_END if has_returned else self._noted_exit
        del frame
        if job := self.job:
            failure = _failure(job, outcome, unseen_is_failure=False)
            if text := self.late_failure():
                event, _, details = text.partition("\n")
                late = Failure(Kind.EXIT, "", event, details)
                print_last_words(late.report)
                if not failure:
                    self._fails_late = True
                    job.note_late_failure(late)
            if failure and not hasattr(sys, "ps1"):
                after = f", after {outcome.handling}" if outcome and outcome.handling else ""
                job.note_late_failure(failure._replace(event=failure.event + after))
            if job.transport.is_usable():
                self._conclude(job, outcome)
            usage.release()
            # Python flushes the files that a program left open only if its globals are freed.
            job.release()
            self.job = None
        marks.tell("left")
        self.last_of_all()
        if self._fails_late:
            change_exit_status(1)

    def _conclude(self, job: Job, outcome: _Exit | None) -> None:
        """The outcome is None after an exit that was not seen, such as `raise SystemExit`."""
        try:
            if job.is_alone:
                if job.context.is_running:
                    job.finish()
                elif job.is_active and job.context.rank == 0 and not _failure(job, outcome, False):
                    self._check_that_it_started(job, outcome)
            elif job.context.is_running:
                if failure := _failure(job, outcome, unseen_is_failure=True):
                    job.aborter.fail(failure)
                job.finish()
            elif job.is_active or (job.transport.is_lasting and not job.workers_exit):
                self._take_leave(job, outcome)
        except BaseException as error:
            job.aborter.on_exception(error)

    def _take_leave(self, job: Job, outcome: _Exit | None) -> None:
        """Exit quietly if all ranks do. Otherwise some are waiting for this one to start."""
        transport = job.transport
        failure = _failure(job, outcome, unseen_is_failure=False)
        flush_output()
        check = StartCheck(transport, None, failure.status if failure else 0)
        deadline = transport.now() + _EXIT_PATIENCE if failure else None
        if not transport.wait(check.is_complete, deadline) or check.verdict().someone_starts:
            if failure:
                job.aborter.fail(failure._replace(kind=Kind.EARLY_EXIT))
            # The ranks that go on to start know this process's name, so they make the report.
            usage.release()
            transport.wait(lambda: False, transport.now() + _EXIT_PATIENCE)
            job.aborter.fail(job.early_exit(check.verdict()))

        has_text = outcome and failure and not isinstance(outcome.code, int)
        text = str(outcome.code) if outcome and has_text else ""
        # MAIN's text has been printed, and is among the usage if it looks like one.
        last_words = usage.text.removesuffix(f"{text}\n") + text
        is_first = transport.allgather(last_words).index(last_words) == transport.rank
        usage.release(prints=is_first)
        if text and is_first and self._text_is_withheld:
            print_last_words(text)
        if job.is_active:
            if transport.rank == 0 and not last_words and not check.verdict().leaver_status:
                self._check_that_it_started(job, outcome)
            job.close()

    def _check_that_it_started(self, job: Job, outcome: _Exit | None) -> None:
        if job.context.graph.work and job.aborter.watch is None:
            # A program that calls `exit` may mean to start nothing, as in a dry run.
            is_error = outcome == _ITS_END and not hasattr(sys, "ps1")
            self._fails_late |= is_error
            (stderr.say if is_error else stderr.warn)(
                "the program declared processes, but never called pilot.start() or pilot.run(), "
                "so none of them ran. Put MAIN's part under `with pilot.start():`."
            )


def _failure(job: Job, outcome: _Exit | None, unseen_is_failure: bool) -> Failure | None:
    who = job.context.who
    if outcome:
        return None if is_success(outcome.code) else exit_failure(who, *outcome[:2])
    # The program's own excepthook has printed this.
    if error := getattr(sys, "last_value", None):
        return Failure(Kind.EXIT, who, f"failed with {error!r}")
    if unseen_is_failure:
        return Failure(Kind.EXIT, who, "exited before PI_StopMain() or the end of its block")
    return None


hooks = ExitHooks()
