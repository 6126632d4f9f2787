"""Adds up what each reader of a queue took, and finds one that is much slower than the others.

A slow reader takes fewer items and ends with the rest, so neither its share of busy time nor the
critical path shows it.
"""

import statistics

import numpy as np

from pypilot._base.units import format_duration
from pypilot._base.words import counted
from pypilot._trace.analyse.messages import Messages
from pypilot._trace.analyse.rows import Row, seconds_of
from pypilot._trace.analyse.waiting import Waiting
from pypilot._trace.read.model import NONE, Trace, groups

_MUCH_SLOWER = 2.0
# Less time than this, in a reader's items together, may be no more than a wait for a core.
_LEAST_SECONDS = 0.05
_LEAST_SHARE = 0.1


def reader_findings(trace: Trace, messages: Messages, waiting: Waiting, queue: int) -> Row:
    """An item's time runs to its reader's next call on the queue, less any wait for others."""
    calls, members = trace.calls, trace.graph.bundles[queue].members
    reads = messages.read[messages.on(len(trace.graph.channels) + queue)]
    reads = reads[reads != NONE]
    taken = {rank: reads[rows] for rank, rows in groups(calls.process[reads])}
    on_queue = np.array([site.bundle == queue for site in trace.sites], bool)
    rows = []
    for rank in members:
        lane, own, time = trace.lanes[rank], taken.get(rank, reads[:0]), 0
        if len(own):
            span = slice(lane.first, lane.stop)
            visits = np.append(np.flatnonzero(on_queue[calls.site[span]]), lane.stop - lane.first)
            following = visits[np.searchsorted(visits, own - lane.first, side="right")]
            ends = np.append(calls.start[span], lane.end)[following]
            waited = np.append(0, np.cumsum(waiting.time[span]))
            between = waited[following] - waited[own - lane.first + 1]
            time = int(np.maximum(ends - calls.end[own] - between, 0).sum())
        rows.append(
            {
                "rank": rank,
                "name": trace.graph.processes[rank],
                "items": len(own),
                "seconds_each": seconds_of(time // len(own)) if len(own) else None,
            }
        )
    return {"by_reader": rows, "slow_reader": _slow_reader(rows, seconds_of(trace.duration))}


def _slow_reader(rows: list[Row], seconds: float) -> Row | None:
    working = sorted((row for row in rows if row["items"]), key=lambda row: row["seconds_each"])
    if len(working) < 2:
        return None
    *others, slowest = working
    usual = statistics.median(row["seconds_each"] for row in others)
    matters = slowest["items"] * slowest["seconds_each"] >= max(
        _LEAST_SECONDS, _LEAST_SHARE * seconds
    )
    if not (usual and matters and slowest["seconds_each"] >= _MUCH_SLOWER * usual):
        return None
    return {**slowest, "times_slower": round(slowest["seconds_each"] / usual, 1)}


def explain_queue(queue: Row) -> str:
    if not (slow := queue["slow_reader"]):
        return ""
    return (
        f"{slow['name']} is {slow['times_slower']:,g} times slower than the other readers of "
        f"'{queue['name']}': it took {counted(slow['items'], 'item')}, at "
        f"{format_duration(slow['seconds_each'])} each."
    )
