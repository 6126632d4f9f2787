"""Adds up the critical path: by process, by stretch of computing, and in passing messages."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from pypilot._base.units import format_duration
from pypilot._trace.analyse.critical_path import CriticalPath
from pypilot._trace.analyse.rows import LONGEST_TABLE, NOTABLE_SHARE, Row, seconds_of
from pypilot._trace.analyse.waiting import Waiting
from pypilot._trace.read.model import NONE, Integers, Trace, groups


def path_findings(trace: Trace, waiting: Waiting, path: CriticalPath) -> Row:
    # A call that waited for nobody stays on its process, but is no more its work than any other.
    passing = np.append(0, np.cumsum(trace.calls.end - trace.calls.start - waiting.time))
    own = path.end - path.start - (passing[path.stop] - passing[path.first])
    stays = np.bincount(path.process, own, len(trace.lanes)).astype(np.int64)
    length = int(path.end[-1] - path.start[0])
    return {
        "seconds": seconds_of(length),
        "message_seconds": seconds_of(length - stays.sum()),
        "crossings": len(path.process) - 1,
        "processes": [
            {"rank": rank, "name": trace.graph.processes[rank], "seconds": seconds_of(stays[rank])}
            for rank in sorted(np.unique(path.process).tolist(), key=lambda rank: -stays[rank])
        ],
        "stretches": _stretches(trace, path),
        "longest_passing": _longest_passing(trace, waiting, path),
    }


def _stretches(trace: Trace, path: CriticalPath) -> list[Row]:
    """Add up the computing on the critical path by the two calls that it lies between."""
    calls = trace.calls
    # A stay with n calls has n + 1 stretches. Each is known by the call that follows it.
    counts = path.stop - path.first + 1
    stay = np.repeat(np.arange(len(counts)), counts)
    following = np.arange(len(stay)) + (path.first - (np.cumsum(counts) - counts))[stay]
    rank = path.process[stay]
    # The extra row lets the first stretch look back, and the last one ahead.
    starts, ends, sites = (np.append(c, NONE) for c in (calls.start, calls.end, calls.site))
    start = np.where(following == path.first[stay], path.start[stay], ends[following - 1])
    end = np.where(following == path.stop[stay], path.end[stay], starts[following])
    lane_first, lane_stop = np.array([(lane.first, lane.stop) for lane in trace.lanes])[rank].T
    after = np.where(following > lane_first, sites[following - 1], NONE)
    before = np.where(following < lane_stop, sites[following], NONE)

    lines = [*(str(site.place) for site in trace.sites), None]
    totals: Counter[tuple[int, str | None, str | None]] = Counter()
    members: dict[tuple[int, str | None, str | None], list[Integers]] = {}
    time = end - start
    for _, rows in groups((after + 1) * len(lines) + before + 1):
        key = (int(rank[rows[0]]), lines[after[rows[0]]], lines[before[rows[0]]])
        totals[key] += int(time[rows].sum())
        members.setdefault(key, []).append(rows)
    found = []
    for key, total in totals.most_common(LONGEST_TABLE):
        rows = np.concatenate(members[key])
        top = rows[time[rows].argmax()]
        found.append(
            {
                "rank": key[0],
                "process": trace.graph.processes[key[0]],
                "after": key[1],
                "before": key[2],
                "where": _where(*key[1:]),
                "times": len(rows),
                "seconds": seconds_of(total),
                "longest": {
                    "rank": key[0],
                    "start": seconds_of(start[top]),
                    "end": seconds_of(end[top]),
                },
            }
        )
    return found


def _longest_passing(trace: Trace, waiting: Waiting, path: CriticalPath) -> Row | None:
    """Return the longest time for which the path is in one call, and so passes a message."""
    calls = trace.calls
    edges = np.zeros(len(calls) + 1, np.int64)
    np.add.at(edges, path.first, 1)
    np.add.at(edges, path.stop, -1)
    passing = np.where(np.cumsum(edges[:-1]) > 0, calls.end - calls.start - waiting.time, 0)
    passing[path.first[1:] - 1] = path.start[1:] - path.end[:-1]
    if not passing.any():
        return None
    call = int(passing.argmax())
    start = max(calls.start[call], calls.end[call] - passing[call])
    rank = int(calls.process[call])
    return {"rank": rank, "start": seconds_of(start), "end": seconds_of(calls.end[call])}


def explain_path(path: Row, queues: Sequence[Row] = ()) -> str:
    """Put the critical path's main finding into a sentence."""
    if not path["seconds"]:
        return ""
    leader = path["processes"][0]
    if path["message_seconds"] > leader["seconds"]:
        share = path["message_seconds"] / path["seconds"]
        return f"Passing messages takes {share:.0%} of the critical path."
    for queue in queues:
        # The path runs through whichever reader happened to end last.
        if queue["slow_reader"] and any(r["rank"] == leader["rank"] for r in queue["by_reader"]):
            return (
                f"The readers of '{queue['name']}' decide the critical path together, and "
                f"{queue['slow_reader']['name']} is the slowest."
            )
    share = leader["seconds"] / path["seconds"]
    if share < NOTABLE_SHARE:
        return f"The critical path is spread out: no process takes more than {share:.0%} of it."
    sentence = f"{leader['name']} takes {share:.0%} of the critical path"
    for stretch in path["stretches"]:
        if stretch["rank"] == leader["rank"]:
            time = format_duration(stretch["seconds"])
            return f"{sentence}; it computes for {time} {stretch['where']}."
    return sentence + "."


def _where(after: str | None, before: str | None) -> str:
    if after and after == before:
        return f"between its calls at {after}"
    return f"from {after or 'its start'} to {before or 'its end'}"
