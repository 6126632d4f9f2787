"""Pairs writes with reads. A channel keeps order, so its n-th write meets its n-th read."""

from dataclasses import dataclass

import numpy as np

from pypilot._trace.format import READS, WRITES, Outcome
from pypilot._trace.read.model import NONE, Integers, Trace, groups, joined


@dataclass
class Messages:
    """Columns with a row for each message, ordered by channel and then as they were written."""

    channel: Integers
    write: Integers  # a call, or NONE if the writer's trace stops before it
    read: Integers  # a call, or NONE if it was not read
    size: Integers
    bounds: Integers  # channel c has the rows from bounds[c] to before bounds[c + 1]

    def __len__(self) -> int:
        return len(self.channel)

    def on(self, channel: int) -> slice:
        return slice(int(self.bounds[channel]), int(self.bounds[channel + 1]))


def calls_by_channel(trace: Trace, wanted: frozenset[str]) -> list[Integers]:
    """Return the calls of the wanted kinds on each channel, in order. A hub's call is on all."""
    parts: list[list[Integers]] = [[] for _ in trace.graph.channels]
    chosen = np.flatnonzero(trace.per_call(lambda site: site.call in wanted, bool))
    for site, rows in groups(trace.calls.site[chosen]):
        calls = chosen[rows]
        for channel in trace.channels_of(trace.sites[site]):
            parts[channel].append(calls)
    return [np.sort(joined(calls)) for calls in parts]


def match(trace: Trace) -> Messages:
    outcome = trace.calls.outcome
    moved = (outcome == Outcome.DONE) | (outcome == Outcome.REFUSED)
    writes, reads = [], []
    for tried_writes, tried_reads in zip(
        calls_by_channel(trace, WRITES), calls_by_channel(trace, READS), strict=True
    ):
        read = tried_reads[moved[tried_reads]]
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
        channel=np.repeat(np.arange(len(counts)), counts),
        write=write,
        read=read,
        size=_sizes(trace, write, read),
        bounds=np.concatenate([[0], np.cumsum(counts)]),
    )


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
