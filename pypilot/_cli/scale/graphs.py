"""Draws studies: a row of time, speedup and efficiency for each phase."""

import itertools
import math
import textwrap
from collections.abc import Mapping, Sequence

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator, PercentFormatter, StrMethodFormatter

from pypilot._cli.scale.study import WALL, Point, Study, speedup

_MARKERS = "osD^v"
_IDEAL_COLOUR = "0.35"
_CROWDED_COLOUR = "0.92"
_MOST_TICKS = 12


def draw(studies: Mapping[str, Study], phases: Sequence[str]) -> Figure:
    """Draw the named studies together. Each has every one of these phases."""
    # Commands and names are text, even with a dollar sign in them.
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}):
        figure = Figure(figsize=(12, 0.9 + 3.3 * len(phases)), dpi=120, layout="constrained")
        for row, phase in zip(figure.subplots(len(phases), 3, squeeze=False), phases, strict=True):
            _draw_phase(row, phase, list(studies.values()))
        commands = dict.fromkeys(study.command for study in studies.values())
        title = next(iter(commands)) if len(commands) == 1 else " against ".join(studies)
        figure.suptitle(textwrap.fill(title, 110, max_lines=2, placeholder=" ..."))
        _add_legend(figure, studies)
    return figure


def _draw_phase(row: Sequence[Axes], phase: str, studies: Sequence[Study]) -> None:
    time_axes, speedup_axes, efficiency_axes = row
    curves = [study.phases[phase] for study in studies]
    for index, points in enumerate(curves):
        times = [[point.median, point.fastest, point.slowest] for point in points]
        gains = [[speedup(points[0], seconds) for seconds in trio] for trio in times]
        shares = [[g / p.processes for g in trio] for p, trio in zip(points, gains, strict=True)]
        for axes, figures in zip(row, (times, gains, shares), strict=True):
            _draw_curve(axes, index, points, figures)

    counts = sorted({point.processes for points in curves for point in points})
    speedup_axes.plot(counts, counts, "--", color=_IDEAL_COLOUR, zorder=1.5)
    efficiency_axes.axhline(1, linestyle="--", color=_IDEAL_COLOUR, zorder=1.5)

    name = {WALL: "Whole command", "seconds": "As the program reports"}.get(phase, phase)
    for axes, quantity in zip(row, ("time", "speedup", "efficiency"), strict=True):
        axes.set_title(f"{name}: {quantity}")
        _draw_process_axis(axes, counts, min(study.cores for study in studies))
    time_axes.set_ylabel("Time (s)")
    time_axes.set_ylim(0, 1.05 * time_axes.get_ylim()[1])
    bases = sorted({points[0].processes for points in curves} - {1})
    assumed = f" (taken as ideal at {', '.join(map(str, bases))})" if bases else ""
    speedup_axes.set_ylabel(f"Speedup{assumed}")
    # With both axes logarithmic the ideal is a straight line, and a slowdown is easy to read.
    speedup_axes.set_yscale("log", base=2)
    low, high = speedup_axes.get_ylim()
    speedup_axes.set_ylim(min(low, 0.9 * counts[0]), max(high, 2.2 * counts[0]))
    speedup_axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    efficiency_axes.set_ylabel("Efficiency (speedup / processes)")
    efficiency_axes.set_ylim(0, max(1.1, efficiency_axes.get_ylim()[1]))
    efficiency_axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _draw_curve(
    axes: Axes, index: int, points: Sequence[Point], figures: Sequence[Sequence[float]]
) -> None:
    """Draw each point's first figure, with a bar that spans all of its figures."""
    colour, marker = _style(index)
    axes.errorbar(
        [point.processes for point in points],
        [trio[0] for trio in figures],
        yerr=[[trio[0] - min(trio) for trio in figures], [max(trio) - trio[0] for trio in figures]],
        color=colour,
        marker=marker,
        markersize=5,
        capsize=4,
    )


def _draw_process_axis(axes: Axes, counts: Sequence[int], cores: int) -> None:
    axes.set_xscale("log", base=2)
    left, right = counts[0] / 1.2, counts[-1] * 1.2
    axes.set_xlim(left, right)
    ticks = [counts[0]]
    for count in counts[1:]:
        if math.log(count / ticks[-1]) > math.log(right / left) / (1.5 * _MOST_TICKS):
            ticks.append(count)
    axes.set_xticks(ticks, [str(tick) for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel("Processes")
    axes.grid(alpha=0.4, linewidth=0.5)
    if counts[-1] > cores:
        axes.axvspan(max(left, cores), right, color=_CROWDED_COLOUR, zorder=0)


def _add_legend(figure: Figure, studies: Mapping[str, Study]) -> None:
    entries: list[tuple[Artist, str]] = []
    for index, (name, study) in enumerate(studies.items()):
        points = itertools.chain.from_iterable(study.phases.values())
        repeats = min(point.repeats for point in points)
        basis = f"median and range of {repeats} runs" if repeats > 1 else "one run"
        colour, marker = _style(index)
        label = f"{name}: {basis}" if len(studies) > 1 else basis
        entries.append((Line2D([], [], color=colour, marker=marker), label))
    entries.append((Line2D([], [], color=_IDEAL_COLOUR, linestyle="--"), "ideal"))
    cores = min(study.cores for study in studies.values())
    if any(points[-1].processes > cores for s in studies.values() for points in s.phases.values()):
        whose = [name for name, study in studies.items() if study.cores == cores]
        where = "" if len(whose) == len(studies) else f" for {', '.join(whose)}"
        label = f"more processes than cores ({cores}{where})"
        entries.append((Patch(facecolor=_CROWDED_COLOUR, edgecolor="0.7"), label))
    handles, labels = zip(*entries, strict=True)
    figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)


def _style(index: int) -> tuple[str, str]:
    return f"C{index % 10}", _MARKERS[index % len(_MARKERS)]
