"""Messages to a member by its index.

Those of one team, sender, receiver and tag form a stream, which is a channel with the usual ends
and rules. The sender makes its end on first use, and an OPEN envelope has the receiver make the
other, whether or not the receiver has that team yet. The sender closes a stream that is idle and
wholly taken, so a program may use any number of tags.

A message holds the head of a parcel, or its announcement, and then the sender's place.
"""

import marshal
from collections.abc import Callable
from typing import Any

from pypilot._base.quoting import shown
from pypilot._base.words import counted
from pypilot._format.layout import SMALL_LIMIT, Message
from pypilot._format.parcels import Parcel, announced, announcement_of, copied, parts_within
from pypilot._format.raw_bytes import cut, joined
from pypilot._protocol.ends import Inlet, Outlet
from pypilot._protocol.envelopes import KIND_BITS, OPEN, RANK_BITS, SMALL, STREAM
from pypilot._protocol.node import CallSite, Node, Wait
from pypilot._protocol.team.background import Operation, Origin, site_of
from pypilot._protocol.team.member import Member
from pypilot._protocol.team.signature import unpacked_place

Tag = int | str
ANYONE = -1
# What `take` returns for an array that it has put into `out`.
IN_PLACE: Parcel = (b"in place", ())

# So many streams may be opened between two searches for idle ones, beyond those in use.
_SPARE_STREAMS = 64
# How many envelopes a receive sorts as they come, before it begins a wait, which minds the timeout.
_QUICK_LOOKS = 16
_PATIENT_POLLS = 4
_MOST_LISTED = 4


class Source:
    """What has come from one rank, on one team and under one tag."""

    def __init__(self, key: tuple[int, Tag], rank: int, team: str) -> None:
        self.key = key
        self.rank = rank
        self.team = team
        self.inlet: Inlet | None = None
        # Parcels with their places, which come before the inlet's: a member's to itself, and one
        # that did not fit `out`.
        self.held: list[tuple[Parcel, bytes]] = []

    def is_ready(self) -> bool:
        return bool(self.held) or (self.inlet is not None and bool(self.inlet.queue))

    def described(self, sender: str) -> str:
        """Say what is unread. There must be something."""
        ends = [place for _, place in self.held]
        ends += [content for _, content in self.inlet.queue] if self.inlet else []
        return (
            f"{counted(len(ends), 'message')} from {sender} with tag {shown(self.key[1])} on "
            f"{self.team}, sent at {unpacked_place(ends[0])}"
        )


class Sending(Operation):
    def __init__(self, outlet: Outlet, mark: int) -> None:
        self._outlet = outlet
        self._mark = mark

    def is_done(self) -> bool:
        return self._outlet.taken >= self._mark

    def wait(self, origin: Origin) -> None:
        outlet = self._outlet
        while outlet.taken < self._mark and outlet.node.receive_soon():
            pass
        if outlet.taken < self._mark:
            outlet.await_taken(self._mark, site_of(origin))
        outlet.node.complete()


class Streams:
    """All of one rank's streams."""

    def __init__(self, node: Node) -> None:
        self._node = node
        # By team, receiver and tag.
        self._outlets: dict[tuple[int, int, Tag], tuple[Outlet, CallSite]] = {}
        # By team and tag, and then by rank, with the one that was served longest ago first.
        self._sources: dict[tuple[int, Tag], dict[int, Source]] = {}
        self._by_channel: dict[int, Source] = {}
        self._opened = self._offers = 0
        self._first_lane = -1
        self._free_lanes: list[int] = []
        # How many messages each outlet had sent at the last search for idle ones.
        self._sent_before: dict[int, int] = {}
        self._search_at = _SPARE_STREAMS

    def send(self, member: Member, rank: int, tag: Tag, parcel: Parcel) -> None:
        outlet, site = self._outlet_to(member, rank, tag)
        if outlet is None:
            self._keep(member, rank, tag, parcel)
        else:
            outlet.write(self._message(member, parcel), site)

    def begin_send(
        self, member: Member, rank: int, tag: Tag, parcel: Parcel
    ) -> tuple[Operation, Any]:
        """Return the operation, and the terms that a report shows."""
        outlet, site = self._outlet_to(member, rank, tag)
        if outlet is None:
            self._keep(member, rank, tag, parcel)
            return Operation(), site[2]
        mark = outlet.begin(self._message(member, copied(parcel)))
        self._node.is_committed = False
        return Sending(outlet, mark), site[2]

    def _message(self, member: Member, parcel: Parcel) -> Message:
        size = SMALL_LIMIT + 1 if parcel[1] else 0
        is_small = self._node.kind_of_message(size, False) == SMALL
        head = parcel[0] if is_small else announcement_of(parcel)
        return joined(head, member.place, b""), parcel[1], size

    def _keep(self, member: Member, rank: int, tag: Tag, parcel: Parcel) -> None:
        source = self._source((member.number, tag), rank, member.subject)
        source.held.append((copied(parcel), member.place))

    def _outlet_to(self, member: Member, rank: int, tag: Tag) -> tuple[Outlet | None, CallSite]:
        """The member has no outlet to itself."""
        known = self._outlets.get((member.number, rank, tag))
        if known is not None:
            return known
        node, site = self._node, _site("send", member, "to", rank, tag)
        if rank == node.transport.rank:
            return None, site
        if self._first_lane < 0:
            self._first_lane = max([it + 1 for it in node.ends if not it >> RANK_BITS] or [0])
        if len(self._outlets) >= self._search_at:
            self._close_idle()
        node.is_committed = True
        self._opened += 1
        channel = (STREAM | self._opened % STREAM) << RANK_BITS | node.transport.rank
        outlet = Outlet(node, channel, rank)
        free = self._free_lanes
        outlet.lane = free.pop() if free else self._first_lane + len(self._outlets)
        self._outlets[member.number, rank, tag] = outlet, site
        opening = marshal.dumps((member.number, tag, outlet.lane, str(member.subject)), 2)
        node.mailbox.send(rank, channel << KIND_BITS | OPEN, opening)
        node.is_committed = False
        return outlet, site

    def _close_idle(self) -> None:
        node = self._node
        node.receive()
        node.is_committed = True
        before, self._sent_before = self._sent_before, {}
        for key, (outlet, _) in list(self._outlets.items()):
            if outlet.taken == outlet.sent == before.get(outlet.channel):
                outlet.close()
                node.remove_end(outlet)
                self._free_lanes.append(outlet.lane)
                del self._outlets[key]
            else:
                self._sent_before[outlet.channel] = outlet.sent
        self._search_at = len(self._outlets) * 3 // 2 + _SPARE_STREAMS

    def count_offer(self) -> int:
        """Number a task's large message. Those take the highest lanes, and streams the lowest."""
        self._offers += 1
        return self._offers

    def open(self, channel: int, content: bytes) -> Inlet:
        """Make the end of a stream that another rank has opened. Doing so twice does no harm."""
        team, tag, lane, subject = marshal.loads(content)
        rank = channel % (1 << RANK_BITS)
        self._by_channel[channel] = source = self._source((team, tag), rank, subject)
        source.inlet = inlet = Inlet(self._node, channel, rank)
        inlet.lane = lane
        # A loop that never waits would otherwise keep the sender from closing any.
        if len(self._node.owing_credit) >= _SPARE_STREAMS // 2:
            self._node.pay_credits()
        return inlet

    def close(self, inlet: Inlet) -> None:
        source = self._by_channel.pop(inlet.channel)
        source.inlet = None
        self._node.remove_end(inlet)
        self._tidy(source)

    def _source(self, key: tuple[int, Tag], rank: int, team: object) -> Source:
        sources = self._sources.setdefault(key, {})
        if rank not in sources:
            sources[rank] = Source(key, rank, str(team))
        source: Source = sources[rank]
        return source

    def _tidy(self, source: Source) -> None:
        if source.inlet is None and not source.held:
            sources = self._sources[source.key]
            del sources[source.rank]
            if not sources:
                del self._sources[source.key]

    def ready(self, key: tuple[int, Tag], rank: int) -> Source | None:
        """Return where the next message from that rank, or from ANYONE, lies."""
        sources = self._sources.get(key)
        if sources is None:
            return None
        if rank != ANYONE:
            source = sources.get(rank)
            return source if source is not None and source.is_ready() else None
        for source in sources.values():
            if source.is_ready():
                return source
        return None

    def look_for(self, key: tuple[int, Tag], rank: int) -> Source | None:
        """Poll for some microseconds, which reacts sooner than a wait."""
        node, looks, misses = self._node, _QUICK_LOOKS, 0
        # Others may have sent meanwhile, and must have their turn.
        if rank == ANYONE and self.ready(key, rank) is not None:
            node.receive()
        source = self.ready(key, rank)
        while source is None and looks and misses < _PATIENT_POLLS:
            looks -= 1
            if node.receive_soon():
                source = self.ready(key, rank)
            else:
                misses += 1
        return source

    def wait_for(
        self, member: Member, name: str, rank: int, tag: Tag, deadline: float | None
    ) -> Source | None:
        """Return None if the deadline comes first."""
        node, key, own = self._node, (member.number, tag), member.ranks[member.index]

        def senders() -> list[int]:
            return [rank] if rank != ANYONE else [it for it in member.ranks if it != own] or [own]

        wait = Wait(
            _site(name, member, "source", rank, tag),
            lambda: node.needs_of_news(senders()),
            deadline,
            any_suffices=rank == ANYONE and member.size > 2,
            note=lambda: "\n".join(f"has not received {it}" for it in self.unread(member.name_of)),
        )
        node.wait(lambda: self.ready(key, rank), wait)
        return self.ready(key, rank)

    def take(self, source: Source, out: Any) -> tuple[Parcel, bytes]:
        """Return the first parcel, and bytes that end with its place.

        An array may go straight into `out`.
        """
        if source.held:
            taken = source.held.pop(0)
            self._tidy(source)
            return taken
        inlet = source.inlet
        assert inlet is not None
        kind, content = inlet.queue[0]
        head = cut(content, 0, len(content) - content[-1] - 1)
        parcel = (head, ()) if kind == SMALL else announced(head)
        within = None if out is None else parts_within(out, parcel[0], bool(parcel[1]))
        inlet.take_into(parcel[1] if within is None else within)
        return parcel if within is None else IN_PLACE, content

    def put_back(self, source: Source, parcel: Parcel, place: bytes) -> None:
        self._source(source.key, source.rank, source.team).held.insert(0, (parcel, place))

    def send_to_the_back(self, source: Source) -> None:
        """Let the other senders come first next time."""
        sources = self._sources[source.key]
        if len(sources) > 1:
            del sources[source.rank]
            sources[source.rank] = source

    def discard(self) -> None:
        """Take every message that has come, and drop it."""
        for source in [it for by in self._sources.values() for it in by.values()]:
            while source.is_ready():
                self.take(source, None)

    def unread(self, name_of: Callable[[int], str]) -> list[str]:
        """Describe the messages that have come and are not taken."""
        left = [it for by in self._sources.values() for it in by.values() if it.is_ready()]
        lines = [source.described(name_of(source.rank)) for source in left[:_MOST_LISTED]]
        if more := len(left[_MOST_LISTED:]):
            lines.append(f"messages under {counted(more, 'more tag')} or from other senders")
        return lines


def _site(name: str, member: Member, role: str, rank: int, tag: Tag) -> CallSite:
    terms = [] if rank == ANYONE else [f"{role}={member.ranks.index(rank)}"]
    return name, member.subject, ", ".join([*terms, f"tag={tag!r}"] if tag != 0 else terms)
