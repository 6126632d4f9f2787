"""The promises hold among C libraries, option parsers, alarms, pytest and mpi4py's settings."""

import signal
import sys
from pathlib import Path

import pytest

from pypilot import PilotError, classic
from tests import support

PROGRAMS = Path(__file__).parent / "programs"


def run(name, *arguments, **options):
    return support.run([sys.executable, PROGRAMS / name, *arguments], **options)


@pytest.mark.parametrize("who", ["solver", "MAIN"])
def test_an_exit_from_c_is_a_failure_of_its_process(who):
    outcome = run("leaves_in_c.py", who, "exit", 0, ranks=2)
    assert outcome.status == 1
    assert f"process '{who}'" in outcome.stderr and outcome.stdout == "last words\n"


@pytest.mark.uses_mpi
def test_a_failing_exit_from_c_keeps_its_status():
    words = [PROGRAMS / "leaves_in_c.py", "solver", "exit", 3]
    bare = support.run([sys.executable, *words], ranks=2)
    watched = support.run([support.BIN / "pypilot", "run", "-n", 2, *words])
    # MPICH's launcher sometimes gives the signal with which it has killed the other rank.
    assert bare.status in (3, signal.SIGKILL) and watched.status == 3
    for outcome in (bare, watched):
        assert "process 'solver'" in outcome.stderr and outcome.stdout.startswith("last words\n")


def test_a_program_that_never_starts_fails_with_one_report():
    outcome = run("options.py", "argparse", ranks=3)
    assert outcome.status != 0 and outcome.stdout == ""
    assert outcome.stderr.count("never called pilot.start()") == 1


@pytest.mark.parametrize("parser", ["argparse", "click"])
@pytest.mark.parametrize(("option", "status"), [("--steps=x", 2), ("--help", 0)])
def test_usage_is_printed_once(parser, option, status):
    outcome = run("options.py", parser, option, ranks=3)
    said = outcome.stderr if status else outcome.stdout
    assert outcome.status == status and said.lower().count("usage:") == 1
    assert "pypilot" not in outcome.stderr


def test_an_alarm_that_is_due_soon_may_end_a_wait():
    outcome = run("alarm.py", "soon", ranks=2)
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "finished\n", "")


@pytest.mark.parametrize("kind", ["distant", "repeating", "set again"])
def test_other_alarms_hide_no_deadlock(kind):
    outcome = run("alarm.py", kind, ranks=2, deadline=30)
    assert outcome.status == 24 and "deadlock" in outcome.stderr


@pytest.mark.parametrize(
    ("test", "capture", "words"),
    [
        ("exception", "fd", ["ValueError: raised in the worker", "the worker's last line"]),
        ("exception", "sys", ["ValueError: raised in the worker", "the worker's last line"]),
        ("deadlock", "fd", ["pypilot: deadlock"]),
        ("assertion", "fd", ["assert 1 == 2"]),
        ("crash", "fd", ["Segmentation fault", "crasher"]),
    ],
)
def test_no_report_vanishes_into_pytests_capture(test, capture, words):
    options = ["-q", f"--capture={capture}", "-p", "no:cacheprovider", "--noconftest", "-k", test]
    command = [sys.executable, "-m", "pytest", *options, PROGRAMS / "under_pytest.py"]
    outcome = support.run(command, ranks=2, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert outcome.status != 0
    assert all(word in outcome.stdout + outcome.stderr for word in words), outcome


@pytest.mark.parametrize(
    ("arguments", "variables", "expected"),
    [
        ([], {}, "multiple True"),
        (["funneled"], {}, "funneled False"),
        ([], {"MPI4PY_RC_THREAD_LEVEL": "serialized"}, "serialized True"),
    ],
)
def test_mpi4pys_settings_are_honoured(arguments, variables, expected):
    outcome = run("settings.py", *arguments, ranks=2, env=variables)
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, f"{expected} 179100.0\n", "")


def test_no_matched_probe_is_ever_needed():
    """So mpi4py's `recv_mprobe=False`, for an MPI that lacks one, holds for pypilot too."""
    sources = list((support.ROOT / "pypilot/_transport").glob("*.py*"))
    assert sources and not any("mprobe" in path.read_text().lower() for path in sources)


def test_a_serial_program_needs_nothing_that_only_unix_has(tmp_path):
    outcome = run("without_unix.py", cwd=tmp_path)
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "[1, 2]\n", "")
    assert (tmp_path / "pilot.trace").is_dir()


def test_a_ranks_child_that_starts_mpi_is_a_job_of_its_own():
    outcome = run("children.py", ranks=2)
    assert (outcome.status, outcome.stdout) == (0, "[1, 1] [1, 1]\n"), outcome.stderr


def test_a_timer_that_was_never_started_gives_no_time():
    with pytest.raises(PilotError, match=r"Call PI_StartTime\(\) first"):
        classic.PI_EndTime()
