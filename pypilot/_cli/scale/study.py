"""The figures of a scaling study, and how they follow from timed runs."""

import json
import math
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

# The phase that is timed from outside: the whole command, with its start-up.
WALL = "wall"


@dataclass(frozen=True)
class Run:
    processes: int
    seconds: dict[str, float]  # By phase.


@dataclass(frozen=True)
class Point:
    """The repeats of one phase at one number of processes, in seconds."""

    processes: int
    repeats: int
    median: float
    fastest: float
    slowest: float


@dataclass(frozen=True)
class Study:
    command: str
    cores: int
    phases: dict[str, list[Point]]  # Each by rising number of processes.


def speedup(base: Point, seconds: float) -> float:
    """Compare a time with the smallest job's, which is taken to scale perfectly.

    A time of zero is below the clock's resolution, and gives NaN.
    """
    return base.processes * base.median / seconds if seconds and base.median else math.nan


def summarise(runs: Sequence[Run], command: str, cores: int) -> Study:
    """Return the figures of the phases that every run has."""
    counts = sorted({run.processes for run in runs})

    def point(phase: str, processes: int) -> Point:
        times = [run.seconds[phase] for run in runs if run.processes == processes]
        return Point(processes, len(times), statistics.median(times), min(times), max(times))

    shared = [phase for phase in runs[0].seconds if all(phase in run.seconds for run in runs)]
    return Study(command, cores, {phase: [point(phase, n) for n in counts] for phase in shared})


def default_phases(studies: Sequence[Study]) -> list[str]:
    """Return the phases that the programs timed themselves, or else the whole command."""
    shared = [name for name in studies[0].phases if all(name in s.phases for s in studies)]
    return [name for name in shared if name != WALL] or shared


def reported_seconds(output: str) -> dict[str, float]:
    """Return the phases in the last JSON object with `seconds` that a command printed."""
    reports = [found["seconds"] for found in _json_objects(output) if "seconds" in found]
    if not reports:
        return {}
    phases = reports[-1] if isinstance(reports[-1], dict) else {"seconds": reports[-1]}
    return {
        _phase_name(name): seconds
        for name, seconds in phases.items()
        if isinstance(seconds, float) and 0 <= seconds < math.inf
    }


def legible(text: str) -> str:
    """Spell out what cannot be printed or drawn, such as a file name's stray bytes."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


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
