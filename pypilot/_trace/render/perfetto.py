"""Writes Chrome's trace event JSON, which Perfetto opens."""

import json
from collections.abc import Iterator
from typing import Any, TextIO

import numpy as np

from pypilot._trace.analyse.findings import Analysis
from pypilot._trace.format import Outcome
from pypilot._trace.read.model import NONE, joined
from pypilot._trace.read.preview_text import preview_texts

Event = dict[str, Any]

# Times are fractions of a microsecond, which a reader may round either way. Slices must nest and
# a flow's ends must lie inside theirs, so edges that matter are kept this many nanoseconds apart.
_MARGIN = 3


def write_events(analysis: Analysis, file: TextIO) -> None:
    file.write('{"displayTimeUnit": "ns", "traceEvents": [')
    separator = "\n"
    for events in (_tracks, _calls, _flows, _attempts, _remarks):
        for event in events(analysis):
            file.write(separator + json.dumps(event))
            separator = ",\n"
    file.write("\n]}\n")


def _event(phase: str, name: str, rank: int, time: int = 0, **fields: object) -> Event:
    # Thread 0 means "idle" to Perfetto, so threads are numbered from 1.
    return {"ph": phase, "name": name, "pid": 1, "tid": rank + 1, "ts": time / 1e3, **fields}


def _tracks(analysis: Analysis) -> Iterator[Event]:
    trace = analysis.trace
    yield _event("M", "process_name", 0, args={"name": trace.manifest.command})
    for rank, (name, lane) in enumerate(zip(trace.graph.processes, trace.lanes, strict=True)):
        yield _event("M", "thread_name", rank, args={"name": name})
        yield _event("M", "thread_sort_index", rank, args={"sort_index": rank})
        length = (lane.end + _MARGIN - lane.start) / 1e3
        details = {"host": lane.host, "state": lane.state}
        yield _event("X", name, rank, lane.start, dur=length, cat="process", args=details)


def _calls(analysis: Analysis) -> Iterator[Event]:
    trace = analysis.trace
    calls = trace.calls
    texts, text_of = preview_texts(trace)
    names = [f"{site.call} {trace.target_of(site)}" for site in trace.sites]
    fixed = [{"format": s.format, "at": str(s.place), "source": s.place.text} for s in trace.sites]
    columns = (calls.process, calls.site, calls.start, calls.end, calls.outcome, calls.size)
    addresses, address_of = trace.addresses
    derived = text_of, address_of, analysis.waiting.time
    rows = zip(*(column.tolist() for column in (*columns, *derived)), strict=True)
    for rank, site, start, end, outcome, size, text, address, waited in rows:
        details: Event = {**fixed[site], "bytes": size, "waiting_us": waited / 1e3}
        if text:
            details["value"] = texts[text]
        if address:
            details["message"] = addresses[address]
        if outcome < 0:
            details["outcome"] = Outcome(outcome).name.lower()
        yield _event(
            "X", names[site], rank, start, dur=(end - start) / 1e3, cat="call", args=details
        )


def _flows(analysis: Analysis) -> Iterator[Event]:
    trace, messages = analysis.trace, analysis.messages
    calls = trace.calls
    rows = np.flatnonzero((messages.write != NONE) & (messages.read != NONE))
    # In a team's call, a flow leads from the member that was waited for.
    held = np.unique(analysis.rounds.waiter)
    held = held[analysis.waiting.cause[held] != NONE]
    write = joined([messages.write[rows], analysis.waiting.cause[held]])
    read = joined([messages.read[rows], held])
    routes = [c.name for c in trace.graph.channels] + [b.name for b in trace.graph.bundles]
    names = [routes[route] for route in messages.route[rows].tolist()]
    names += [trace.target_of(trace.site_of(call)) for call in held.tolist()]
    # Perfetto points a flow from whichever of its slices began first. So a flow ends in a slice of
    # its own at the end of the read, since a read that waited began before its write.
    sent = calls.start[write]
    arrived = np.maximum(calls.end[read] - _MARGIN, calls.start[read])
    numbers = joined([rows, len(messages) + np.arange(len(held))]) + 1
    columns = (numbers, calls.process[write], calls.process[read], sent, arrived)
    marked = set()
    for name, number, writer, reader, start, end in zip(
        names, *(column.tolist() for column in columns), strict=True
    ):
        end = max(end, start + 1)
        if (reader, end) not in marked:
            marked.add((reader, end))
            yield _event("X", "arrival", reader, end, dur=0.001, cat="arrival")
        yield _event("s", name, writer, start, cat="message", id=number)
        yield _event("f", name, reader, end, cat="message", id=number, bp="e")


def _attempts(analysis: Analysis) -> Iterator[Event]:
    """Each worker's tasks have a track of their own, since they need not nest with its calls."""
    if not (tasks := analysis.tasks):
        return
    tracks: dict[str, int] = {}
    for attempt, state, number in zip(tasks.attempts, tasks.states, tasks.numbers, strict=True):
        if attempt.worker not in tracks:
            track = tracks[attempt.worker] = len(analysis.trace.lanes) + len(tracks)
            yield _event("M", "thread_name", track, args={"name": f"tasks of {attempt.worker}"})
        details = {
            "input": attempt.input,
            "state": state,
            "attempt": number,
            "error": attempt.error,
        }
        name = attempt.function if state == "done" else f"{attempt.function} ({state})"
        track, length = tracks[attempt.worker], max(0, attempt.length - _MARGIN) / 1e3
        yield _event("X", name, track, attempt.start, dur=length, cat="task", args=details)


def _remarks(analysis: Analysis) -> Iterator[Event]:
    trace, ending = analysis.trace, analysis.ending
    for note in trace.notes:
        details = {"at": str(note.place)}
        yield _event("i", note.text, note.process, note.time, cat="note", s="t", args=details)
    if ending.state != "finished":
        details = {"report": ending.report, "waits": "\n".join(b.sentence for b in ending.blocked)}
        yield _event("i", ending.headline, 0, trace.duration, cat="ending", s="g", args=details)
