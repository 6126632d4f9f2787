"""What an MPI launcher leaves in the environment of a rank."""

from collections.abc import Mapping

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
_LAUNCHER_PREFIXES = ("PMI_", "PMIX_", "OMPI_", "PRTE_", "OPAL_", "HYDI_", "MPI_LOCAL")


def is_launched(environment: Mapping[str, str]) -> bool:
    return any(name in environment for name in _SIGNS_OF_A_LAUNCHER)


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
    # In a shell from `srun --pty`, Slurm's count is of the shell's step, not of this program's.
    interactive = "SLURM_PTY_PORT" in environment
    return _first_number(environment, _SIZE_VARIABLES[:-1] if interactive else _SIZE_VARIABLES)


def launched_rank(environment: Mapping[str, str]) -> int | None:
    found = _first_number(environment, (*_RANK_VARIABLES, "SLURM_PROCID"))
    return found[1] if found else None


def _first_number(environment: Mapping[str, str], names: tuple[str, ...]) -> tuple[str, int] | None:
    for name in names:
        if environment.get(name, "").isdecimal():
            return name, int(environment[name])
    return None
