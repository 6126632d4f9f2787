"""A trace in memory. Times are nanoseconds from the start of the run, on MAIN's clock."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pypilot._base.subject import QUEUE, TEAM_KINDS
from pypilot._trace.format import AWAITED, Graph, Manifest, Outcome, Place, Site, Wait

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
class Details:
    """Columns with a row for each detail of a call on a team, in the order of the calls `by`."""

    role: Integers
    call: Integers
    by: Integers  # the call that wrote it: `call` itself, or one that completes that
    team: Integers  # tells apart the teams that share a bundle
    peer: Integers
    tag: Integers
    size: Integers

    def written_by(self, call: int) -> slice:
        return slice(*np.searchsorted(self.by, [call, call + 1]).tolist())


@dataclass
class Remark:
    process: int
    time: int
    text: str
    place: Place


@dataclass
class RecordedFailure(Remark):
    cause: str
    interrupted: bool


@dataclass
class Deadlock:
    time: int
    report: str
    advice: str
    waits: tuple[Wait, ...]


@dataclass(slots=True)
class Attempt:
    """One try at a task, or the reuse of its result."""

    task: tuple[int, int, int]  # the process that handed it out, its log, and its number there
    worker: str
    function: str
    input: str
    start: int
    end: int
    outcome: str = ""  # empty while it runs
    error: str = ""
    details: str = ""
    sent_with: int = 0  # while it runs: how many the worker may have gone on to since
    will_retry: bool = False

    @property
    def length(self) -> int:
        return self.end - self.start


class CpuReading(NamedTuple):
    process: int
    time: int
    cpu: int


@dataclass
class Lane:
    """One process's share of the trace: its calls are the rows from `first` to before `stop`."""

    host: str = ""
    first: int = 0
    stop: int = 0
    start: int = 0
    end: int = 0
    state: str = "unrecorded"  # or finished, failed, running, ended (it was stopped from outside)
    has_vanished: bool = False  # it is gone, and did not say so as it had promised


@dataclass
class Trace:
    manifest: Manifest
    lanes: list[Lane]
    sites: list[Site]
    calls: Calls
    details: Details
    tags: dict[int, str]  # the text of each that is not its own code
    untracked: set[int]  # the teams whose messages cannot be paired
    notes: list[Remark] = field(default_factory=list)
    failures: list[RecordedFailure] = field(default_factory=list)
    deadlock: Deadlock | None = None
    warnings: list[str] = field(default_factory=list)
    # The traces that are kept beside it, the latest first, each with the boundary after it.
    earlier: list[tuple[Path, str]] = field(default_factory=list)
    workers: list[str] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    tasks_not_run: int = 0
    has_unread_input: bool = False  # so there may have been more tasks
    cpu_readings: list[CpuReading] = field(default_factory=list)
    # Texts such as "to P1, tag 3", the empty one first, and each call's index among them.
    addresses: tuple[list[str], Integers] = field(init=False)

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

    def kind_of(self, site: Site) -> str:
        """Return the kind of bundle that a site's call is made on, or "channel"."""
        return "channel" if site.bundle is None else self.graph.bundles[site.bundle].kind

    def is_on_team(self, site: Site) -> bool:
        return self.kind_of(site) in TEAM_KINDS

    def completers(self) -> Integers:
        """Return, for each early call on a team, the call that waited for it, or NONE."""
        details, found = self.details, np.full(len(self.calls), NONE)
        awaited = (details.role == AWAITED) & (self.calls.outcome[details.by] != Outcome.NOTHING)
        found[details.call[awaited]] = details.by[awaited]
        return found

    def routes_of(self, site: Site) -> tuple[int, ...]:
        """A route is what messages travel by. The channels come first, and then the bundles."""
        if site.bundle is not None and self.kind_of(site) == QUEUE:
            return (len(self.graph.channels) + site.bundle,)
        return self.channels_of(site)

    def processes_of(self, site: Site) -> tuple[int, ...]:
        """Return the hub of a site's team or queue, and then its members."""
        assert site.bundle is not None
        bundle = self.graph.bundles[site.bundle]
        return (bundle.hub, *bundle.members)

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


def numbered(*columns: Integers) -> tuple[Integers, Integers]:
    """Return each row's place among the distinct rows in order, and the first row with each."""
    order = np.lexsort(columns[::-1])
    is_new = np.arange(len(order)) == 0
    for column in columns:
        is_new[1:] |= column[order[1:]] != column[order[:-1]]
    numbers = np.empty(len(order), np.int64)
    numbers[order] = np.cumsum(is_new) - 1
    return numbers, order[is_new]


def places_among_equals(*columns: Integers) -> Integers:
    """Return, for each row, how many equal ones come before it."""
    numbers, _ = numbered(*columns)
    order, counts = np.argsort(numbers, kind="stable"), np.bincount(numbers)
    places = np.empty(len(order), np.int64)
    places[order] = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
    return places


def joined(parts: list[Integers]) -> Integers:
    return np.concatenate([np.empty(0, np.int64), *parts])
