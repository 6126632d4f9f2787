"""Every kind of fault, in every phase, on MAIN and on a worker."""

import time

import pytest

from tests import support

PROGRAM = support.ROOT / "tests/failure/programs/faults.py"
EXIT, ABORT, CRASH = (support.line_of(PROGRAM, text) for text in ("exit(3)", ", 7)", "string_at"))
# The status, where pypilot and not the launcher chooses it, and words of the report.
FAULTS = {
    "exception": (1, "ValueError: bad luck"),
    "exit": (3, f"sys.exit(3) at {PROGRAM}:{EXIT}"),
    "exit 256": (1, "called sys.exit("),
    "exit text": (1, "bad luck"),
    "abort": (7, f"faults.py:{ABORT}: bad luck"),
    "abort 0": (1, "bad luck"),
    "crash": (None, f"line {CRASH} in commit_fault"),
    "SIGINT": (130, "was interrupted"),
    "SIGTERM": (None, "in commit_fault"),
}


PHASES = ("configuration", "running", "between jobs")


def checked_ending(launch, folder, kind, phase, culprit):
    """Check how the job ends, and return the seconds that it took."""
    outcome = launch(PROGRAM, kind, phase, culprit, folder, ranks=3, deadline=25)
    seconds = time.time() - float((folder / "time").read_text())
    status, words = FAULTS[kind]
    assert outcome.status == status if status else outcome.status != 0
    assert words in outcome.stderr
    assert f"process {['MAIN', 'worker'][int(culprit)]!r} (rank {culprit})" in outcome.stderr
    assert all(f"earlier output of {rank}\n" in outcome.stdout for rank in range(3))
    assert support.eventually(lambda: not support.processes_naming(folder))
    return seconds


@pytest.mark.parametrize("kind", FAULTS)
def test_one_fault_ends_the_job(launch_either, tmp_path, kind):
    checked_ending(launch_either, tmp_path, kind, "running", "1")


@pytest.mark.timed
@pytest.mark.parametrize("culprit", "01")
@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("kind", FAULTS)
def test_it_ends_within_two_seconds(launch_either, tmp_path, kind, phase, culprit):
    assert checked_ending(launch_either, tmp_path, kind, phase, culprit) < 2


@pytest.mark.timed
@pytest.mark.parametrize("kind", FAULTS)
def test_it_ends_as_soon_without_shared_memory(launch, tmp_path, monkeypatch, kind):
    # Only in the running phase do messages travel.
    monkeypatch.setenv("PYPILOT_SHARED_MEMORY", "0")
    assert checked_ending(launch, tmp_path, kind, "running", "1") < 2


@pytest.mark.parametrize("kind", ["exception", "exit", "abort", "crash", "SIGINT", "SIGTERM"])
def test_one_fault_ends_a_serial_run(launch, kind):
    outcome = launch(PROGRAM, kind, "running", "0")
    status, words = FAULTS[kind]
    assert outcome.status != 0 and outcome.stdout == "earlier output of 0\n"
    assert outcome.status == status or kind in ("crash", "SIGINT", "SIGTERM")
    assert words in outcome.stderr or kind == "exit"
