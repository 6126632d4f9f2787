"""Loads and starts MPI, if the program needs it, and refuses a launcher that does not match."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pypilot._base.errors import PilotError
from pypilot._base.quoting import shown
from pypilot._transport.environment import (
    claim_launch,
    forget_other_steps,
    is_launched,
    launched_rank,
    launched_size,
)
from pypilot._transport.interface import SerialTransport, Transport
from pypilot._transport.slow_start import patience, said_after
from pypilot._transport.slurm_step import offers_pmix

if TYPE_CHECKING:
    from pypilot._transport.mpi import PrivateComm

_ADVICE = (
    "Start the program with `pypilot run -n N`, which picks the launcher that matches the "
    "library. `pypilot doctor` shows what is installed."
)
_needs_threads = False


class WrongLauncher(PilotError):
    """Every process believes that it is alone, so each raises this."""

    __module__ = "pypilot"
    __qualname__ = "PilotError"


class AloneTransport(SerialTransport):
    """It loads MPI only for a program that asks for a communicator."""

    def communicator(self, members: tuple[int, ...]) -> Any:
        if not _start_mpi():
            raise PilotError(
                "team.communicator() needs an MPI library, and none can be loaded. Load your "
                "cluster's MPI, or install pypilot with its `mpich` extra."
            )
        from mpi4py import MPI

        self.lent.append(MPI.COMM_SELF.Dup())
        return self.lent[-1]

    def close(self) -> None:
        super().close()
        for comm in filter(None, self.lent):
            comm.Free()

    def is_usable(self) -> bool:
        return not (self.lent and sys.modules["mpi4py.MPI"].Is_finalized())


def ask_for_threads() -> None:
    """If pypilot starts MPI, let any one thread at a time call it, though less was asked for."""
    global _needs_threads
    _needs_threads = True


def connect(comm: Any) -> Transport:
    """Return this rank's transport, over `comm` or else over the whole job."""
    # Loading MPI takes longer than many a serial run, and there may be none to load.
    if comm is None and not is_launched(os.environ) and "mpi4py.MPI" not in sys.modules:
        return AloneTransport()
    rank = launched_rank(os.environ) or 0
    waiting = (
        f"pypilot: rank {rank} has waited {patience(rank)} s for all the others to start MPI and "
        "call configure(). One may be slow, or may have exited or never have been started."
    )
    with said_after(patience(rank), waiting):
        return _connect(comm)


def _connect(comm: Any) -> Transport:
    if not _start_mpi():
        return AloneTransport()
    claim_launch(os.environ)
    from mpi4py import MPI

    from pypilot._transport.mpi import MpiTransport, duplicate

    if comm is not None and (not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL):
        raise PilotError(
            f"comm must be an mpi4py communicator that holds this rank, not {shown(comm)}."
        )
    if (MPI.COMM_WORLD if comm is None else comm).Get_size() == 1:
        return AloneTransport()
    if comm is None:
        return MpiTransport(_private_world(), is_lasting=True)
    return MpiTransport(duplicate(comm), is_lasting=False)


def before_finalize(owner: str, callback: Callable[[], None]) -> None:
    """Run `callback`, while channels still work, if the program itself finalizes MPI."""
    from pypilot._transport.mpi import finalize_callbacks

    finalize_callbacks()[owner] = callback


@functools.cache
def _private_world() -> PrivateComm:
    from mpi4py import MPI

    from pypilot._transport.mpi import duplicate

    return duplicate(MPI.COMM_WORLD)


def _start_mpi() -> bool:
    variable, expected = (is_launched(os.environ) and launched_size(os.environ)) or ("", 1)
    if "mpi4py.MPI" not in sys.modules:
        forget_other_steps(os.environ)
    try:
        import mpi4py

        if "mpi4py.MPI" not in sys.modules:
            # MPICH aborts in its start-up under Open MPI's launcher, so look before starting it.
            mpi4py.rc.initialize = False
            mpi4py.rc.finalize = True
        from mpi4py import MPI
    except (ImportError, RuntimeError) as problem:
        if expected == 1 and (variable or launched_rank(os.environ) is None):
            return False
        raise WrongLauncher(
            "a launcher started this program, but no MPI library can be loaded "
            f"({str(problem).splitlines()[0]}). Load your cluster's MPI, or install pypilot "
            "with its `mpich` extra. `pypilot doctor` shows what is installed."
        ) from None

    vendor = MPI.get_vendor()[0]
    if MPI.Is_finalized():
        raise PilotError("MPI has been finalized, so no job can start. Call MPI.Finalize() last.")
    if not MPI.Is_initialized():
        if variable.startswith("OMPI_") and "MPICH" in vendor:
            raise WrongLauncher(
                f"the launcher is Open MPI's, but the MPI library is {vendor}. {_ADVICE}"
            )
        if variable.startswith("SLURM_"):
            _check_interface(vendor, MPI.Get_library_version(), expected)
        # On import, mpi4py has put what its environment variables ask for into `rc` too.
        level = str(mpi4py.rc.thread_level if mpi4py.rc.threads else "single")
        asked = getattr(MPI, f"THREAD_{level.upper()}", MPI.THREAD_MULTIPLE)
        MPI.Init_thread(max(asked, MPI.THREAD_SERIALIZED) if _needs_threads else asked)
    if expected > 1 and MPI.COMM_WORLD.Get_size() == 1:
        cause = (
            _srun_advice(vendor, expected)
            if variable.startswith("SLURM_")
            else "the launcher belongs to another MPI"
        )
        raise WrongLauncher(
            f"the launcher started {expected} processes ({variable}={expected}), but the MPI "
            f"library, {vendor}, sees each alone: {cause}. {_ADVICE}"
        )
    return True


def _check_interface(vendor: str, build: str, tasks: int) -> None:
    """Refuse an interface of srun's with which this library would abort, and give no advice."""
    if vendor == "MPICH" and offers_pmix(os.environ) and "pmix" not in build.lower():
        with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as mappings:
            if b"libpmi" not in mappings.read():
                raise WrongLauncher(
                    f"srun offers PMIx, which this {vendor} was built without: "
                    f"{_srun_advice(vendor, tasks)}. {_ADVICE}"
                )


def _srun_advice(vendor: str, tasks: int) -> str:
    interface = "pmix" if vendor == "Open MPI" else "pmi2"
    return f"it needs `srun --mpi={interface} -n {tasks}`"
