"""A rank at run time: it sorts what arrives in its mailbox, and does all its waiting.

An exception may come at any point. Between messages it does no harm: an envelope leaves the mailbox
only as it is stored. But once other ranks count on the rest of a call, the call cannot be taken
back. `is_committed` is true from then to the call's end, and the caller must look at it.

Teams and their ends come and go while the job runs. So a wait for a team's message needs no count
of an end. It needs one more message from that rank than all that have come, on whatever end.
"""

import itertools
import pickle
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

from pypilot._base.place import user_place
from pypilot._base.subject import Spec
from pypilot._deadlock.analysis import SENT, Attendance, Call, Counter, Need, Snapshot
from pypilot._format.layout import SMALL_LIMIT
from pypilot._format.raw_bytes import count_in
from pypilot._protocol.envelopes import (
    AHEAD,
    CLOSE,
    FINISHED,
    GREETING,
    KIND_BITS,
    LARGE,
    MEETING,
    MEETING_SIZE,
    NOTICE_END,
    NOTICE_PART,
    OPEN,
    RANK_BITS,
    SMALL,
    SPLIT,
)
from pypilot._transport.interface import Transfer, Transport

# The call's name, what it was called on, and its format.
CallSite = tuple[str, Spec, str | None]

# A transfer that finishes no piece for this long has a stopped peer, and is waited for asleep.
_STALLED_AFTER = 2.0
_NOTICE_BYTES = 4000
# With more, testing them all after each arrival costs more than emptying the mailbox first.
_FEW_ENDS = 16


class End:
    """What a node knows of a channel's end. This base only holds what comes before its team."""

    def __init__(self, channel: int, peer: int) -> None:
        self.channel = channel
        self.peer = peer
        self.arrivals: list[tuple[int, bytes]] = []

    def hear(self, kind: int, count: int) -> None:
        """Take in an envelope that is no message. Hearing it twice must do no harm."""
        raise NotImplementedError

    def counts(self, is_taking: bool) -> dict[Counter, int]:
        """Return what this end has done for the other, or will have done without waking."""
        return {}

    def tally(self) -> tuple[int, int]:
        """Return how many messages this end has sent, and how many have come to it."""
        return 0, len(self.arrivals)

    def send_credit(self) -> None:
        raise NotImplementedError

    def before_finish(self) -> None:
        """Do what the process still owes the other end, before it says that it has finished."""

    def leftovers(self) -> list[Transfer]:
        """Return the transfers of messages that went unread. MPI cannot end before they do."""
        return []


class Task(Protocol):
    """A team's call that goes on in the background."""

    def advance(self) -> None: ...

    def awaited(self) -> list[int]:
        """Return the ranks whose message would let it send more."""


class Wait:
    """What a call is waiting for. `needs` is asked only if the wait grows long."""

    def __init__(
        self,
        site: CallSite,
        needs: Callable[[], Sequence[Need]],
        deadline: float | None = None,
        *,
        any_suffices: bool = False,
        takes: Sequence[End] = (),
        attendance: Attendance | None = None,
        note: Callable[[], str] = str,
    ) -> None:
        self.site = site
        self.needs = needs
        self.deadline = deadline
        self.any_suffices = any_suffices
        # The ends from which the call takes a message as it comes, though it goes on waiting.
        self.takes = takes
        self.attendance = attendance
        self.note = note
        self.began: float | None = None
        self.thread = 0
        # Until then, something outside the job may end the wait.
        self.excused_until: float | None = None
        self.snapshot: tuple[tuple[int, int], Snapshot] | None = None


class Node:
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.mailbox = transport.mailbox
        self.is_unbuffered = False
        self.is_committed = False
        # Whether a peer may be waiting for something that the current call has sent.
        self.must_deliver = False
        self.ends: dict[int, End] = {}
        # For each of this rank's teams, what makes the link to a rank that has sent on a new one.
        self.link_makers: dict[int, Callable[[int], End]] = {}
        # The least number that a new team may have, and what releases each that the program has
        # let go of. That can happen at any point, so it is only noted then.
        self.next_team = SPLIT
        self.releases: list[Callable[[], None]] = []
        # By the number of a team's links and that of the call, packed.
        self.tasks: dict[tuple[int, bytes], Task] = {}
        # What opens and closes the ends of messages by index, once the rank has a team.
        self.streams: Any = None
        self.owing_credit: set[End] = set()
        self.finished_peers: set[int] = set()
        self.has_finished = False
        self.listeners: dict[type, Callable[[int, Any], object]] = {}
        self.on_long_wait: Callable[[Wait, float], None] | None = None
        self.current_wait: Wait | None = None
        self.interrupted_wait: Snapshot | None = None
        # The items that this rank's queues have given to readers.
        self.handed_out = 0
        # For each peer, the tallies of the ends that are gone.
        self._tallies: dict[int, tuple[int, int]] = {}
        # Ranks that may have no end here, but wait to hear that this one has finished.
        self._contacts: set[int] = set()
        self._told_finished: set[int] = set()
        self._arrivals = 0
        self._arrivals_on_links = 0
        self._moving: list[Transfer] = []
        # When a wait first saw the transfers as they now are.
        self._moved_at: float | None = None
        self._notices: dict[int, list[bytes]] = defaultdict(list)
        self._edition = 0
        self._versions = itertools.count(1)

    def use(self, transport: Transport) -> None:
        self.transport = transport
        self.mailbox = transport.mailbox

    def kind_of_message(self, size: int, may_meet: bool) -> int:
        if size <= SMALL_LIMIT and not self.is_unbuffered:
            return SMALL
        return MEETING if may_meet and (size >= MEETING_SIZE or self.is_unbuffered) else LARGE

    def sort_arrival(self) -> None:
        """Store the envelope that the mailbox holds."""
        mailbox = self.mailbox
        content = mailbox.content
        assert content is not None
        number = mailbox.label >> KIND_BITS
        kind = mailbox.label - (number << KIND_BITS)
        self._arrivals += 1
        if kind <= MEETING:
            end = self.ends.get(number)
            if end is None:
                end = self._open_link(number)
            # Python runs a signal's handler only after a call, so none comes between these two.
            mailbox.content = None
            end.arrivals.append((kind, content))
            team = number >> RANK_BITS
            self._arrivals_on_links += team != 0
            if team & AHEAD and (task := self.tasks.get((team, content[:8]))):
                task.advance()
        elif kind < FINISHED:
            end = self.ends[number]
            end.hear(kind, count_in(content))
            mailbox.content = None
            if kind == CLOSE and number >> RANK_BITS:
                self.streams.close(end)
            if self.tasks:
                self.outdate_snapshot()
        elif kind == OPEN:
            self._add_contact(self.streams.open(number, content).peer)
            self.outdate_snapshot()
            mailbox.content = None
        elif kind in (FINISHED, GREETING):
            self._add_contact(number)
            if kind == FINISHED:
                self.finished_peers.add(number)
                self.outdate_snapshot()
            mailbox.content = None
        else:
            pieces = self._notices[number]
            mailbox.content = None
            pieces.append(content)
            if kind == NOTICE_END:
                notice = pickle.loads(b"".join(self._notices.pop(number)))
                if listener := self.listeners.get(type(notice)):
                    listener(number, notice)

    def _open_link(self, number: int) -> End:
        team = number >> RANK_BITS
        rank = number - (team << RANK_BITS)
        self._add_contact(rank)
        if make := self.link_makers.get(team):
            return make(rank)
        return self.ends.setdefault(number, End(number, rank))

    def add_end(self, end: End) -> None:
        """Add an end while the job runs. It takes over what has come before it."""
        if early := self.ends.get(end.channel):
            end.arrivals.extend(early.arrivals)
        self.ends[end.channel] = end
        self._contacts.add(end.peer)

    def remove_end(self, end: End) -> None:
        (sent, come), more = self._tallies.get(end.peer, (0, 0)), end.tally()
        self._tallies[end.peer] = sent + more[0], come + more[1]
        del self.ends[end.channel]

    def greet(self, needs: Iterable[Need]) -> None:
        """Make sure that the ranks from which news is needed will say so when they finish."""
        rank = self.transport.rank
        for peer, counter, *_ in needs:
            if counter == _sent_to(rank) and peer not in self._contacts and peer != rank:
                self._contacts.add(peer)
                self.mailbox.send(peer, rank << KIND_BITS | GREETING, b"")

    def _add_contact(self, rank: int) -> None:
        self._contacts.add(rank)
        if self.has_finished and rank not in self._told_finished:
            self._told_finished.add(rank)
            self.mailbox.send(rank, self.transport.rank << KIND_BITS | FINISHED, b"")

    def _team_tallies(self) -> dict[int, tuple[int, int]]:
        tallies = dict(self._tallies)
        for end in list(self.ends.values()):
            if end.channel >> RANK_BITS:
                (sent, come), more = tallies.get(end.peer, (0, 0)), end.tally()
                tallies[end.peer] = sent + more[0], come + more[1]
        return tallies

    def needs_of_news(self, ranks: Iterable[int]) -> list[Need]:
        """Return, for each rank, the need of one more message from it on any team."""
        tallies, counter = self._team_tallies(), _sent_to(self.transport.rank)
        return [Need(rank, counter, tallies.get(rank, (0, 0))[1] + 1) for rank in ranks]

    def receive(self) -> bool:
        """Sort everything that has arrived, and return whether there was anything."""
        before = self._arrivals
        while self.mailbox.poll(False):
            self.sort_arrival()
        return self._arrivals != before

    def receive_soon(self) -> bool:
        """Look for an envelope for some microseconds, and sort it. If none comes, a wait follows.

        A notice is left for that wait. It may ask where this rank is, and on a crowded host the
        look can last so long that "computing" would be the wrong answer.
        """
        mailbox = self.mailbox
        if not mailbox.poll(True):
            return False
        if NOTICE_PART <= mailbox.label & ((1 << KIND_BITS) - 1) <= NOTICE_END:
            return False
        self.sort_arrival()
        return True

    def catch_up(self) -> None:
        """Receive for a caller who will not wait. MPI may need two polls to hand over a message."""
        self.receive()
        self.receive()

    def tend(self) -> bool:
        """Do what is due while the program computes. Return whether more may follow."""
        # Nothing follows a team's message until the program has answered it.
        before = self._arrivals - self._arrivals_on_links
        self.receive()
        is_busy = self._arrivals - self._arrivals_on_links != before or bool(self.owing_credit)
        self.pay_credits()
        return self.transport.is_sending() | (not self.has_moved()) or is_busy or bool(self.tasks)

    def notify(self, rank: int, notice: object) -> None:
        """Hand an object to the listener for its type on another rank."""
        pickled = pickle.dumps(notice)
        for start in range(0, len(pickled), _NOTICE_BYTES):
            stop = start + _NOTICE_BYTES
            kind = NOTICE_PART if stop < len(pickled) else NOTICE_END
            label = self.transport.rank << KIND_BITS | kind
            self.transport.send_confirmed(rank, label, pickled[start:stop])

    def notify_all(self, notice: object) -> None:
        for rank in range(self.transport.size):
            if rank != self.transport.rank:
                self.notify(rank, notice)

    def pay_credits(self) -> None:
        for end in list(self.owing_credit):
            end.send_credit()

    def wait(self, ready: Callable[[], object], wait: Wait) -> bool:
        """Wait until an arrival makes `ready` true. Return False if the deadline comes first."""
        if ready():
            return True
        seen, handed_out = self._arrivals, self.handed_out

        def done() -> object:
            nonlocal seen
            while self.mailbox.poll(False):
                self.sort_arrival()
                if self.handed_out != handed_out or (len(self.ends) <= _FEW_ENDS and ready()):
                    return True
            if seen == self._arrivals:
                return False
            seen = self._arrivals
            return ready()

        self.current_wait, self.interrupted_wait = wait, None
        try:
            # A queue's next reader may be close behind, so each item begins the naps afresh.
            while self.transport.wait(done, wait.deadline, self._idle, self._is_moving):
                if self.handed_out == handed_out or ready():
                    return True
                if wait.deadline is not None and self.transport.now() >= wait.deadline:
                    break
                handed_out = self.handed_out
            return False
        except KeyboardInterrupt:
            self.interrupted_wait = self.snapshot(wait)
            raise
        finally:
            self.current_wait = None

    def serve_until(self, done: Callable[[], object]) -> None:
        """Wait for something that no deadlock can hold up, and answer others meanwhile."""
        self.transport.wait(
            lambda: done() or (self.receive() and done()), None, self._idle, self._is_moving
        )

    def leave_untended(self) -> None:
        """End a call, after which nothing will move until the next.

        Credits alone are not waited for. They back up only behind others that the writer has not
        yet seen, and the reader would be held for as long as the writer computes.
        """
        if self.must_deliver:
            self.finish_sending()
            self.must_deliver = False
        else:
            self.pay_credits()
            self.transport.is_sending()

    def finish_sending(self) -> None:
        self.pay_credits()
        if self.transport.is_sending():
            self.serve_until(lambda: not self.transport.is_sending())

    def set_moving(self, transfers: Sequence[Transfer]) -> None:
        """Note transfers that both ends have begun. No wait sleeps until they are done."""
        self._moving.extend(transfers)
        self._moved_at = None

    def complete(self, transfers: Sequence[Transfer] = ()) -> None:
        """Wait until these transfers, and all others that are moving, are done."""
        self.set_moving(transfers)
        if not self.has_moved():
            self._await_transfers()

    def _await_transfers(self) -> None:
        self.transport.wait(self.has_moved, None, lambda _: self.receive(), self._is_moving)

    def has_moved(self) -> bool:
        """Move the transfers on, let go of those that are done, and return whether all are."""
        moving = self._moving
        while moving and moving[0]():
            del moving[0]
            self._moved_at = None
        return not moving

    def _is_moving(self, now: float) -> bool:
        if self.has_moved():
            return False
        if self._moved_at is None:
            self._moved_at = now
        return now < self._moved_at + _STALLED_AFTER

    def _idle(self, now: float) -> None:
        self.pay_credits()
        wait = self.current_wait
        if wait and wait.began is None:
            wait.began, wait.thread = now, threading.get_ident()
        if wait and self.on_long_wait:
            self.on_long_wait(wait, now)

    def outdate_snapshot(self) -> None:
        self._edition += 1

    def counts(self, takes: Sequence[End] = ()) -> dict[Counter, int]:
        counts = {_sent_to(rank): sent for rank, (sent, _) in self._team_tallies().items()}
        taking = set(takes)
        for end in self.ends.values():
            counts.update(end.counts(end in taking))
        return counts

    def snapshot(self, wait: Wait) -> Snapshot:
        """Describe a wait, under the same version until that is outdated."""
        edition = self._edition, self._arrivals_on_links
        if wait.snapshot is None:
            name, subject, fmt = wait.site
            call = Call(name, subject.as_subject(), fmt, user_place())
        elif wait.snapshot[0] != edition:
            call = wait.snapshot[1].call
        else:
            return wait.snapshot[1]
        counts = self.counts(wait.takes)
        rank, version, needs = self.transport.rank, next(self._versions), self._judged(wait.needs())
        snapshot = Snapshot(
            rank, version, needs, wait.any_suffices, counts, call, wait.attendance, wait.note()
        )
        wait.snapshot = edition, snapshot
        return snapshot

    def with_tasks(self, snapshot: Snapshot) -> Snapshot:
        """Restate a snapshot for the analysis, whose counts may not grow until a need is met.

        A task sends more when its own message comes, so that counts as waking the process.
        """
        awaited = {rank for task in self.tasks.values() for rank in task.awaited()}
        if not awaited:
            return snapshot
        own = snapshot.needs
        if not snapshot.any_suffices:
            own = tuple(need for need in own if need.hopeless)[:1] or own[:1]
        needs = own + self._judged(self.needs_of_news(sorted(awaited)))
        return snapshot._replace(needs=needs, any_suffices=True)

    def _judged(self, needs: Iterable[Need]) -> tuple[Need, ...]:
        return tuple(need._replace(hopeless=need.peer in self.finished_peers) for need in needs)

    def finish(self) -> None:
        """Tell each peer that nothing more will come, and wait until each has said the same."""
        for end in list(self.ends.values()):
            end.before_finish()
        self.pay_credits()
        self.has_finished = True
        for peer in self._contacts | {end.peer for end in self.ends.values()}:
            self._add_contact(peer)
        self.await_peers()
        self.complete([transfer for end in self.ends.values() for transfer in end.leftovers()])

    def await_peers(self) -> None:
        """Wait until all that know of this rank have finished. More may come to know of it."""
        self.serve_until(lambda: self._contacts <= self.finished_peers)


def _sent_to(rank: int) -> Counter:
    return -1 - rank, SENT
