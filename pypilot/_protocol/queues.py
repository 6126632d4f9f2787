"""A queue: the writer holds the items in a store, and hands each to a reader that has asked.

Each reader has two channels from the writer. Items travel on an ordinary one. On the other, the
reader makes numbered requests, and the writer answers:

    ASK        for an item. It cannot be taken back, so no item ever has to return.
    INQUIRE    a place in the line, for a reader that has a timeout. The answer is an OFFER, or else
               NOTHING and perhaps an OFFER later. The reader then asks, or withdraws.
    WITHDRAW   the inquiry, and its offer if there is one.
    LOOK       whether an item is free. The answer, OFFER or NOTHING, binds nobody.

The writer answers as envelopes are sorted, so in any call and on the helper thread. Its counts for
the deadlock analysis may not grow while it waits, so they include, for every reader, all it holds.
"""

from collections import deque

from pypilot._deadlock.analysis import SENT, TAKEN, Counter, Need
from pypilot._format.layout import Message
from pypilot._protocol.ends import ChannelEnd, Inlet, Outlet
from pypilot._protocol.envelopes import QUEUE
from pypilot._protocol.node import CallSite, Node, Wait

# NUMBER comes before an item, and says which of the queue's it is. DISCARD lets items go unread.
ASK, INQUIRE, WITHDRAW, LOOK, OFFER, NOTHING, NUMBER, DISCARD = range(8)
_VERB_BITS = 3
# How long a reader gives the writer to answer, even if its timeout is shorter. The helper thread
# needs a tenth of this, unless a C call holds the interpreter.
ANSWER_TIME = 0.25


class QueueStore:
    """The writer's side."""

    def __init__(self, node: Node, last_site: CallSite, numbers_items: bool) -> None:
        """`last_site` names the wait of a writer that finishes while it holds items."""
        self.node = node
        self.held: deque[Message] = deque()
        self.closed = self.has_discarded = False
        self.ends: list[QueueWriterEnd] = []
        self._last_site = last_site
        self._numbers_items = numbers_items
        self._line: deque[QueueWriterEnd] = deque()
        self._offers = 0
        self._handed_out = 0

    def add(self, message: Message) -> None:
        """Take in an item, whose memory must be its own."""
        self.node.is_committed = True
        self.held.append(message)
        self._serve()
        self.node.is_committed = False
        self.node.receive()

    def close(self) -> None:
        self.closed = True
        self._close_if_empty()

    def discard(self) -> int:
        """Drop the items that no reader has been offered, and return their number."""
        self.node.is_committed = True
        count = len(self.held) - self._offers
        for _ in range(count):
            self.held.pop()
        if not self.has_discarded:
            self.has_discarded = True
            for end in self.ends:
                end.tell(DISCARD, 0)
        self.node.outdate_snapshot()
        self._close_if_empty()
        self.node.is_committed = False
        return count

    def answer(self, end: "QueueWriterEnd", verb: int) -> None:
        if verb == ASK and not (end.has_offer or self._line) and len(self.held) > self._offers:
            self._hand_to(end)
            return
        had_offer, end.has_offer = end.has_offer, False
        self._offers -= had_offer
        if end.is_in_line:
            self._line.remove(end)
        end.is_firm, end.is_in_line = verb == ASK, verb <= INQUIRE
        if end.is_firm and had_offer:
            self._line.appendleft(end)
        elif end.is_in_line:
            self._line.append(end)
        self._serve()
        if verb == LOOK:
            end.tell(OFFER if len(self.held) > self._offers else NOTHING, end.serial)
        elif verb == INQUIRE and not end.has_offer:
            end.tell(NOTHING, end.serial)

    def _serve(self) -> None:
        while self._line and len(self.held) > self._offers:
            end = self._line.popleft()
            end.is_in_line = False
            if end.peer in self.node.finished_peers:
                continue
            if end.is_firm:
                self._hand_to(end)
            else:
                end.has_offer = True
                self._offers += 1
                end.tell(OFFER, end.serial)

    def _hand_to(self, end: "QueueWriterEnd") -> None:
        self._handed_out += 1
        self.node.handed_out += 1
        if self._numbers_items:
            end.tell(NUMBER, self._handed_out)
        end.outlet.begin(self.held.popleft())
        if not self.held:
            self.node.outdate_snapshot()
            self._close_if_empty()

    def _close_if_empty(self) -> None:
        if self.closed and not self.held:
            for end in self.ends:
                end.outlet.close()

    def await_space(self, most_held: int, site: CallSite) -> None:
        while len(self.held) > most_held:
            self._await_one(site, True)

    def drain(self) -> None:
        """Serve until nothing is held, or no reader is left."""
        while self.held and self._has_readers():
            self._await_one(self._last_site, False)

    def _has_readers(self) -> bool:
        return any(end.peer not in self.node.finished_peers for end in self.ends)

    def _await_one(self, site: CallSite, needs_a_reader: bool) -> None:
        before, finished = self._handed_out, self.node.finished_peers

        def needs() -> list[Need]:
            ends = [end for end in self.ends if needs_a_reader or end.peer not in finished]
            return [Need(end.peer, (end.channel, TAKEN), end.outlet.sent + 1) for end in ends]

        self.node.wait(
            lambda: self._handed_out > before or not (needs_a_reader or self._has_readers()),
            Wait(site, needs, any_suffices=True),
        )


class _QueueEnd(ChannelEnd):
    def tell(self, verb: int, number: int) -> None:
        self.signal(QUEUE, number << _VERB_BITS | verb)


class QueueWriterEnd(_QueueEnd):
    """What the writer has for one reader. It uses the channel, and the next."""

    def __init__(self, store: QueueStore, channel: int, peer: int) -> None:
        ChannelEnd.__init__(self, store.node, channel, peer)
        self.outlet = Outlet(store.node, channel + 1, peer)
        self.serial = 0
        self.is_in_line = self.is_firm = self.has_offer = False
        self.store = store
        store.ends.append(self)

    def counts(self, is_taking: bool) -> dict[Counter, int]:
        return {(self.channel, SENT): self.outlet.sent + len(self.store.held) + self.store.closed}

    def hear(self, kind: int, count: int) -> None:
        self._hear_request(count)

    def _hear_request(self, count: int) -> None:
        node, serial = self.node, count >> _VERB_BITS
        if serial > self.serial and not node.has_finished:
            # An exception halfway could lose an item, whichever call it interrupts.
            was_committed, node.is_committed = node.is_committed, True
            self.serial = serial
            self.store.answer(self, count - (serial << _VERB_BITS))
            node.is_committed = was_committed

    def before_finish(self) -> None:
        self.store.drain()


class QueueReaderEnd(_QueueEnd):
    """A reader's side. It uses the channel, and the next."""

    def __init__(self, node: Node, channel: int, peer: int) -> None:
        ChannelEnd.__init__(self, node, channel, peer)
        self.inlet = Inlet(node, channel + 1, peer)
        self.inlet.forgo_credits()
        # Which of the queue's items came last, if the writer numbers them.
        self.item = 0
        self.has_discarded = False
        self._asked = 0
        # The serial numbers of the last request, question, answer and offer.
        self._serial = self._question = self._answered = self._offered = 0

    def counts(self, is_taking: bool) -> dict[Counter, int]:
        return {(self.channel, TAKEN): self._asked}

    def hear(self, kind: int, count: int) -> None:
        number = count >> _VERB_BITS
        verb = count - (number << _VERB_BITS)
        if verb == NUMBER:
            self.item = number
        elif verb == DISCARD:
            self.has_discarded = True
        else:
            self._answered = number
        if verb == OFFER:
            self._offered = number

    def await_item(self, site: CallSite, deadline: float | None) -> bool:
        """Wait for an item or the close, as `Inlet.await_news` does."""
        inlet = self.inlet
        # After an exception, the last ask may still stand.
        if self._asked == inlet.taken and not inlet.closed:
            if deadline is not None and not self._await_offer(site, deadline):
                return inlet.closed
            deadline = None
            self._request(ASK)
        return inlet.look_for_news() or self._await_news(site, deadline)

    def sees_an_item(self, site: CallSite) -> bool:
        self.node.catch_up()
        if self.inlet.queue or self.inlet.closed or self._asked > self.inlet.taken:
            return bool(self.inlet.queue)
        return self._is_answered() and self._pose(LOOK, site, 0.0) and self._has_offer()

    def _request(self, verb: int) -> None:
        self.node.is_committed = True
        self._serial += 1
        self._asked += verb == ASK
        if verb in (INQUIRE, LOOK):
            self._question = self._serial
        self.tell(verb, self._serial)
        self.node.is_committed = False

    def _await_news(self, site: CallSite, deadline: float | None) -> bool:
        inlet = self.inlet
        need = Need(self.peer, (self.channel, SENT), self._asked)
        return self.node.wait(
            lambda: inlet.queue or inlet.closed, Wait(site, lambda: [need], deadline)
        )

    def _await_offer(self, site: CallSite, deadline: float) -> bool:
        wait = Wait(site, list, deadline)
        # A writer that has not answered the last question is sent no more.
        if not self.node.wait(self._is_answered, wait):
            return False
        is_offered = False
        try:
            self._pose(INQUIRE, site, deadline)
            self.node.wait(lambda: self._has_offer() or self.inlet.closed, wait)
            is_offered = self._has_offer()
        finally:
            if not is_offered and not self.node.is_committed:
                self._request(WITHDRAW)
        return is_offered

    def _pose(self, verb: int, site: CallSite, deadline: float) -> bool:
        self._request(verb)
        deadline = max(deadline, self.node.transport.now() + ANSWER_TIME)
        return self.node.wait(self._is_answered, Wait(site, list, deadline))

    def _has_offer(self) -> bool:
        return self._offered == self._question

    def _is_answered(self) -> bool:
        is_over = self.inlet.closed or self.peer in self.node.finished_peers
        return self._answered == self._question or is_over
