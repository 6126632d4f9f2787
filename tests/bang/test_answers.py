"""The collision rule, the cuts and the queries, against the reference and worked cases."""

import itertools

import pytest

from pypilot_apps.bang import parts
from pypilot_apps.common.discovery import find_sources
from pypilot_apps.common.shares import Piece
from tests.bang import reference
from tests.bang.forms import stripped
from tests.bang.helpers import record, solve, table, write
from tests.bang.reference import NAMES


def answers(tmp_path, *records, names=NAMES, years=None):
    path = write(tmp_path / "data.csv", [names, *records])
    lines = solve([path], years=years)
    assert lines == reference.answers([path], years)
    return lines


@pytest.mark.parametrize("with_case", [False, True])
@pytest.mark.parametrize("spell", [list, stripped])
def test_answers_do_not_depend_on_the_cuts(tmp_path, small_blocks, spell, with_case):
    for seed, processes in enumerate([1, 2, 3, 5, 8, 20, 150]):
        path = write(tmp_path / "data.csv", spell(table(80, seed, with_case=with_case)))
        assert solve([path], processes) == reference.answers([path])


@pytest.mark.long
@pytest.mark.parametrize("with_case", [False, True])
@pytest.mark.parametrize("spell", [list, stripped])
def test_answers_with_blocks_of_full_size(tmp_path, spell, with_case):
    path = write(tmp_path / "data.csv", spell(table(2500, with_case=with_case)))
    assert solve([path]) == solve([path], 3) == reference.answers([path])


def test_a_cut_from_any_line_is_at_the_next_collision(tmp_path, small_blocks):
    path = write(tmp_path / "data.csv", table(20))
    [source] = find_sources([path])
    offsets = list(itertools.accumulate(map(len, path.read_bytes().splitlines(keepends=True))))
    records = reference.read(path)
    starts = [
        offset
        for offset, (before, after) in zip(offsets[1:], itertools.pairwise(records), strict=False)
        if reference.starts_collision(after, before)
    ]
    for offset in offsets[:-1]:
        expected = min((start for start in starts if start > offset), default=source.size)
        assert parts._next_collision(source, offset) == expected


def test_parts_are_nearly_equal(tmp_path):
    sources = find_sources([write(tmp_path / f"{n}.csv", table(300 * n, n)) for n in (1, 2)])
    sizes = [sum(piece.size for piece in part) for part in parts.cut(sources, 5)]
    assert max(sizes) < 1.1 * min(sizes)


def test_one_huge_collision_is_never_cut(tmp_path, small_blocks):
    crowd = [record(V_ID=f"{2 + n % 7:02}") for n in range(1500)]
    path = write(tmp_path / "data.csv", [NAMES, *crowd, record(C_HOUR="15")])
    assert solve([path], 4) == reference.answers([path])
    assert solve([path], 4)[0] == "1501 records, 2 collisions"


@pytest.mark.parametrize("extents", [[(0, 50)], [(0, 60), (50, 100)], [(0, 100), (0, 100)], []])
def test_a_gap_or_an_overlap_is_noticed(tmp_path, extents):
    [source] = find_sources([write(tmp_path / "data.csv", "x" * 100)])
    receipts = [parts.Receipt([Piece(source, *extent)]) for extent in extents]
    assert parts.uncovered([source], receipts) == source


@pytest.mark.parametrize(
    ("second", "collisions"),
    [
        ({"P_ID": "02"}, 1),
        ({"V_ID": "02", "V_YEAR": "1990"}, 1),
        ({"V_YEAR": "1990"}, 2),
        ({"V_TYPE": "07"}, 2),
        ({"C_TRAF": "UU"}, 2),
        ({"C_MNTH": "3"}, 1),
    ],
)
def test_collision_rule_without_case(tmp_path, second, collisions):
    assert answers(tmp_path, record(), record(**second))[0] == f"2 records, {collisions} collisions"


def test_collision_rule_with_case(tmp_path):
    lines = answers(
        tmp_path,
        record(C_CASE="7"),
        record(C_CASE="007", P_ID="02", C_MNTH="09", P_ISEV="3"),
        record(C_CASE="7", C_YEAR="2006"),
        record(C_CASE="8", C_YEAR="2006"),
        names=[*NAMES, "C_CASE"],
    )
    assert lines[:2] == ["4 records, 3 collisions", "$Q1,2005,3,3"]


def test_each_file_starts_a_collision(tmp_path):
    path = write(tmp_path / "data.csv", [NAMES, record()])
    assert solve([path, path])[0] == "2 records, 2 collisions"


def test_no_records(tmp_path):
    assert answers(tmp_path) == [
        "0 records, 0 collisions",
        *("$Q1,9999,0,0", "$Q2,0,0,0.00,0.00", "$Q3,0,0,0,0", "$Q4,0,0.0", "$Q5" + ",0" * 14),
    ]


def test_ties(tmp_path):
    lines = answers(
        tmp_path,
        record(C_MNTH="11", C_RCFG="QQ", P_ISEV="3"),
        record(C_MNTH="04", C_RCFG="12", P_ISEV="3", P_SEX="F"),
    )
    assert {"$Q1,2005,4,4", "$Q2,1,1,0.50,0.50", "$Q3,2,2005,11,2"} < set(lines)
    assert lines[-1] == "$Q5,12" + ",0" * 11 + ",1,1"


def test_an_unknown_field_costs_only_the_figures_that_need_it(tmp_path):
    assert answers(
        tmp_path,
        record(C_YEAR="UUUU", C_MNTH="07", P_ISEV="3", C_RCFG="QQ"),
        record(C_MNTH="00", C_WDAY="*", C_VEHS="09", C_RCFG="", V_YEAR="2006"),
    )[1:] == [
        *("$Q1,2005,0,0", "$Q1,9999,7,7", "$Q2,1,0,1.00,0.00", "$Q3,9,2005,0,0", "$Q4,1,0.0"),
        "$Q5" + ",0" * 13 + ",1",
    ]


def test_a_vehicle_is_described_by_its_first_record(tmp_path):
    vehicles = [("02", "UUUU"), ("03", "1996"), ("02", "2005"), ("99", "2005"), ("UU", "2005")]
    lines = answers(tmp_path, *(record(V_ID=id, V_YEAR=year) for id, year in vehicles))
    assert "$Q4,0,10.0" in lines


def test_fixed_years(tmp_path):
    new = [record(V_ID=f"0{n}", V_YEAR="2005") for n in range(1, 8)]
    lines = answers(tmp_path, *new, years=range(2004, 2007))
    assert lines[1:4] == ["$Q1,2004,0,0", "$Q1,2005,3,0", "$Q1,2006,0,0"]
    assert "$Q4,2,1.0" in lines
