"""The five queries.

Each has two halves. `tally` turns one table into a vector of integers; such vectors combine
by the query's operator in any order, within a process and then between processes. `answer`
turns the combined vector into the result.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .fields import ALL_YEARS, KILLED, MAN, OTHER_ROAD, UNKNOWN, WOMAN
from .records import Numbers
from .tables import Table

Tally = NDArray[np.int64]
Years = Sequence[int]

_MONTHS = 13  # with UNKNOWN, which is 0


class Answer(NamedTuple):
    lines: list[list[object]]  # the fields of each `$Q` line
    named: Any  # the same for JSON


class Query(NamedTuple):
    name: str
    operator: Literal["+", "max"]
    length: Callable[[Years], int]
    tally: Callable[[Table, Years], Tally]
    answer: Callable[[Tally, Years], Answer]

    def tally_all(self, tables: Iterable[Table], years: Years) -> Tally:
        combine = np.add if self.operator == "+" else np.maximum
        total = np.zeros(self.length(years), np.int64)
        for table in tables:
            combine(total, self.tally(table, years), out=total)
        return total


def years_in(tables: Iterable[Table]) -> set[int]:
    found: set[int] = set()
    for table in tables:
        changes = np.flatnonzero(table.year[1:] != table.year[:-1])
        found.update(table.year[changes].tolist(), table.year[-1:].tolist())
    return found - {UNKNOWN}


def _commonest(counts: Tally) -> int:
    """Return the first code with the highest count, or 0 if only UNKNOWN was counted."""
    return int(counts[1:].argmax()) + 1 if counts[1:].any() else 0


def _count(flags: NDArray[np.bool]) -> int:
    return int(np.count_nonzero(flags))


def _months_length(years: Years) -> int:
    """Collisions, then deaths, by year (the unknown one first) and month."""
    return 2 * (1 + len(years)) * _MONTHS


def _tally_months(table: Table, years: Years) -> Tally:
    row_of_year = np.zeros(ALL_YEARS, np.intp)
    row_of_year[list(years)] = np.arange(1, 1 + len(years)) * _MONTHS
    cells = row_of_year.take(table.year) + table.month
    killed = np.flatnonzero(table.injury == KILLED).astype(table.first_record.dtype)
    their_collisions = table.first_record.searchsorted(killed, side="right") - 1
    length = _months_length(years) // 2
    return np.concatenate(
        [np.bincount(which, minlength=length) for which in (cells, cells[their_collisions])]
    )


def _answer_months(tally: Tally, years: Years) -> Answer:
    counts = tally.reshape(2, 1 + len(years), _MONTHS)
    rows = {year: counts[:, row] for row, year in enumerate(years, 1)}
    rows[ALL_YEARS] = counts.sum(axis=1)
    worst = {year: [_commonest(kind) for kind in row] for year, row in rows.items()}
    return Answer(
        [[year, *months] for year, months in worst.items()],
        {
            "all" if year == ALL_YEARS else str(year): {"collisions": most, "killed": deadliest}
            for year, (most, deadliest) in worst.items()
        },
    )


def _tally_killed(table: Table, years: Years) -> Tally:
    sexes = table.sex[table.injury == KILLED]
    return np.array([_count(sexes == MAN), _count(sexes == WOMAN)])


def _answer_killed(tally: Tally, years: Years) -> Answer:
    men, women = tally.tolist()
    shares = [count / (men + women or 1) for count in (men, women)]
    return Answer(
        [[men, women, *(f"{share:.2f}" for share in shares)]],
        {"men": men, "women": women, "men_share": shares[0], "women_share": shares[1]},
    )


def _tally_largest(table: Table, years: Years) -> Tally:
    """Return the number VVYYYYMMD, so that the latest of the largest collisions wins."""
    most = int(table.vehicle_count.max())
    if most == UNKNOWN:
        return np.array([0])
    largest = np.flatnonzero(table.vehicle_count == most)
    year: Numbers = table.year[largest].astype(np.int64)
    month: Numbers = table.month[largest].astype(np.int64)
    return np.array([most * 10**7 + (year * 1000 + month * 10 + table.weekday[largest]).max()])


def _answer_largest(tally: Tally, years: Years) -> Answer:
    rest, weekday = divmod(int(tally[0]), 10)
    rest, month = divmod(rest, 100)
    vehicles, year = divmod(rest, 10_000)
    named = {"vehicles": vehicles, "year": year, "month": month, "weekday": weekday}
    return Answer([[*named.values()]], named)


def _tally_vehicles(table: Table, years: Years) -> Tally:
    known = (table.model_year != UNKNOWN) & (table.collision_year != UNKNOWN)
    ages = (table.collision_year - table.model_year + 1) * known
    return np.array([_count(known), _count(known & (ages <= 1)), ages.sum(dtype=np.int64)])


def _answer_vehicles(tally: Tally, years: Years) -> Answer:
    vehicles, new, total_age = tally.tolist()
    new_a_year = new // (len(years) or 1)
    mean_age = total_age / (vehicles or 1)
    return Answer(
        [[new_a_year, f"{mean_age:.1f}"]], {"new_per_year": new_a_year, "mean_age": mean_age}
    )


def _tally_roads(table: Table, years: Years) -> Tally:
    return np.bincount(table.road, minlength=OTHER_ROAD + 1)


def _answer_roads(tally: Tally, years: Years) -> Answer:
    commonest = _commonest(tally) % OTHER_ROAD
    counts = tally[1:].tolist()
    codes = [*(f"{code:02}" for code in range(1, OTHER_ROAD)), "QQ"]
    return Answer(
        [[commonest, *counts]],
        {"commonest": commonest, "collisions": dict(zip(codes, counts, strict=True))},
    )


QUERIES = {
    1: Query("worst_months", "+", _months_length, _tally_months, _answer_months),
    2: Query("killed", "+", lambda _: 2, _tally_killed, _answer_killed),
    3: Query("largest_collision", "max", lambda _: 1, _tally_largest, _answer_largest),
    4: Query("vehicles", "+", lambda _: 3, _tally_vehicles, _answer_vehicles),
    5: Query("locations", "+", lambda _: OTHER_ROAD + 1, _tally_roads, _answer_roads),
}
