import csv
import io
import sys

import pytest

from pypilot_apps.common.errors import InputError
from pypilot_apps.steward.analysis.commands import stats
from pypilot_apps.steward.analysis.summary import summarise
from tests.estimation.samples import attempt, call, call_json, write_journal

DAY = 86400
AWKWARD = "=SUM($A$1_,\x1b"


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    attempts = [
        attempt("sim", seconds, wrote=10**day, host=f"node{day % 2}", started=day * DAY)
        for day, seconds in enumerate([2, 4, 4, 4, 5, 5, 7, 9])
    ]
    attempts += [attempt("sim", 600, "time"), attempt(AWKWARD, 1)]
    return write_journal(tmp_path_factory.mktemp("stats") / "j.db", attempts)


def test_moments_and_histogram(journal):
    resources = call_json(stats, journal, "--bins", 7)["tasks"]["sim"]
    assert list(resources) == ["wall_seconds", "input_bytes", "output_bytes"]
    assert resources["wall_seconds"] == {
        **{"count": 8, "min": 2, "max": 9, "mean": 5, "deviation": 2},
        **{"skewness": 42 / 64, "kurtosis": 356 / 128 - 3},
        "histogram": {"scale": "linear", "edges": [*range(2, 10)], "counts": [1, 0, 3, 2, 0, 1, 1]},
    }
    assert resources["input_bytes"]["skewness"] is None
    assert resources["input_bytes"]["histogram"]["counts"] == [8]
    assert resources["output_bytes"]["histogram"]["scale"] == "log"


@pytest.mark.parametrize("values", [[0.1, 1e9], [0, 1e9], [0.3, 0.1 + 0.2], [0.1] * 3])
def test_every_value_falls_in_a_bin(values):
    assert sum(summarise(values, 20).histogram.counts) == len(values)


@pytest.mark.parametrize(
    ("words", "count"),
    [
        (["--name", "s*"], 8),
        (["--outcome", "time"], 1),
        (["--outcome", "time", "--outcome", "done"], 9),
        (["--outcome", "*"], 9),
        (["--host", "node1"], 4),
        (["--since", "1970-01-03T00:00Z", "--until", "1970-01-06T01:00+01:00"], 3),
    ],
)
def test_filters(journal, words, count):
    resources = call_json(stats, journal, "--resource", "wall*", *words)["tasks"]["sim"]
    assert {name: figures["count"] for name, figures in resources.items()} == {
        "wall_seconds": count
    }


def test_text_has_units_and_no_control_characters(journal):
    lines = call(stats, journal, "--bins", 7).stdout.splitlines()
    assert " ".join(lines[1].split()) == "wall_seconds 8 2 s 9 s 5 s 2 s 0.7 -0.2 ▃ █▆ ▃▃"
    assert all(map(str.isprintable, lines))


def test_csv_keeps_a_name_from_being_a_formula(journal):
    rows = list(csv.DictReader(io.StringIO(call(stats, journal, "--csv", "--bins", 2).stdout)))
    assert {row["name"] for row in rows} == {"sim", f"'{AWKWARD}"}
    first = rows[0]
    assert (first["mean"], first["bin_edges"], first["bin_counts"]) == ("5.0", "2.0 5.5 9.0", "6 2")


def test_the_plot_has_a_panel_for_each_name_and_resource(journal, tmp_path):
    assert call(stats, journal, "--plot", tmp_path / "p.svg").exit_code == 0
    drawing = (tmp_path / "p.svg").read_text(encoding="utf-8")
    assert drawing.count('<g id="axes_') == 6
    assert "n = 8, mean 5 s" in drawing


def test_a_plot_without_matplotlib_names_the_extra(journal, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.axes", None)
    monkeypatch.delitem(sys.modules, "pypilot_apps.steward.analysis.plot", raising=False)
    with pytest.raises(InputError, match=r"pypilot\[plot\]"):
        call(stats, journal, "--plot", tmp_path / "p.png")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--name", "simm"], "no attempt passes the filters; the journal has 8 'sim' done, 1 "),
        (["--resource", "ram"], "no resource matches 'ram'; there are wall_seconds, "),
    ],
)
def test_a_filter_that_matches_nothing_says_what_there_is(journal, words, message):
    with pytest.raises(InputError, match=message):
        call(stats, journal, *words)


@pytest.mark.parametrize("words", [["--csv", "--json"], ["--since", "May"], ["--plot", "p.db"]])
def test_bad_options_are_usage_errors(journal, words):
    assert call(stats, journal, *words).exit_code == 2


def test_a_foreign_file_is_refused(tmp_path):
    (tmp_path / "plan.toml").write_text("[[task]]\n")
    with pytest.raises(InputError, match=r"plan\.toml, line 1.*neither a journal nor"):
        call(stats, tmp_path / "plan.toml")
