"""A team's calls that go on while the program computes.

A task is a series of rounds, in each of which it swaps a parcel with some members. It takes its
next round as envelopes are sorted, so in any call and on the helper thread. Tasks have links of
their own, on which their messages may be in any order, since each bears its call's number.

Large parts are offered before the message that announces them, and the receiver fetches them whole
as it takes that. So what a task does depends only on the order of arrivals, which a replay repeats.

An exception in a round, as for a disagreement, leaves the call committed, which ends the job.
"""

from collections.abc import Generator
from typing import Any

from pypilot._base.mismatch import team_mismatch
from pypilot._base.subject import Spec
from pypilot._deadlock.analysis import Attendance
from pypilot._format.combiners import Combiner
from pypilot._format.parcels import NOTHING, Parcel, announced, announcement_of, copied
from pypilot._format.raw_bytes import count_in, cut, joined, packed_count
from pypilot._protocol.envelopes import AHEAD, KIND_BITS, LARGE, RANK_BITS, SMALL
from pypilot._protocol.node import CallSite, Node, Wait
from pypilot._protocol.team.member import Link, Member
from pypilot._protocol.team.signature import Signature, heard
from pypilot._transport.interface import Transfer

# It yields the partners and a parcel for each, and is sent theirs.
Rounds = Generator[tuple[list[int], list[Parcel]], list[Parcel], Any]
# The name of the call that began an operation, its terms, its team, and its place.
Origin = tuple[str, str, Spec, bytes]

_UNCHANGING = (float, int, bool, bytes)
# A fetch that takes longer has a stopped peer, and is waited for asleep.
_STALLED_AFTER = 2.0
_PATIENT_POLLS = 4


class Operation:
    """What has begun, and needs no more of the program than to be waited for."""

    def __init__(self) -> None:
        self.value: Any = None

    def is_done(self) -> bool:
        return True

    def wait(self, origin: Origin) -> None:
        """Wait until it is done, and its data has moved."""


def site_of(origin: Origin) -> CallSite:
    return f"{origin[0]}({origin[1]}).result", origin[2], ""


class Task(Operation):
    def __init__(self) -> None:
        self.value = None
        self._is_done = False
        # The links on which the present round still lacks a message.
        self._missing: list[Link] = []
        # Of large parts that were sent in the present round.
        self._transfers: list[Transfer] = []

    def start(self, member: Member, signature: Signature) -> None:
        self._member = member
        self._signature = signature
        self._number = member.calls
        self._key = member.number | AHEAD, packed_count(member.calls)
        self._opening = joined(self._key[1], signature.key, b"")
        self._place = member.place
        self._channel = self._key[0] << RANK_BITS | member.node.transport.rank
        self._is_done = self._go_on()
        if not self._is_done:
            member.node.tasks[self._key] = self

    def advance(self) -> None:
        node = self._member.node
        was_committed, node.is_committed = node.is_committed, True
        self._is_done = self._go_on()
        if self._is_done:
            del node.tasks[self._key]
        node.is_committed = was_committed

    def _go_on(self) -> bool:
        """Take all the rounds that need no waiting, and return whether the last is over."""
        raise NotImplementedError

    def is_done(self) -> bool:
        return self._is_done

    def awaited(self) -> list[int]:
        return [link.peer for link in self._missing]

    def wait(self, origin: Origin) -> None:
        node, polls = self._member.node, _PATIENT_POLLS
        while not self._is_done and polls:
            polls -= not node.receive_soon()
        if not self._is_done:
            self._wait_long(site_of(origin))

    def _wait_long(self, site: CallSite) -> None:
        member, needs_all = self._member, self._signature.neighbours is None
        node = member.node
        attendance = Attendance(member.counter, self._number, member.ranks, needs_all)
        node.wait(
            self.is_done,
            Wait(site, lambda: node.needs_of_news(self.awaited()), attendance=attendance),
        )

    def _post(self, partner: int, parcel: Parcel) -> Link:
        """Nothing may change the parcel's parts from now on."""
        link, node = self._member.link_ahead_to(partner), self._member.node
        kind, head = SMALL, parcel[0]
        if parcel[1]:
            # Tasks take their messages in any order, so each has a lane of its own.
            lanes = node.transport.bulk_lanes
            lane = lanes - 1 - node.streams.count_offer() % (lanes // 2)
            self._transfers += node.transport.send_bulk(parcel[1], link.peer, lane)
            kind, head = LARGE, packed_count(lane) + announcement_of(parcel)
        content = joined(self._opening, head, self._place)
        node.must_deliver = True
        node.mailbox.send(link.peer, self._channel << KIND_BITS | kind, content)
        link.sent += 1
        return link

    def _take(self, link: Link) -> Parcel | None:
        """Return the link's next parcel for this call, or None if it has not come."""
        for place in range(len(link.arrivals)):
            kind, content = link.arrivals[place]
            if content.startswith(self._key[1]):
                break
        else:
            return None
        if not content.startswith(self._opening):
            member, mine = self._member, heard(self._opening + self._place)
            words = member.disagreement(link.index, mine, heard(content))
            raise team_mismatch(member.subject.as_subject(), words)
        del link.arrivals[place]
        link.taken += 1
        head = cut(content, len(self._opening), len(content) - content[-1] - 1)
        return (head, ()) if kind == SMALL else _fetched(self._member.node, link.peer, head)

    def _end_round(self) -> None:
        """The partners are in this round too, so they will fetch what was sent to them."""
        if self._transfers:
            self._member.node.set_moving(self._transfers)
            self._transfers = []


def _fetched(node: Node, rank: int, head: bytes) -> Parcel:
    transport, parcel = node.transport, announced(head[8:])
    transfers = transport.receive_bulk(parcel[1], rank, count_in(head[:8]))
    stalled_at = transport.now() + _STALLED_AFTER
    transport.wait(lambda: all(it() for it in transfers), None, None, stalled_at.__gt__)
    return parcel


def begin(member: Member, signature: Signature, task: Task, size: int) -> None:
    # This lets go of what earlier tasks have sent.
    member.node.has_moved()
    member.begin(signature, size)
    task.start(member, signature)
    member.end()


class Swaps(Task):
    """Takes the rounds that a generator yields, and copies what it gives."""

    def __init__(self, rounds: Rounds) -> None:
        Task.__init__(self)
        self._rounds = rounds
        self._links: list[Link] = []
        self._taken: Any = None

    def _go_on(self) -> bool:
        while True:
            self._missing = []
            for place, link in enumerate(self._links):
                if self._taken[place] is None:
                    self._taken[place] = self._take(link)
                if self._taken[place] is None:
                    self._missing.append(link)
            if self._missing:
                return False
            self._end_round()
            try:
                partners, parcels = self._rounds.send(self._taken)
            except StopIteration as end:
                self.value = end.value
                return True
            self._links, self._taken = [], [None] * len(partners)
            for place, partner in enumerate(partners):
                self._links.append(self._post(partner, copied(parcels[place])))


class Reduction(Task):
    """Combines in the order of `Member.fold`, and so to the same bits. Or it is a barrier.

    A function might answer each member differently. So a second butterfly follows, in which all
    adopt the first member's result.
    """

    def __init__(self, combiner: Combiner | None, total: Any) -> None:
        Task.__init__(self)
        self._combiner = combiner
        # The program may change its value from now on.
        if combiner is not None and type(total) not in _UNCHANGING:
            total = combiner.unpack(copied(combiner.pack(total)))
        self.value = total
        self._steps_taken = 0

    def _go_on(self) -> bool:
        steps, combiner = self._member.butterfly.steps, self._combiner
        count = len(steps)
        last = count if combiner is None or combiner.is_repeatable else 2 * count
        while self._steps_taken < last:
            step, combines = steps[self._steps_taken % count], self._steps_taken < count
            is_lower = self._member.index < step.partner
            is_result = step.is_outcome or not combines
            if not self._missing:
                parcel = NOTHING
                if combiner is not None and step.gives and (combines or is_lower):
                    parcel = combiner.pack(self.value)
                # The program gets the result, perhaps before the partner has fetched it.
                self._missing.append(
                    self._post(step.partner, copied(parcel) if is_result else parcel)
                )
            taken = self._take(self._missing[0])
            if taken is None:
                return False
            self._missing.pop()
            self._steps_taken += 1
            self._end_round()
            if combiner is None or not step.takes or (is_lower and not combines):
                continue
            theirs = combiner.unpack(taken)
            if is_result:
                self.value = theirs
            elif is_lower:
                self.value = combiner.absorb(self.value, theirs)
            else:
                self.value = combiner.combine(theirs, self.value)
        return True

    def lowered(self, total: Any) -> Any:
        combiner = self._combiner
        assert combiner is not None
        # Nothing else holds the total, so a large one needs no copy.
        return Combiner.lower(combiner, total) if combiner.is_split else combiner.lower(total)
