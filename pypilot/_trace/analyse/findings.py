"""Analyses a trace, and adds that up into the content of `pypilot summary --json`."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from pypilot._base.units import format_duration
from pypilot._trace.analyse.clocks import align
from pypilot._trace.analyse.critical_path import CriticalPath, find_critical_path
from pypilot._trace.analyse.messages import Messages, match
from pypilot._trace.analyse.verdict import Ending, find_ending
from pypilot._trace.analyse.waiting import Waiting, find_waiting
from pypilot._trace.format import Place
from pypilot._trace.read.files import read_trace
from pypilot._trace.read.model import NONE, Integers, Trace, groups

VERSION = 1
_LONGEST_TABLE = 10
_NOTABLE_SHARE = 1 / 3

Row = dict[str, Any]


@dataclass
class Analysis:
    """All that is worked out from a trace, for the summary, the page and the export."""

    trace: Trace
    messages: Messages
    waiting: Waiting
    path: CriticalPath
    ending: Ending


def analyse(folder: Path) -> Analysis:
    trace = read_trace(folder)
    messages = match(trace)
    align(trace, messages)
    waiting = find_waiting(trace, messages)
    path = find_critical_path(trace, waiting)
    return Analysis(trace, messages, waiting, path, find_ending(trace, messages))


def findings(analysis: Analysis) -> Row:
    trace = analysis.trace
    path = _critical_path(analysis)
    return {
        "version": VERSION,
        "command": trace.manifest.command,
        "started": datetime.fromtimestamp(trace.manifest.started, UTC).isoformat("T", "seconds"),
        "seconds": _seconds(trace.duration),
        "calls": len(trace.calls),
        "messages": len(analysis.messages),
        "bytes": int(analysis.messages.size.sum()),
        "ending": _ending(analysis),
        "warnings": trace.warnings,
        "processes": [_process(analysis, rank) for rank in range(len(trace.lanes))],
        "channels": [_channel(analysis, number) for number in range(len(trace.graph.channels))],
        "longest_waits": _longest_waits(analysis),
        "critical_path": path,
        "notes": [
            {
                "process": trace.graph.processes[note.process],
                "seconds": _seconds(note.time),
                "text": note.text,
                "at": str(note.place),
            }
            for note in trace.notes
        ],
    }


def explain(path: Row) -> str:
    """Put the critical path's main finding into a sentence."""
    if not path["seconds"]:
        return ""
    leader = path["processes"][0]
    if path["message_seconds"] > leader["seconds"]:
        share = path["message_seconds"] / path["seconds"]
        return f"Passing messages takes {share:.0%} of the critical path."
    share = leader["seconds"] / path["seconds"]
    if share < _NOTABLE_SHARE:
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


def _seconds(nanoseconds: int | np.integer[Any]) -> float:
    return int(nanoseconds) / 1e9


def _ending(analysis: Analysis) -> Row:
    trace, ending = analysis.trace, analysis.ending
    names = trace.graph.processes
    blocked = []
    for entry in ending.blocked:
        site = None if entry.call is None else trace.site_of(entry.call)
        blocked.append(
            {
                "process": names[entry.process],
                "waits_for": [names[peer] for peer in entry.peers],
                "call": site and site.call,
                "on": site and trace.target_of(site),
                "at": site and str(site.place),
                "text": entry.sentence,
            }
        )
    return {
        "state": ending.state,
        "text": ending.headline,
        "cause": ending.cause,
        "advice": ending.advice,
        "report": ending.report,
        "culprits": [names[process] for process in ending.culprits],
        "cycle": [names[process] for process in ending.cycle],
        "blocked": blocked,
    }


def _process(analysis: Analysis, rank: int) -> Row:
    trace, waiting = analysis.trace, analysis.waiting
    calls, lane = trace.calls, trace.lanes[rank]
    rows = slice(lane.first, lane.stop)
    in_calls = int((calls.end[rows] - calls.start[rows]).sum())
    waited = int(waiting.time[rows].sum())
    caused = waiting.cause[rows] != NONE
    by_peer = np.bincount(
        calls.process[waiting.cause[rows][caused]], waiting.time[rows][caused], len(trace.lanes)
    ).astype(np.int64)
    for entry in analysis.ending.blocked:
        if entry.process == rank and entry.call is not None:
            by_peer[list(entry.peers)] += waiting.time[entry.call]
    return {
        "rank": rank,
        "name": trace.graph.processes[rank],
        "host": lane.host,
        "state": lane.state,
        "calls": lane.stop - lane.first,
        "busy_seconds": _seconds(max(0, lane.end - lane.start - in_calls)),
        "waiting_seconds": _seconds(waited),
        "message_seconds": _seconds(in_calls - waited),
        "waited_most_for": trace.graph.processes[by_peer.argmax()] if by_peer.any() else None,
    }


def _channel(analysis: Analysis, number: int) -> Row:
    graph, messages = analysis.trace.graph, analysis.messages
    channel, rows = graph.channels[number], messages.on(number)
    return {
        "name": channel.name,
        "writer": graph.processes[channel.writer],
        "reader": graph.processes[channel.reader],
        "messages": rows.stop - rows.start,
        "bytes": int(messages.size[rows].sum()),
        "unread": int((messages.read[rows] == NONE).sum()),
    }


def _longest_waits(analysis: Analysis) -> list[Row]:
    trace, time = analysis.trace, analysis.waiting.time
    by_line: dict[tuple[Place, str], list[Integers]] = {}
    for number, rows in groups(trace.calls.site):
        site = trace.sites[number]
        by_line.setdefault((site.place, site.call), []).append(rows)
    found: list[Row] = []
    for (place, call), parts in by_line.items():
        rows = np.concatenate(parts)
        longest = int(rows[time[rows].argmax()])
        ranks = np.unique(trace.calls.process[rows]).tolist()
        if time[longest]:
            found.append(
                {
                    "at": str(place),
                    "source": place.text,
                    "call": call,
                    "processes": [trace.graph.processes[rank] for rank in ranks],
                    "calls": len(rows),
                    "waiting_seconds": _seconds(time[rows].sum()),
                    "longest": _interval(trace, longest),
                }
            )
    return sorted(found, key=lambda row: -row["waiting_seconds"])[:_LONGEST_TABLE]


def _interval(trace: Trace, call: int) -> Row:
    calls = trace.calls
    start, end = _seconds(calls.start[call]), _seconds(calls.end[call])
    return {"rank": int(calls.process[call]), "start": start, "end": end}


def _critical_path(analysis: Analysis) -> Row:
    trace, path = analysis.trace, analysis.path
    # A call that waited for nobody stays on its process, but is no more its work than any other.
    passing = np.append(0, np.cumsum(trace.calls.end - trace.calls.start - analysis.waiting.time))
    own = path.end - path.start - (passing[path.stop] - passing[path.first])
    stays = np.bincount(path.process, own, len(trace.lanes)).astype(np.int64)
    length = int(path.end[-1] - path.start[0])
    return {
        "seconds": _seconds(length),
        "message_seconds": _seconds(length - stays.sum()),
        "crossings": len(path.process) - 1,
        "processes": [
            {"rank": rank, "name": trace.graph.processes[rank], "seconds": _seconds(stays[rank])}
            for rank in sorted(np.unique(path.process).tolist(), key=lambda rank: -stays[rank])
        ],
        "stretches": _stretches(analysis),
    }


def _stretches(analysis: Analysis) -> list[Row]:
    """Add up the computing on the critical path by the two calls that it lies between."""
    trace, path = analysis.trace, analysis.path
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
    for key, total in totals.most_common(_LONGEST_TABLE):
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
                "seconds": _seconds(total),
                "longest": {
                    "rank": key[0],
                    "start": _seconds(start[top]),
                    "end": _seconds(end[top]),
                },
            }
        )
    return found
