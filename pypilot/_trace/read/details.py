"""Reads the records that say with whom a call on a team dealt, and puts that into words."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pypilot._trace.format import (
    ANYONE,
    AWAITED,
    DETAIL_SITE,
    EXPECTED,
    NO_TAG,
    RECEIVED,
    RECORD_SIZE,
    SENT,
    address,
)
from pypilot._trace.read.model import NONE, Details, Flags, Integers, Trace, joined, numbered

_FIELDS = ["call", "team", "tag", "by", "peer", "role", "size"]
DETAIL = np.dtype(
    {
        "names": _FIELDS,
        "formats": ["<i8", "<i8", "<i8", "<i8", "<i4", "<i4", "<i8"],
        "offsets": [0, 8, 16, 24, 32, 36, 48],
        "itemsize": RECORD_SIZE,
    }
)


def sound_details(records: NDArray[np.void], on_team: Flags, processes: int) -> Flags:
    """Return which records are details that name earlier calls on teams, and a real peer."""
    sound: Flags = records["site"] == DETAIL_SITE
    at = np.flatnonzero(sound)
    details = records.view(DETAIL)[at]
    role, peer = details["role"], details["peer"]
    least = np.where((role == SENT) | (role == RECEIVED), 0, ANYONE)
    fits = (role >= 0) & (role <= AWAITED) & (peer >= least) & (peer < processes)
    for call in (details["call"], details["by"]):
        fits &= (call >= 0) & (call < at) & on_team[np.clip(call, 0, at)]
    sound[at] = fits
    return sound


def join_details(ranks: Sequence[tuple[NDArray[np.void], Integers]]) -> Details:
    """Each rank has its details, and for each of its records the call's row or NONE."""
    columns = {name: joined([details[name] for details, _ in ranks]) for name in _FIELDS}
    for name in ("call", "by"):
        columns[name] = joined([rows[details[name]] for details, rows in ranks])
    kept = (columns["call"] != NONE) & (columns["by"] != NONE)
    return Details(**{name: column[kept] for name, column in columns.items()})


def addresses(trace: Trace) -> tuple[list[str], Integers]:
    """Return texts such as "to P1, tag 3", the empty one first, and each call's index there."""
    details, index = trace.details, np.zeros(len(trace.calls), np.int64)
    is_lone = trace.per_call(lambda site: not site.is_collective, bool)[details.call]
    calls = np.unique(details.call[is_lone & (details.role != AWAITED)])
    # The peer and tag of each call's send and of its receive. What came replaces what was asked.
    ends = np.full((4, len(calls)), NO_TAG)
    for role, row in ((SENT, 0), (EXPECTED, 2), (RECEIVED, 2)):
        rows = is_lone & (details.role == role)
        at = np.searchsorted(calls, details.call[rows])
        ends[row, at], ends[row + 1, at] = details.peer[rows], details.tag[rows]
    kinds, firsts = numbered(*ends)
    index[calls] = kinds + 1

    def words(way: str, peer: int, tag: int) -> str:
        name = None if peer < 0 else trace.graph.processes[peer]
        text = None if tag == NO_TAG else trace.tags.get(tag, str(tag))
        return "" if peer == NO_TAG else address(way, name, text)

    texts = [
        "; ".join(filter(None, [words("to", *four[:2]), words("from", *four[2:])]))
        for four in ends[:, firsts].T.tolist()
    ]
    return ["", *texts], index
