"""`pypilot results` and `JournalReader.results`, without the classes of the script."""

import csv
import io
import json
import sys

import pytest

from pypilot.journal import JournalReader
from tests import support
from tests.farm.conftest import PROGRAMS


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    for scale in 1, 10:
        outcome = support.run([sys.executable, PROGRAMS / "table.py", scale], cwd=folder)
        assert outcome.status == 0, outcome.stderr
    return folder / "table.db"


def printed(*words, status=0):
    outcome = support.run([support.BIN / "pypilot", "results", *words])
    assert outcome.status == status, outcome.stderr
    return outcome.stdout + outcome.stderr


def test_the_latest_run_has_a_row_for_each_task(journal):
    done, failed, reused = json.loads(printed(journal, "--json"))
    assert all(row.pop("seconds") >= 0 for row in (done, failed, reused))
    assert done.pop("more.1").startswith("<ndarray of 2,097,152 bytes")
    assert done == {
        **{"function": "fit", "state": "done", "label": "=1+1", "argument.state": "<lambda>"},
        **{"config.seed": 2, "config.mode": "Mode.FAST", "more.0": "x" * 5000},
        **{"result.loss": 5, "result.curve": list(range(2000)), "result.at": [1, 2]},
    }
    assert (failed["state"], failed["config.seed"]) == ("failed", 0)
    assert failed["error"].startswith("ZeroDivisionError")
    assert reused == {"function": "pow", "state": "done", "base": 2, "exp": 3, "result": 8}


def test_all_runs_stand_side_by_side(journal):
    with JournalReader(journal) as reader:
        rows = reader.results(all_runs=True)
    assert [row["result.loss"] for row in rows if "result.loss" in row] == [0.5, 5]
    assert rows[0]["result.at"].y == 2 and rows[0]["result.curve"].shape == (2000,)


def test_a_table_cuts_nothing_and_a_spreadsheet_runs_nothing(journal):
    first, *_ = csv.DictReader(io.StringIO(printed(journal, "--csv", "--all")))
    assert (first["label"], first["result.loss"], first["error"]) == ("'=1+1", "0.5", "")
    assert json.loads(first["result.curve"]) == list(range(2000))
    header, row, *_ = printed(journal).splitlines()
    assert header.split()[:4] == ["function", "state", "seconds", "label"]
    assert "x" * 5000 in row and "1998, 1999]" in row


def test_a_missing_journal_is_named(tmp_path):
    assert "there is no journal" in printed(tmp_path / "none.db", status=1)
