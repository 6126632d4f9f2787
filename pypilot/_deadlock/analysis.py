"""Decides from snapshots which processes can never wake.

Each end of a channel counts what it has done for the other. A process that has waited long
describes itself in a snapshot: the counts that it needs from its peers, and its own counts, which
cannot grow before it wakes. A need is unmet if the peer's snapshot shows a lower count.

Take a set of processes that each cannot wake without an unmet need on a member, or on a finished
process. The first of them to wake would need another to have woken before it. So none ever wakes,
however old the snapshots are and whatever messages are on their way.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pypilot._base.subject import QUEUE, Subject
from pypilot._deadlock.causes import Wait, able_to_go_on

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
    # The peer may have let go of the counter, so a snapshot without it proves nothing.
    if_counted: bool = False


class Call(NamedTuple):
    name: str
    subject: Subject
    format: str | None
    place: str

    @property
    def is_on_queue(self) -> bool:
        return self.subject.kind == QUEUE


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
    # For a report: what has come that the call cannot take.
    note: str = ""


def is_unmet(need: Need, snapshots: Mapping[int, Snapshot]) -> bool:
    if need.hopeless:
        return True
    peer = snapshots.get(need.peer)
    unknown = need.at_least if need.if_counted else 0
    return peer is not None and peer.counts.get(need.counter, unknown) < need.at_least


def stuck_ranks(snapshots: Mapping[int, Snapshot]) -> set[int]:
    """Return the largest stuck set. A rank without a snapshot may be running."""
    waits = waits_of(snapshots)
    return waits.keys() - able_to_go_on(waits).keys()


def waits_of(snapshots: Mapping[int, Snapshot]) -> dict[int, Wait]:
    """Return whom each rank waits for. One whose wait may be over waits for nobody."""
    waits = {}
    for rank, unmet in blocking_needs(snapshots).items():
        snapshot = snapshots[rank]
        needs = [] if snapshot.any_suffices and len(unmet) < len(snapshot.needs) else unmet
        waits[rank] = Wait(
            tuple({need.peer for need in needs if not need.hopeless}),
            tuple({need.peer for need in needs if need.hopeless}),
            snapshot.any_suffices,
            snapshot.call.is_on_queue and snapshot.call.name == "receive",
        )
    return waits


def blocking_needs(stuck: Mapping[int, Snapshot]) -> dict[int, list[Need]]:
    """Return, for each rank of a stuck set, the needs that hold it."""
    return {
        rank: [need for need in snapshot.needs if is_unmet(need, stuck)]
        for rank, snapshot in stuck.items()
    }
