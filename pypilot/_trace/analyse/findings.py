"""Analyses a trace, and adds that up into the content of `pypilot summary --json`."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from pypilot._base.subject import QUEUE, TEAM_KINDS
from pypilot._trace.analyse.blocking import Peers, open_waits
from pypilot._trace.analyse.clocks import align
from pypilot._trace.analyse.critical_path import CriticalPath, find_critical_path
from pypilot._trace.analyse.messages import Messages, match
from pypilot._trace.analyse.path_findings import path_findings
from pypilot._trace.analyse.queues import reader_findings
from pypilot._trace.analyse.rows import LONGEST_TABLE, Row, seconds_of
from pypilot._trace.analyse.tasks import Tasks, find_tasks, task_findings
from pypilot._trace.analyse.teams import Rounds, find_rounds
from pypilot._trace.analyse.verdict import Ending, find_ending
from pypilot._trace.analyse.waiting import Waiting, find_waiting
from pypilot._trace.format import Outcome, Place
from pypilot._trace.read.files import read_trace
from pypilot._trace.read.limits import LIMITS, Limits
from pypilot._trace.read.model import NONE, Integers, Trace, groups

VERSION = 1


@dataclass
class Analysis:
    """All that is worked out from a trace, for the summary, the page and the export."""

    trace: Trace
    messages: Messages
    waiting: Waiting
    path: CriticalPath
    ending: Ending
    rounds: Rounds
    tasks: Tasks | None


def analyse(folder: Path, limits: Limits = LIMITS) -> Analysis:
    trace = read_trace(folder, limits)
    messages, rounds = match(trace, limits), find_rounds(trace)
    align(trace, messages, rounds)
    waiting = find_waiting(trace, messages, rounds)
    path = find_critical_path(trace, waiting)
    tasks = find_tasks(trace)
    ending = find_ending(trace, open_waits(trace, messages, rounds), tasks)
    return Analysis(trace, messages, waiting, path, ending, rounds, tasks)


def findings(analysis: Analysis) -> Row:
    trace = analysis.trace
    open_peers = {
        entry.call: entry.peers for entry in analysis.ending.blocked if entry.call is not None
    }
    kinds = [bundle.kind for bundle in trace.graph.bundles]
    return {
        "version": VERSION,
        "command": trace.manifest.command,
        "started": datetime.fromtimestamp(trace.manifest.started, UTC).isoformat("T", "seconds"),
        "seconds": seconds_of(trace.duration),
        "calls": len(trace.calls),
        "messages": len(analysis.messages),
        "bytes": int(analysis.messages.size.sum()),
        "ending": _ending(analysis),
        "warnings": trace.warnings,
        "earlier": [
            {"folder": str(path), "boundary": boundary} for path, boundary in trace.earlier
        ],
        "processes": [_process(analysis, rank, open_peers) for rank in range(len(trace.lanes))],
        "channels": [_channel(analysis, number) for number in range(len(trace.graph.channels))],
        "teams": _teams(analysis),
        "queues": [_queue(analysis, number) for number, kind in enumerate(kinds) if kind == QUEUE],
        "tasks": analysis.tasks and task_findings(trace, analysis.tasks),
        "longest_waits": _longest_waits(analysis, open_peers),
        "critical_path": path_findings(trace, analysis.waiting, analysis.path),
        "notes": [
            {
                "process": trace.graph.processes[note.process],
                "seconds": seconds_of(note.time),
                "text": note.text,
                "at": str(note.place),
            }
            for note in trace.notes
        ],
    }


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
    cycles = [[names[process] for process in cycle] for cycle in ending.cycles]
    return {
        "state": ending.state,
        "text": ending.headline,
        "cause": ending.failures[0].cause if ending.failures else "",
        "advice": ending.advice,
        "report": ending.report,
        "culprits": [names[process] for process in ending.culprits],
        "cycle": cycles[0] if cycles else [],
        "cycles": cycles,
        "blocked": blocked,
        "busy": [{"process": entry.name, "text": entry.sentence} for entry in ending.busy],
        "failures": [
            {
                "process": names[failure.process],
                "at": str(failure.place) if failure.place.file else None,
                "cause": failure.cause,
            }
            for failure in ending.failures
        ],
    }


def _process(analysis: Analysis, rank: int, open_peers: Peers) -> Row:
    trace, tasks = analysis.trace, analysis.tasks
    calls, lane = trace.calls, trace.lanes[rank]
    rows = slice(lane.first, lane.stop)
    in_calls = int((calls.end[rows] - calls.start[rows]).sum())
    waited = int(analysis.waiting.time[rows].sum())
    busy, passing = max(0, lane.end - lane.start - in_calls), in_calls - waited
    if tasks and rank in tasks.busy:
        # Here the calls are made by a thread beside the one that works.
        busy = tasks.busy[rank]
        passing = min(passing, max(0, lane.end - lane.start - busy))
        waited = max(0, lane.end - lane.start - busy - passing)
    peers = _waited_for(analysis, np.arange(lane.first, lane.stop), open_peers)
    return {
        "rank": rank,
        "name": trace.graph.processes[rank],
        "host": lane.host,
        "state": lane.state,
        "calls": lane.stop - lane.first,
        "busy_seconds": seconds_of(busy),
        "waiting_seconds": seconds_of(waited),
        "message_seconds": seconds_of(passing),
        "waited_most_for": peers[0] if peers else None,
    }


def _waited_for(analysis: Analysis, calls: Integers, open_peers: Peers) -> list[str]:
    """Return whom these calls waited for, the longest first. `open_peers` is by call."""
    trace, waiting = analysis.trace, analysis.waiting
    ended = calls[waiting.cause[calls] != NONE]
    by_peer: Counter[int] = Counter()
    for peer, own in groups(trace.calls.process[waiting.cause[ended]]):
        by_peer[peer] = int(waiting.time[ended[own]].sum())
    for call in calls[trace.calls.outcome[calls] == Outcome.OPEN].tolist():
        by_peer.update(dict.fromkeys(open_peers.get(call, ()), int(waiting.time[call])))
    return [trace.graph.processes[p] for p in sorted(+by_peer, key=lambda p: (-by_peer[p], p))]


def _channel(analysis: Analysis, number: int) -> Row:
    graph = analysis.trace.graph
    channel = graph.channels[number]
    return {
        "name": channel.name,
        "writer": graph.processes[channel.writer],
        "reader": graph.processes[channel.reader],
        **_traffic(analysis.messages, number),
    }


def _queue(analysis: Analysis, number: int) -> Row:
    graph = analysis.trace.graph
    queue = graph.bundles[number]
    return {
        "name": queue.name,
        "writer": graph.processes[queue.hub],
        "readers": [graph.processes[reader] for reader in queue.members],
        **_traffic(analysis.messages, len(graph.channels) + number),
        **reader_findings(analysis.trace, analysis.messages, analysis.waiting, number),
    }


def _traffic(messages: Messages, route: int) -> Row:
    rows = messages.on(route)
    return {
        "messages": rows.stop - rows.start,
        "bytes": int(messages.size[rows].sum()),
        "unread": int((messages.read[rows] == NONE).sum()),
    }


def _teams(analysis: Analysis) -> list[Row]:
    """A team's `calls` are its rounds. Its `bytes` are theirs, and those of the other messages."""
    trace, messages, of_call = analysis.trace, analysis.messages, analysis.rounds.of_call
    graph, made = trace.graph, np.flatnonzero(of_call != NONE)
    bundle = trace.per_call(lambda site: site.bundle or 0, np.int64)[made]
    one_of_each = np.unique(of_call[made], return_index=True)[1]
    rounds = np.bincount(bundle[one_of_each], minlength=len(graph.bundles))
    given = np.bincount(bundle, trace.calls.size[made], len(graph.bundles))
    apart = np.where(np.append(of_call, NONE)[messages.write] == NONE, messages.size, 0)
    return [
        {
            "name": team.name,
            "kind": team.kind,
            "members": [graph.processes[member] for member in team.members],
            "calls": int(rounds[number]),
            **_traffic(messages, len(graph.channels) + number),
            "bytes": int(given[number] + apart[messages.on(len(graph.channels) + number)].sum()),
        }
        for number, team in enumerate(graph.bundles)
        if team.kind in TEAM_KINDS
    ]


def _longest_waits(analysis: Analysis, open_peers: Peers) -> list[Row]:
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
                    "waited_for": _waited_for(analysis, rows, open_peers),
                    "calls": len(rows),
                    "waiting_seconds": seconds_of(time[rows].sum()),
                    "longest": _interval(trace, longest),
                }
            )
    return sorted(found, key=lambda row: -row["waiting_seconds"])[:LONGEST_TABLE]


def _interval(trace: Trace, call: int) -> Row:
    calls = trace.calls
    start, end = seconds_of(calls.start[call]), seconds_of(calls.end[call])
    return {"rank": int(calls.process[call]), "start": start, "end": end}
