"""With C_CASE the order of rows makes no difference. Without it, a wrong order is refused."""

import csv
import gzip
import random
import re

import pytest

from pypilot_apps.bang import parts
from pypilot_apps.common.errors import InputError
from tests.bang import reference
from tests.bang.helpers import ALL_QUERIES, bang, record, results, solve, table, write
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
    "by sex": lambda rows: sorted_by(rows, "P_SEX"),
    "by injury": lambda rows: sorted_by(rows, "P_ISEV"),
    "by model year": lambda rows: sorted_by(rows, "V_YEAR"),
    "by role": lambda rows: sorted_by(rows, "P_USER"),
    "by vehicle type": lambda rows: sorted_by(rows, "V_TYPE"),
}


@pytest.mark.parametrize("order", ORDERS)
def test_real_rows_with_case_in_any_order(data, tmp_path, small_blocks, order):
    path = write(tmp_path / "data", ORDERS[order](rows_of(data / "ncdb/2017-as-published.csv")))
    expected = (data / "ncdb/2017.expected").read_text().splitlines()
    assert solve([path]) == solve([path], 5) == expected


@pytest.mark.parametrize("order", ORDERS)
def test_real_rows_without_case_are_refused(data, tmp_path, order):
    path = write(tmp_path / "data", ORDERS[order](rows_of(data / "ncdb/2017-fixed-width.csv")))
    assert refusal(path).startswith(f"{path}: the rows are not in their published order")
    assert solve([path], 2, trust_order=True) == reference.answers([path])


def refusal(*paths):
    messages = set()
    for processes in (1, 5):
        with pytest.raises(InputError) as caught:
            solve(paths, processes)
        messages.add(str(caught.value))
    [message] = messages
    return message


def test_one_stretch_out_of_order_is_refused_in_a_long_file(data, tmp_path):
    header, *rows = rows_of(data / "ncdb/made-up-1999-2012.csv")
    stretch = shuffled([header, *rows[5000:5150]])[1:]
    path = write(tmp_path / "data", [header, *rows[:5000], *stretch, *rows[5150:]])
    assert re.search(r"of records 50\d\d to 5[01]\d\d stand apart", refusal(path))


@pytest.mark.parametrize("name", ["2017-fixed-width.csv", "made-up-1999-2012.csv"])
@pytest.mark.parametrize(
    "change",
    [
        lambda rows: sorted_by(rows, "C_HOUR"),
        lambda rows: [row for row in rows if row[NAMES.index("P_ISEV")] != "1"],
        lambda rows: [row for row in rows if row[NAMES.index("V_ID")] != "01"],
    ],
    ids=["whole collisions moved", "only the hurt", "no first vehicles"],
)
def test_rows_that_stay_together_pass(data, tmp_path, name, change):
    path = write(tmp_path / "data", change(rows_of(data / "ncdb" / name)))
    assert solve([path], 3) == reference.answers([path])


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
    monkeypatch.setattr(parts, "load_again", None)
    path = write(tmp_path / "data", sorted_by(table(200, with_case=True), "C_WDAY"))
    assert solve([path], 3) == reference.answers([path])


@pytest.mark.parametrize("seed", range(4))
def test_records_that_disagree_give_one_answer_in_any_order(tmp_path, small_blocks, seed):
    chance = random.Random(seed)
    choices = {
        **{"C_MNTH": ["1", "2", "UU"], "C_RCFG": ["1", "QQ"], "C_VEHS": ["1", "7"]},
        **{"V_ID": ["1", "2", "3", "99", "UU"], "P_ID": ["1", "2", "NN"], "P_ISEV": ["1", "3"]},
        "V_YEAR": ["1990", "2005", "UUUU"],
    }
    cells = [{name: chance.choice(each) for name, each in choices.items()} for _ in range(400)]
    rows = [WITH_CASE, *(record(C_CASE=str(n // 5), **each) for n, each in enumerate(cells))]
    expected = reference.answers([write(tmp_path / "data", rows)])
    for change in (list, *ORDERS.values()):
        assert solve([write(tmp_path / "data", change(rows))], 2) == expected


@pytest.mark.parametrize("order", [list, shuffled])
def test_a_case_may_span_files(data, tmp_path, order):
    header, *rows = order(rows_of(data / "ncdb/2017-as-published.csv"))
    paths = [write(tmp_path / str(n), [header, *rows[n : n + 97]]) for n in range(0, 1053, 97)]
    expected = (data / "ncdb/2017.expected").read_text().splitlines()
    assert solve(paths) == solve(paths[::-1], 4) == expected


def test_a_person_in_two_files_is_refused(tmp_path):
    first = write(tmp_path / "a", [WITH_CASE, record(C_CASE="7"), record(C_CASE="8", V_ID="2")])
    second = write(tmp_path / "b", [WITH_CASE, record(C_CASE="8", V_ID="02"), record(C_CASE="9")])
    assert refusal(first, second).startswith(
        f"{second}: this overlaps {first}: both hold person 1 of vehicle 2 in case 8 of 2005"
    )
    for cells in ({"P_ID": "2"}, {"V_ID": "3"}, {"P_ID": "UU"}):
        write(second, [WITH_CASE, record(**{"C_CASE": "8", "V_ID": "2"} | cells)])
        assert solve([first, second])[0] == "3 records, 2 collisions"
    write(second, [[name.replace("P_ID", "x") for name in WITH_CASE], record(C_CASE="8")])
    assert f"{first} has case 8 of 2005 too, and without the column P_ID" in refusal(first, second)


@pytest.mark.parametrize(
    "order",
    [list, shuffled, lambda rows: sorted_by(rows, "C_CASE")],
    ids=["cat", "mixed", "sorted"],
)
def test_a_stretch_that_one_file_repeats_is_refused(data, tmp_path, order):
    rows = rows_of(data / "ncdb/2017-as-published.csv")
    path = write(tmp_path / "data", order([*rows, *rows[300:]]))
    assert re.match(rf"{path}: every person of case \d+ of 2017 comes more than", refusal(path))
    assert solve([path], 3, allow_copies=True) == reference.answers([path])
    write(path, order([*rows, *rows[1::40]]))
    assert solve([path], 3) == reference.answers([path])


def test_people_without_numbers_are_no_copies(tmp_path):
    cells = [{"V_ID": str(n % 2 + 1), "P_ID": "UU", "C_CASE": str(n % 51)} for n in range(408)]
    path = write(tmp_path / "data", [WITH_CASE, *(record(**each) for each in cells)])
    assert solve([path])[0] == "408 records, 51 collisions"


def test_a_year_in_two_files_is_refused_without_case(data, tmp_path):
    fixed, published = data / "ncdb/2017-fixed-width.csv", data / "ncdb/2017-as-published.csv"
    both = write(tmp_path / "both", [*table(30), *rows_of(fixed)[1:]])
    for other in (published, both):
        assert f"overlaps {fixed}: both hold the same 1053 records of 2017" in refusal(fixed, other)


@pytest.mark.parametrize("ranks", [None, 3])
def test_files_of_every_kind_on_real_ranks(tmp_path, ranks):
    people = {(row[-1], row[12], row[15]): row for row in table(60, with_case=True)}
    header, *mixed = shuffled(list(people.values()))
    first = write(tmp_path / "first.csv", [header, *mixed[:150]])
    second = write(tmp_path / "second.csv", [header, *mixed[150:]])
    packed = write(tmp_path / "second.gz", gzip.compress(second.read_bytes()))
    plain = write(tmp_path / "no-case.csv", shuffled(table(60, 1)))
    copy = write(tmp_path / "copy.csv", plain.read_bytes())
    words = [first, packed, plain, "first.csv", *ALL_QUERIES]
    outcome = bang(*words, copy, "--trust-order", "--allow-copies", ranks=ranks, cwd=tmp_path)
    assert results(outcome) == reference.answers([first, second, plain, copy])
    assert outcome.stderr == "bang: warning: first.csv is given more than once, and counts once\n"
    outcome = bang(*words, ranks=ranks, cwd=tmp_path)
    assert (outcome.status, outcome.stdout) == (1, "")
    assert "no-case.csv: the rows are not in their published order" in outcome.stderr
