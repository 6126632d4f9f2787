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


def cases():
    for kind in FAULTS:
        for phase in ("configuration", "running", "between jobs"):
            for culprit in "01":
                is_quick = culprit == "1" and (phase == "running" or kind in ("exception", "exit"))
                yield pytest.param(kind, phase, culprit, marks=[] if is_quick else pytest.mark.long)


@pytest.mark.parametrize(("kind", "phase", "culprit"), list(cases()))
def test_one_fault_ends_the_job(launch_either, tmp_path, kind, phase, culprit):
    outcome = launch_either(PROGRAM, kind, phase, culprit, tmp_path, ranks=3, deadline=25)
    seconds = time.time() - float((tmp_path / "time").read_text())
    status, words = FAULTS[kind]
    assert outcome.status == status if status else outcome.status != 0
    assert words in outcome.stderr
    assert f"process {['MAIN', 'worker'][int(culprit)]!r} (rank {culprit})" in outcome.stderr
    assert all(f"earlier output of {rank}\n" in outcome.stdout for rank in range(3))
    assert seconds < 2
    assert support.eventually(lambda: not support.processes_naming(tmp_path))


@pytest.mark.long
@pytest.mark.parametrize("kind", FAULTS)
def test_one_fault_ends_a_job_without_shared_memory(launch, tmp_path, monkeypatch, kind):
    # Only in the running phase do messages travel.
    monkeypatch.setenv("PYPILOT_SHARED_MEMORY", "0")
    test_one_fault_ends_the_job(launch, tmp_path, kind, "running", "1")


@pytest.mark.parametrize("kind", ["exception", "exit", "abort", "crash", "SIGINT", "SIGTERM"])
def test_one_fault_ends_a_serial_run(launch, kind):
    outcome = launch(PROGRAM, kind, "running", "0")
    status, words = FAULTS[kind]
    assert outcome.status != 0 and outcome.stdout == "earlier output of 0\n"
    assert outcome.status == status or kind in ("crash", "SIGINT", "SIGTERM")
    assert words in outcome.stderr or kind == "exit"
