"""Catches the ways in which a program can end outside pypilot's own calls.

Left alone, an uncaught exception or an exit on one rank leaves the others waiting for ever.
"""

import atexit
import os
import sys
import time
from types import TracebackType
from typing import NamedTuple, NoReturn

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
from pypilot._core.place import user_place
from pypilot._transport.environment import launched_rank
from pypilot._transport.library import WrongLauncher
from pypilot._transport.waiting import wait_until

# How long a rank that exits with a failure waits to learn that all the others are exiting too,
# as they do after a usage error.
_EXIT_PATIENCE = 1.2


class _Exit(NamedTuple):
    code: object
    place: str
    unprinted: str | None


class Hooks:
    """There is one of these in a process. It follows the latest job."""

    def __init__(self) -> None:
        self.job: Job | None = None
        self._pid: int | None = None
        self._exit: _Exit | None = None
        self._plain_excepthook = sys.excepthook
        self._plain_exit = sys.exit

    def install(self) -> None:
        self._exit = None
        if self._pid is None:
            self._plain_excepthook, sys.excepthook = sys.excepthook, self._on_uncaught
            # Python tells an exit handler nothing of the status.
            self._plain_exit, sys.exit = sys.exit, self._note_exit
            atexit.register(self._at_exit)
        self._pid = os.getpid()

    def forget_exit(self) -> None:
        """The program has gone on, so it caught any exit that was noted."""
        self._exit = None

    def _own_job(self) -> Job | None:
        # A forked child inherits the hooks, but is no rank.
        return self.job if self._pid == os.getpid() else None

    def _on_uncaught(
        self, kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        job = self._own_job()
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

    def _note_exit(self, code: object = None, /) -> NoReturn:
        job = self._own_job()
        # Every rank would print the same text, so all but MAIN keep theirs until it is known.
        is_text = not is_success(code) and not isinstance(code, int)
        hold = is_text and job is not None and job.rank > 0 and job.phase is Phase.CONFIGURING
        self._exit = _Exit(code, user_place(), str(code) if hold else None)
        if (
            job
            and (job.node or job.is_active)
            and isinstance(code, int)
            and code
            and not code % 256
        ):
            code = failing_status(code)
        self._plain_exit(1 if hold else code)  # type: ignore[arg-type]

    def _at_exit(self) -> None:
        job = self._own_job()
        if job is None or (job.node and not job.node.link.is_usable()):
            return
        failure = None
        if self._exit and not is_success(self._exit.code):
            failure = exit_failure(job.who, self._exit.code, self._exit.place)
        try:
            if job.phase is Phase.RUNNING:
                if failure and job.node:
                    job.ending.fail(failure)
                job.finish()
            elif job.node and (job.is_active or (job.node.link.lasting and not job.workers_exit)):
                self._take_leave(job, failure)
        except BaseException as error:
            job.ending.on_exception(error)

    def _take_leave(self, job: Job, failure: Failure | None) -> None:
        """Exit quietly if all ranks do. Otherwise some are waiting for this one to start."""
        assert job.node
        link = job.node.link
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
            texts = link.allgather(str(self._exit.code) if self._exit else None)
            unprinted = self._exit and self._exit.unprinted
            if unprinted and texts.index(unprinted) == job.rank:
                print_last_words(unprinted)
        if job.is_active:
            job.close()


hooks = Hooks()
