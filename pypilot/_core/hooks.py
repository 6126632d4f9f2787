"""Catches the ways in which a program can end outside pypilot's own calls.

Left alone, an uncaught exception or an exit on one rank leaves the others waiting for ever.
"""

import atexit
import os
import sys
import time
from types import TracebackType

from pypilot._core.exits import Exit, ExitWatch
from pypilot._core.failure import (
    Failure,
    exit_failure,
    failing_status,
    failure_of,
    flush_output,
    is_success,
    print_last_words,
)
from pypilot._core.job import Job, Phase
from pypilot._core.muster import Muster
from pypilot._transport.environment import launched_rank
from pypilot._transport.library import WrongLauncher
from pypilot._transport.waiting import wait_until

# How long a rank that exits with a failure waits to learn that all the others are exiting too,
# as they do after a usage error.
_EXIT_PATIENCE = 1.2


class Hooks:
    """There is one of these in a process. It follows the latest job."""

    def __init__(self) -> None:
        self.job: Job | None = None
        self._exits: ExitWatch | None = None
        self._plain_excepthook = sys.excepthook
        self._text_is_withheld = False

    def install(self) -> None:
        if self._exits is None:
            self._exits = ExitWatch(self._adjust_exit)
            self._plain_excepthook, sys.excepthook = sys.excepthook, self._on_uncaught
            atexit.register(self._at_exit, self._exits)
            os.register_at_fork(after_in_child=self._in_forked_child)
        self.forget_exit()

    def forget_exit(self) -> None:
        if self._exits:
            self._exits.forget()

    def _in_forked_child(self) -> None:
        """A child is no rank, and its signals are not its parent's."""
        if self.job:
            self.job.signals.restore()
        self.job = None

    def _on_uncaught(
        self, kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        job = self.job
        if isinstance(error, WrongLauncher):
            if launched_rank(os.environ):
                # Rank 0 speaks for all, unless a launcher ends it first for this rank's exit.
                time.sleep(_EXIT_PATIENCE)
            else:
                print_last_words(f"pypilot: {error}")
        elif job is None or hasattr(sys, "ps1"):
            self._plain_excepthook(kind, error, trace)
        elif job.node and (job.is_active or not job.workers_exit):
            job.ending.on_exception(error)
        else:
            print_last_words(failure_of(error, job.who).report)

    def _adjust_exit(self, code: object) -> object:
        job = self.job
        if job is None or is_success(code) or not (job.node or job.is_active):
            return code
        if isinstance(code, int):
            return code if code % 256 else failing_status(code)
        # Every rank would print the same text, so all but MAIN keep theirs until that is known.
        self._text_is_withheld = job.rank > 0 and job.phase is Phase.CONFIGURING
        return 1 if self._text_is_withheld else code

    def _at_exit(self, exits: ExitWatch) -> None:
        outcome = exits.outcome()
        if job := self.job:
            if job.node is None or job.node.link.is_usable():
                self._conclude(job, outcome)
            # Python flushes the files that a program left open only if its globals are freed.
            job.release()
            self.job = None

    def _conclude(self, job: Job, outcome: Exit | None) -> None:
        try:
            if job.phase is Phase.RUNNING:
                if job.node and (failure := self._failure(job, outcome, unseen_is_failure=True)):
                    job.ending.fail(failure)
                job.finish()
            elif job.node and (job.is_active or (job.node.link.lasting and not job.workers_exit)):
                self._take_leave(job, outcome)
        except BaseException as error:
            job.ending.on_exception(error)

    def _failure(self, job: Job, outcome: Exit | None, unseen_is_failure: bool) -> Failure | None:
        if outcome:
            return None if is_success(outcome.code) else exit_failure(job.who, *outcome)
        # The program's own excepthook has printed this.
        if error := getattr(sys, "last_value", None):
            return Failure(f"pypilot: {job.who} failed with {error!r}", 1, repr(error))
        if unseen_is_failure:
            report = f"pypilot: {job.who} exited before PI_StopMain() or the end of its block"
            return Failure(report, 1, report)
        return None

    def _take_leave(self, job: Job, outcome: Exit | None) -> None:
        """Exit quietly if all ranks do. Otherwise some are waiting for this one to start."""
        assert job.node
        link = job.node.link
        failure = self._failure(job, outcome, unseen_is_failure=False)
        flush_output()
        muster = Muster(link, None, failure.status if failure else 0)
        deadline = time.monotonic() + _EXIT_PATIENCE if failure else None
        if not wait_until(muster.is_complete, deadline) or muster.roll().someone_starts:
            if failure:
                job.ending.fail(failure._replace(gist="early exit"))
            # Those who start know this process's name, and report.
            time.sleep(_EXIT_PATIENCE)
            job.ending.fail(job.early_exit(muster.roll()))
        if muster.roll().leaver_status:
            text = str(outcome.code) if outcome and failure else None
            is_first = link.allgather(text).index(text) == job.rank
            if text and is_first and self._text_is_withheld:
                print_last_words(text)
        if job.is_active:
            job.close()


hooks = Hooks()
