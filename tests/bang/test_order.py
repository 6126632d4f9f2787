"""With C_CASE the order of rows makes no difference. Without it, a wrong order is noticed."""

import csv
import gzip
import random

import pytest

from pypilot_apps.bang import parts
from tests.bang import reference
from tests.bang.helpers import ALL_QUERIES, bang, record, results, solve, table, text, write
from tests.bang.reference import NAMES

WITH_CASE = [*NAMES, "C_CASE"]


def sorted_by(rows, column):
    return [rows[0], *sorted(rows[1:], key=lambda row: row[rows[0].index(column)])]


def shuffled(rows):
    return [rows[0], *random.Random(1).sample(rows[1:], len(rows) - 1)]


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))


ORDERS = {
    "shuffled": shuffled,
    "reversed": lambda rows: [rows[0], *rows[:0:-1]],
    "by age": lambda rows: sorted_by(rows, "P_AGE"),
    "by vehicle": lambda rows: sorted_by(rows, "V_ID"),
    "by person": lambda rows: sorted_by(rows, "P_ID"),
    "by vehicle type": lambda rows: sorted_by(rows, "V_TYPE"),
}


@pytest.mark.parametrize("order", ORDERS)
def test_real_rows_with_case_in_any_order(data, tmp_path, small_blocks, order):
    path = write(tmp_path / "data", ORDERS[order](rows_of(data / "ncdb/2017-as-published.csv")))
    expected = (data / "ncdb/2017.expected").read_text().splitlines()
    assert solve([path], warn=pytest.fail) == solve([path], 5, warn=pytest.fail) == expected


@pytest.mark.parametrize("order", ORDERS)
def test_real_rows_without_case_draw_one_warning(data, tmp_path, order):
    path = write(tmp_path / "data", ORDERS[order](rows_of(data / "ncdb/2017-fixed-width.csv")))
    warnings = []
    for processes in (1, 5):
        solve([path], processes, warn=warnings.append)
    assert warnings[0].startswith(f"{path}: the rows are not in their published order")
    assert warnings[1:] == warnings[:1]


@pytest.mark.parametrize("processes", [1, 2, 7])
def test_one_row_far_from_its_case(tmp_path, small_blocks, processes):
    header, first, *rest = table(90, with_case=True)
    path = write(tmp_path / "data", [header, first, *rest, first])
    assert solve([path], processes) == reference.answers([path])
    assert solve([path], processes)[0].endswith(" 90 collisions")


@pytest.mark.parametrize("base", [0, 10**15 - 20, 2**64, 10**30])
def test_a_case_is_its_year_and_all_its_digits(tmp_path, small_blocks, base):
    rows = [record(C_YEAR=f"200{n % 3}", C_CASE=str(base + n % 40)) for n in range(240)]
    path = write(tmp_path / "data", [WITH_CASE, *rows])
    assert solve([path])[0] == solve([path], 3)[0] == "240 records, 120 collisions"


def test_whole_cases_in_any_order_are_read_once(tmp_path, small_blocks, monkeypatch):
    monkeypatch.setattr(parts, "load_scattered", None)
    path = write(tmp_path / "data", sorted_by(table(200, with_case=True), "C_WDAY"))
    assert solve([path], 3) == reference.answers([path])


@pytest.mark.parametrize("ranks", [None, 3])
def test_files_of_every_kind_on_real_ranks(tmp_path, ranks):
    mixed = shuffled(table(60, with_case=True))
    paths = [
        write(tmp_path / "in-order.csv", table(60, with_case=True)),
        write(tmp_path / "mixed.csv", mixed),
        write(tmp_path / "no-case.csv", shuffled(table(60))),
    ]
    packed = write(tmp_path / "mixed.csv.gz", gzip.compress(text(mixed).encode()))
    outcome = bang(*paths, packed, "mixed.csv", *ALL_QUERIES, ranks=ranks, cwd=tmp_path)
    assert results(outcome) == reference.answers([*paths, paths[1]])
    twice, order, *disputes = outcome.stderr.splitlines()
    # These made-up rows give some vehicles two model years.
    assert len(disputes) == 2 and all("differ in V_YEAR." in line for line in disputes)
    assert twice == "bang: warning: mixed.csv is given more than once, and counts once"
    assert "no-case.csv: the rows are not in their published order" in order


@pytest.mark.parametrize(
    ("cells", "column"),
    [
        ({"C_MNTH": "04"}, "C_MNTH"),
        ({"C_RCFG": "UU", "V_ID": "02"}, "C_RCFG"),
        ({"V_YEAR": "1999"}, "V_YEAR"),
        ({"V_YEAR": "1999", "V_ID": "02"}, None),
        ({"V_YEAR": "1999", "V_ID": "99"}, None),
    ],
)
def test_scattered_records_that_disagree_draw_a_warning(tmp_path, cells, column):
    first = [record(C_CASE="1"), record(C_CASE="1", V_ID="99"), record(C_CASE="2")]
    path = write(tmp_path / "data", [WITH_CASE, *first, record(C_CASE="1", **cells)])
    warnings = []
    assert solve([path], warn=warnings.append)[0] == "4 records, 2 collisions"
    assert [f"differ in {column}." in warning for warning in warnings] == ([True] if column else [])
