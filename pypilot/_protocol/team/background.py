"""A team's calls that go on while the program computes.

A task is a series of rounds, in each of which it swaps a parcel with some members. It takes its
next round as envelopes are sorted, so in any call and on the helper thread. Tasks have links of
their own, on which their messages may be in any order, since each bears its call's number.

Large parts travel in envelopes too, as LARGE pieces before the message that announces them. So what
a task does depends only on the order of arrivals, which a replay repeats.

An exception in a round, as for a disagreement, leaves the call committed, which ends the job.
"""

from collections.abc import Generator
from typing import Any

from pypilot._base.mismatch import team_mismatch
from pypilot._base.subject import Spec
from pypilot._deadlock.analysis import Attendance
from pypilot._format.combiners import Combiner
from pypilot._format.parcels import NOTHING, Parcel, announced, announcement_of, copied
from pypilot._format.raw_bytes import cut, joined, packed_count
from pypilot._protocol.envelopes import AHEAD, KIND_BITS, LARGE, RANK_BITS, SMALL
from pypilot._protocol.node import CallSite, Wait
from pypilot._protocol.team.member import Link, Member
from pypilot._protocol.team.signature import Signature, heard

# It yields the partners and a parcel for each, and is sent theirs.
Rounds = Generator[tuple[list[int], list[Parcel]], list[Parcel], Any]
# The name of the call that began an operation, its terms, its team, and its place.
Origin = tuple[str, str, Spec, bytes]

_PIECE_BYTES = 60 * 1024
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
    def __init__(self, member: Member, signature: Signature, rounds: Rounds, size: int) -> None:
        member.begin(signature, size)
        self.value = None
        self._member = member
        self._signature = signature
        self._rounds: Rounds | None = rounds
        self._number = member.calls
        self._key = member.number | AHEAD, packed_count(member.calls)
        self._opening = joined(self._key[1], signature.key, b"")
        self._place = member.place
        self._channel = self._key[0] << RANK_BITS | member.ranks[member.index]
        self._links: list[Link] = []
        self._taken: list[Any] = []
        member.node.tasks[self._key] = self
        self._next_round(None)
        self.advance()
        member.end()

    def is_done(self) -> bool:
        return self._rounds is None

    def awaited(self) -> list[int]:
        return [link.peer for link, got in zip(self._links, self._taken, strict=False) if not got]

    def wait(self, origin: Origin) -> None:
        member, polls = self._member, _PATIENT_POLLS
        node = member.node
        while self._rounds is not None and polls:
            polls -= not node.receive_soon()
        if self._rounds is not None:
            self._wait_long(site_of(origin))

    def _wait_long(self, site: CallSite) -> None:
        member, needs_all = self._member, self._signature.neighbours is None
        node = member.node
        attendance = Attendance(member.counter, self._number, member.ranks, needs_all)
        node.wait(
            self.is_done,
            Wait(site, lambda: node.needs_of_news(self.awaited()), attendance=attendance),
        )

    def advance(self) -> None:
        node = self._member.node
        was_committed, node.is_committed = node.is_committed, True
        while self._rounds is not None and self._take_all():
            self._next_round(self._taken)
        node.is_committed = was_committed

    def _take_all(self) -> bool:
        is_whole = True
        for place, link in enumerate(self._links):
            if self._taken[place] is None:
                self._taken[place] = parcel = self._take(link)
                is_whole &= parcel is not None
        return is_whole

    def _next_round(self, taken: Any) -> None:
        assert self._rounds is not None
        try:
            partners, parcels = self._rounds.send(taken)
        except StopIteration as end:
            self.value, self._rounds, self._links = end.value, None, []
            del self._member.node.tasks[self._key]
            return
        self._links, self._taken = [], []
        for place, partner in enumerate(partners):
            link = self._member.link_ahead_to(partner)
            self._post(link, parcels[place])
            self._links.append(link)
            self._taken.append(None)

    def _post(self, link: Link, parcel: Parcel) -> None:
        for part in parcel[1]:
            view = memoryview(part)
            for start in range(0, len(view), _PIECE_BYTES):
                piece = view[start : start + _PIECE_BYTES]
                self._send(link, LARGE, b"".join((self._key[1], piece, b"\0")))
        head = announcement_of(parcel) if parcel[1] else parcel[0]
        self._send(link, SMALL, joined(self._opening, head, self._place))

    def _send(self, link: Link, kind: int, content: bytes) -> None:
        node = self._member.node
        node.must_deliver = True
        node.mailbox.send(link.peer, self._channel << KIND_BITS | kind, content)
        link.sent += 1

    def _take(self, link: Link) -> Parcel | None:
        """Return the link's next parcel for this call, or None if not all of it has come."""
        arrivals, number = link.arrivals, self._key[1]
        first = -1
        for last, (kind, content) in enumerate(arrivals):
            if content.startswith(number):
                first = last if first < 0 else first
                if kind == SMALL:
                    break
        else:
            return None
        if not content.startswith(self._opening):
            member, mine = self._member, heard(self._opening + self._place)
            words = member.disagreement(link.index, mine, heard(content))
            raise team_mismatch(member.subject.as_subject(), words)
        head = cut(content, len(self._opening), len(content) - content[-1] - 1)
        parcel = (head, ()) if first == last else _assembled(head, arrivals[first:last])
        link.taken += last + 1 - first
        del arrivals[first : last + 1]
        return parcel


def _assembled(announcement: bytes, pieces: list[tuple[int, bytes]]) -> Parcel:
    parcel, contents = announced(announcement), iter(pieces)
    for part in parcel[1]:
        view = memoryview(part)
        for start in range(0, len(view), _PIECE_BYTES):
            view[start : start + _PIECE_BYTES] = memoryview(next(contents)[1])[8:-1]
    return parcel


def barrier(member: Member) -> Rounds:
    for step in member.butterfly.steps:
        yield [step.partner], [NOTHING]


def allreduce(member: Member, total: Any, combiner: Combiner) -> Rounds:
    """Combine in the order of `Member.fold`, and so to the same bits. `total` is lifted."""
    if type(total) is not float and type(total) is not int:
        # The program may change its value from now on.
        total = combiner.unpack(copied(combiner.pack(total)))
    # A function might answer each member differently, so then all adopt the first one's result.
    for combines in [True] if combiner.is_repeatable else [True, False]:
        for step in member.butterfly.steps:
            is_lower = member.index < step.partner
            gives = step.gives and (combines or is_lower)
            parcels = yield [step.partner], [combiner.pack(total) if gives else NOTHING]
            if not step.takes or (is_lower and not combines):
                continue
            theirs = combiner.unpack(parcels[0])
            if step.is_outcome or not combines:
                total = theirs
            else:
                total = combiner.combine(*((total, theirs) if is_lower else (theirs, total)))
    return total
