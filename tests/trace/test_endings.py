"""How real runs end, and what their traces say of it."""

import sys
from pathlib import Path

import pytest

from pypilot._base.compiled import is_compiled
from pypilot._trace.analyse.findings import analyse, findings
from pypilot._trace.record import last_marks
from tests import support

PROGRAMS = Path(__file__).with_name("programs")


def ending_of(folder, *command, ranks=None):
    words = [sys.executable, PROGRAMS / command[0], *command[1:], "-pisvc=j"]
    outcome = support.run(words, ranks=ranks, cwd=folder)
    ending = findings(analyse(folder / "pilot.trace"))["ending"]
    assert (outcome.status == 0) == (ending["state"] == "finished"), outcome.stderr
    return ending


def need_last_marks():
    support.need(is_compiled(last_marks), "only compiled code sees a crash, or every exit status")


def test_ctrl_c_names_the_worker_that_hangs(tmp_path):
    ending = ending_of(tmp_path, "endings.py", "hang", ranks=5)
    assert ending["text"] == "The program was interrupted, while MAIN waited for worker 2"
    assert [entry["process"] for entry in ending["busy"]] == ["worker 2"]
    assert ending["blocked"][0]["waits_for"] == ["worker 2"]


@pytest.mark.long
def test_two_workers_that_raise_are_both_named_and_marked(tmp_path, show):
    ending = ending_of(tmp_path, "endings.py", "raise", ranks=5)
    assert ending["text"].startswith("worker 1 and worker 2 failed at endings.py:")
    viewer = show(tmp_path / "pilot.trace")
    assert viewer.texts("#labels .culprit span") == ["worker 1", "worker 2"]
    assert {"ValueError: bad 1", "ValueError: bad 2"} <= set(viewer.texts("#verdict li code"))


@pytest.mark.long
def test_two_separate_cycles_are_both_named(tmp_path):
    ending = ending_of(tmp_path, "endings.py", "cycles", ranks=5)
    assert ending["cycles"] == [["worker 0", "worker 1"], ["worker 2", "worker 3"]]
    assert ending["culprits"] == [f"worker {number}" for number in range(4)]


def test_a_worker_that_crashes_is_named(tmp_path):
    need_last_marks()
    ending = ending_of(tmp_path, "endings.py", "segfault", ranks=5)
    assert (ending["state"], ending["culprits"]) == ("failed", ["worker 2"])
    assert ending["cause"].startswith("crashed with SIGSEGV after its write at endings.py:")


@pytest.mark.long
def test_an_exception_after_the_block_fails_the_run(tmp_path):
    ending = ending_of(tmp_path, "endings.py", "after", ranks=5)
    assert (ending["culprits"], ending["cause"]) == (["MAIN"], "LookupError: after the block")


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("well", ""),
        ("exit", "after ValueError: invalid literal for int() with base 10: 'x'"),
        ("unseen", "exited with status 3 after the job's end"),
        ("crash", "crashed with SIGSEGV after the job's end"),
    ],
)
def test_the_trace_follows_the_program_past_its_job(tmp_path, how, cause):
    if how in ("unseen", "crash"):
        need_last_marks()
    assert ending_of(tmp_path, "after_the_job.py", how)["cause"].endswith(cause)


def test_a_program_that_is_killed_after_its_job_has_not_finished(tmp_path):
    ending = ending_of(tmp_path, "after_the_job.py", "killed")
    assert ending["state"] == "incomplete" and ending["text"].endswith("may have been killed")


@pytest.mark.long
def test_bang_on_a_bad_file_is_a_failed_run_with_its_cause(tmp_path):
    (tmp_path / "bad.csv").write_text("junk\n")
    support.run([support.BIN / "bang", "bad.csv", "1", "-pisvc=j"], ranks=2, cwd=tmp_path)
    ending = findings(analyse(tmp_path / "pilot.trace"))["ending"]
    assert ending["state"] == "failed"
    assert "bad.csv, line 1: 'junk' is neither a record nor a header" in ending["cause"]
