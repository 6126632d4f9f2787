"""The command, on real ranks."""

import json
import re
import socket

import pytest

from tests import support
from tests.bang import reference
from tests.bang.forms import zipped
from tests.bang.helpers import ALL_QUERIES, bang, record, results, table, text, write
from tests.bang.reference import NAMES

REAL = {
    "2017-as-published.csv": "2017.expected",
    "2017-fixed-width.csv": "2017.expected",
    "made-up-1999-2012.csv": "made-up-1999-2012.expected",
}


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "data.csv", table(100))


def messages(outcome):
    """Return bang's lines on stderr. A launcher may add its own."""
    assert "Traceback" not in outcome.stderr
    return [line for line in outcome.stderr.splitlines() if line.startswith(("bang:", "Error:"))]


@pytest.mark.parametrize("ranks", [None, 1, 2, 3, 8, pytest.param(20, marks=pytest.mark.long)])
@pytest.mark.parametrize("name", REAL)
def test_expected_lines(data, name, ranks):
    outcome = bang(data / "ncdb" / name, *ALL_QUERIES, ranks=ranks)
    assert results(outcome) == (data / "ncdb" / REAL[name]).read_text().splitlines()
    assert outcome.stderr == ""


@pytest.mark.parametrize("name", REAL)
def test_the_reference_gives_the_expected_lines(data, name):
    expected = (data / "ncdb" / REAL[name]).read_text().splitlines()
    assert reference.answers([data / "ncdb" / name]) == expected


def test_order_repeats_times_and_skipped_numbers(path):
    outcome = bang("3", path.name, "9", "2", "-1", "3", ranks=2, cwd=path.parent)
    lines = outcome.stdout.splitlines()
    assert [line[:3] for line in lines[1:]] == "$T0 $Q3 $T3 $Q2 $T2 $Q3 $T3 $T9".split()  # noqa: SIM905
    assert all(re.fullmatch(r"\$T\d,2,\d+\.\d", line) for line in lines if line.startswith("$T"))
    assert messages(outcome) == [
        f"bang: warning: {word} is no query (1 to 5), and is skipped" for word in ("9", "-1")
    ]


def test_files_in_order_need_neither_numpy_nor_chardet(path):
    other = write(path.with_name("case.csv"), table(100, 1, with_case=True))
    outcome = bang(path, other, *ALL_QUERIES, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert results(outcome) == reference.answers([path, other])
    assert " pypilot_apps.bang.job" in outcome.stderr
    assert not re.search(r"\| +(numpy|chardet)$", outcome.stderr, re.MULTILINE)


def test_no_query(path):
    assert [line[:5] for line in bang(path).stdout.splitlines()[1:]] == ["$T0,1", "$T9,1"]


def test_json_with_more_processes_than_collisions(tmp_path):
    path = write(tmp_path / "one.csv", [NAMES, record(P_ISEV="3")])
    outcome = bang(path, *ALL_QUERIES, "--json", "--years", "2005-2006", ranks=3)
    result = json.loads(outcome.stdout)
    assert list(result.pop("seconds")) == ["T0", "T9"]
    march, none = {"collisions": 3, "killed": 3}, {"collisions": 0, "killed": 0}
    roads = {f"{code:02}": int(code == 1) for code in range(1, 13)} | {"QQ": 0}
    assert result == {
        "processes": 3,
        "records": 1,
        "collisions": 1,
        "worst_months": {"2005": march, "2006": none, "all": march},
        "killed": {"men": 1, "women": 0, "men_share": 1, "women_share": 0},
        "largest_collision": {"vehicles": 2, "year": 2005, "month": 3, "weekday": 2},
        "vehicles": {"new_per_year": 0, "mean_age": 5},
        "locations": {"commonest": 1, "collisions": roads},
    }


def test_verbose_and_progress_are_whole_lines_on_stderr(path):
    outcome = bang(path, *ALL_QUERIES, "--verbose", "--progress", "-pisvc=d", ranks=2)
    assert results(outcome) == reference.answers([path])
    for index in (0, 1):
        assert f"process {index} on {socket.gethostname()} loads {path} (bytes" in outcome.stderr
    assert outcome.stderr.count("bang: loading: 100%") == 1
    assert "\r" not in outcome.stderr


def test_a_closed_stderr_does_not_cost_the_answer(path):
    words = [support.BIN / "bang", path, *ALL_QUERIES, "9", "--verbose"]
    outcome = support.run(["sh", "-c", '"$@" 2>&-', "sh", *words])
    assert results(outcome) == reference.answers([path])


def test_standard_input(path):
    with path.open("rb") as file:
        assert results(bang("-", *ALL_QUERIES, stdin=file)) == reference.answers([path])


@pytest.mark.parametrize("ranks", [None, 4])
def test_the_first_fault_is_reported_once(tmp_path, ranks):
    rows = table(100)
    rows[250][1] = rows[-1][1] = "13"
    outcome = bang(write(tmp_path / "bad.csv", rows).name, "1", ranks=ranks, cwd=tmp_path)
    assert (outcome.status, outcome.stdout) == (1, "")
    assert messages(outcome) == [
        "bang: bad.csv, line 251, column C_MNTH: '13' is not a month from 1 to 12, nor unknown"
    ]


@pytest.mark.parametrize(
    ("words", "ranks", "status", "expected"),
    [
        (["data.csv", "typo.csv", "1"], 2, 1, "typo.csv: no such file"),
        (["data.csv", "notes.zip"], 2, 1, "notes.zip: no file or sheet in it has a header"),
        (["data.csv", "--years", "2012-1999"], 2, 2, "not a range of years"),
        (["."], None, 1, "this is a folder"),
        ([], None, 2, "name at least one FILE"),
        (["data.csv", "--jsno"], None, 2, "--jsno"),
        (["data.csv", "--seed", "1"], None, 2, "go with --make-sample"),
        (["--make-sample", "data.csv"], None, 2, "needs --records"),
        (["--make-sample", "data.csv", "--records", "3"], 2, 1, "data.csv: this file exists"),
        (["data.csv", "2017"], None, 2, "write ./2017 for the file"),
        (["--make-sample", "no/out.csv", "--records", "1"], None, 1, "cannot be written"),
    ],
)
def test_misuse(path, words, ranks, status, expected):
    write(path.with_name("notes.zip"), zipped(a_txt="one", b_txt="two"))
    write(path.with_name("2017"), table(1))
    outcome = bang(*words, ranks=ranks, cwd=path.parent)
    assert (outcome.status, outcome.stdout) == (status, "")
    [message] = messages(outcome)
    assert expected in message
    assert path.read_bytes() == text(table(100)).encode()


def test_the_example_in_the_manual(tmp_path):
    manual = (support.ROOT / "docs" / "bang.md").read_text(encoding="utf-8")
    make, query, *shown = re.search(r"```console\n(.*?)```", manual, re.S)[1].splitlines()
    assert support.run(make.split()[1:], cwd=tmp_path).status == 0
    outcome = support.run(query.split()[1:], cwd=tmp_path)
    assert outcome.status == 0
    # NumPy does not promise the same random numbers for ever, so only the shape is compared.
    assert [re.sub(r"(?<![QT\d])\d+", "", line) for line in outcome.stdout.splitlines()] == [
        re.sub(r"(?<![QT\d])\d+", "", line) for line in shown
    ]
