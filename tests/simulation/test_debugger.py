"""Drives pdb through a real pseudo-terminal."""

import os
import pty
import select
import sys

import pytest

from tests import support
from tests.simulation.conftest import PROGRAMS, PYPILOT

HABITS = PROGRAMS / "habits.py"
SIMULATE = [PYPILOT, "simulate", "-n", 2]


def converse(words, lines, cwd):
    """Type each line at a prompt. Return the status, and all that the terminal showed."""
    ours, theirs = pty.openpty()
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    job = support.start(words, cwd=cwd, env={"TERM": "dumb"}, start_new_session=True, **streams)
    os.close(theirs)
    shown, typed = b"", 0
    try:
        while select.select([ours], [], [], 30)[0] and (chunk := os.read(ours, 4096)):
            shown += chunk
            if typed < min(shown.count(b"(Pdb) "), len(lines)):
                os.write(ours, f"{lines[typed]}\n".encode())
                typed += 1
    except OSError:
        pass  # This is how a terminal tells that all who held it have gone.
    finally:
        os.close(ours)
    assert typed == len(lines), shown.decode()
    return support.finish(job, deadline=10).status, shown.decode()


@pytest.mark.parametrize(
    "start", [SIMULATE, pytest.param([sys.executable], marks=pytest.mark.long)]
)
def test_breakpoint_in_a_worker(tmp_path, start):
    lines = ["p secret * 1000", "!secret += 1", "next", "continue"]
    status, shown = converse([*start, HABITS, "stops"], lines, tmp_path)
    assert status == 0 and "process 'worker' (rank 1) has stopped" in shown
    assert "42000" in shown and "answer 43" in shown


@pytest.mark.parametrize(
    ("name", "status", "words"), [("raises", 1, "not 43"), ("deadlocks", 24, "deadlock")]
)
def test_pdb_at_a_failure(tmp_path, name, status, words):
    ended, shown = converse([*SIMULATE, "--pdb", HABITS, name], ["p secret * 1000", "q"], tmp_path)
    assert ended == status and shown.index(words) < shown.index("(Pdb)") < shown.index("42000")


@pytest.mark.long
@pytest.mark.parametrize(("name", "status"), [("raises", 1), ("deadlocks", 24)])
def test_pdb_in_a_replay(command, tmp_path, name, status):
    assert command("simulate", "-n", 2, HABITS, name, "-pisvc=r").status == status
    words = [PYPILOT, "replay", "--process", "worker", "--pdb"]
    ended, shown = converse(words, ["p secret * 1000", "q"], tmp_path)
    assert ended == status and "42000" in shown


def test_a_real_rank_without_input_says_what_to_use(python):
    outcome = python(HABITS, "stops", ranks=2)
    assert (outcome.status, outcome.stdout) == (0, "answer 42\n")
    assert "pypilot simulate -n 2" in outcome.stderr and "pypilot replay" in outcome.stderr
