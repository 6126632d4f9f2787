import gzip
import json

import pytest

from pypilot_apps.common.errors import InputError
from pypilot_apps.steward.analysis.commands import evaluate
from pypilot_apps.steward.analysis.history import run_of
from pypilot_apps.steward.analysis.wfformat import parse_trace
from pypilot_apps.steward.analysis.workflow import Node
from pypilot_apps.steward.estimation.usage import Usage
from tests.estimation.samples import attempt, call, call_json, trace, write_journal


def saved(folder, scale, encode=str.encode):
    path = folder / f"run{scale}.json"
    path.write_bytes(encode(json.dumps(trace(scale))))
    return path


def test_a_trace_becomes_a_graph_that_holds_no_size_of_an_output():
    run = parse_trace(trace())
    halves = [Node("count", 0, ((0, (place,)),)) for place in (0, 1)]
    assert run.nodes == [Node("split", 2000, outputs=2), *halves]
    assert run.output_sizes == [[1000, 1000], [10], [10]]
    assert run.input_bytes == [2000, 1000, 1000]
    assert run.usages == [Usage(1, 2000), Usage(3, 10), Usage(3, 10)]


def test_version_1_6_and_its_metrics_read_as_1_5_does():
    document = trace() | {"schemaVersion": "1.6"}
    document["workflow"]["specification"]["metrics"] = {"numberOfTasks": 3}
    document["workflow"]["execution"]["metrics"] = {"sumTaskRuntimesInSeconds": 7}
    assert parse_trace(document) == parse_trace(trace())


@pytest.mark.parametrize(("program", "kind"), [("wc", "wc"), ("set -e\nwc half1", "count")])
def test_a_kind_is_the_program_unless_that_is_a_script(program, kind):
    document = trace()
    document["workflow"]["execution"]["tasks"][0]["command"] = {"program": program}
    assert parse_trace(document).nodes[1].kind == kind


@pytest.mark.parametrize(
    "encode",
    [
        str.encode,
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace(", ", ",\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: (text + " " * 2**21).encode(),
    ],
    ids=["plain", "gzip", "windows", "utf-16", "one long line"],
)
def test_each_run_is_estimated_from_the_other(tmp_path, encode):
    report = call_json(evaluate, saved(tmp_path, 1, encode), saved(tmp_path, 2, encode))
    # Each run is taken for the other: 100% too much, or 50% too little.
    from_the_other = pytest.approx({"runtime": 75, "written": 75, "memory": None})
    assert report["offline"] == from_the_other
    assert report["baseline"] == {"offline": from_the_other, "online": from_the_other}
    assert report["online_by_kind"]["count"]["runtime"] == pytest.approx(75 / 2, abs=5)


def test_a_folder_stands_for_its_traces(tmp_path):
    paths = [saved(tmp_path, scale) for scale in (1, 2, 4)]
    (tmp_path / "LICENSE").write_text("text")
    assert call_json(evaluate, tmp_path) == call_json(evaluate, *paths)


def test_one_journal_is_replayed_in_its_recorded_order(tmp_path):
    attempts = [attempt("sim", 5, started=10), attempt("sim", 4, started=0)]
    journal = write_journal(tmp_path / "j.db", [*attempts, attempt("sim", 0.1, "failed")])
    report = call_json(evaluate, journal)
    assert report["online"]["runtime"] == pytest.approx(20)
    assert report["offline"]["runtime"] is None
    assert report["unestimated"] == {"offline": 2, "online": 1}
    assert "name two or more" in call(evaluate, journal).stdout


def test_checkpointed_attempts_add_up_to_one_task():
    slices = [
        attempt("sim", 60, "checkpointed", peak_memory_bytes=900, started=0),
        attempt("sim", 30, wrote=7, peak_memory_bytes=500, started=61),
    ]
    assert run_of(slices, {}).usages == [Usage(90, 7, 900)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"1.5"', '"2.0"', "this is WfFormat 2.0, and steward reads 1.5 and 1.6"),
        ('"schemaVersion"', '"version"', "schemaVersion is missing"),
        ('"execution"', '"other"', "workflow.execution is missing"),
        ('Seconds": 1', 'Seconds": -1', r"tasks\[2\].runtimeInSeconds must be a number.*not -1"),
        ('Seconds": 1', 'Seconds": NaN', "must be a number.*not nan"),
        ('Seconds": 1', 'Seconds": "1"', "must be a number.*not '1'"),
        ('["whole"]', '["hole"]', r"tasks\[2\].inputFiles names 'hole', which is no file's id"),
        ('["whole"]', '"whole"', "inputFiles must be a list"),
        ('"parents": []', '"parents": ["count_ID2"]', "tasks wait for each other: count_ID2"),
        ('"split_ID1", "run', '"other", "run', "no record of the task 'split_ID1'"),
        ('"id": "sum2"', '"id": "whole"', r"files\[4\] has the same id as .*files\[0\]"),
        ("}}}", "", r"line \d+, column \d+: this is neither a journal nor valid JSON"),
    ],
)
def test_a_bad_trace_is_refused_with_the_place(tmp_path, old, new, message):
    path = saved(tmp_path, 1, lambda text: text.replace(old, new).encode())
    with pytest.raises(InputError, match=f"run1.json.*{message}"):
        call(evaluate, path)


def test_other_mistakes_are_named(tmp_path):
    with pytest.raises(InputError, match="named twice"):
        call(evaluate, saved(tmp_path, 1), f"{tmp_path}/./run1.json")
    with pytest.raises(InputError, match="absent: no such file"):
        call(evaluate, tmp_path / "absent")
    with pytest.raises(InputError, match="no task in this journal has succeeded"):
        call(evaluate, write_journal(tmp_path / "j.db", [attempt("sim", 1, "failed")]))
