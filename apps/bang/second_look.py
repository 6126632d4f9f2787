"""Deals with records that are not in order, for which whole sources are read again.

Only this needs NumPy, which takes as long to load as a million records do.
"""

from array import array
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pypilot_apps.common.errors import InputError
from pypilot_apps.common.sources import Source

from .fields import COLLISION_COLUMNS, UNKNOWN_PERSON, YEARS
from .order import Order, dense_stretch
from .records import CASES_A_YEAR, MOST_RECORDS, ROW, Records
from .tables import Table, Tabulator

Numbers = NDArray[Any]

_NAMES = ("C_YEAR", "V_ID", "P_ID", "C_MNTH", "C_WDAY", "C_VEHS", "C_RCFG", "V_YEAR")
_KEPT = [ROW.index(name) for name in (*_NAMES, "P_SEX", "P_ISEV")]


def sharing_cases(orders: Sequence[Order]) -> list[list[Source]]:
    """Return the groups of sources in which some case has its records in more than one run."""
    sources = {order.piece.source.number: order.piece.source for order in orders}
    lows, highs = np.concatenate([order.ranges for order in orders]).reshape(-1, 2).T
    if (np.sort(lows)[1:] > np.sort(highs)[:-1]).all():
        return []
    numbers = [order.piece.source.number for order in orders]
    by_low = lows.argsort()
    owners = np.repeat(numbers, [len(order.ranges) // 2 for order in orders])[by_low]
    touches = lows[by_low][1:] <= np.maximum.accumulate(highs[by_low])[:-1]
    size = max(numbers) + 1
    groups: list[set[int]] = []
    for link in np.unique((owners[:-1] * size + owners[1:])[touches]).tolist():
        pair = set(divmod(link, size))
        joined = pair.union(*(group for group in groups if group & pair))
        groups = [group for group in groups if not group & pair] + [joined]
    return [[sources[number] for number in group] for group in sorted(map(sorted, groups))]


def _rows(records: Records) -> Numbers:
    return np.frombuffer(records.codes, np.uint16).reshape(-1, len(ROW))[: len(records)]


def tabulate_by_case(
    group: Iterable[tuple[Source, Iterable[Records]]], *, allow_copies: bool
) -> list[Table]:
    """Bring each case's records together, from sources that may not share a person."""
    sources, ends, row_lists, case_lists = [], [], [], []
    count = 0
    for source, batches in group:
        for records in batches:
            row_lists.append(_rows(records).take(_KEPT, axis=1))
            case_lists.append(np.array(records.cases, np.uint64)[: len(records)])
            count += len(records)
        sources.append(source)
        ends.append(count)
    rows, cases = np.concatenate(row_lists), np.concatenate(case_lists)
    del row_lists, case_lists
    keys = rows[:, 0].astype(np.uint64) * CASES_A_YEAR + cases
    order = keys.argsort()
    collisions = np.append(0, np.cumsum(np.diff(keys[order]) != 0))
    del keys
    if len(sources) > 1:
        owners = np.searchsorted(ends, order, "right")
        _refuse_overlap(sources, owners, collisions, order, rows, cases)
    if not allow_copies and (doubled := _first_doubled(collisions, rows[order, 1:3])) is not None:
        record = order[doubled]
        raise InputError(
            f"every person of {_name_case(rows[record, 0], cases[record])} comes more than once, "
            "as do those of many cases after it. Give each record once, or give --allow-copies "
            "to count them all",
            sources[np.searchsorted(ends, record, "right")],
        )

    tabulator = Tabulator()
    last = None
    for start in range(0, count, MOST_RECORDS):
        chosen = order[start : start + MOST_RECORDS]
        codes = np.zeros((len(chosen), len(ROW)), np.uint16)
        codes[:, _KEPT] = rows.take(chosen, axis=0)
        records = Records(
            len(chosen), array("H", codes.tobytes()), array("Q", cases[chosen].tobytes())
        )
        last = records.mark_starts(last)
        tabulator.add(records)
    tabulator.flush()
    return tabulator.tables


def _name_case(year: int, case: int) -> str:
    named = f"case {case}" if case < CASES_A_YEAR else "a case"
    return f"{named} of {year}" if int(year) in YEARS else named


def _first_doubled(collisions: Numbers, ids: Numbers) -> int | None:
    """Return the first record of a dense stretch of collisions that hold all their people twice.

    `ids` has each record's V_ID and P_ID. Numbers that repeat here and there may be a slip in the
    published data, and a collision with one person's number may not have been numbered at all.
    """
    vehicles, people = ids.T
    known = (np.maximum(vehicles, people) < UNKNOWN_PERSON) & (people > 0)
    persons = (collisions[known] * 100 + vehicles[known]) * 100 + people[known]
    persons, times = np.unique(persons, return_counts=True)
    homes = persons // 10_000
    sizes, single = np.bincount(homes), np.bincount(homes, times == 1)
    doubled = np.flatnonzero((sizes > 1) & (single == 0))
    stretch = dense_stretch(doubled.tolist())
    return int(collisions.searchsorted(doubled[stretch[0]])) if stretch else None


def _refuse_overlap(
    sources: list[Source],
    owners: Numbers,
    collisions: Numbers,
    order: Numbers,
    rows: Numbers,
    cases: Numbers,
) -> None:
    """`owners` and `collisions` number each record's source and case, in the sorted `order`."""
    shared = np.isin(
        collisions, collisions[1:][(np.diff(collisions) == 0) & (np.diff(owners) != 0)]
    )
    order, owners, collisions = order[shared], owners[shared], collisions[shared]
    years, vehicles, people = rows[order, :3].T

    def overlap(one: int, other: int, problem: str) -> InputError:
        named = _name_case(years[one], cases[order[one]])
        return InputError(problem.format(sources[owners[other]], named), sources[owners[one]])

    if not people.all():
        one = int(people.argmin())
        other = int(((collisions == collisions[one]) & (owners != owners[one])).argmax())
        problem = "{} has {} too, and without the column P_ID nothing shows whether they overlap"
        raise overlap(one, other, problem + "; keep that column, or join the files")
    known = np.flatnonzero(np.maximum(vehicles, people) < UNKNOWN_PERSON)
    persons = (collisions[known] * 100 + vehicles[known]) * 100 + people[known]
    by_person = np.lexsort((owners[known], persons))
    known, persons = known[by_person], persons[by_person]
    twice = np.flatnonzero((np.diff(persons) == 0) & (np.diff(owners[known]) != 0))
    if len(twice):
        other, one = known[twice[0] : twice[0] + 2]
        person = f"person {people[one]} of vehicle {vehicles[one]}"
        raise overlap(
            one, other, f"this overlaps {{}}: both hold {person} in {{}}. Give each record once"
        )


def refuse_strays(source: Source, batches: Iterable[Records]) -> None:
    """Refuse a source without C_CASE if, in a long stretch, many runs are parts of others.

    A run that lacks its first vehicle or person proves nothing, since those may not have been
    reported. It is a stray if another run has all the same `C_` fields.
    """
    firsts, places = [], []
    count = 0
    for records in batches:
        starts = np.flatnonzero(records.starts)
        firsts.append(_rows(records)[starts])
        places.append(starts + count + 1)
        count += len(records)
    rows = np.concatenate(firsts)
    hashes = np.zeros(len(rows), np.uint64)
    for column in range(len(COLLISION_COLUMNS)):
        hashes = (hashes + rows[:, column]) * np.uint64(0x9E3779B97F4A7C15)
    _, kinds, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
    headless = (rows[:, ROW.index("V_ID")] | rows[:, ROW.index("P_ID")]) & 254 != 0
    strays = np.flatnonzero(headless & (sizes[kinds] > 1))
    if stretch := dense_stretch(strays.tolist()):
        first, last = np.concatenate(places)[strays[list(stretch)]]
        raise InputError(
            f"the rows are not in their published order: {stretch[1] - stretch[0] + 1} of records "
            f"{first} to {last} stand apart from the start of their collision. Without C_CASE, "
            "only the order shows which records belong together. Use the file as published or an "
            "edition with C_CASE, or give --trust-order if the order is right",
            source,
        )
