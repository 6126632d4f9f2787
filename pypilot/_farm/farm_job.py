"""The job in which farms run.

The workers of a `with` block never reach the rest of the script. They stay until MAIN's program
ends, and serve its later farms.
"""

import atexit
import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, ClassVar, TypeVar

import pypilot as pi
from pypilot._base.errors import PilotError
from pypilot._farm.worker import FarmWorker
from pypilot._job.launch import new_job
from pypilot._job.modes import refuse_simulation
from pypilot._pool.links import Workers
from pypilot._shipping.own_globals import FirstGlobals
from pypilot._shipping.surroundings import Origin
from pypilot._transport.library import ask_for_threads, before_finalize

_Result = TypeVar("_Result")


class FarmJob:
    _kept: ClassVar["FarmJob | None"] = None

    def __init__(self, comm: Any) -> None:
        self._comm, self._pid = comm, os.getpid()
        ask_for_threads()
        self.pilot = pi.Pilot(new_job(None, comm, event="a Farm was started"))
        refuse_simulation("a Farm", "Start the program with plain `python`, or with `pypilot run`.")
        if not self.pilot.allows_threads:
            raise PilotError(
                "a farm hands out tasks from a second thread, which MPI's thread level forbids\n"
                "Set MPI4PY_RC_THREAD_LEVEL, or mpi4py.rc.thread_level, to serialized or multiple."
            )
        self.ranks = Workers(self.pilot, FarmWorker) if self.pilot.size > 1 else None
        # This is the last moment at which the workers have all that MAIN has.
        self.origin, self.first_globals = Origin.now(), FirstGlobals()
        self.is_free = True
        """Whether no farm holds the workers, so that the job could end in order."""
        self._running: AbstractContextManager[None, None] | None = None

    @classmethod
    def on(cls, comm: Any) -> "FarmJob":
        """Return the job that an earlier block has left, or else a new one."""
        kept = cls._kept
        if kept is None or kept._pid != os.getpid():
            return cls(comm)
        if comm is not None and not kept._has_ranks_of(comm):
            raise PilotError(
                "this farm has another `comm` than an earlier `with pi.Farm()` block, whose "
                "workers stay in it\nUse Farm.run() for both: it returns on every rank."
            )
        return kept

    def run(self, lead: Callable[[], _Result]) -> _Result | None:
        """Call `lead` on MAIN, and return on every rank that has come this far."""
        if self._running:
            with self.block():
                return lead()

        def lead_and_release() -> _Result:
            try:
                return lead()
            finally:
                if self.ranks and self.is_free:
                    self.ranks.close()

        return self.pilot.run(lead_and_release)

    @contextlib.contextmanager
    def block(self) -> Iterator[None]:
        """Only MAIN enters."""
        if self._running is None:
            self._running = self.pilot.start()
            self._running.__enter__()
            if self.ranks:
                self._stay()
        try:
            yield
        except BaseException as error:
            # Once the workers are free the program may catch the error, and go on. Otherwise the
            # pilot must see it, and stop them.
            if not self.is_free:
                running, self._running = self._running, None
                running.__exit__(type(error), error, error.__traceback__)
            raise
        finally:
            if not self.ranks:
                self._disband()

    def _has_ranks_of(self, comm: Any) -> bool:
        if self._comm is None:
            return bool(comm.Get_size() == self.pilot.size)
        return bool(comm == self._comm)

    def _stay(self) -> None:
        report = sys.excepthook

        def disband_and_report(*failure: Any) -> None:
            # So the program ends as any other does, and is not aborted with its files unflushed.
            if not hasattr(sys, "ps1"):
                self._disband()
            report(*failure)

        FarmJob._kept, sys.excepthook = self, disband_and_report
        # A block that ends with no exception would make the job forget the program's exit status.
        atexit.register(self._disband, SystemExit())
        before_finalize("farm", self._disband)

    def _disband(self, leaving: SystemExit | None = None) -> None:
        if self._running and self.is_free and os.getpid() == self._pid:
            running, self._running, FarmJob._kept = self._running, None, None
            if self.ranks:
                self.ranks.close()
            running.__exit__(SystemExit if leaving else None, leaving, None)
