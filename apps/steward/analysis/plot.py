"""Draws `steward stats`' histograms: a band of panels for each task name."""

import math
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from pypilot.progress import printable
from pypilot_apps.common.errors import InputError

from . import display
from .resources import Statistics
from .summary import Summary

_MOST_PANELS = 150
_COLUMNS = 4
_PANEL_INCHES = (3.2, 2.1)
_BAR_COLOUR = "#4477aa"
_MEAN_COLOUR = "#cc3311"


def save(statistics: Statistics, path: Path) -> None:
    if (panels := sum(map(len, statistics.values()))) > _MOST_PANELS:
        raise InputError(
            f"a plot holds {_MOST_PANELS} histograms, and this one would have {panels}; "
            "choose some with --name or --resource"
        )
    columns = min(_COLUMNS, max(map(len, statistics.values())))
    rows = [math.ceil(len(summaries) / columns) for summaries in statistics.values()]
    width, height = _PANEL_INCHES
    heights = [count * height + 0.3 for count in rows]
    figure = Figure(figsize=(columns * width, sum(heights)), layout="constrained")
    bands = figure.subfigures(len(rows), squeeze=False, height_ratios=heights).flat
    for band, count, (name, summaries) in zip(bands, rows, statistics.items(), strict=True):
        band.suptitle(printable(name), x=0.01, ha="left", weight="bold", parse_math=False)
        grid = band.add_gridspec(count, columns)
        for place, (resource, summary) in enumerate(summaries.items()):
            _draw(band.add_subplot(grid[place]), resource, summary)
    try:
        figure.savefig(path)
    except OSError as error:
        raise InputError(f"cannot write the plot: {error.strerror}", str(path)) from None


def _draw(axes: Axes, resource: str, summary: Summary) -> None:
    title = f"{resource}\nn = {summary.records:,}, mean {display.amount(summary.mean, resource)}"
    axes.set_title(title, fontsize=9, parse_math=False)
    axes.set_ylabel("attempts", fontsize=8)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    if summary.min == summary.max:
        axes.bar([0], [summary.records], width=0.1, color=_BAR_COLOUR)
        axes.set_xticks([0], [f"always {display.amount(summary.min, resource)}"])
        axes.set_xlim(-1, 1)
        return
    unit, size = display.unit_for(summary.max, resource)
    edges = [edge / size for edge in summary.histogram.edges]
    axes.hist(edges[:-1], edges, weights=summary.histogram.counts, color=_BAR_COLOUR, rwidth=0.9)
    axes.axvline(summary.mean / size, color=_MEAN_COLOUR, linestyle="--", linewidth=1)
    axes.set_xlabel(unit, fontsize=8)
    if summary.histogram.scale == "log":
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(numticks=5))
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
