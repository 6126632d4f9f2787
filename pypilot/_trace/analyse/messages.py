"""Pairs writes with reads.

A channel keeps order, so its n-th write meets its n-th read. A read from a queue says which item it
took. Messages by index keep order on each link: a team, sender, receiver and tag. There the n-th
send to be begun meets the n-th receive to be begun, which is MPI's rule too.
"""

from dataclasses import dataclass

import numpy as np

from pypilot._base.subject import TEAM
from pypilot._trace.format import PREVIEW_SIZE, READS, RECEIVED, SENT, WRITES, Outcome
from pypilot._trace.read.limits import Limits
from pypilot._trace.read.model import (
    NONE,
    Integers,
    Trace,
    groups,
    joined,
    numbered,
    places_among_equals,
)

_NO_CALLS = joined([])


@dataclass
class Messages:
    """Columns with a row for each message, ordered by route, by link and as they were written."""

    route: Integers  # a channel, or the number of channels plus a bundle's place among the bundles
    write: Integers  # a call, or NONE if the writer's trace stops before it
    read: Integers  # a call, or NONE if it was not read
    posted: Integers  # the call that began the read, which `read` may only have completed
    size: Integers
    bounds: Integers  # route r has the rows from bounds[r] to before bounds[r + 1]
    # The same for each message of a channel or a team's link, which hold only so many unread.
    link: Integers

    def __len__(self) -> int:
        return len(self.route)

    def on(self, route: int) -> slice:
        return slice(int(self.bounds[route]), int(self.bounds[route + 1]))


def calls_by_route(trace: Trace, wanted: frozenset[str]) -> list[Integers]:
    """Return the calls of the wanted kinds on each route, in order. A hub's call is on all."""
    parts: list[list[Integers]] = [[] for _ in (*trace.graph.channels, *trace.graph.bundles)]
    chosen = np.flatnonzero(trace.per_call(lambda site: site.call in wanted, bool))
    for site, rows in groups(trace.calls.site[chosen]):
        calls = chosen[rows]
        for route in trace.routes_of(trace.sites[site]):
            parts[route].append(calls)
    return [np.sort(joined(calls)) if calls else _NO_CALLS for calls in parts]


def match(trace: Trace, limits: Limits) -> Messages:
    for calls in (WRITES, READS):
        widths = [len(trace.routes_of(site)) * (site.call in calls) for site in trace.sites]
        limits.check("messages", int(np.array(widths, np.int64)[trace.calls.site].sum()))
    outcome = trace.calls.outcome
    moved = (outcome == Outcome.DONE) | (outcome == Outcome.REFUSED)
    writes, reads = [], []
    tried = zip(calls_by_route(trace, WRITES), calls_by_route(trace, READS), strict=True)
    for number, (tried_writes, tried_reads) in enumerate(tried):
        read = tried_reads[moved[tried_reads]]
        if number >= len(trace.graph.channels):
            read = _by_item(trace, read, len(tried_writes))
        written = tried_writes[moved[tried_writes]]
        if len(read) > len(written):
            # A message can arrive before its write has returned.
            written = tried_writes[moved[tried_writes] | (outcome[tried_writes] == Outcome.OPEN)]
        count = max(len(written), len(read))
        writes.append(_padded(written, count))
        reads.append(_padded(read, count))
    route = np.repeat(np.arange(len(writes)), [len(written) for written in writes])
    write, read = joined(writes), joined(reads)
    link = np.where(route < len(trace.graph.channels), route, NONE)
    declared = route, write, read, read, _sizes(trace, write, read), link
    columns = [joined([*pair]) for pair in zip(declared, _by_index(trace), strict=True)]
    limits.check("messages", len(columns[0]))
    order = np.argsort(columns[0], kind="stable")
    route, write, read, posted, size, link = (column[order] for column in columns)
    bounds = np.searchsorted(route, np.arange(len(writes) + 1))
    return Messages(route, write, read, posted, size, bounds, link)


def _by_index(trace: Trace) -> tuple[Integers, ...]:
    """Return the route, write, read, posted, size and link of the messages on teams."""
    calls, details, first_route = trace.calls, trace.details, len(trace.graph.channels)
    bundle = trace.per_call(lambda site: site.bundle or 0, np.int64)[details.call]
    has_left = ~np.isin(calls.outcome[details.call], (Outcome.FAILED, Outcome.NOTHING))
    moved = ((details.role == SENT) & has_left) | (details.role == RECEIVED)
    rows = np.flatnonzero(moved & ~np.isin(bundle, list(trace.untracked)))
    rows = rows[np.argsort(details.call[rows], kind="stable")]
    call, peer, bundle = details.call[rows], details.peer[rows], bundle[rows]
    sent, own = details.role[rows] == SENT, calls.process[call]
    ends = np.where(sent, own, peer), np.where(sent, peer, own)
    link, _ = numbered(bundle, details.team[rows], *ends, details.tag[rows])
    message, firsts = numbered(link, places_among_equals(link, details.role[rows]))

    write, read, posted = np.full((3, len(firsts)), NONE)
    write[message[sent]], posted[message[~sent]] = call[sent], call[~sent]
    read[message[~sent]] = details.by[rows[~sent]]
    size = np.where(write == NONE, 0, calls.size[write])
    for side in (~sent, sent):
        known = side & (details.size[rows] >= 0)
        size[message[known]] = details.size[rows[known]]
    has_window = np.array([one.kind == TEAM for one in trace.graph.bundles], bool)[bundle[firsts]]
    link = np.where(has_window, first_route + link[firsts], NONE)
    return first_route + bundle[firsts], write, read, posted, size, link


def _by_item(trace: Trace, reads: Integers, sent: int) -> Integers:
    """Return the read that took each of a queue's items. Those of unrecorded items come last."""
    item = trace.calls.preview[reads].view("<i8").reshape(-1, PREVIEW_SIZE // 8)[:, 0]
    known = (item > 0) & (item <= sent)
    taken = np.full(item[known].max(initial=0) if known.all() else sent, NONE)
    taken[item[known] - 1] = reads[known]
    return joined([taken, reads[~known]])


def _padded(calls: Integers, count: int) -> Integers:
    return np.concatenate([calls, np.full(count - len(calls), NONE)])


def _sizes(trace: Trace, write: Integers, read: Integers) -> Integers:
    """A writer knows a message's size best, but a scatter has only the sum of its shares."""
    calls = trace.calls
    width = trace.per_call(lambda site: max(1, len(trace.channels_of(site))), np.int64)
    share = calls.size // width
    written = (write != NONE) & (calls.outcome[write] == Outcome.DONE)
    scatters = trace.per_call(lambda site: site.call == "scatter", bool)
    ask_reader = (read != NONE) & (~written | scatters[write])
    sizes: Integers = np.where(ask_reader, share[read], share[write])
    return sizes
