"""A recording is replayed in the version of the messages that it holds."""

import pytest

from tests.release.conftest import PROGRAMS

pytestmark = pytest.mark.long


def test_values_whose_bytes_have_changed(last_release, head, tmp_path):
    last_release.python(PROGRAMS / "first_messages.py", "-pisvc=r", ranks=2, cwd=tmp_path)
    for process in ("MAIN", "P1"):
        outcome = head.command(
            "pypilot", "replay", "pilot.trace", "--process", process, cwd=tmp_path
        )
        assert "has run to its end, as recorded" in outcome.stderr


def test_every_call_of_a_team(last_release, head, tmp_path):
    program = head.root / "tests/simulation/programs/team_calls.py"
    last_release.python(program, "-pisvc=r", ranks=3, cwd=tmp_path)
    for rank in "012":
        outcome = head.command("pypilot", "replay", "pilot.trace", "--process", rank, cwd=tmp_path)
        assert "has run to its end, as recorded" in outcome.stderr
