"""Draws the eviction rate and the time lost against job length."""

import math
from collections.abc import Mapping

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pypilot.progress import format_duration, printable
from pypilot_apps.common.errors import InputError
from pypilot_apps.condor.lengths import EDGES, ByLength, Losses

_MOST_GROUPS = 8
_LONGEST_LABEL = 30


def draw(by_length: ByLength, grouping: str) -> Figure:
    """Return two panels, with a line for all jobs and one for each of the largest groups."""
    total = by_length.total()
    if not total:
        raise InputError("there is nothing to plot: no job has completed")
    bins = range(min(total), max(total) + 1)
    figure = Figure(figsize=(10, 6.5), layout="constrained")
    rates, shares = figure.subplots(2, sharex=True)

    def add_line(label: str, losses: Mapping[int, Losses], **style: object) -> None:
        points = [losses.get(place) for place in bins]
        rates.plot(bins, [p.eviction_rate if p else math.nan for p in points], label=label, **style)
        shares.plot(bins, [p.lost_share if p else math.nan for p in points], **style)

    add_line("all jobs", total, color="black", linewidth=2.5, marker="o", clip_on=False)
    groups = by_length.largest_first()
    for name in groups[:_MOST_GROUPS] if len(groups) > 1 else ():
        # A legend leaves out a label that starts with an underscore.
        label = f" {printable(name)[:_LONGEST_LABEL]}"
        add_line(label, by_length.groups[name], linewidth=1, marker=".", clip_on=False)

    rates.set_ylabel("runs evicted")
    shares.set_ylabel("time lost to evictions")
    shares.set_xlabel("job length (its time without the evicted runs), and number of jobs")
    jobs = [total[place].jobs if place in total else 0 for place in bins]
    labels = [f"{_span(place)}\n{count:,}" for place, count in zip(bins, jobs, strict=True)]
    shares.set_xticks(bins, labels, fontsize=8)
    for axes in (rates, shares):
        axes.set_ylim(0, max(axes.get_ylim()[1], 0.01))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.3)
    cut = f" ({_MOST_GROUPS} largest of {len(groups)})" if len(groups) > _MOST_GROUPS else ""
    for text in figure.legend(loc="outside right upper", title=grouping + cut).get_texts():
        text.set_parse_math(False)
    return figure


def save(figure: Figure, path: str) -> None:
    try:
        figure.savefig(path)
    except OSError as error:
        raise InputError(f"cannot write the plot: {error.strerror}", path) from None


def _span(place: int) -> str:
    if place == len(EDGES):
        return f"over\n{format_duration(EDGES[-1])}"
    return f"up to\n{format_duration(EDGES[place])}"
