"""The five queries.

Each has two halves. `tally` turns a process's tables into a vector of integers; such vectors
combine by the query's operator in any order. `answer` turns the combined vector into the result.
"""

from array import array
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

from . import tallies
from .fields import ALL_YEARS, MAN, OTHER_ROAD, WOMAN, YEARS
from .tables import Table

Tally = list[int]
Years = Sequence[int]

_MONTHS = 13  # with the unknown one, which is 0


class Answer(NamedTuple):
    lines: list[list[object]]  # the fields of each `$Q` line
    named: Any  # the same for JSON


class Query(NamedTuple):
    name: str
    operator: Literal["+", "max"]
    tally: Callable[[Iterable[Table], Years], Tally]
    answer: Callable[[Tally, Years], Answer]


def years_in(tables: Iterable[Table]) -> set[int]:
    return {year for table in tables for year in tallies.years_in(table) if year in YEARS}


def _total(tables: Iterable[Table], length: int, add: Callable[[Table, Any], None]) -> Tally:
    tally = array("q", [0]) * length
    for table in tables:
        add(table, tally)
    return tally.tolist()


def _commonest(counts: Tally) -> int:
    """Return the first code with the highest count, or 0 if only unknowns were counted."""
    return counts.index(max(counts[1:]), 1) if any(counts[1:]) else 0


def _tally_months(tables: Iterable[Table], years: Years) -> Tally:
    """Count collisions, then deaths, by year (the unknown one first) and month."""
    rows = array("I", [0]) * ALL_YEARS
    for row, year in enumerate(years, 1):
        rows[year] = row * _MONTHS
    length = 2 * (1 + len(years)) * _MONTHS
    return _total(tables, length, lambda table, tally: tallies.months(table, rows, tally))


def _answer_months(tally: Tally, years: Years) -> Answer:
    worst: dict[int, list[int]] = {year: [] for year in (*years, ALL_YEARS)}
    for counts in tally[: len(tally) // 2], tally[len(tally) // 2 :]:
        for row, year in enumerate(years, 1):
            worst[year].append(_commonest(counts[row * _MONTHS : (row + 1) * _MONTHS]))
        worst[ALL_YEARS].append(_commonest([sum(counts[m::_MONTHS]) for m in range(_MONTHS)]))
    return Answer(
        [[year, *months] for year, months in worst.items()],
        {
            "all" if year == ALL_YEARS else str(year): {"collisions": most, "killed": deadliest}
            for year, (most, deadliest) in worst.items()
        },
    )


def _tally_killed(tables: Iterable[Table], years: Years) -> Tally:
    return _total(tables, WOMAN + 1, lambda table, tally: tallies.codes(table.sex, tally))


def _answer_killed(tally: Tally, years: Years) -> Answer:
    men, women = tally[MAN], tally[WOMAN]
    shares = [count / (men + women or 1) for count in (men, women)]
    return Answer(
        [[men, women, *(f"{share:.2f}" for share in shares)]],
        {"men": men, "women": women, "men_share": shares[0], "women_share": shares[1]},
    )


def _tally_largest(tables: Iterable[Table], years: Years) -> Tally:
    return _total(tables, 1, tallies.largest)


def _answer_largest(tally: Tally, years: Years) -> Answer:
    rest, weekday = divmod(tally[0], 10)
    rest, month = divmod(rest, 100)
    vehicles, year = divmod(rest, 10_000)
    named = {"vehicles": vehicles, "year": year, "month": month, "weekday": weekday}
    return Answer([[*named.values()]], named)


def _tally_vehicles(tables: Iterable[Table], years: Years) -> Tally:
    return _total(tables, 3, tallies.ages)


def _answer_vehicles(tally: Tally, years: Years) -> Answer:
    vehicles, new, total_age = tally
    new_a_year = new // (len(years) or 1)
    mean_age = total_age / (vehicles or 1)
    return Answer(
        [[new_a_year, f"{mean_age:.1f}"]], {"new_per_year": new_a_year, "mean_age": mean_age}
    )


def _tally_roads(tables: Iterable[Table], years: Years) -> Tally:
    return _total(tables, OTHER_ROAD + 1, lambda table, tally: tallies.codes(table.road, tally))


def _answer_roads(tally: Tally, years: Years) -> Answer:
    commonest = _commonest(tally) % OTHER_ROAD
    counts = tally[1:]
    codes = [*(f"{code:02}" for code in range(1, OTHER_ROAD)), "QQ"]
    return Answer(
        [[commonest, *counts]],
        {"commonest": commonest, "collisions": dict(zip(codes, counts, strict=True))},
    )


QUERIES = {
    1: Query("worst_months", "+", _tally_months, _answer_months),
    2: Query("killed", "+", _tally_killed, _answer_killed),
    3: Query("largest_collision", "max", _tally_largest, _answer_largest),
    4: Query("vehicles", "+", _tally_vehicles, _answer_vehicles),
    5: Query("locations", "+", _tally_roads, _answer_roads),
}
