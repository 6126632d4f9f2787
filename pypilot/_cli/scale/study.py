"""The figures of a scaling study, and how they follow from timed runs."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from pypilot._base.tables import format_table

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
    # A phase that took no measurable time has no speedup to draw.
    timed = [name for name in shared if any(s.phases[name][0].median for s in studies)]
    return [name for name in timed if name != WALL] or timed or shared


def left_out(runs: Sequence[Run]) -> list[str]:
    """Return a remark on each phase that only some runs have."""
    phases = dict.fromkeys(phase for run in runs for phase in run.seconds)
    partial = [phase for phase in phases if any(phase not in run.seconds for run in runs)]
    return [f"Not every run reported {phase!r}, so it is left out." for phase in partial]


def as_table(study: Study) -> str:
    rows = [["Phase", "Processes", "Seconds", "Fastest", "Slowest", "Speedup", "Efficiency"]]
    for phase, points in study.phases.items():
        for point in points:
            times = (f"{time:.4g}" for time in (point.median, point.fastest, point.slowest))
            gain = speedup(points[0], point.median)
            ratios = ["", ""]
            if not math.isnan(gain):
                ratios = [f"{gain:.2f}", f"{gain / point.processes:.0%}"]
            rows.append([phase, str(point.processes), *times, *ratios])
    return format_table(rows)


def legible(text: str) -> str:
    """Spell out what cannot be printed or drawn, such as a file name's stray bytes."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
