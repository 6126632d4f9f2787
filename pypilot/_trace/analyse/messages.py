"""Pairs writes with reads.

A channel keeps order, so its n-th write meets its n-th read. A read from a queue says which item it
took.
"""

from dataclasses import dataclass

import numpy as np

from pypilot._trace.format import PREVIEW_SIZE, READS, WRITES, Outcome
from pypilot._trace.read.limits import Limits
from pypilot._trace.read.model import NONE, Integers, Trace, groups, joined

_NO_CALLS = joined([])


@dataclass
class Messages:
    """Columns with a row for each message, ordered by route and then as they were written."""

    route: Integers  # a channel, or the number of channels plus a queue's place among the bundles
    write: Integers  # a call, or NONE if the writer's trace stops before it
    read: Integers  # a call, or NONE if it was not read
    size: Integers
    bounds: Integers  # route r has the rows from bounds[r] to before bounds[r + 1]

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
    for route, (tried_writes, tried_reads) in enumerate(tried):
        read = tried_reads[moved[tried_reads]]
        if route >= len(trace.graph.channels):
            read = _by_item(trace, read, len(tried_writes))
        written = tried_writes[moved[tried_writes]]
        if len(read) > len(written):
            # A message can arrive before its write has returned.
            written = tried_writes[moved[tried_writes] | (outcome[tried_writes] == Outcome.OPEN)]
        count = max(len(written), len(read))
        writes.append(_padded(written, count))
        reads.append(_padded(read, count))
    counts = np.array([len(written) for written in writes], np.int64)
    write, read = joined(writes), joined(reads)
    return Messages(
        route=np.repeat(np.arange(len(counts)), counts),
        write=write,
        read=read,
        size=_sizes(trace, write, read),
        bounds=np.concatenate([[0], np.cumsum(counts)]),
    )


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
