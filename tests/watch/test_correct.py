"""The watch never accuses a correct program, and changes nothing that one can see."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests import support
from tests.watch.helpers import PROGRAMS, WAYS, run, side_by_side

pytestmark = pytest.mark.uses_mpi

AT_ONCE = [
    *("cancelled", "persistent", "types_that_match", "ended_out_of_order", "one_status_for_all"),
    *("caught_errors", "through_pkl5", "first_reduction", "neighbours", "ways_to_give_a_buffer"),
]
SLOW = [
    ["slow_rank", "finished_share", "message_in_transit", "another_thread_sends"],
    ["slow_pickling", "one_sided", "futures", "raw_handle"],
    # Native code makes the watch more careful for the rest of the job.
    ["native_world"],
    ["native_through_cffi"],
]


def passes(words, **options):
    outcome = run(*words, **options)
    assert (outcome.status, outcome.stderr) == (0, ""), words
    return outcome.stdout


def test_programs_that_look_mismatched():
    side_by_side(passes, [["correct.py", *AT_ONCE], ["correct.py", "finished_share"]])


@pytest.mark.long
def test_programs_that_look_stuck():
    # Open MPI's UCX component prints an error on a host without such a network, unwatched too.
    quiet = {"OMPI_MCA_osc": "^ucx"}
    side_by_side(lambda names: passes(["correct.py", *names], env=quiet), SLOW)
    passes(["in_a_job.py", "correct"], ranks=2)


@pytest.mark.long
def test_the_plain_modules_do_the_same():
    plain = {"PYPILOT_PLAIN": "1"}
    passes(["correct.py", *AT_ONCE, "slow_pickling"], env=plain)
    for fault, status in [("wrong_tag", 24), ("integers_as_floats", 32)]:
        outcome = run("faults.py", fault, env=plain)
        assert outcome.status == status and "faults.py:" in outcome.stderr, outcome


def test_the_program_sees_what_it_would_unwatched(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MARK = 'the site has its own'")

    def facts(way):
        folder = tmp_path / way
        folder.mkdir()
        options = {"ranks": 2, "way": way, "cwd": folder, "env": {"PYTHONPATH": str(tmp_path)}}
        return passes(["surroundings.py", "out", "-x"], **options), (folder / "out").read_text()

    unwatched, *watched = side_by_side(facts, ["unwatched", *WAYS])
    assert "the site has its own" in unwatched[0] and unwatched[1] == "flushed"
    assert watched == [unwatched] * 2


@pytest.mark.parametrize("way", ["run", pytest.param("module", marks=pytest.mark.long)])
def test_the_program_may_have_modules_with_pythons_names(tmp_path, way):
    for name in ("signal", "select", "queue", "array", "opcode", "json"):
        (tmp_path / f"{name}.py").write_text("MINE = 1")
    (tmp_path / "solver.py").write_text(
        "import signal, queue\nfrom mpi4py import MPI\nimport json, opcode, signal as again\n"
        "print(MPI.COMM_WORLD.allreduce(queue.MINE + json.MINE + opcode.MINE + again.MINE))"
    )
    assert passes([tmp_path / "solver.py"], ranks=2, way=way) == "8\n" * 2


def test_a_module_can_be_run(tmp_path):
    (tmp_path / "solver.py").write_text("import sys; print(__name__, sys.argv[1:])")
    assert passes(["-m", "solver", "-n"], ranks=1, cwd=tmp_path) == "__main__ ['-n']\n"


def test_a_pure_pypilot_program_is_not_watched():
    assert passes(["in_a_job.py", "pure"], ranks=2) == "is watched: False\n" * 2


def test_a_program_without_mpi_loads_nothing():
    code = "import sys; print([name for name in sys.modules if name.startswith('pypilot')])"
    assert passes(["python", "-c", code], ranks=1) == "[]\n"


@pytest.mark.long
def test_the_others_may_save_their_work_after_an_exit():
    code = (
        "import sys, time; from mpi4py import MPI\n"
        "if MPI.COMM_WORLD.rank: sys.exit(3)\n"
        "time.sleep(1.5); print('saved')"
    )
    outcome = run("python", "-c", code, ranks=2)
    assert (outcome.status, outcome.stdout) == (3, "saved\n")
    assert "pypilot" not in outcome.stderr


@pytest.mark.long
@pytest.mark.skipif(support.OPEN_MPI, reason="that h5py has an MPICH of its own")
def test_parallel_h5py(tmp_path):
    folder = Path(os.environ.get("PYPILOT_H5PY_ENV", "")) / "bin"
    support.need((folder / "mpiexec").exists(), "PYPILOT_H5PY_ENV names no parallel h5py")
    for case, status in [("correct", 0), ("stuck", 24)]:
        command = [folder / "python", "-m", "pypilot.watch", PROGRAMS / "hdf5.py", case]
        outcome = support.run(
            [folder / "mpiexec", "-n", 2, *command],
            cwd=tmp_path,
            env={"PYTHONPATH": str(support.ROOT)},
        )
        assert (outcome.status, outcome.stdout) == (status, "[0 1]\n"), outcome


@pytest.mark.long
def test_the_suite_of_mpi4py(tmp_path):
    import mpi4py

    name = f"mpi4py-{mpi4py.__version__}"
    folder = support.ROOT / "build"
    if not (folder / f"{name}.tar.gz").exists():
        fetch = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-build-isolation"]
        fetch += ["--no-binary", "mpi4py", "--dest", folder, name.replace("-", "==")]
        fetched = subprocess.run(fetch, capture_output=True, text=True)
        support.need(fetched.returncode == 0, f"pip cannot get mpi4py's source: {fetched.stderr}")
    subprocess.run(
        ["tar", "xf", folder / f"{name}.tar.gz", f"{name}/test"], cwd=tmp_path, check=True
    )
    # These start other MPI jobs, which not every host allows.
    left_out = ["-e", "test_(spawn|dynproc|util_pool)"]
    # It fails unwatched too, with an MPI that was built without Fortran.
    left_out += ["-x", "*testGetFortranInfo"]
    main = tmp_path / name / "test" / "main.py"
    outcome = run("python", main, "--quiet", *left_out, ranks=2, cwd=tmp_path, deadline=600)
    assert outcome.status == 0 and outcome.stderr.count("\nOK") == 2, outcome.stderr[-8000:]
    assert "pypilot:" not in outcome.stderr
