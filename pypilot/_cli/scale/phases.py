"""Finds the phases that a program timed itself, in what it printed."""

import json
import math
import re
from collections.abc import Iterator

import click

from pypilot._cli.scale.study import WALL, legible

# As in "$T0,4,1.5": the phase, the number of processes and the seconds. Fortran pads its numbers.
_TIME_LINE = re.compile(r"^[ \t]*\$(T\w+)[ \t]*,[ \t]*(\d{1,9})[ \t]*,(.*)", re.MULTILINE)


class PhaseError(click.ClickException):
    """A `$T` line cannot be believed."""


def reported_seconds(output: str, processes: int | None = None) -> dict[str, float]:
    """Return the seconds of each phase. Each `$T` line must name `processes`, if that is given."""
    return _from_lines(output, processes) | _from_json(output)


def _from_lines(output: str, processes: int | None) -> dict[str, float]:
    phases: dict[str, float] = {}
    for line in _TIME_LINE.finditer(output):
        name, count, time = line.groups()
        shown = legible(line[0].strip()[:80])
        try:
            seconds = float(time)
        except ValueError:
            seconds = math.nan
        if not 0 <= seconds < math.inf:
            raise PhaseError(f"the line {shown} does not end in seconds, as $T0,4,1.5 does.")
        if processes not in (None, int(count)):
            raise PhaseError(
                f"the job had {processes} process(es), but the line {shown} says {int(count)}.\n"
                "The program may not use MPI, or may use another MPI than the launcher's. "
                "If that field counts something else, such as workers, add --trust-phases."
            )
        # Where each process prints its own time, the phase lasts as long as the slowest.
        phases[name] = max(seconds, phases.get(name, 0))
    return phases


def _from_json(output: str) -> dict[str, float]:
    reports = [found["seconds"] for found in _json_objects(output) if "seconds" in found]
    if not reports:
        return {}
    phases = reports[-1] if isinstance(reports[-1], dict) else {"seconds": reports[-1]}
    return {
        _phase_name(name): seconds
        for name, seconds in phases.items()
        if isinstance(seconds, float) and 0 <= seconds < math.inf
    }


def _phase_name(reported: str) -> str:
    name = legible(reported.strip()) or "unnamed"
    return f"{name} (reported)" if name == WALL else name


def _json_objects(output: str) -> Iterator[dict[str, object]]:
    """Yield the objects that start a line, among whatever else was printed."""
    decoder = json.JSONDecoder(parse_int=float)
    end = 0
    for start in re.finditer(r'^[ \t]*(?=\{\s*")', output, re.MULTILINE):
        if start.end() < end:
            continue
        try:
            found, end = decoder.raw_decode(output, start.end())
        except (ValueError, RecursionError):
            continue
        yield found
