"""Mixes the two MPI wheels. PYPILOT_OTHER_VENV names the environment that has the other one."""

import os
import sys
from pathlib import Path

import pytest

from tests import support
from tests.cli.helpers import SUM

pytestmark = pytest.mark.long

OPEN_MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


@pytest.fixture
def commands():
    """The bin folder of each MPI's environment."""
    other = Path(os.environ.get("PYPILOT_OTHER_VENV", ""), "bin").absolute()
    support.need(
        (other / "mpiexec").exists() and (other / "ompi_info").exists() != support.OPEN_MPI,
        "PYPILOT_OTHER_VENV names no environment with pypilot and the other MPI wheel",
    )
    mpich, open_mpi = (other, support.BIN) if support.OPEN_MPI else (support.BIN, other)
    return {"MPICH": mpich, "Open MPI": open_mpi}


@pytest.mark.parametrize(("library", "launcher"), [("MPICH", "Open MPI"), ("Open MPI", "MPICH")])
def test_the_wrong_launcher_is_refused(commands, tmp_path, library, launcher):
    command = [commands[launcher] / "mpiexec", "-n", 2, commands[library] / "python", "-c", SUM]
    outcome = support.run(command, cwd=tmp_path, env=OPEN_MPI_SETTINGS)
    assert outcome.status != 0
    assert "sum" not in outcome.stdout
    for cause in ("pypilot", "launcher", library):
        assert cause in outcome.stderr


@pytest.mark.parametrize(("library", "launcher"), [("MPICH", "Open MPI"), ("Open MPI", "MPICH")])
def test_doctor_explains_a_mismatch_and_run_avoids_it(commands, tmp_path, library, launcher):
    options = {"cwd": tmp_path, "env": {"PATH": f"{commands[launcher]}{os.pathsep}{os.defpath}"}}
    doctor = support.run([commands[library] / "pypilot", "doctor"], **options)
    assert doctor.status == 1
    assert f"belongs to {launcher}, but mpi4py loads {library}" in doctor.stdout
    run = [commands[library] / "pypilot", "run", "-n", 3, "python", "-c", SUM]
    assert support.run(run, **options).stdout == "sum 3 of 3\n"


def test_a_library_outside_the_environment_brings_its_launcher(commands, tmp_path):
    """This is how a site's MPI is used."""
    other = "MPICH" if support.OPEN_MPI else "Open MPI"
    library = next(commands[other].parent.glob("lib/libmpi.so.*"))
    source = f"{SUM}    from mpi4py import MPI; print(MPI.get_vendor()[0])"
    command = [sys.executable, "-m", "pypilot", "run", "-n", 3, "python", "-c", source]
    outcome = support.run(command, cwd=tmp_path, env={"MPI4PY_LIBMPI": str(library)})
    assert (outcome.status, outcome.stdout) == (0, f"sum 3 of 3\n{other}\n")
