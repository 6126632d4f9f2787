"""One member of a team: its links to the others, and the swaps of which every call is made.

In a swap, two members each send one message and take one. So a member is never far ahead of
another, and a link needs counts but no credits. Large parts move only once each side has seen the
other's envelope, so no size can deadlock, and nothing large is sent to one who disagrees.

Every message says which call it belongs to:

    number    of the call among the team's (8 bytes)
    key       all that members must agree on, in words, and a zero byte
    head      of the parcel, or for a LARGE one that and its parts' lengths
    place     the caller's file and line, and the length of that (1 byte)

Every call that needs all members begins with the same butterfly, whatever the call is. One who
finds a disagreement there sends a REFUSAL for the rest of it. So all learn of it, and raise the
same error with nothing in flight. A call among neighbours has no such meeting. A disagreement that
involves one is raised by whoever sees it, with the call still committed, which ends the job.
"""

from collections.abc import Callable, Sequence
from typing import Any

from pypilot._base.mismatch import team_mismatch
from pypilot._base.subject import Spec
from pypilot._deadlock.analysis import BEGUN, SENT, Attendance, Counter, Need
from pypilot._format.layout import Part
from pypilot._format.parcels import NOTHING, Parcel, announced, announcement_of
from pypilot._format.raw_bytes import cut, joined, packed_count
from pypilot._protocol.envelopes import AHEAD, KIND_BITS, LARGE, MEETING, RANK_BITS, SMALL, SPLIT
from pypilot._protocol.node import End, Node, Wait
from pypilot._protocol.team.butterfly import Butterfly
from pypilot._protocol.team.signature import Said, Signature, disagreement, heard, is_stray
from pypilot._transport.interface import TEAM_TRAFFIC

REFUSAL = MEETING
# Members do equal work, so the partner is seldom far behind.
_PATIENT_POLLS = 4
_NO_CALL = Signature("", "", "", None)


class Link(End):
    """This member's end of the pair of channels between it and another."""

    def __init__(self, member: "Member", index: int, number: int) -> None:
        rank = member.ranks[index]
        End.__init__(self, number << RANK_BITS | rank, rank)
        self.member = member
        self.index = index
        self.sent = 0
        self.taken = 0
        # The last call in which a message was taken.
        self.heard_in = 0

    def counts(self, is_taking: bool) -> dict[Counter, int]:
        return {(self.channel, SENT): self.sent, self.member.counter: self.member.calls}

    def tally(self) -> tuple[int, int]:
        return self.sent, self.taken + len(self.arrivals)


class Member:
    def __init__(
        self,
        node: Node,
        number: int,
        ranks: Sequence[int],
        subject: Spec,
        name_of: Callable[[int], str],
    ) -> None:
        """`number` is the team's. `subject` and `name_of` name it and ranks in reports."""
        self.node = node
        self.number = number
        self.ranks = ranks
        self.index = ranks.index(node.transport.rank)
        self.size = len(ranks)
        self.butterfly = Butterfly(self.index, self.size)
        self.counter = (number << RANK_BITS, BEGUN)
        self.calls = 0
        # The bytes of data that this member gave to its latest call, for a trace.
        self.given = 0
        # The caller's place, as a message ends with it. It is set before each call.
        self.place = b"\0"
        self.subject = subject
        self.name_of = name_of
        # The number under which the others know their link to this member.
        self._channel = number << RANK_BITS | node.transport.rank
        self._signature = _NO_CALL
        self._opening = b""
        self._refusal = ""
        self._is_moving = False
        self._links: dict[int, Link] = {}
        self._links_ahead: dict[int, Link] = {}
        # These exist from the start, so that a partner that finishes says so.
        self._partners = [self.link_to(step.partner) for step in self.butterfly.steps]
        node.link_makers[number] = self._link_to_rank

    def release(self) -> None:
        """Take the team off the node. No call can be made on it any more."""
        del self.node.link_makers[self.number]
        for link in [*self._links.values(), *self._links_ahead.values()]:
            self.node.remove_end(link)
        self._links, self._links_ahead, self._partners = {}, {}, []

    def name_at(self, index: int) -> str:
        return self.name_of(self.ranks[index])

    def link_to(self, index: int) -> Link:
        link = self._links.get(index)
        if link is None:
            link = self._links[index] = Link(self, index, self.number)
            self.node.add_end(link)
        return link

    def link_ahead_to(self, index: int) -> Link:
        """Return the link for calls that go on in the background."""
        link = self._links_ahead.get(index)
        if link is None:
            link = self._links_ahead[index] = Link(self, index, self.number | AHEAD)
            self.node.add_end(link)
        return link

    def _link_to_rank(self, rank: int) -> Link:
        return self.link_to(self.ranks.index(rank))

    def begin(self, signature: Signature, given: int) -> None:
        """Begin a call, which the others then count on until `end`."""
        self.node.is_committed = True
        self.calls += 1
        self.given = given
        self._signature = signature
        self._opening = joined(packed_count(self.calls), signature.key, b"")

    def end(self) -> None:
        self.node.is_committed = False

    def require_agreement(self) -> None:
        """Follows a butterfly. If anyone disagreed, it ends the call with `FormatMismatch`."""
        if not self._refusal:
            return
        # In a second one, all adopt the first member's words, so the job reports them once.
        for link in self._partners:
            self.swap(link.index, NOTHING)
        refusal, self._refusal = self._refusal, ""
        self.end()
        raise team_mismatch(self.subject.as_subject(), refusal)

    def swap(self, partner: int, parcel: Parcel) -> Parcel | None:
        """Trade parcels with a member. Return None once the call is refused."""
        link = self.link_to(partner)
        self._post(link, parcel)
        if not self._look_for(link):
            self._await_any([link])
        taken = self._take(link, parcel, None)
        self.finish_moving()
        return taken

    def swap_with_all(
        self, partners: list[int], parcels: list[Parcel], buffers: list[Part] | None = None
    ) -> list[Any]:
        """Trade a parcel with each neighbour. One that is listed twice gets its two in order.

        `buffers` has the place for each one's lone large part, if the call has fixed its length.
        """
        if len(partners) == 1 and buffers is None:
            return [self.swap(partners[0], parcels[0])]
        links = [self.link_to(partner) for partner in partners]
        for place, link in enumerate(links):
            self._post(link, parcels[place])
        taken: list[Parcel | None] = [None] * len(links)
        # Each is served as it comes, since its large parts must not wait for an absent member.
        while missing := [link for place, link in enumerate(links) if taken[place] is None]:
            if not self._look_for(missing[0]):
                self._await_any(missing)
            for place, link in enumerate(links):
                if taken[place] is None and link.arrivals:
                    taken[place] = self._take(
                        link, parcels[place], buffers[place] if buffers else None
                    )
        self.finish_moving()
        return taken

    def meet(self) -> None:
        """Go through the butterfly with nothing to say."""
        for link in self._partners:
            self.swap(link.index, NOTHING)
        self.require_agreement()

    def fold(self, total: Any, combiner: Any) -> Any:
        """Go through the butterfly, and return the combination of all members' totals."""
        for step in self.butterfly.steps:
            parcel = self.swap(step.partner, combiner.pack(total) if step.gives else NOTHING)
            if parcel is None or not step.takes:
                continue
            theirs = combiner.unpack(parcel)
            if step.is_outcome:
                total = theirs
            elif step.partner < self.index:
                total = combiner.combine(theirs, total)
            else:
                total = combiner.combine(total, theirs)
        self.require_agreement()
        return total

    # These three move bare bytes, between members that have met and know all the lengths.

    def start_sending(self, parts: Sequence[Part], index: int) -> None:
        self._start(self.node.transport.send_bulk, parts, index)

    def start_receiving(self, buffers: Sequence[Part], index: int) -> None:
        self._start(self.node.transport.receive_bulk, buffers, index)

    def finish_moving(self) -> None:
        if self._is_moving:
            self._is_moving = False
            self.node.complete()

    def _start(self, transfer: Callable[..., Any], parts: Sequence[Part], index: int) -> None:
        if filled := [part for part in parts if len(part)]:
            self.node.set_moving(transfer(filled, self.ranks[index], TEAM_TRAFFIC))
            self._is_moving = True

    def _post(self, link: Link, parcel: Parcel) -> None:
        kind, head = SMALL, parcel[0]
        if self._refusal:
            kind, head = REFUSAL, self._refusal.encode(errors="replace")
        elif parcel[1]:
            kind, head = LARGE, announcement_of(parcel)
        content = joined(self._opening, head, self.place)
        self.node.must_deliver = True
        self.node.mailbox.send(link.peer, self._channel << KIND_BITS | kind, content)
        link.sent += 1

    def _take(self, link: Link, posted: Parcel, buffer: Part) -> Parcel | None:
        """Take the link's first message, and start the large parts of the swap on their way."""
        kind, content = link.arrivals.pop(0)
        link.taken += 1
        link.heard_in = self.calls
        agrees = content.startswith(self._opening)
        if kind == REFUSAL or not agrees or self._refusal:
            self._refuse(link, kind, content)
            return None
        head = cut(content, len(self._opening), len(content) - content[-1] - 1)
        taken: Parcel = head, ()
        if kind == LARGE:
            taken = announced(head) if buffer is None else (b"", [buffer])
            self.start_receiving(taken[1], link.index)
        if posted[1]:
            self.start_sending(posted[1], link.index)
        return taken

    def _refuse(self, link: Link, kind: int, content: bytes) -> None:
        theirs = heard(content)
        if theirs.number != self.calls or is_stray(theirs, self._said()):
            self._refuse_at_once(link, theirs)
        if kind != REFUSAL:
            self._refusal = self._refusal or self._disagreement(link, theirs)
        elif link.index < self.index or not self._refusal:
            self._refusal = theirs.head.decode()

    def _said(self) -> Said:
        return heard(self._opening + self.place)

    def _disagreement(self, link: Link, theirs: Said) -> str:
        return self.disagreement(link.index, self._said(), theirs)

    def disagreement(self, index: int, mine: Said, theirs: Said) -> str:
        sides = [(self.name_at(self.index), mine), (self.name_at(index), theirs)]
        return disagreement(self.subject, sides[::-1] if index < self.index else sides)

    def _look_for(self, link: Link) -> bool:
        """Poll for some microseconds, which reacts sooner than a wait."""
        node = self.node
        polls = _PATIENT_POLLS
        while not link.arrivals:
            if not node.receive_soon() and (polls := polls - 1) == 0:
                return False
        return True

    def _await_any(self, links: list[Link]) -> None:
        """Wait for a message on one of the links. The call needs one from each."""
        signature = self._signature
        attendance = Attendance(self.counter, self.calls, self.ranks, signature.neighbours is None)
        site = (signature.name, self.subject, signature.terms)
        self.node.wait(
            lambda: self._has_news(links),
            Wait(site, lambda: self._needs(links), attendance=attendance),
        )

    def _has_news(self, links: list[Link]) -> bool:
        for link in links:
            if link.arrivals:
                return True
        # One who makes another kind of call may be waiting on a link that this call never reads.
        for link in self._links.values():
            if link.arrivals and not link.arrivals[0][1].startswith(self._opening):
                theirs = heard(link.arrivals[0][1])
                if is_stray(theirs, self._said()):
                    self._refuse_at_once(link, theirs)
        # Or it may have begun, in place of this call, one that does not wait.
        for link in links:
            ahead = self.node.ends.get(link.channel | AHEAD << RANK_BITS)
            for _, content in ahead.arrivals if ahead else ():
                if content.startswith(self._opening[:8]):
                    self._refuse_at_once(link, heard(content))
        return False

    def _refuse_at_once(self, link: Link, theirs: Said) -> None:
        raise team_mismatch(self.subject.as_subject(), self._disagreement(link, theirs))

    def _needs(self, links: list[Link]) -> list[Need]:
        needs = self.node.needs_of_news([link.peer for link in links])
        if self._signature.neighbours is None:
            # So a deadlock with a later partner is found while an earlier one is merely slow.
            later = [link for link in self._partners if link.heard_in < self.calls]
            need = Need(0, self.counter, self.calls, if_counted=self.number >= SPLIT)
            needs += [need._replace(peer=link.peer) for link in later if not link.arrivals]
        return needs
