"""A trace in memory. Times are nanoseconds from the start of the run, on MAIN's clock."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pypilot._trace.format import Graph, Manifest, Place, Site, Wait

Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
NONE = -1  # in an array of indexes


@dataclass
class Calls:
    """Columns with a row for each call, ordered by process and then by time."""

    process: Integers
    site: Integers
    start: Integers
    end: Integers  # for a call that never returned, the next one's start or its lane's end
    outcome: Integers
    size: Integers
    preview: NDArray[np.void]

    def __len__(self) -> int:
        return len(self.start)


@dataclass
class Remark:
    process: int
    time: int
    text: str
    place: Place


@dataclass
class Failure(Remark):
    cause: str
    interrupted: bool


@dataclass
class Deadlock:
    time: int
    report: str
    waits: tuple[Wait, ...]


@dataclass
class Lane:
    """One process's share of the trace: its calls are the rows from `first` to before `stop`."""

    host: str = ""
    first: int = 0
    stop: int = 0
    start: int = 0
    end: int = 0
    state: str = "unrecorded"  # or finished, failed, running, ended (it was stopped from outside)


@dataclass
class Trace:
    manifest: Manifest
    lanes: list[Lane]
    sites: list[Site]
    calls: Calls
    notes: list[Remark] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    deadlock: Deadlock | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def graph(self) -> Graph:
        return self.manifest.graph

    @property
    def duration(self) -> int:
        return max(lane.end for lane in self.lanes)

    def site_of(self, call: int) -> Site:
        return self.sites[int(self.calls.site[call])]

    def per_call(self, property_of: Callable[[Site], object], dtype: type) -> NDArray[Any]:
        """Return a column that holds a property of each call's site."""
        by_site: NDArray[Any] = np.array([property_of(site) for site in self.sites], dtype=dtype)
        return by_site[self.calls.site]

    def channels_of(self, site: Site) -> tuple[int, ...]:
        if site.channel is not None:
            return (site.channel,)
        return () if site.bundle is None else self.graph.bundles[site.bundle].channels

    def target_of(self, site: Site) -> str:
        """Return the name of the channel or bundle that a site's call is made on."""
        if site.channel is not None:
            return self.graph.channels[site.channel].name
        return "" if site.bundle is None else self.graph.bundles[site.bundle].name


def groups(keys: Integers) -> Iterator[tuple[int, Integers]]:
    """Yield each distinct key with the rising indexes at which it occurs."""
    order = np.argsort(keys, kind="stable")
    distinct, firsts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, firsts[1:]), strict=False)


def joined(parts: list[Integers]) -> Integers:
    return np.concatenate([np.empty(0, np.int64), *parts])
