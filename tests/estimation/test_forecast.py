import csv
import io
import json
import re
import shlex

import pytest

from pypilot_apps.steward.analysis.commands import estimate
from tests import support
from tests.estimation.samples import attempt, call, call_json, write_journal

PLAN = """
[[task]]
name = "merge"
command = ["sh", "-c", "cat out/* > total"]
inputs = ["out/*"]
outputs = ["total"]

[[task]]
name = "copy"
sweep = { part = [1, 2, 3, 4] }
command = ["cp", "seed", "out/{part}"]
inputs = ["seed"]
outputs = ["out/{part}"]
"""


@pytest.fixture
def plan(tmp_path):
    (tmp_path / "seed").write_bytes(bytes(1000))
    (tmp_path / "plan.toml").write_text(PLAN)
    return tmp_path / "plan.toml"


@pytest.fixture
def pilot_run(tmp_path):
    attempts = [
        attempt("copy", 10, read=1000, wrote=1000, peak_memory_bytes=2**20),
        attempt("merge", 1, read=400, wrote=400),
        attempt("merge", 100, read=40_000, wrote=40_000),
    ]
    return write_journal(tmp_path / "pilot.db", attempts)


def test_sizes_flow_through_the_plan_and_set_its_time(plan, pilot_run):
    report = call_json(estimate, plan, "--history", pilot_run, "-n1", "-n2", "-n3", "-n99")
    merge, *copies = report["tasks"]
    assert (merge["input_bytes"], merge["runtime"]) == (4000, pytest.approx(10, rel=0.01))
    assert [(c["runtime"], c["written"], c["memory"]) for c in copies] == [(10, 1000, 2**20)] * 4
    times = {run["processes"]: run["seconds"] for run in report["runs"]}
    assert times == pytest.approx({1: 50, 2: 50, 3: 30, 99: 20}, rel=0.01)
    assert not plan.with_suffix(".db").exists()


def test_csv_has_a_row_for_each_task(plan, pilot_run):
    text = call(estimate, plan, "--history", pilot_run, "--csv").stdout
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["memory"] for row in rows] == ["", *["1048576"] * 4]


def test_a_large_sweep_is_one_line_unless_all_are_asked_for(plan, pilot_run):
    plan.write_text(PLAN.replace("[1, 2, 3, 4]", str([*range(30)])))
    assert "copy (mean of 30)" in call(estimate, plan, "--history", pilot_run).stdout
    assert call(estimate, plan, "--history", pilot_run, "--all").stdout.count("copy") == 30


def test_what_has_no_record_is_said_to_have_none(plan):
    assert "no records yet" in call(estimate, plan).stdout
    assert call_json(estimate, plan, "-n1")["runs"][0]["seconds"] is None
    write_journal(plan.with_suffix(".db"), [attempt("copy", 10)])
    assert "not known, for want of a record of 'merge'" in call(estimate, plan).stdout
    assert {run["seconds"] for run in call_json(estimate, plan)["runs"]} == {None}
    assert "for want of a record: 'merge'" in call(estimate, plan, "--assume-mean").stdout


def steward(*words, folder, ranks=None):
    outcome = support.run([support.BIN / "steward", *words], cwd=folder, ranks=ranks)
    assert outcome.status == 0, outcome.stderr
    return outcome.stdout


def test_a_real_campaign_teaches_its_next_run(plan):
    steward("run", plan, folder=plan.parent)
    (plan.parent / "out" / "4").unlink()
    # Under a launcher, the report must still be printed once.
    report = json.loads(steward("estimate", plan, "-n1", "--json", folder=plan.parent, ranks=2))
    tasks = report["tasks"]
    assert [task["done"] for task in tasks] == [False, True, True, True, False]
    assert [task["input_bytes"] for task in tasks] == [4000, 1000, 1000, 1000, 1000]
    assert [task["written"] for task in tasks] == [4000, 1000, 1000, 1000, 1000]
    assert 0 < report["runs"][0]["seconds_left"] < report["runs"][0]["seconds"]


def test_each_output_has_an_estimate_of_its_own(tmp_path):
    text = """
        [[task]]
        name = "solve"
        command = ["sh", "-c", "seq 1000 > field; echo ok > note"]
        outputs = ["field", "note"]
        [[task]]
        name = "report"
        command = ["cat", "note"]
        inputs = ["note"]
        stdout = "report"
    """
    for name in ("trial", "real"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "plan.toml").write_text(text)
    steward("run", "plan.toml", folder=tmp_path / "trial")
    report = call_json(
        estimate, tmp_path / "real/plan.toml", "--history", tmp_path / "trial/plan.db"
    )
    assert [task["outputs"] for task in report["tasks"]] == [
        {"field": 3893, "note": 3},
        {"report": 3},
    ]
    assert [task["input_bytes"] for task in report["tasks"]] == [0, 3]


@pytest.mark.long
def test_the_example_in_the_docs_runs(tmp_path):
    page = (support.ROOT / "docs" / "estimation.md").read_text(encoding="utf-8")
    (tmp_path / "plan.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    commands = re.findall(r"^\$ steward (.*)", page, re.MULTILINE)
    printed = [steward(*shlex.split(command), folder=tmp_path) for command in commands]
    assert "whole run" in printed[1]
    counts = call_json(estimate, tmp_path / "plan.toml")["tasks"][:2]
    made = [(tmp_path / "raw" / name).stat().st_size for name in ("100000.txt", "400000.txt")]
    assert [task["written"] for task in counts] == made
    assert (tmp_path / "usage.png").read_bytes().startswith(b"\x89PNG")
