"""Sums up evictions by the length of the jobs, for the plot."""

from typing import NamedTuple

import numpy as np

from pypilot_apps.condor.accounting import UNKNOWN, Usage, groups_of

_MINUTE, _HOUR = 60, 3600
# A job belongs to the first bin whose edge is not below its length.
EDGES = (
    *(10, 30),
    *(minutes * _MINUTE for minutes in (1, 2, 5, 15, 30)),
    *(hours * _HOUR for hours in (1, 2, 4, 8, 12, 24, 48, 96)),
)
_BINS = len(EDGES) + 1


class Losses(NamedTuple):
    jobs: int = 0
    runs: int = 0
    evictions: int = 0
    wall_milliseconds: int = 0
    lost_milliseconds: int = 0

    def plus(self, other: "Losses") -> "Losses":
        return Losses(*map(sum, zip(self, other, strict=True)))

    @property
    def eviction_rate(self) -> float:
        return self.evictions / (self.runs or 1)

    @property
    def lost_share(self) -> float:
        return self.lost_milliseconds / (self.wall_milliseconds or 1)


class ByLength:
    """The losses of each group, by bin, without suspect jobs and those of no known length."""

    def __init__(self, by: str) -> None:
        self._by = by
        self.groups: dict[str, dict[int, Losses]] = {}

    def add(self, usage: Usage) -> None:
        runs = usage.runs
        wanted = ~usage.suspect & ~np.isnan(runs.length)
        names, group = groups_of(usage, self._by)
        keys = (group * _BINS + np.searchsorted(EDGES, runs.length))[wanted]
        distinct, cell = np.unique(keys, return_inverse=True)
        milliseconds = (np.rint(seconds[wanted] * 1000) for seconds in (runs.wall, runs.lost))
        weights = (None, runs.starts[wanted], runs.evictions[wanted], *milliseconds)
        table = np.column_stack([np.bincount(cell, weight) for weight in weights])
        for key, row in zip(distinct.tolist(), table.tolist(), strict=True):
            bins = self.groups.setdefault(names[key // _BINS] or UNKNOWN, {})
            bins[key % _BINS] = bins.get(key % _BINS, Losses()).plus(Losses(*map(int, row)))

    def total(self) -> dict[int, Losses]:
        total: dict[int, Losses] = {}
        for bins in self.groups.values():
            for place, losses in bins.items():
                total[place] = total.get(place, Losses()).plus(losses)
        return total

    def largest_first(self) -> list[str]:
        """Return the groups in the order of the time that their jobs took."""
        time = {
            n: sum(x.wall_milliseconds for x in bins.values()) for n, bins in self.groups.items()
        }
        return sorted(time, key=lambda name: (-time[name], name))
