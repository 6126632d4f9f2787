"""Decides from snapshots which processes can never wake.

Each end of a channel counts what it has done for the other. A process that has waited long
describes itself in a snapshot: the counts that it needs from its peers, and its own counts, which
cannot grow before it wakes. A need is unmet if the peer's snapshot shows a lower count.

Take a set of processes that each cannot wake without an unmet need on a member, or on a finished
process. The first of them to wake would need another to have woken before it. So none ever wakes,
however old the snapshots are and whatever messages are on their way.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

# Messages and the close, from the writer. Messages taken, from the reader. Go-aheads, from a hub.
# Calls begun, from a member of a team.
SENT, TAKEN, GO_AHEADS, BEGUN = range(4)

Counter = tuple[int, int]  # a channel's or a team's number, and one of the above


class Need(NamedTuple):
    peer: int
    counter: Counter
    at_least: int
    # The peer finished, and all that it ever sent has arrived without meeting the need.
    hopeless: bool = False


class Call(NamedTuple):
    name: str
    subject: str
    format: str | None
    place: str


class Attendance(NamedTuple):
    """Which of a team's calls a member waits in."""

    counter: Counter
    number: int
    members: Sequence[int]
    # Whether it waits for all the members, or only for its neighbours.
    needs_all: bool


class Snapshot(NamedTuple):
    rank: int
    version: int
    needs: tuple[Need, ...]
    any_suffices: bool
    counts: Mapping[Counter, int]
    call: Call
    attendance: Attendance | None = None


def is_unmet(need: Need, snapshots: Mapping[int, Snapshot]) -> bool:
    if need.hopeless:
        return True
    peer = snapshots.get(need.peer)
    return peer is not None and peer.counts.get(need.counter, 0) < need.at_least


def stuck_ranks(snapshots: Mapping[int, Snapshot]) -> set[int]:
    """Return the largest stuck set. A rank without a snapshot may be running."""
    # How many of its blocking needs a rank can lose and still be stuck.
    spare: dict[int, int] = {}
    blocked_by = defaultdict(list)
    for rank, snapshot in snapshots.items():
        unmet = [need for need in snapshot.needs if is_unmet(need, snapshots)]
        spare[rank] = len(unmet) - (max(len(snapshot.needs), 1) if snapshot.any_suffices else 1)
        for need in unmet:
            if not need.hopeless:
                blocked_by[need.peer].append(rank)

    may_wake = [rank for rank in snapshots if spare[rank] < 0]
    while may_wake:
        for waiter in blocked_by[may_wake.pop()]:
            spare[waiter] -= 1
            if spare[waiter] == -1:
                may_wake.append(waiter)
    return {rank for rank in snapshots if spare[rank] >= 0}


def blocking_needs(stuck: Mapping[int, Snapshot]) -> dict[int, list[Need]]:
    """Return, for each rank of a stuck set, the needs that hold it."""
    return {
        rank: [need for need in snapshot.needs if is_unmet(need, stuck)]
        for rank, snapshot in stuck.items()
    }
