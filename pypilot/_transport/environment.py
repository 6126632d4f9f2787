"""What an MPI launcher leaves in the environment of a rank."""

from collections.abc import Mapping

_LAUNCHER_PREFIXES = ("PMI_", "PMIX_", "OMPI_", "PRTE_", "OPAL_", "HYDI_", "MPI_LOCAL")
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK")


def without_launcher(environment: Mapping[str, str]) -> dict[str, str]:
    """Return an environment for a child process.

    A child that starts MPI with the launcher's variables poses as its parent's rank, which
    kills it on MPICH and hangs both on Open MPI.
    """
    return {
        name: value
        for name, value in environment.items()
        if not name.startswith(_LAUNCHER_PREFIXES)
    }


def launched_size(environment: Mapping[str, str]) -> tuple[str, int] | None:
    """Return the variable in which a launcher gave the job's size, and that size."""
    return _first_number(environment, _SIZE_VARIABLES)


def launched_rank(environment: Mapping[str, str]) -> int | None:
    found = _first_number(environment, _RANK_VARIABLES)
    return found[1] if found else None


def _first_number(environment: Mapping[str, str], names: tuple[str, ...]) -> tuple[str, int] | None:
    for name in names:
        if environment.get(name, "").isdecimal():
            return name, int(environment[name])
    return None
