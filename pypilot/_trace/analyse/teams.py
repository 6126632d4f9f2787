"""Joins the calls of a team's members. Each member's n-th call on a team is part of one round."""

from dataclasses import dataclass

import numpy as np

from pypilot._trace.format import TEAM, Outcome
from pypilot._trace.read.model import NONE, Integers, Trace, groups, joined


@dataclass
class Rounds:
    of_call: Integers  # each call's round, numbered through all teams, or NONE
    # Pairs of a call and another in its round, before whose start it cannot return.
    waiter: Integers
    awaited: Integers
    calls: dict[int, dict[int, Integers]]  # by team and by process: the calls that took part

    def count(self, team: int, process: int) -> int:
        return len(self.calls.get(team, {}).get(process, ()))


def find_rounds(trace: Trace) -> Rounds:
    calls = trace.calls
    team_of = trace.per_call(
        lambda site: site.bundle if trace.kind_of(site) == TEAM else NONE, np.int64
    )
    chosen = np.flatnonzero((team_of != NONE) & (calls.outcome != Outcome.FAILED))
    of_call = np.full(len(calls), NONE)
    waiters, awaited, by_team = [], [], {}
    first_round = 0
    for team, rows in groups(team_of[chosen]):
        own = chosen[rows]
        by_member = by_team[team] = {p: own[mine] for p, mine in groups(calls.process[own])}
        for mine in by_member.values():
            of_call[mine] = np.arange(len(mine))
        in_order = own[np.lexsort((calls.start[own], of_call[own]))]
        last_to_come = in_order[np.cumsum(np.bincount(of_call[own])) - 1]
        for site, places in groups(calls.site[own]):
            made, neighbours = own[places], trace.sites[site].neighbours
            nth = of_call[made]
            partners = [by_member[peer] for peer in neighbours or () if peer in by_member]
            for theirs in [last_to_come] if neighbours is None else partners:
                waiters.append(made[nth < len(theirs)])
                awaited.append(theirs[nth[nth < len(theirs)]])
        of_call[own] += first_round
        first_round += len(last_to_come)
    return Rounds(of_call, joined(waiters), joined(awaited), by_team)
