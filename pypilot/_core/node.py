"""A rank at run time: it sorts what arrives in its inbox, and does all its waiting.

Whoever holds `turn` may use the node. That is the program, during a call, or else the courier.
"""

from __future__ import annotations

import itertools
import pickle
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from pypilot._core import wire
from pypilot._core.errors import PilotError
from pypilot._core.place import user_place
from pypilot._deadlock.analysis import Call, Counter, Need, Snapshot
from pypilot._transport.waiting import wait_until

if TYPE_CHECKING:
    from pypilot._core.ends import Inlet, Outlet
    from pypilot._transport.link import Link, Request

# A transfer that finishes no piece for this long has a stopped peer, and is waited for asleep.
_STALLED_AFTER = 2.0
_NOTICE_BYTES = 4000
# With more, testing them all after each arrival costs more than emptying the inbox first.
_FEW_INLETS = 8
_read_header = wire.HEADER.unpack_from


class Wait:
    """What a call is waiting for. `needs` is asked only if the wait grows long."""

    __slots__ = ("any_suffices", "began", "call", "deadline", "needs", "snapshot", "takes")

    def __init__(
        self,
        call: tuple[str, str, str | None],
        needs: Callable[[], Sequence[Need]],
        deadline: float | None = None,
        *,
        any_suffices: bool = False,
        takes: Callable[[], Sequence[Inlet]] = tuple,
    ) -> None:
        self.call = call
        self.needs = needs
        self.deadline = deadline
        self.any_suffices = any_suffices
        # The inlets from which the call takes a message as it comes, though it goes on waiting.
        self.takes = takes
        self.began = time.monotonic()
        self.snapshot: tuple[int, Snapshot] | None = None


class Node:
    # A slot is the quickest kind of attribute to delete and to set again.
    __slots__ = ("__dict__", "turn")

    def __init__(self, link: Link) -> None:
        self.link = link
        # To take the turn is to delete this. That is atomic, is much quicker than a lock, and being
        # no call, gives no signal handler the chance to raise before the `try` that follows.
        self.turn = True
        self.inlets: dict[int, Inlet] = {}
        self.outlets: dict[int, Outlet] = {}
        self.owing_credit: set[Inlet] = set()
        self.finished_peers: set[int] = set()
        self.has_finished = False
        self.listeners: dict[type, Callable[[int, Any], object]] = {}
        self.on_long_wait: Callable[[Wait, float], None] | None = None
        self.current_wait: Wait | None = None
        self.interrupted_wait: Snapshot | None = None
        self._courier_is_here = threading.Lock()
        self._arrivals = 0
        self._moving: list[Request] = []
        self._moved_at = 0.0
        self._notices: dict[int, list[bytes]] = defaultdict(list)
        self._edition = 0
        self._versions = itertools.count(1)

    def __enter__(self) -> None:
        try:
            del self.turn
        except AttributeError:
            self.take_turn_from_courier()

    def __exit__(self, *_: object) -> None:
        try:
            if not self.link.allows_threads:
                # There is no courier to finish these while the program computes.
                self.pay_credits()
                self.finish_sending()
        finally:
            self.turn = True

    def take_turn_from_courier(self) -> None:
        with self._courier_is_here:
            try:
                del self.turn
            except AttributeError:
                raise PilotError(
                    "another thread of this process is inside a pypilot call. Use the channels "
                    "from one thread at a time."
                ) from None

    def give_up_turn(self) -> None:
        self.turn = True

    def tend(self) -> bool:
        """Do what is due, unless the program is in a call. Return whether more may follow."""
        with self._courier_is_here:
            try:
                del self.turn
            except AttributeError:
                return False
            try:
                busy = self.receive() | bool(self.owing_credit)
                self.pay_credits()
                return self.link.is_sending() or busy
            finally:
                self.turn = True

    def receive(self) -> bool:
        """Sort everything that has arrived, and return whether there was anything."""
        if not self.link.inbox.poll():
            return False
        self.sort_arrival()
        while self.link.inbox.poll():
            self.sort_arrival()
        return True

    def catch_up(self) -> None:
        """Receive for a caller who will not wait. MPI may need two polls to hand over a message."""
        self.receive()
        self.receive()

    def sort_arrival(self) -> None:
        self._arrivals += 1
        inbox = self.link.inbox
        kind, number, length, count = _read_header(inbox.buffer)
        envelope = bytes(inbox.buffer[:length])
        if kind == wire.CREDIT:
            self.outlets[number].credit(count)
        # Signal handlers run only after a call, so none comes between this and the envelope's use.
        inbox.is_emptied = True
        if kind <= wire.MEETING:
            self.inlets[number].arrivals.append(envelope)
        elif kind == wire.GO:
            (self.inlets.get(number) or self.outlets[number]).go_aheads_received += 1
        elif kind == wire.CLOSE:
            self.inlets[number].closed = True
        elif kind == wire.FINISHED:
            self.finished_peers.add(number)
            self.outdate_snapshot()
        elif kind != wire.CREDIT:
            self._notices[number].append(envelope[wire.HEADER.size :])
            if kind == wire.NOTICE_END:
                notice = pickle.loads(b"".join(self._notices.pop(number)))
                if listener := self.listeners.get(type(notice)):
                    listener(number, notice)

    def notify(self, rank: int, notice: object) -> None:
        """Hand an object to the listener for its type on another rank."""
        pickled = pickle.dumps(notice)
        for start in range(0, len(pickled), _NOTICE_BYTES):
            stop = start + _NOTICE_BYTES
            kind = wire.NOTICE_PART if stop < len(pickled) else wire.NOTICE_END
            self.link.post_confirmed(
                wire.signal(kind, self.link.rank, 0, pickled[start:stop]), rank
            )

    def notify_all(self, notice: object) -> None:
        for rank in range(self.link.size):
            if rank != self.link.rank:
                self.notify(rank, notice)

    def pay_credits(self) -> None:
        for inlet in list(self.owing_credit):
            inlet.send_credit()

    def wait(self, ready: Callable[[], object], wait: Wait) -> bool:
        """Wait until an arrival makes `ready` true. Return False if the deadline comes first."""
        if ready():
            return True
        poll, sort_arrival = self.link.inbox.poll, self.sort_arrival
        seen = self._arrivals

        def done() -> object:
            nonlocal seen
            while poll():
                sort_arrival()
                if len(self.inlets) <= _FEW_INLETS and ready():
                    return True
            if seen == self._arrivals:
                return False
            seen = self._arrivals
            return ready()

        self.current_wait, self.interrupted_wait = wait, None
        try:
            return wait_until(done, wait.deadline, self._idle, self._is_moving)
        except KeyboardInterrupt:
            self.interrupted_wait = self.snapshot(wait)
            raise
        finally:
            self.current_wait = None

    def serve_until(self, done: Callable[[], object], deadline: float | None = None) -> bool:
        """Wait for something that no deadlock can hold up, and answer others meanwhile."""
        return wait_until(
            lambda: done() or (self.receive() and done()), deadline, self._idle, self._is_moving
        )

    def finish_sending(self) -> None:
        self.serve_until(lambda: not self.link.is_sending())

    def set_moving(self, requests: Sequence[Request]) -> None:
        """Note transfers that both ends have begun. No wait sleeps until they are done."""
        self._moving += requests
        self._moved_at = time.monotonic()

    def complete(self, requests: Sequence[Request] = ()) -> None:
        """Wait until these transfers, and all others that are moving, are done."""
        self.set_moving(requests)
        if not self._has_arrived():
            wait_until(self._has_arrived, None, lambda now: self.receive(), self._is_moving)

    def _has_arrived(self) -> bool:
        moving = self._moving
        while moving and moving[0].Test():
            del moving[0]
            self._moved_at = time.monotonic()
        return not moving

    def _is_moving(self, now: float) -> bool:
        return not self._has_arrived() and now < self._moved_at + _STALLED_AFTER

    def _idle(self, now: float) -> None:
        self.pay_credits()
        wait = self.current_wait
        if wait and wait.deadline is None and self.on_long_wait:
            self.on_long_wait(wait, now)

    def outdate_snapshot(self) -> None:
        self._edition += 1

    def snapshot(self, wait: Wait) -> Snapshot:
        """Describe a wait, under the same version until that is outdated."""
        if wait.snapshot is None:
            call = Call(*wait.call, user_place())
        elif wait.snapshot[0] != self._edition:
            call = wait.snapshot[1].call
        else:
            return wait.snapshot[1]
        counts: dict[Counter, int] = {}
        taking = set(wait.takes())
        for outlet in self.outlets.values():
            counts |= outlet.counts()
        for inlet in self.inlets.values():
            counts |= inlet.counts(about_to_take=inlet in taking)
        needs = tuple(
            need._replace(hopeless=need.peer in self.finished_peers) for need in wait.needs()
        )
        version = next(self._versions)
        snapshot = Snapshot(self.link.rank, version, needs, wait.any_suffices, counts, call)
        wait.snapshot = self._edition, snapshot
        return snapshot

    def announce_finish(self) -> None:
        """Tell each peer that nothing more will come. It arrives after all that was sent."""
        self.pay_credits()
        self.has_finished = True
        for peer in self.peers():
            self.link.post(wire.signal(wire.FINISHED, self.link.rank), peer)

    def peers(self) -> set[int]:
        return {end.peer for ends in (self.inlets, self.outlets) for end in ends.values()}
