"""The two ends of a channel, and the protocol between them.

The reader tells the writer how many messages it has taken, in credits. A SMALL message is sent
once fewer than WINDOW are untaken. A LARGE one is announced, and its write returns when a credit
shows that it is taken and its data has moved. In a MEETING, nothing moves until the hub has
heard from every member and sends the go-ahead. So MPI's buffering never decides who waits.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pypilot._core import wire
from pypilot._core.node import Node, Wait
from pypilot._deadlock.analysis import GO_AHEADS, SENT, TAKEN, Counter, Need

if TYPE_CHECKING:
    from pypilot._core.fields import Part
    from pypilot._transport.link import Request

# The call's name, what it was called on, and its format.
CallSite = tuple[str, str, str | None]
CREDIT_BATCH = wire.WINDOW // 2


class End:
    def __init__(self, node: Node, channel: int, peer: int) -> None:
        self.node = node
        self.channel = channel
        self.peer = peer
        self.closed = False
        self.go_aheads_sent = 0
        self.go_aheads_received = 0
        self._go_aheads_used = 0

    def send_go_ahead(self) -> None:
        self.node.link.post(wire.signal(wire.GO, self.channel), self.peer)
        self.go_aheads_sent += 1

    def await_go_ahead(self, call: CallSite) -> None:
        wanted = self._go_aheads_used = self._go_aheads_used + 1
        self.node.wait(
            lambda: self.go_aheads_received >= wanted,
            Wait(call, lambda: [Need(self.peer, (self.channel, GO_AHEADS), wanted)]),
        )


class Outlet(End):
    def __init__(self, node: Node, channel: int, peer: int) -> None:
        super().__init__(node, channel, peer)
        self.sent = 0
        self.window_end = wire.WINDOW
        self._bulk: list[Request] = []

    @property
    def taken(self) -> int:
        return self.window_end - wire.WINDOW

    def counts(self) -> dict[Counter, int]:
        return {
            (self.channel, SENT): self.sent + self.closed,
            (self.channel, GO_AHEADS): self.go_aheads_sent,
        }

    def credit(self, taken: int) -> None:
        self.window_end = taken + wire.WINDOW
        if self._bulk and taken == self.sent:
            self.node.set_moving(self._bulk)
            self._bulk = []

    def send(self, envelope: bytes, separate: Sequence[Part], call: CallSite) -> None:
        """Send a message. After any but a SMALL one, the caller waits for the reader."""
        if envelope[0] == wire.SMALL and self.sent >= self.window_end:
            self.await_room(call)
        self.node.link.post(envelope, self.peer)
        self.sent += 1
        if envelope[0] == wire.LARGE:
            self.send_separately(separate)

    def send_separately(self, parts: Sequence[Part]) -> None:
        self._bulk += self.node.link.send_bulk(parts, self.peer, self.channel)

    def await_room(self, call: CallSite) -> None:
        self.node.wait(
            lambda: self.sent < self.window_end,
            Wait(call, lambda: [self.need_taken(self.sent - wire.WINDOW + 1)]),
        )

    def need_taken(self, count: int) -> Need:
        return Need(self.peer, (self.channel, TAKEN), count)

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self.node.link.post(wire.signal(wire.CLOSE, self.channel), self.peer)


def await_readers(outlets: Sequence[Outlet], call: CallSite) -> None:
    """Wait until every message on these outlets is taken, and its data has moved."""
    behind = list(outlets)

    def all_taken() -> bool:
        while behind and behind[-1].taken == behind[-1].sent:
            behind.pop()
        return not behind

    def needs() -> list[Need]:
        return [outlet.need_taken(outlet.sent) for outlet in behind if outlet.taken < outlet.sent]

    node = outlets[0].node
    node.wait(all_taken, Wait(call, needs))
    node.complete()


class Inlet(End):
    def __init__(self, node: Node, channel: int, peer: int) -> None:
        super().__init__(node, channel, peer)
        self.arrivals: deque[bytes] = deque()
        self.queue = self.arrivals
        # What a gather or reduce has taken, and keeps until the rest of the rim has written.
        self.held: tuple[bytes, list[Part]] | None = None
        self.taken = 0
        # The count of taken messages at which `mind_credit` next has something to do.
        self.mind_credit_at = 1
        self._credited = 0
        self._send_signal = node.link.sender(peer, wire.HEADER.size)

    @property
    def has_news(self) -> bool:
        return bool(self.queue) or self.closed

    def counts(self, about_to_take: bool) -> dict[Counter, int]:
        return {
            (self.channel, TAKEN): self.taken + about_to_take,
            (self.channel, GO_AHEADS): self.go_aheads_sent,
        }

    def abandon(self) -> None:
        """Close from this end. What has come, or comes later, stays unread."""
        self.closed = True
        self.queue = deque()
        if self.held:
            self.arrivals.appendleft(self.held[0])
            self.held = None

    def unread(self) -> list[bytes]:
        return [self.held[0], *self.arrivals] if self.held else list(self.arrivals)

    def need_message(self) -> Need:
        return Need(self.peer, (self.channel, SENT), self.taken + 1)

    def spin(self, times: int) -> None:
        """Look for a message for some microseconds, which is quicker to react than a wait."""
        inbox = self.node.link.inbox
        while times and not self.queue:
            times -= 1
            if inbox.spin():
                self.node.sort_arrival()

    def await_news(self, call: CallSite, deadline: float | None) -> bool:
        self.spin(1)
        return bool(self.queue) or self.node.wait(
            lambda: self.queue or self.closed, Wait(call, lambda: [self.need_message()], deadline)
        )

    def take_envelope(self) -> bytes:
        """Take the first message, which is not LARGE, and leave it sealed."""
        envelope = self.queue.popleft()
        self.taken += 1
        if self.taken >= self.mind_credit_at:
            self.mind_credit()
        return envelope

    def mind_credit(self) -> None:
        self.node.owing_credit.add(self)
        self.mind_credit_at = self._credited + CREDIT_BATCH
        if self.taken >= self.mind_credit_at:
            self.send_credit()

    def send_credit(self) -> None:
        self._send_signal(wire.signal(wire.CREDIT, self.channel, self.taken))
        self._credited, self.mind_credit_at = self.taken, self.taken + 1
        self.node.owing_credit.discard(self)

    def take(self) -> list[Part]:
        """Take the first message, which is SMALL or LARGE, and return its parts."""
        parts, unfilled = wire.unseal(self.queue[0])
        if self.queue[0][0] == wire.SMALL:
            self.take_envelope()
        else:
            self.take_into(unfilled)
        return parts

    def take_into(self, buffers: Sequence[Part]) -> None:
        """Take the first message, which is LARGE."""
        self.queue.popleft()
        self.acknowledge()
        self.node.complete(self.node.link.receive_bulk(buffers, self.peer, self.channel))

    def acknowledge(self) -> None:
        """Count a message as taken, and tell its writer, who is waiting for that."""
        self.taken += 1
        self.send_credit()
