"""The two ends of a channel. Counts and credits change only here.

The reader tells the writer how many messages it has taken, in credits. A SMALL message is sent
once fewer than WINDOW are untaken. A LARGE one is announced, and its write returns when a credit
shows that it is taken and its data has moved. In a MEETING, nothing moves until the hub has
heard from every member and sends the go-ahead. So MPI's buffering never decides who waits.
"""

from collections.abc import Sequence

from pypilot._base.errors import PilotError
from pypilot._deadlock.analysis import GO_AHEADS, SENT, TAKEN, Counter, Need
from pypilot._format.layout import Message, Part, buffers_for
from pypilot._format.raw_bytes import packed_count
from pypilot._protocol.envelopes import (
    CLOSE,
    CREDIT,
    GO,
    KIND_BITS,
    LARGE,
    RANK_BITS,
    SMALL,
    WINDOW,
)
from pypilot._protocol.node import CallSite, End, Node, Wait
from pypilot._transport.interface import Transfer

CREDIT_BATCH = WINDOW // 2
# A peer that answers a large message needs longer, since the copy has emptied its caches.
_POLLS_AFTER_LARGE = 4


class ChannelEnd(End):
    def __init__(self, node: Node, channel: int, peer: int) -> None:
        End.__init__(self, channel, peer)
        self.node = node
        # What the transport tells its large parts apart by.
        self.lane = channel
        self.closed = False
        self.go_aheads_sent = 0
        self.go_aheads_received = 0
        self._go_aheads_used = 0
        node.ends[channel] = self

    def signal(self, kind: int, count: int) -> None:
        self.node.must_deliver |= kind != CREDIT
        self.node.mailbox.send(self.peer, self.channel << KIND_BITS | kind, packed_count(count))

    def send_go_ahead(self) -> None:
        self.go_aheads_sent += 1
        self.signal(GO, self.go_aheads_sent)

    def await_go_ahead(self, site: CallSite) -> None:
        wanted = self._go_aheads_used = self._go_aheads_used + 1
        self.node.wait(
            lambda: self.go_aheads_received >= wanted,
            Wait(site, lambda: [Need(self.peer, (self.channel, GO_AHEADS), wanted)]),
        )


class Outlet(ChannelEnd):
    def __init__(self, node: Node, channel: int, peer: int) -> None:
        ChannelEnd.__init__(self, node, channel, peer)
        self.sent = 0
        self.taken = 0
        # The transfers of each LARGE message that is not yet taken, after the message's number.
        self._bulk: list[tuple[int, list[Transfer]]] = []
        self._has_own_lane = False

    def counts(self, is_taking: bool) -> dict[Counter, int]:
        return {
            (self.channel, SENT): self.sent + self.closed,
            (self.channel, GO_AHEADS): self.go_aheads_sent,
        }

    def tally(self) -> tuple[int, int]:
        return self.sent, 0

    def hear(self, kind: int, count: int) -> None:
        if kind == GO:
            self.go_aheads_received = count
            return
        self.taken = count
        while self._bulk and self._bulk[0][0] <= self.taken:
            self.node.set_moving(self._bulk[0][1])
            del self._bulk[0]

    def write(self, message: Message, site: CallSite) -> None:
        """Send a message that is no meeting, and wait as the rules say."""
        kind = self.node.kind_of_message(message[2], False)
        self.post(kind, message, site)
        if kind != SMALL:
            await_readers([self], site)
        self.node.is_committed = False

    def begin(self, message: Message) -> int:
        """Send a message whose memory is its own, without waiting, and commit the call.

        Return how many messages must be taken before its write is complete.
        """
        kind = self.node.kind_of_message(message[2], False)
        if kind == SMALL:
            self.post(kind, message, None)
            return self.sent - WINDOW
        if not self._has_own_lane:
            self._require_own_lane()
        self.node.has_moved()
        self.post(kind, message, None)
        return self.sent

    def _require_own_lane(self) -> None:
        # Messages on other channels can overtake this one, and must not be taken for it.
        lanes = self.node.transport.bulk_lanes
        for end in self.node.ends.values():
            is_twin = isinstance(end, Outlet) and (end.lane - self.lane) % lanes == 0
            if is_twin and end is not self and end.peer == self.peer:
                raise PilotError(
                    f"this MPI tells only {lanes:,} channels apart, too few for a write of over "
                    "4 KiB that does not wait. Declare fewer channels, or use write()."
                )
        self._has_own_lane = True

    def look_for_credit(self) -> bool:
        """Poll for some microseconds, and return whether every message is taken."""
        while self.taken < self.sent:
            if not self.node.receive_soon():
                return False
        return True

    def await_taken(self, count: int, site: CallSite) -> None:
        self.node.wait(lambda: self.taken >= count, Wait(site, lambda: [self.need_taken(count)]))

    def leftovers(self) -> list[Transfer]:
        return [transfer for _, transfers in self._bulk for transfer in transfers]

    def post(self, kind: int, message: Message, site: CallSite | None) -> None:
        """Send a message, which commits the call. After any but a SMALL one, the caller waits.

        With no site, it does not wait for room.
        """
        node = self.node
        if kind == SMALL and self.sent - self.taken >= WINDOW and site is not None:
            self.await_taken(self.sent - WINDOW + 1, site)
        node.is_committed = node.must_deliver = True
        node.mailbox.send(self.peer, self.channel << KIND_BITS | kind, message[0])
        self.sent += 1
        if kind == LARGE:
            transfers = node.transport.send_bulk(message[1], self.peer, self.lane)
            self._bulk.append((self.sent, transfers))

    def need_taken(self, count: int) -> Need:
        # A team's channel may not have reached its reader yet, or may be gone.
        return Need(self.peer, (self.channel, TAKEN), count, False, self.channel >> RANK_BITS != 0)

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self.signal(CLOSE, 0)


def await_readers(outlets: Sequence[Outlet], site: CallSite) -> None:
    """Wait until every message on these outlets is taken, and its data has moved."""
    for outlet in outlets:
        if not outlet.look_for_credit():
            _await_credits(outlets, site)
            break
    outlet.node.complete()


def _await_credits(outlets: Sequence[Outlet], site: CallSite) -> None:
    behind = list(outlets)

    def all_taken() -> bool:
        while behind and behind[-1].taken == behind[-1].sent:
            behind.pop()
        return not behind

    def needs() -> list[Need]:
        return [outlet.need_taken(outlet.sent) for outlet in behind if outlet.taken < outlet.sent]

    outlets[0].node.wait(all_taken, Wait(site, needs))


class Inlet(ChannelEnd):
    def __init__(self, node: Node, channel: int, peer: int) -> None:
        ChannelEnd.__init__(self, node, channel, peer)
        # The kind and content of each message that can be read.
        self.queue = self.arrivals
        # What a gather or reduce has taken, and keeps until the rest of the rim has written:
        # a kind, a content and the separate parts.
        self.held: tuple[int, bytes, Sequence[Part]] | None = None
        self.taken = 0
        self._credited = 0
        # The count of taken messages at which `_mind_credit` next has something to do.
        self._mind_credit_at = 1
        self._polls = 1

    def counts(self, is_taking: bool) -> dict[Counter, int]:
        return {
            (self.channel, TAKEN): self.taken + is_taking,
            (self.channel, GO_AHEADS): self.go_aheads_sent,
        }

    def tally(self) -> tuple[int, int]:
        return 0, self.taken + len(self.arrivals)

    def hear(self, kind: int, count: int) -> None:
        if kind == GO:
            self.go_aheads_received = count
        else:
            self.closed = True

    def abandon(self) -> None:
        """Close from this end. What has come, or comes later, stays unread."""
        self.closed = True
        self.queue = []
        if self.held:
            self.arrivals.insert(0, self.held[:2])
            self.held = None

    def unread(self) -> list[bytes]:
        return [message[1] for message in [self.held, *self.arrivals] if message]

    def leftovers(self) -> list[Transfer]:
        large = [content for kind, content in self.arrivals if kind == LARGE]
        receive = self.node.transport.receive_bulk
        return [t for content in large for t in receive(buffers_for(content), self.peer, self.lane)]

    def need_message(self) -> Need:
        return Need(self.peer, (self.channel, SENT), self.taken + 1)

    def look_for_news(self) -> bool:
        """Poll for some microseconds, which reacts sooner than a wait."""
        node = self.node
        polls, handed_out = self._polls, node.handed_out
        while not self.queue and not self.closed:
            # A queue's readers could keep this loop going past the call's timeout.
            if node.handed_out - handed_out < WINDOW and node.receive_soon():
                continue
            if (polls := polls - 1) == 0:
                return False
        return True

    def await_news(self, site: CallSite, deadline: float | None) -> bool:
        """Wait for a message or the close. Return False if the deadline comes first."""
        return self.look_for_news() or await_any([self], site, deadline, False)

    def take(self) -> Sequence[Part]:
        """Take the first message, and return its separate parts. A meeting's are still to come."""
        kind, content = self.queue[0]
        if kind == LARGE:
            return self._take_large(buffers_for(content))
        # No call, and so no signal's handler, comes between these two.
        self.taken += 1
        del self.queue[0]
        self._polls = 1
        if self.taken >= self._mind_credit_at:
            self._mind_credit()
        return ()

    def take_into(self, buffers: Sequence[Part]) -> Sequence[Part]:
        """As `take`, with the buffers for the separate parts given."""
        return self._take_large(buffers) if self.queue[0][0] == LARGE else self.take()

    def _take_large(self, separate: Sequence[Part]) -> Sequence[Part]:
        node = self.node
        node.is_committed = node.must_deliver = True
        self.taken += 1
        del self.queue[0]
        self.send_credit()
        node.complete(node.transport.receive_bulk(separate, self.peer, self.lane))
        node.is_committed = False
        self._polls = _POLLS_AFTER_LARGE
        return separate

    def hold_next(self) -> None:
        """Take the first message, and keep it in `held`."""
        kind, content = self.queue[0]
        # An exception would lose the message, and pair the others' with this writer's next.
        self.node.is_committed = True
        self.held = kind, content, self.take()
        self.node.is_committed = False

    def forgo_credits(self) -> None:
        """Spare a writer that never waits for room the credits for small messages."""
        self._mind_credit_at = 2**62

    def _mind_credit(self) -> None:
        self.node.owing_credit.add(self)
        self._mind_credit_at = self._credited + CREDIT_BATCH
        if self.taken >= self._mind_credit_at:
            self.send_credit()

    def send_credit(self) -> None:
        self.signal(CREDIT, self.taken)
        self._credited, self._mind_credit_at = self.taken, self.taken + 1
        self.node.owing_credit.discard(self)


def await_any(
    inlets: Sequence[Inlet], site: CallSite, deadline: float | None, takes_all: bool
) -> bool:
    """Wait for a message or the close on one of the inlets, until the deadline.

    With `takes_all`, the call will take each message as it comes, and ends only when it has all.
    """
    wait = Wait(
        site,
        lambda: [inlet.need_message() for inlet in inlets],
        deadline,
        any_suffices=len(inlets) > 1 and not takes_all,
        takes=inlets if takes_all else (),
    )
    return inlets[0].node.wait(lambda: any(inlet.queue or inlet.closed for inlet in inlets), wait)
