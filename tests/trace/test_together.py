"""Teams, queues and overlapping writes, on real ranks."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from pypilot._trace.analyse.findings import analyse, findings
from pypilot._trace.read.preview_text import preview_texts
from tests import support

PROGRAM = [sys.executable, Path(__file__).with_name("programs") / "together.py", "-pisvc=j"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("together")
    outcome = support.run(PROGRAM, ranks=4, cwd=folder)
    assert (outcome.status, outcome.stderr) == (0, "")
    return folder / "pilot.trace"


def test_members_wait_for_the_slow_one_and_the_path_runs_through_it(folder):
    analysis = analyse(folder)
    calls, found = analysis.trace.calls, findings(analysis)
    assert [(team["name"], team["calls"]) for team in found["teams"]] == [("solvers", 4)]
    *early, late = (analysis.rounds.of_call == 1).nonzero()[0].tolist()
    assert calls.process[[*early, late]].tolist() == [1, 2, 3]
    assert analysis.waiting.cause[early].tolist() == [late, late]
    stretches = found["critical_path"]["stretches"]
    assert any(row["process"] == "solver 2" and row["seconds"] >= 0.3 for row in stretches)


def test_each_item_and_each_overlapping_write_meets_its_read(folder):
    analysis = analyse(folder)
    texts, text_of = preview_texts(analysis.trace)
    messages, calls = analysis.messages, analysis.trace.calls
    assert [texts[text_of[write]] for write in messages.write[2:]] == [
        f"'job {n}'" for n in range(9)
    ]
    assert len(set(messages.read.tolist()) - {-1}) == 11
    assert (calls.start[messages.write] <= calls.end[messages.read]).all()
    assert analysis.trace.warnings == []


def test_a_team_and_a_queue_are_each_drawn_as_one_thing(folder, show):
    viewer = show(folder)
    assert viewer.texts("#diagram .bundle text") == ["solvers", "team", "jobs", "queue"]
    viewer.page.fill("#search", "job 4")
    assert viewer.text("#matches") == "2 matches"
    viewer.page.fill("#search", "allreduce")
    viewer.page.keyboard.press("Enter")
    assert viewer.ask("timeline.partners.length") == 2
    viewer.page.locator("#diagram .bundle text", has_text="solvers").click()
    assert viewer.texts("#labels span") == ["solver 0", "solver 1", "solver 2"]
    assert "4 calls" in viewer.text("#details")


@pytest.mark.long
def test_a_member_that_stays_away_is_the_culprit(tmp_path, show):
    assert support.run([*PROGRAM, "absent"], ranks=4, cwd=tmp_path).status == 24
    viewer = show(tmp_path / "pilot.trace")
    assert viewer.text("#verdict h2").startswith("Deadlock: solver 2 finished, but solver 0 and")
    assert viewer.texts("#labels .culprit span") == ["solver 2"]


def test_a_trace_of_version_2_gives_the_same_findings(folder, tmp_path):
    old = shutil.copytree(folder, tmp_path / "pilot.trace")
    manifest = old / "pypilot-trace.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 2}))
    for path in old.glob("*.calls"):
        data = path.read_bytes()
        path.write_bytes(data[:16] + b"\2" + data[17:])
    for path in old.glob("*.jsonl"):
        path.write_text(re.sub(r', "is_(poll|collective|early)": \w+', "", path.read_text()))
    assert findings(analyse(old)) == findings(analyse(folder))
