import os

import pytest

from tests import support

_PERMISSIONS = (
    "OMPI_ALLOW_RUN_AS_ROOT",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM",
    "PRTE_MCA_rmaps_default_mapping_policy",
)


@pytest.fixture
def start_pypilot(tmp_path):
    """Start `pypilot` in tmp_path, from a shell that is prepared neither for it nor for MPI."""
    folders = [folder for folder in os.get_exec_path() if folder != str(support.BIN)]
    unprepared = ["env", *(word for name in _PERMISSIONS for word in ("-u", name))]

    def start(*words, env=None, **options):
        variables = {"PATH": os.pathsep.join(folders)} | (env or {})
        command = [*unprepared, support.BIN / "pypilot", *words]
        return support.start(command, cwd=tmp_path, env=variables, **options)

    return start


@pytest.fixture
def pypilot(start_pypilot):
    return lambda *words, **options: support.finish(start_pypilot(*words, **options))


@pytest.fixture
def no_library(tmp_path):
    """Variables under which mpi4py finds no MPI library."""
    return {"MPI4PY_LIBMPI": str(tmp_path / "libmpi.so")}


@pytest.fixture
def foreign_mpiexec(tmp_path):
    """A program that answers --version as the other MPI's launcher does."""
    path = tmp_path / "foreign" / "mpiexec"
    path.parent.mkdir()
    answer = "HYDRA build details:" if support.OPEN_MPI else "mpiexec (OpenRTE) 4.1.4"
    path.write_text(f"#!/bin/sh\necho '{answer}'\n")
    path.chmod(0o755)
    return path
