"""Writes Chrome's trace event JSON, which Perfetto opens."""

import json
from collections.abc import Iterator
from typing import Any, TextIO

import numpy as np

from pypilot._trace.analyse.findings import Analysis
from pypilot._trace.format import Outcome
from pypilot._trace.read.model import NONE
from pypilot._trace.read.preview_text import preview_texts

Event = dict[str, Any]

# Times are fractions of a microsecond, which a reader may round either way. Slices must nest and
# a flow's ends must lie inside theirs, so edges that matter are kept this many nanoseconds apart.
_MARGIN = 3


def write_events(analysis: Analysis, file: TextIO) -> None:
    file.write('{"displayTimeUnit": "ns", "traceEvents": [')
    separator = "\n"
    for events in (_tracks, _calls, _flows, _remarks):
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
    rows = zip(*(c.tolist() for c in (*columns, text_of, analysis.waiting.time)), strict=True)
    for rank, site, start, end, outcome, size, text, waited in rows:
        details: Event = {**fixed[site], "bytes": size, "waiting_us": waited / 1e3}
        if text:
            details["value"] = texts[text]
        if outcome < 0:
            details["outcome"] = Outcome(outcome).name.lower()
        yield _event(
            "X", names[site], rank, start, dur=(end - start) / 1e3, cat="call", args=details
        )


def _flows(analysis: Analysis) -> Iterator[Event]:
    trace, messages = analysis.trace, analysis.messages
    calls = trace.calls
    rows = np.flatnonzero((messages.write != NONE) & (messages.read != NONE))
    write, read = messages.write[rows], messages.read[rows]
    # Each end of a flow binds to the slice around its time, so both are put inside their calls.
    sent = calls.start[write]
    arrived = np.maximum(np.maximum(calls.end[read] - _MARGIN, calls.start[read]), sent)
    columns = (rows, messages.channel[rows], sent, arrived)
    for number, on, start, end in zip(*(column.tolist() for column in columns), strict=True):
        channel = trace.graph.channels[on]
        yield _event("s", channel.name, channel.writer, start, cat="message", id=number + 1)
        yield _event("f", channel.name, channel.reader, end, cat="message", id=number + 1, bp="e")


def _remarks(analysis: Analysis) -> Iterator[Event]:
    trace, ending = analysis.trace, analysis.ending
    for note in trace.notes:
        details = {"at": str(note.place)}
        yield _event("i", note.text, note.process, note.time, cat="note", s="t", args=details)
    if ending.state != "finished":
        details = {"report": ending.report, "waits": "\n".join(b.sentence for b in ending.blocked)}
        yield _event("i", ending.headline, 0, trace.duration, cat="ending", s="g", args=details)
