"""Each planted fault is reported with the program's lines, and its mended twin passes."""

import json
import re
import sys
import time

import pytest

from tests import support
from tests.watch.helpers import PROGRAMS, WAYS, run, side_by_side

pytestmark = pytest.mark.uses_mpi

QUICK = ["wrong_tag", "pickle_into_numbers", "broadcast_that_does_not_fit", "one_exits"]
# The report of the rank that has left comes before that of the deadlock.
LEAVERS = ["one_exits", "one_raises_before_a_finally"]


@pytest.fixture(scope="module")
def faults():
    return json.loads(support.run([sys.executable, PROGRAMS / "faults.py", "list"]).stdout)


def check(name, fault, way):
    outcome = run("faults.py", name, *fault["options"], way=way)
    ended, report = time.time(), outcome.stderr
    assert outcome.status == fault["status"], (name, report)
    assert report.count("pypilot: ") == 1 + (name in LEAVERS), (name, report)
    for words in fault["words"]:
        assert words in report, (name, report)
    for line in fault["lines"]:
        assert re.search(rf'faults.py(:|", line ){line}\b', report), (name, line, report)
    # What was printed before is not lost, though it was still in a buffer.
    began = re.findall(r"began at ([\d.]+)", outcome.stdout)
    assert len(began) == 3, (name, outcome)
    return ended - max(map(float, began))


@pytest.mark.parametrize("way", WAYS)
def test_one_fault_of_each_kind(faults, way):
    names = QUICK[WAYS.index(way) :: 2]
    side_by_side(lambda name: check(name, faults[name], way), names)


@pytest.mark.timed
def test_every_fault_is_reported_within_two_seconds(faults):
    assert len(faults) >= 30
    times = side_by_side(lambda name: check(name, faults[name], "run"), faults)
    # One that was slow beside other jobs is timed again, alone.
    for name in [name for name, seconds in zip(faults, times, strict=True) if seconds > 2]:
        assert any(check(name, faults[name], "run") <= 2 for _ in range(3)), name


def test_the_mended_twins_pass(faults):
    def passes(options):
        names = [name for name, fault in faults.items() if fault["options"] == options]
        outcome = run("faults.py", "mended", *names, *options)
        assert (outcome.status, outcome.stderr) == (0, "")

    side_by_side(passes, [[], ["-pisvc=d"]])


@pytest.mark.long
@pytest.mark.parametrize("start", ["", "import mpi4py; mpi4py.rc.initialize = False"])
def test_a_failure_before_mpi_starts_ends_the_job(start):
    code = (
        f"import os; {start}\n"
        "if os.environ.get('PMI_RANK', os.environ.get('PMIX_RANK')) == '1': import not_there\n"
        "from mpi4py import MPI\n"
        "MPI.Is_initialized() or MPI.Init()"
    )
    outcome = run("python", "-c", code, ranks=2, deadline=30)
    assert outcome.status == 1 and "No module named 'not_there'" in outcome.stderr, outcome


def test_no_watch_leaves_the_program_alone():
    command = ["run", "-n", 3, "--no-watch", PROGRAMS / "faults.py", "integers_as_floats"]
    outcome = support.run([support.BIN / "pypilot", *command])
    assert (outcome.status, outcome.stderr) == (0, "")


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("skips", ["Barrier() on communicator", "communicator()", "MAIN has finished"]),
        pytest.param("crosses", ["recv(source=0", "allreduce(", "cycle"], marks=pytest.mark.long),
    ],
)
def test_mpi4py_inside_a_pypilot_program(case, words):
    outcome = run("in_a_job.py", case, ranks=2)
    assert outcome.status == 24, outcome
    assert all(text in outcome.stderr for text in words), outcome.stderr
    assert outcome.stderr.count("pypilot: ") == 1
