"""Finds what each call waited for.

A call waits from its start until the peer's call that lets it go on has started: its cause. The
rest of its time is spent moving data. A call that timed out, never returned or met a full channel
waited throughout.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pypilot._base.subject import COMMUNICATOR
from pypilot._format.layout import SMALL_LIMIT
from pypilot._protocol.envelopes import MEETING_SIZE, WINDOW
from pypilot._trace.analyse.messages import Messages, calls_by_route
from pypilot._trace.analyse.teams import Rounds
from pypilot._trace.format import (
    ANYONE,
    EARLY_WRITES,
    END_WRITE,
    EXPECTED,
    READS,
    SELECTS,
    Outcome,
)
from pypilot._trace.read.model import NONE, Flags, Integers, Trace, groups, joined

# Room is handed back in batches, so a writer can be held with fewer than a window unread.
_MAYBE_FULL = WINDOW // 2

Pairs = tuple[Integers, Integers]  # calls, and peers' calls that they may have waited for


@dataclass
class Waiting:
    """Columns with a row for each call."""

    cause: Integers  # the peer's call that this one was held up by, or NONE
    time: Integers


def find_waiting(trace: Trace, messages: Messages, rounds: Rounds) -> Waiting:
    calls = trace.calls
    since = _trying_since(trace)
    unread = _unread_before(trace, messages)
    ending = _ends_of_writes(trace, messages)
    pairs = [
        (messages.read, messages.write),
        (ending, _holders_of_writes(trace, messages, unread)),
        (rounds.waiter, rounds.awaited),
        *_full_queues(trace, messages),
        _selections(trace, messages),
        _probes(trace, messages),
        _closures(trace),
    ]
    cause = _last_to_come(trace, since, pairs)
    rim, hub = _meetings(trace, messages)
    if len(rim):
        cause = _last_to_come(trace, since, [*pairs, (rim, cause[hub])])

    throughout = (calls.outcome == Outcome.OPEN) | (calls.outcome == Outcome.NOTHING)
    cause[throughout] = NONE
    met_reader = cause[ending] != NONE
    throughout[ending[(unread >= WINDOW) | ((unread >= _MAYBE_FULL) & met_reader)]] = True
    until = np.where(cause == NONE, calls.start, np.maximum(calls.start, calls.start[cause]))
    time = np.where(throughout, calls.end, until) - calls.start
    time[trace.per_call(lambda site: site.is_poll, bool)] = 0
    return Waiting(cause, time)


def _last_to_come(trace: Trace, since: Integers, pairs: list[Pairs]) -> Integers:
    """Return, for each call, the last of its peers' calls to start while it was waiting."""
    calls = trace.calls
    waiter, peer = (np.concatenate(column) for column in zip(*pairs, strict=True))
    arrival = calls.start[peer]
    held = (waiter != NONE) & (peer != NONE) & (waiter != peer)
    held &= (arrival > since[waiter]) & (arrival <= calls.end[waiter])
    waiter, peer, arrival = waiter[held], peer[held], arrival[held]
    last_arrival = np.zeros(len(calls), np.int64)
    np.maximum.at(last_arrival, waiter, arrival)
    decisive = arrival == last_arrival[waiter]
    cause = np.full(len(calls), NONE)
    cause[waiter[decisive]] = peer[decisive]
    return cause


def _meetings(trace: Trace, messages: Messages) -> Pairs:
    """Pair the rim's calls in a large broadcast or reduce with the hub's, whose wait they share."""
    write, read = messages.write, messages.read
    large = (messages.size >= MEETING_SIZE) | trace.manifest.synchronous
    large &= (write != NONE) & (read != NONE)
    meets = trace.per_call(lambda site: site.call in ("broadcast", "reduce"), bool)
    outward, inward = large & meets[write], large & meets[read]
    return joined([read[outward], write[inward]]), joined([write[outward], read[inward]])


def _trying_since(trace: Trace) -> Integers:
    """Return each call's start, or that of the first of the fruitless tries just before it."""
    calls = trace.calls
    retry = np.zeros(len(calls), bool)
    retry[1:] = (calls.outcome[:-1] == Outcome.NOTHING) & (calls.process[1:] == calls.process[:-1])
    first_try = np.maximum.accumulate(np.where(retry, 0, np.arange(len(calls))))
    # One try that finds nothing and then a plain read is not a loop that waits.
    looks = trace.per_call(lambda site: site.call in SELECTS or site.is_poll, bool)
    repeats = looks | (calls.site == calls.site[first_try])
    return np.where(repeats, calls.start[first_try], calls.start)


def _unread_before(trace: Trace, messages: Messages) -> Integers:
    """Return, for each small message, how many were unread on its channel as its write began."""
    unread = np.zeros(len(messages), np.int64)
    for rows, write, read in _busy_channels(trace, messages):
        taken = np.searchsorted(trace.calls.start[read], trace.calls.start[write])
        unread[rows] = np.arange(len(write)) - taken
    unread[_is_large(trace, messages) | (messages.write == NONE)] = 0
    return unread


def _ends_of_writes(trace: Trace, messages: Messages) -> Integers:
    """Return, for each message, the call that completes its write."""
    is_early = trace.per_call(lambda site: site.call in EARLY_WRITES, bool)
    completer = np.append(trace.completers(), NONE)[messages.write]
    ending = np.where(completer == NONE, messages.write, completer)
    for route, ends in enumerate(calls_by_route(trace, frozenset({END_WRITE}))):
        if len(ends):
            write = ending[messages.on(route)]
            following = np.append(ends, NONE)[np.searchsorted(ends, write)]
            np.copyto(
                write, following, where=(write != NONE) & is_early[write] & (following != NONE)
            )
    return ending


def _full_queues(trace: Trace, messages: Messages) -> Iterator[Pairs]:
    """Pair each send to a queue with the read that made room for it."""
    for route, bundle in enumerate(trace.graph.bundles, len(trace.graph.channels)):
        if capacity := bundle.capacity:
            yield (
                messages.write[messages.on(route)][capacity:],
                messages.read[messages.on(route)][:-capacity],
            )


def _holders_of_writes(trace: Trace, messages: Messages, unread: Integers) -> Integers:
    """Return for a large message its read, and for one to a full channel what made room."""
    calls = trace.calls
    peer = np.where(_is_large(trace, messages) | _may_wait(trace, messages), messages.posted, NONE)
    for rows, write, read in _busy_channels(trace, messages):
        last_read = np.searchsorted(calls.start[read], calls.end[write], side="right") - 1
        peer[rows] = np.where(
            unread[rows] >= _MAYBE_FULL, np.append(read, NONE)[last_read], peer[rows]
        )
    return peer


def _is_large(trace: Trace, messages: Messages) -> Flags:
    has_window: Flags = messages.link != NONE
    return ((messages.size > SMALL_LIMIT) | trace.manifest.synchronous) & has_window


def _may_wait(trace: Trace, messages: Messages) -> Flags:
    """Return which messages are a communicator's. MPI may hold any send until it is received."""
    kinds = [""] * len(trace.graph.channels) + [bundle.kind for bundle in trace.graph.bundles]
    may_wait: Flags = np.array([kind == COMMUNICATOR for kind in kinds], bool)[messages.route]
    return may_wait


def _busy_channels(trace: Trace, messages: Messages) -> Iterator[tuple[slice, Integers, Integers]]:
    """Yield the rows, writes and reads of each channel or link that may have been full."""
    links, firsts, counts = np.unique(messages.link, return_index=True, return_counts=True)
    for link in np.flatnonzero((counts > WINDOW) & (links != NONE)).tolist():
        rows = slice(int(firsts[link]), int(firsts[link] + counts[link]))
        read = messages.read[rows]
        yield rows, messages.write[rows], read[read != NONE]


def _selections(trace: Trace, messages: Messages) -> Pairs:
    """Pair each select or poll that succeeded with the write of the message that it saw."""
    calls = trace.calls
    found = np.flatnonzero(
        trace.per_call(lambda site: site.call in SELECTS, bool) & (calls.outcome >= 0)
    )
    channel_seen = np.full(len(found), NONE)
    for site, rows in groups(calls.site[found]):
        if channels := trace.channels_of(trace.sites[site]):
            channel_seen[rows] = np.array(channels)[calls.outcome[found[rows]]]
    peer = np.full(len(found), NONE)
    for channel, rows in groups(channel_seen):
        if channel != NONE:
            read = messages.read[messages.on(channel)]
            write = np.append(messages.write[messages.on(channel)], NONE)
            peer[rows] = write[np.searchsorted(read[read != NONE], found[rows])]
    return found, peer


def _probes(trace: Trace, messages: Messages) -> Pairs:
    """Pair each call on a team that only saw a message with the send of the next one taken."""
    calls, details = trace.calls, trace.details
    looks = (details.role == EXPECTED) & (calls.outcome[details.call] == Outcome.DONE)
    looks &= ~np.isin(details.call, messages.posted)
    probe, source = details.call[looks], details.peer[looks]
    taken = np.flatnonzero((messages.posted != NONE) & (messages.write != NONE))
    if not len(probe) or not len(taken):
        return probe[:0], probe[:0]
    taken = taken[np.argsort(messages.posted[taken])]
    following = taken[np.searchsorted(messages.posted[taken], probe).clip(max=len(taken) - 1)]
    posted, write = messages.posted[following], messages.write[following]
    bundle = trace.per_call(lambda site: site.bundle or 0, np.int64)[probe]
    fits = (posted > probe) & (calls.process[posted] == calls.process[probe])
    fits &= messages.route[following] == len(trace.graph.channels) + bundle
    fits &= (source == ANYONE) | (source == calls.process[write])
    return probe[fits], write[fits]


def _closures(trace: Trace) -> Pairs:
    """Pair each call that met the end of its channels with their closing."""
    closes = calls_by_route(trace, frozenset({"close"}))
    pairs = [
        (call, closes[route][0])
        for call in np.flatnonzero(trace.calls.outcome == Outcome.CLOSED).tolist()
        if trace.site_of(call).call in READS | SELECTS
        for route in trace.routes_of(trace.site_of(call))
        if len(closes[route])
    ]
    waiter, peer = np.array(pairs, np.int64).reshape(-1, 2).T
    return waiter, peer
