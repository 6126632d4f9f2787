"""How waiting ranks get one another's snapshots. There is no I/O and no clock here.

Ranks are ordered by a seniority that all can work out alone. A rank that has waited long follows
its needs through junior ranks, and asks each for a snapshot newer than the one it holds. An asked
rank answers once, when it has itself waited long. Every stuck set has a core whose members all
reach one another by their needs, and the most senior of them comes to hold all their snapshots.

At most one question or answer is on its way for each pair, so a busy rank is never flooded,
and while no wait changes nothing is sent.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pypilot._deadlock.analysis import Snapshot, is_unmet, stuck_ranks


class Question(NamedTuple):
    known_version: int


class SnapshotReply(NamedTuple):
    snapshots: tuple[Snapshot, ...]


def seniorities(size: int, channels: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Rank hubs first, so that a rim asks nothing. Shuffle equals, so that a ring asks little."""
    degrees = [0] * size
    for ends in channels:
        for rank in ends:
            degrees[rank] += 1
    return [(degree, rank * 2654435761 % 2**32) for rank, degree in enumerate(degrees)]


class Exchange:
    def __init__(self, rank: int, seniority: Sequence[tuple[int, int]]) -> None:
        self._rank = rank
        self._seniority = seniority
        self._known: dict[int, Snapshot] = {}
        self._newest: dict[int, int] = {}
        self._asked: set[int] = set()
        self._questions: dict[int, Question] = {}
        self._has_news = False
        self.stuck: dict[int, Snapshot] = {}

    def receive(self, sender: int, message: Question | SnapshotReply) -> None:
        self._has_news = True
        if isinstance(message, Question):
            self._questions[sender] = message
            return
        self._asked.discard(sender)
        for snapshot in message.snapshots:
            if snapshot.version > self._newest.get(snapshot.rank, 0):
                self._newest[snapshot.rank] = snapshot.version
                self._known[snapshot.rank] = snapshot

    def forget(self, ranks: Iterable[int]) -> None:
        """Drop the snapshots of ranks that an exception has thrown out of their wait.

        Only newer ones will be accepted in their place.
        """
        for rank in ranks:
            self._known.pop(rank, None)
        self._has_news = True

    def review(self, own: Snapshot) -> list[tuple[int, Question | SnapshotReply]]:
        """Update `stuck`, and return what to send to whom. Call it often during a long wait."""
        if not self._has_news and self._known.get(self._rank) is own:
            return []
        self._has_news = False
        self._known[self._rank] = own
        reached = self._explore()
        view = {rank: self._known[rank] for rank in reached if rank in self._known}
        self.stuck = {rank: view[rank] for rank in stuck_ranks(view)}

        outgoing: list[tuple[int, Question | SnapshotReply]] = []
        for rank in sorted(reached - self._asked - {self._rank}):
            self._asked.add(rank)
            outgoing.append((rank, Question(self._newest.get(rank, 0))))
        for sender, question in list(self._questions.items()):
            if question.known_version < own.version:
                del self._questions[sender]
                # A newcomer gets the whole view, so it crosses a long chain in a few leaps.
                shared = (own,) if question.known_version else tuple(view.values())
                outgoing.append((sender, SnapshotReply(shared)))
        return outgoing

    def _explore(self) -> set[int]:
        """Return this rank and the juniors that could be in a stuck core with it."""
        own_seniority = self._seniority[self._rank]
        reached, followed, to_follow = {self._rank}, {self._rank}, [self._rank]
        while to_follow:
            snapshot = self._known[to_follow.pop()]
            live = [need for need in snapshot.needs if not need.hopeless]
            junior = [need for need in live if self._seniority[need.peer] <= own_seniority]
            if snapshot.any_suffices and len(junior) < len(live):
                continue
            for need in junior:
                reached.add(need.peer)
                if need.peer not in followed and is_unmet(need, self._known):
                    followed.add(need.peer)
                    to_follow.append(need.peer)
        return reached
