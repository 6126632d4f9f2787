"""Joins the viewer's files and a trace into one page that needs no network."""

import base64
import gzip
import html
import json
import re
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pypilot._trace.analyse.findings import Analysis, analyse, findings
from pypilot._trace.analyse.path_findings import explain_path
from pypilot._trace.analyse.queues import explain_queue
from pypilot._trace.analyse.tasks import STATES, Tasks, count_tasks, explain_tasks
from pypilot._trace.format import EXPECTED, READS, SELECTS, SENT, Place, Site
from pypilot._trace.read.limits import LIMITS, Limits
from pypilot._trace.read.model import NONE, Trace
from pypilot._trace.read.preview_text import polling_times, preview_texts

_KINDS = ("meeting", "reading", "writing")
_SLOTS = re.compile(
    r'<link rel="stylesheet" href="(?P<style>[\w.]+)">'
    r'|<script src="(?P<script>[\w.]+)"></script>'
    r"|\{\{(?P<value>\w+)\}\}"
)


def render_page(trace_folder: Path, limits: Limits = LIMITS) -> str:
    """Return the whole page. Raises TraceError if the folder holds no trace that can be read."""
    analysis = analyse(trace_folder, limits)
    values = {"title": html.escape(analysis.trace.manifest.command), "data": _pack(analysis)}

    def fill(slot: re.Match[str]) -> str:
        if slot["value"]:
            return values[slot["value"]]
        tag = "style" if slot["style"] else "script"
        return f"<{tag}>\n{_source(slot[tag])}</{tag}>"

    return _SLOTS.sub(fill, _source("index.html"))


def _source(name: str) -> str:
    return files("pypilot._trace.viewer").joinpath(name).read_text(encoding="utf-8")


def _pack(analysis: Analysis) -> str:
    """Return base64 of gzip of: a length, that much JSON, and the columns that the JSON lists.

    Nothing that the program wrote reaches the page in any other form, so none of it can be markup.
    """
    texts, text_of = preview_texts(analysis.trace)
    task_texts: dict[str, int] = {}
    columns = _columns(analysis, text_of) | _task_columns(analysis.tasks, task_texts)
    listing = [[name, column.dtype.name, len(column)] for name, column in columns.items()]
    description = json.dumps(
        {**_describe(analysis), "previews": texts, "texts": [*task_texts], "columns": listing}
    )
    parts = [len(description).to_bytes(4, "little"), description.encode()]
    parts += [_byte_planes(column) for column in columns.values()]
    return base64.b64encode(gzip.compress(b"".join(parts), compresslevel=1, mtime=0)).decode()


def _byte_planes(column: NDArray[Any]) -> bytes:
    """All first bytes, then all second bytes, and so on: these compress far better than numbers."""
    return column.view(np.uint8).reshape(-1, column.itemsize).T.tobytes()


def _columns(analysis: Analysis, text_of: NDArray[np.int64]) -> dict[str, NDArray[Any]]:
    calls, messages, path = analysis.trace.calls, analysis.messages, analysis.path
    wide = {
        "calls.start": calls.start,
        "calls.length": calls.end - calls.start,
        "calls.polled": polling_times(analysis.trace),
        "calls.waited": analysis.waiting.time,
        "messages.size": messages.size,
        "path.start": path.start,
        "path.end": path.end,
    }
    narrow = {
        "calls.site": calls.site,
        "calls.outcome": calls.outcome,
        "calls.preview": text_of,
        "calls.address": analysis.trace.addresses[1],
        "calls.completer": analysis.trace.completers(),
        "calls.cause": analysis.waiting.cause,
        "calls.round": analysis.rounds.of_call,
        "messages.route": messages.route,
        "messages.write": messages.write,
        "messages.read": messages.read,
        "path.process": path.process,
    }
    return _typed(wide, narrow)


def _task_columns(tasks: Tasks | None, texts: dict[str, int]) -> dict[str, NDArray[Any]]:
    """Text is given as its number in `texts`, which this fills."""
    tasks = tasks or Tasks([], [], {})
    attempts = tasks.attempts
    wide = {
        "attempts.start": [attempt.start for attempt in attempts],
        "attempts.length": [attempt.length for attempt in attempts],
        "pauses.start": [start for _, start, _ in tasks.pauses],
        "pauses.length": [end - start for _, start, end in tasks.pauses],
    }
    narrow = {
        "attempts.lane": [tasks.lane_of[attempt.worker] for attempt in attempts],
        "attempts.kind": [STATES.index(state) for state in tasks.states],
        "attempts.number": tasks.numbers,
        "attempts.previous": [NONE if row is None else row for row in tasks.previous],
        "pauses.lane": [process for process, _, _ in tasks.pauses],
    }
    for name in ("function", "input", "outcome", "error", "details"):
        column = [texts.setdefault(getattr(attempt, name), len(texts)) for attempt in attempts]
        narrow[f"attempts.{name}"] = column
    narrow["attempts.call"] = [texts.setdefault(tasks.call_of(a), len(texts)) for a in attempts]
    return _typed(wide, narrow)


def _typed(wide: dict[str, Any], narrow: dict[str, Any]) -> dict[str, NDArray[Any]]:
    return {name: np.array(column, "<f8") for name, column in wide.items()} | {
        name: np.array(column, "<i4") for name, column in narrow.items()
    }


def _describe(analysis: Analysis) -> dict[str, Any]:
    trace, ending = analysis.trace, analysis.ending
    places: dict[Place, int] = {}

    def number(place: Place) -> int:
        return places.setdefault(place, len(places))

    found = findings(analysis)
    del found["notes"]
    tasks = analysis.tasks
    return {
        "findings": found,
        "explanation": explain_tasks(found["tasks"], found["seconds"])
        if tasks
        else explain_path(found["critical_path"]),
        "slowReaders": [explain_queue(queue) for queue in found["queues"]],
        "taskCount": tasks and count_tasks(found["tasks"]),
        "workers": [tasks.lane_of[name] for name in trace.workers] if tasks else [],
        "duration": trace.duration,
        "lanes": _lanes(analysis, found),
        "channels": [vars(channel) for channel in trace.graph.channels],
        "bundles": [vars(bundle) for bundle in trace.graph.bundles],
        "sites": [
            {**vars(site), "place": number(site.place), "kind": kind}
            for site, kind in zip(trace.sites, _kinds(trace), strict=True)
        ],
        "addresses": trace.addresses[0],
        "notes": [{**vars(note), "place": number(note.place)} for note in trace.notes],
        "failures": [{**vars(f), "place": number(f.place)} for f in ending.failures],
        "culprits": ending.culprits,
        "cycles": ending.cycles,
        "busy": [vars(entry) for entry in ending.busy],
        "blocked": [vars(entry) for entry in ending.blocked],
        "places": [{**vars(place), "label": str(place), "text": place.text} for place in places],
    }


def _lanes(analysis: Analysis, found: dict[str, Any]) -> list[dict[str, Any]]:
    """A worker that is no process, such as a thread, has a lane with no calls."""
    trace, tasks = analysis.trace, analysis.tasks
    lanes = [
        {**vars(lane), "name": row["name"], "busy": row["busy_seconds"]}
        for lane, row in zip(trace.lanes, found["processes"], strict=True)
    ]
    no_calls = {**lanes[0], "first": len(trace.calls), "stop": len(trace.calls), "state": ""}
    for number, name in enumerate(tasks.lanes[len(lanes) :] if tasks else (), len(lanes)):
        lanes.append({**no_calls, "name": name, "busy": tasks and tasks.busy[number] / 1e9})
    return lanes


def _kinds(trace: Trace) -> list[str]:
    """Return each site's kind of bar. A call that completes an early one is of that one's kind."""
    details, site_of = trace.details, trace.calls.site
    of_call = np.zeros(len(trace.calls), np.int64)
    of_call[details.call[details.role == SENT]] = _KINDS.index("writing")
    of_call[details.call[details.role == EXPECTED]] = _KINDS.index("reading")
    of_site = np.zeros(len(trace.sites), np.int64)
    of_site[site_of[details.by]] = of_call[details.call]

    def kind(site: Site, on_team: str) -> str:
        if site.is_poll or (site.call in SELECTS and not trace.is_on_team(site)):
            return "selecting"
        if trace.is_on_team(site):
            return "meeting" if site.is_collective else on_team
        return "reading" if site.call in READS else "writing"

    return [kind(site, _KINDS[own]) for site, own in zip(trace.sites, of_site, strict=True)]
