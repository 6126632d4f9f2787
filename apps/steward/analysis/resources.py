"""`steward stats`: picks attempts and summarises each resource by task name."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase

from pypilot.journal import Attempt
from pypilot.progress import format_table

from . import display
from .summary import Histogram, Summary, summarise

# Summaries by task name, then by resource.
Statistics = dict[str, dict[str, Summary]]

_COLUMNS = ("count", "min", "max", "mean", "deviation", "skewness", "kurtosis")
_BARS = "▁▂▃▄▅▆▇█"
_PLAIN_BARS = ".:-=+*#@"


class NothingMatches(Exception):
    """No record is left. The message says what the journal does hold."""


@dataclass(frozen=True)
class Selection:
    """Shell patterns, of which one in each group must match; an empty group takes everything."""

    names: Sequence[str] = ()
    outcomes: Sequence[str] = ()
    hosts: Sequence[str] = ()
    resources: Sequence[str] = ()
    since: datetime | None = None
    until: datetime | None = None

    def takes(self, attempt: Attempt) -> bool:
        started = math.nan if attempt.started is None else attempt.started
        return (
            _matches(attempt.name, self.names)
            and _matches(attempt.outcome, self.outcomes)
            and _matches(attempt.host, self.hosts)
            and (self.since is None or started >= self.since.timestamp())
            and (self.until is None or started < self.until.timestamp())
        )


def gather(attempts: Iterable[Attempt], selection: Selection, bins: int) -> Statistics:
    values: dict[tuple[str, str], array[float]] = defaultdict(lambda: array("d"))
    passed_over: Counter[tuple[str, str]] = Counter()
    for attempt in attempts:
        if selection.takes(attempt):
            for resource, value in _resources(attempt):
                values[attempt.name, resource].append(value)
        else:
            passed_over[attempt.name, attempt.outcome] += 1
    if not values:
        held = ", ".join(f"{n} {name!r} {outcome}" for (name, outcome), n in passed_over.items())
        if held:
            raise NothingMatches(f"no attempt passes the filters; the journal has {held}")
        raise NothingMatches("the journal has no measured attempt yet")
    known = dict.fromkeys(resource for _, resource in values)
    for pattern in selection.resources:
        if not any(_matches(resource, [pattern]) for resource in known):
            raise NothingMatches(f"no resource matches {pattern!r}; there are {', '.join(known)}")
    statistics: Statistics = {}
    for (name, resource), column in values.items():
        if _matches(resource, selection.resources):
            statistics.setdefault(name, {})[resource] = summarise(column, bins)
    return statistics


def print_text(statistics: Statistics, encoding: str) -> None:
    bars = _BARS if encoding.lower().startswith("utf") else _PLAIN_BARS
    for number, (name, summaries) in enumerate(statistics.items()):
        rows = [[name, *_COLUMNS, "histogram"]]
        for resource, summary in summaries.items():
            sizes = (summary.min, summary.max, summary.mean, summary.deviation)
            rows.append(
                [
                    f"  {resource}",
                    str(summary.records),
                    *[display.amount(size, resource) for size in sizes],
                    display.decimal(summary.skewness),
                    display.decimal(summary.kurtosis),
                    _sparkline(summary.histogram, bars),
                ]
            )
        if number:
            print()
        print(format_table(rows, "<" + ">" * len(_COLUMNS) + "<"))


def print_json(statistics: Statistics) -> None:
    def fields(summary: Summary) -> dict[str, object]:
        figures = dict(zip(_COLUMNS, summary[:-1], strict=True))
        return {**figures, "histogram": summary.histogram._asdict()}

    tasks = {
        name: {resource: fields(summary) for resource, summary in summaries.items()}
        for name, summaries in statistics.items()
    }
    print(display.as_json({"tasks": tasks}))


def print_csv(statistics: Statistics) -> None:
    rows = (
        [name, resource, *summary[:-1], *_bins(summary.histogram)]
        for name, summaries in statistics.items()
        for resource, summary in summaries.items()
    )
    display.print_csv(["name", "resource", *_COLUMNS, "bin_edges", "bin_counts"], rows)


def _matches(text: str, patterns: Sequence[str]) -> bool:
    return not patterns or text in patterns or any(fnmatchcase(text, p) for p in patterns)


def _resources(attempt: Attempt) -> Iterator[tuple[str, float]]:
    fields = {
        "wall_seconds": attempt.wall_seconds,
        "cpu_seconds": attempt.cpu_seconds,
        "peak_memory_bytes": attempt.peak_memory_bytes,
        **attempt.extra,
    }
    for resource, value in fields.items():
        if type(value) in (int, float) and math.isfinite(value):
            yield resource, value


def _sparkline(histogram: Histogram, bars: str) -> str:
    tallest = max(histogram.counts)
    heights = [math.ceil(len(bars) * count / tallest) for count in histogram.counts]
    line = "".join(f" {bars}"[height] for height in heights)
    return f"{line} log" if histogram.scale == "log" else line


def _bins(histogram: Histogram) -> list[str]:
    return [" ".join(map(str, numbers)) for numbers in (histogram.edges, histogram.counts)]
