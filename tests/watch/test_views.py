"""The trace and the status of a plain mpi4py program."""

import json

import pytest

from pypilot._trace.analyse.findings import analyse, findings
from tests import support
from tests.watch.helpers import PROGRAMS, WAYS, run, start

pytestmark = pytest.mark.uses_mpi
SCRIPT = PROGRAMS / "traced.py"


@pytest.mark.parametrize("way", WAYS)
def test_arrows_follow_what_mpi_matched(way, tmp_path):
    outcome = run("traced.py", "correct", "-pisvc=j", way=way, cwd=tmp_path)
    assert (outcome.status, outcome.stderr) == (0, "")
    analysis = analyse(tmp_path / "pilot.trace")
    trace, messages = analysis.trace, analysis.messages
    # A message's size is ten times its sender, and its tag. Tag 2 was received first.
    sizes = [size for _, size in sorted(zip(messages.read, messages.size, strict=True))]
    assert (sorted(sizes[:2]), sorted(sizes[2:])) == ([12, 22], [11, 21])
    assert trace.calls.size[messages.read].tolist() == messages.size.tolist()
    assert trace.warnings == []
    assert [team["name"] for team in findings(analysis)["teams"]][:2] == [
        "COMM_WORLD",
        "COMM_WORLD.Split()",
    ]


def test_a_trace_ends_with_the_deadlock(tmp_path):
    assert run("traced.py", "stuck", "-pisvc=j", cwd=tmp_path).status == 24
    ending = findings(analyse(tmp_path / "pilot.trace"))["ending"]
    assert sorted(entry["text"].split(":")[0] for entry in ending["blocked"]) == [
        f"rank {rank} waits for rank {(rank + 1) % 3}" for rank in range(3)
    ]


def test_status_shows_who_waits_for_the_slow_rank(tmp_path):
    jobs = {"PYPILOT_JOBS": str(tmp_path / "jobs")}
    job, seen = start("traced.py", "slow", cwd=tmp_path, env=jobs), []

    def has_settled():
        answer = support.run([support.BIN / "pypilot", "status", "--json"], env=jobs)
        seen[:] = json.loads(answer.stdout)["processes"] if answer.status == 0 else []
        seen.sort(key=lambda process: process["rank"])
        calls = [(process["state"], (process["call"] or "")[:4]) for process in seen]
        return calls == [("waiting", "recv"), ("computing", ""), ("waiting", "Barr")]

    try:
        assert support.eventually(has_settled, 30), seen
    finally:
        (tmp_path / "go").touch()
        outcome = support.finish(job)
    assert (outcome.status, outcome.stderr) == (0, "")
    assert seen[0]["waits_for"] == ["rank 1"] and "rank 1" in seen[2]["waits_for"]
    assert seen[0]["place"] == f"{SCRIPT}:{support.line_of(SCRIPT, 'tag=5')}"
