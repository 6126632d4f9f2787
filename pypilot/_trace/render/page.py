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

from pypilot._trace.analyse.findings import Analysis, analyse, explain, findings
from pypilot._trace.format import READS, SELECTS, Place, Site
from pypilot._trace.read.preview_text import polling_times, preview_texts

_SLOTS = re.compile(
    r'<link rel="stylesheet" href="(?P<style>[\w.]+)">'
    r'|<script src="(?P<script>[\w.]+)"></script>'
    r"|\{\{(?P<value>\w+)\}\}"
)


def render_page(trace_folder: Path) -> str:
    """Return the whole page. Raises TraceError if the folder holds no trace that can be read."""
    analysis = analyse(trace_folder)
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
    columns = _columns(analysis, text_of)
    listing = [[name, column.dtype.name, len(column)] for name, column in columns.items()]
    description = json.dumps({**_describe(analysis), "previews": texts, "columns": listing})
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
        "calls.cause": analysis.waiting.cause,
        "messages.channel": messages.channel,
        "messages.write": messages.write,
        "messages.read": messages.read,
        "path.process": path.process,
    }
    return {name: column.astype("<f8") for name, column in wide.items()} | {
        name: column.astype("<i4") for name, column in narrow.items()
    }


def _describe(analysis: Analysis) -> dict[str, Any]:
    trace, ending = analysis.trace, analysis.ending
    places: dict[Place, int] = {}

    def number(place: Place) -> int:
        return places.setdefault(place, len(places))

    found = findings(analysis)
    del found["notes"]
    return {
        "findings": found,
        "explanation": explain(found["critical_path"]),
        "duration": trace.duration,
        "lanes": [vars(lane) for lane in trace.lanes],
        "channels": [vars(channel) for channel in trace.graph.channels],
        "bundles": [vars(bundle) for bundle in trace.graph.bundles],
        "sites": [
            {**vars(site), "place": number(site.place), "kind": _kind(site)} for site in trace.sites
        ],
        "notes": [{**vars(note), "place": number(note.place)} for note in trace.notes],
        "failures": [
            {**vars(f), "place": number(f.place)} for f in trace.failures if not f.interrupted
        ],
        "culprits": ending.culprits,
        "cycle": ending.cycle,
        "blocked": [vars(entry) for entry in ending.blocked],
        "places": [{**vars(place), "label": str(place), "text": place.text} for place in places],
    }


def _kind(site: Site) -> str:
    return "reading" if site.call in READS else "selecting" if site.call in SELECTS else "writing"
