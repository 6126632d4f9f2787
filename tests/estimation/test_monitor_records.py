import gzip
import itertools
import json

import pytest

from pypilot_apps.common.errors import InputError
from pypilot_apps.steward.analysis.commands import estimate, evaluate, stats
from pypilot_apps.steward.analysis.monitor_records import program_of
from tests import support
from tests.estimation.samples import attempt, call, call_json, write_journal

STARTS = itertools.count(1_772_000_000, 100)
PLAN = """
[[task]]
name = "simulate"
sweep = { seed = [1, 2] }
command = ["echo", "{seed}"]

[[task]]
name = "short"
command = ["sleep", "1"]

[[task]]
name = "long"
command = ["sleep", "50"]
"""


def record(command, seconds, **changes):
    fields = {"format": 1, "command": command.split(), "host": "a", "started": next(STARTS)}
    fields |= {"status": 0, "limit": None, "wall_seconds": seconds, "cpu_seconds": 1.0}
    fields |= {"peak_memory_bytes": 2000, "peak_virtual_bytes": None, "written_bytes": 30}
    return json.dumps(fields | changes, indent=2) + "\n"


def folder(path, *records):
    path.mkdir()
    for number, text in enumerate(records):
        (path / f"{number}.json").write_text(text)
    return path


def test_what_the_monitor_wrote_is_read(tmp_path):
    for program in ("true", "true", "false"):
        support.run([support.BIN / "steward", "monitor", "--json", tmp_path, "--", program])
    tasks = call_json(stats, tmp_path, "--outcome", "*")["tasks"]
    assert {name: tasks[name]["wall_seconds"]["count"] for name in tasks} == {"true": 2, "false": 1}
    assert {"cpu_seconds", "peak_memory_bytes", "read_bytes"} <= tasks["true"].keys()
    assert not {"status", "format", "started"} & tasks["true"].keys()


def test_a_pools_records_as_a_site_collects_them(tmp_path):
    twice = record("/scratch/dir_1/sim", 10)
    top = folder(tmp_path / "all", twice, "", record("sim", 99, status=1))
    host = folder(top / "b", twice, record("./sim", 20, host="b") + record("sim", 9, limit="time"))
    (host / "old.json.gz").write_bytes(
        gzip.compress(record("sim 3", 60, host="b", status=0.0).encode())
    )
    (top / "README").write_text("From the pool")
    seconds = call_json(stats, top)["tasks"]["sim"]["wall_seconds"]
    assert (seconds["count"], seconds["mean"]) == (3, 30)
    assert call_json(stats, top, "--host", "b")["tasks"]["sim"]["wall_seconds"]["mean"] == 40
    assert call_json(stats, top, "--outcome", "time")["tasks"]["sim"]["wall_seconds"]["max"] == 9
    assert "1 empty record(s)" in call(stats, top).stderr


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("/bin/gzip -c x.py", "gzip"),
        ("/usr/bin/python3.11 -u jobs/sim.py 3", "sim.py"),
        ("python -m pack.sim", "pack.sim"),
        ("sh -ec work", "sh"),
        ("bash", "bash"),
        ("caf\udce9", r"caf\udce9"),
    ],
)
def test_names(command, name):
    assert program_of(command.split()) == name


def test_tasks_are_estimated_from_the_records_of_their_program(tmp_path):
    (plan := tmp_path / "plan.toml").write_text(PLAN)
    records = [record("/bin/echo 7", 3, status=85), record("/bin/echo 7", 4)]
    records += [record("sleep 1", 1), record("sleep 50", 50), record("sleep 9", 9)]
    words = [plan, "-n", 1, "--history", folder(tmp_path / "records", *records)]
    forecast = call_json(estimate, *words)
    assert [task["runtime"] for task in forecast["tasks"]] == [7, 7, 1, 50]
    assert (forecast["tasks"][0]["memory"], forecast["tasks"][0]["written"]) == (2000, 30)
    assert forecast["runs"][0]["seconds"] == 65
    journal = write_journal(tmp_path / "trial.db", [attempt("simulate", 2)])
    assert call_json(estimate, *words, "--history", journal)["runs"][0]["seconds"] == 55


def test_each_folder_is_a_run_to_evaluate(tmp_path):
    slow = folder(tmp_path / "slow", record("sim", 20), record("sim", 20))
    fast = folder(tmp_path / "fast", record("sim", 10), record("sim", 1, status=-9))
    scores = call_json(evaluate, slow, fast)
    assert (scores["runs"], scores["tasks"]) == (2, 3)
    assert scores["offline"] == {"runtime": 75, "written": 0, "memory": 0}
    assert call_json(evaluate, *slow.iterdir())["runs"] == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (record("sim", 1)[:70], r"0\.json, line \d+.*valid JSON"),
        (record("sim", 1, format=2), "0.json: this record has format 2"),
        (record("sim", -1), "wall_seconds must be a number"),
        (record("sim", None), "has no wall_seconds"),
        (record("", 1), "command must be a list of words"),
        (record("sim", 1, status="0"), "status must be a number"),
        ("", "holds no journal, trace or finished record"),
    ],
)
def test_a_bad_record_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        call(stats, folder(tmp_path / "records", text))
