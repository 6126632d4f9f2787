"""Joins the calls of a team's members. Each member's n-th collective call is part of one round."""

from dataclasses import dataclass

import numpy as np

from pypilot._base.subject import TEAM
from pypilot._trace.format import JOINED, Outcome
from pypilot._trace.read.model import (
    NONE,
    Flags,
    Integers,
    Trace,
    groups,
    joined,
    numbered,
    places_among_equals,
)


@dataclass
class Rounds:
    of_call: Integers  # each call's round, numbered through all teams, or NONE
    # Pairs of a call, and one in its round for whose start it may have waited.
    waiter: Integers
    awaited: Integers
    # Whether it could not have returned before that start. One of MPI's collectives often can.
    is_bound: Flags


def find_rounds(trace: Trace) -> Rounds:
    calls, details = trace.calls, trace.details
    bundle = trace.per_call(lambda site: site.bundle if site.is_collective else NONE, np.int64)
    chosen = np.flatnonzero((bundle != NONE) & (calls.outcome != Outcome.FAILED))
    team = np.zeros(len(calls), np.int64)
    team[details.call[details.role == JOINED]] = details.team[details.role == JOINED]
    teams, _ = numbered(bundle[chosen], team[chosen])
    rounds, _ = numbered(teams, places_among_equals(teams, calls.process[chosen]))
    of_call = np.full(len(calls), NONE)
    of_call[chosen] = rounds

    is_early = trace.per_call(lambda site: site.is_early, bool)
    waiter = np.where(is_early, trace.completers(), np.arange(len(calls)))
    is_bound = trace.per_call(lambda site: trace.kind_of(site) == TEAM, bool)
    for_all = trace.per_call(lambda site: site.neighbours is None, bool)[chosen]
    made = chosen[for_all]
    until = np.where(is_bound[made], np.iinfo(np.int64).max, calls.end[waiter[made]])
    pairs = [(made, _last_to_come(trace, chosen, of_call, made, until))]
    pairs += _neighbours(trace, chosen, of_call, chosen[~for_all])
    made, awaited = (joined(list(column)) for column in zip(*pairs, strict=True))
    waits = waiter[made] != NONE
    return Rounds(of_call, waiter[made[waits]], awaited[waits], is_bound[made[waits]])


def _last_to_come(
    trace: Trace, chosen: Integers, of_call: Integers, made: Integers, until: Integers
) -> Integers:
    """Return, for each of the calls `made`, the last in its round to start by its time `until`."""
    start = trace.calls.start
    times = np.sort(start[chosen])

    def keys(calls: Integers, moments: Integers) -> Integers:
        return of_call[calls] * (len(times) + 1) + np.searchsorted(times, moments, side="right")

    arrivals = keys(chosen, start[chosen])
    order = np.argsort(arrivals)
    limits = keys(made, np.maximum(until, start[made]))
    return chosen[order[np.searchsorted(arrivals[order], limits, side="right") - 1]]


def _neighbours(
    trace: Trace, chosen: Integers, of_call: Integers, made: Integers
) -> list[tuple[Integers, Integers]]:
    """Pair each of the calls `made` with its neighbours' calls in the same round."""
    keys = of_call[chosen] * len(trace.lanes) + trace.calls.process[chosen]
    order = np.argsort(keys)
    keys, pairs = np.append(keys[order], NONE), []
    for site, rows in groups(trace.calls.site[made]):
        for peer in trace.sites[site].neighbours or ():
            wanted = of_call[made[rows]] * len(trace.lanes) + peer
            at = np.searchsorted(keys[:-1], wanted)
            has_come = keys[at] == wanted
            pairs.append((made[rows[has_come]], chosen[order[at[has_come]]]))
    return pairs
