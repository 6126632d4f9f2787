"""What an MPI launcher leaves in the environment of a rank."""

import contextlib
import os
import stat
from collections.abc import Mapping, MutableMapping

from pypilot._os import procfs
from pypilot._os.invitation import MONITOR
from pypilot._transport.slurm_step import stale_variables, tasks_started_with_us

# Slurm's comes last: mpiexec may itself use srun, to start one agent on each node.
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_RANK_VARIABLES = (
    "OMPI_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMI_ID",
    "PMIX_RANK",
    "PALS_RANKID",
    "ALPS_APP_PE",
    "MV2_COMM_WORLD_RANK",
    "MPIRUN_RANK",
)
_SIGNS_OF_A_LAUNCHER = (*_SIZE_VARIABLES, *_RANK_VARIABLES, "PMI_FD", "PMI_PORT")
_WAYS_TO_THE_LAUNCHER = ("PMI_FD", "PMI_PORT", "PMIX_NAMESPACE", "PMIX_SERVER_")
_CLAIM = "_PYPILOT_LAUNCH"
_LAUNCHER_PREFIXES = ("PMI_", "PMIX_", "OMPI_", "PRTE_", "OPAL_", "HYDI_", "MPI_LOCAL")


def is_launched(environment: Mapping[str, str]) -> bool:
    """Return whether this process is a rank, and not alone or a rank's child."""
    if not any(name in environment for name in _SIGNS_OF_A_LAUNCHER):
        return False
    if environment.get(_CLAIM) == _launch_variables(environment):
        return False
    return tasks_started_with_us(environment) != 1


def forget_other_steps(environment: MutableMapping[str, str]) -> None:
    """Keep MPI from joining a step of Slurm's that did not start this program."""
    if (copies := tasks_started_with_us(environment)) is not None:
        ways = [name for name in environment if name.startswith(("PMI_", "PMIX_"))]
        for name in ways if copies == 1 else stale_variables(environment):
            if "_MCA_" not in name:
                del environment[name]


def claim_launch(environment: MutableMapping[str, str]) -> None:
    """Once MPI has started, keep the children that inherit this environment out of the job.

    Without the way to the launcher, a child that starts MPI is a job of its own. The rank and size
    stay for the program to read, and the claim tells a pypilot child that they are not its own.
    """
    for name in [name for name in environment if name.startswith(_WAYS_TO_THE_LAUNCHER)]:
        del environment[name]
    environment[_CLAIM] = _launch_variables(environment)


def _launch_variables(environment: Mapping[str, str]) -> str:
    names = (*_SIGNS_OF_A_LAUNCHER, "PMIX_NAMESPACE", "SLURM_STEP_ID")
    return ",".join(environment.get(name, "") for name in names)


def open_launchers_stderr() -> int | None:
    """Return a way to the terminal or pipe behind Open MPI's launcher, if it is the parent.

    Once signalled, that launcher passes on nothing more that its ranks write.
    """
    pid = os.getppid()
    with contextlib.suppress(OSError, IndexError):
        if os.environ.get(MONITOR) == str(pid):
            pid = int(procfs.stat_fields(pid)[1])
        parent = f"/proc/{pid}"
        is_launcher = os.path.basename(os.readlink(f"{parent}/exe")) in ("prte", "prterun")
        # In a plain file, the launcher's next words would overwrite ours.
        if is_launcher and not stat.S_ISREG(os.stat(f"{parent}/fd/2").st_mode):
            return os.open(f"{parent}/fd/2", os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK)
    return None


def without_launcher(environment: Mapping[str, str]) -> dict[str, str]:
    """Return an environment for a child process.

    A child that starts MPI with the launcher's variables poses as its parent's rank, which
    kills it on MPICH and hangs both on Open MPI.
    """
    return {
        name: value
        for name, value in environment.items()
        if not name.startswith(_LAUNCHER_PREFIXES) and name not in _SIGNS_OF_A_LAUNCHER
    }


def launched_size(environment: Mapping[str, str]) -> tuple[str, int] | None:
    """Return the variable in which a launcher gave the job's size, and that size."""
    if copies := tasks_started_with_us(environment):
        return _SIZE_VARIABLES[-1], copies
    return _first_number(environment, _SIZE_VARIABLES)


def launched_rank(environment: Mapping[str, str]) -> int | None:
    found = _first_number(environment, (*_RANK_VARIABLES, "SLURM_PROCID"))
    return found[1] if found else None


def _first_number(environment: Mapping[str, str], names: tuple[str, ...]) -> tuple[str, int] | None:
    for name in names:
        if environment.get(name, "").isdecimal():
            return name, int(environment[name])
    return None
