"""The transport of a simulated job, whose ranks run one at a time.

All that a rank sends goes to the scheduler, which decides when it arrives. A rank gives up its turn
where a real one would wait, and when a poll finds nothing.
"""

import functools
import pickle
import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn, TypeVar

from pypilot._transport import wire
from pypilot._transport.interface import Transfer, Transport
from pypilot._transport.link import Link
from pypilot._transport.mailbox import Mailbox

T = TypeVar("T")

# A wait is woken to look for a deadlock after this long, and a few more times, ever more rarely.
_FIRST_LOOK = 0.5
_LOOKS = 6


class SimulatedMailbox(Mailbox):
    def __init__(self, link: Link) -> None:
        super().__init__()
        self._link = link

    def send(self, rank: int, label: int, content: bytes) -> None:
        self._link.envelopes_sent[label] += 1
        self._link.post((rank,), label, content)

    def poll(self, patient: bool) -> bool:
        if self.content is not None:
            return True
        link = self._link
        if not self.is_open:
            return False
        # A wait follows a patient poll.
        if not (link.envelopes or patient or link.is_waiting):
            link.miss()
        if not link.envelopes:
            return False
        self.label, self.content = link.envelopes[0]
        del link.envelopes[0]
        return True


class SimulatedTransport(Transport):
    is_simulated = True

    def __init__(
        self, link: Link, rank: int, size: int, *, race_timeouts: float = 0, job: int | None = None
    ) -> None:
        """`job` numbers a job of only some of the ranks. Without it, all meet for every job."""
        super().__init__(SimulatedMailbox(link))
        self.rank, self.size = rank, size
        self.is_lasting = job is None
        self._link = link
        self._job = job
        self._race_timeouts = race_timeouts
        self._short_deadline: float | None = None
        self._skipped = 0.0
        self._name = ""
        self._has_told: set[str] = set()
        self._targets: defaultdict[Hashable, deque[Sequence[Any]]] = defaultdict(deque)
        link.tell("in_job", True)

    def tell_once(self, word: str) -> None:
        if word not in self._has_told:
            self._has_told.add(word)
            self._link.tell(word)

    def introduce(self, name: str, chores: Callable[[], object]) -> None:
        self._link.chores = chores
        if name != self._name:
            self._name = name
            self._link.tell("name", name)

    def now(self) -> float:
        return self._link.now

    def processor_time(self) -> float:
        return 0.0

    def elapsed_since(self, began: float) -> float:
        return super().elapsed_since(began) + self._skipped

    def deadline_after(self, seconds: float) -> float:
        deadline = self._link.now + seconds
        if not seconds:
            self.tell_once("depends_on_timing")
        elif seconds < self._race_timeouts:
            self.tell_once("has_short_timeout")
            self._short_deadline = deadline
        else:
            self.tell_once("has_long_timeout")
        return deadline

    def wait(
        self,
        done: Callable[[], object],
        deadline: float | None = None,
        on_idle: Callable[[float], object] | None = None,
        is_moving: Callable[[float], bool] | None = None,
    ) -> bool:
        link = self._link
        began, real_start, looks = link.now, time.monotonic(), 0
        with link.waiting():
            if deadline is not None and deadline <= began and not done():
                link.miss()
            while not done():
                if deadline is not None and link.now >= deadline:
                    self._skipped += max(deadline - began - time.monotonic() + real_start, 0)
                    self.tell_once("depends_on_timing")
                    return False
                if on_idle:
                    on_idle(link.now)
                    if done():
                        break
                if deadline is None:
                    # Of many ranks in one plight, only the first should ask all the others.
                    look = _FIRST_LOOK * (1 + self.rank / self.size) * 2**looks
                    outcome = link.pause(wire.WAIT, look if looks < _LOOKS else None)
                    looks = looks + 1 if outcome == wire.EXPIRED else 0
                    continue
                reason = wire.SHORT_TIMEOUT if deadline == self._short_deadline else wire.TIMEOUT
                if link.pause(reason, max(deadline - link.now, 0)) == wire.EXPIRED:
                    link.now = max(link.now, deadline)
        return True

    def send_confirmed(self, rank: int, label: int, content: bytes) -> None:
        self.mailbox.send(rank, label, content)

    def send_bulk(self, buffers: Sequence[Any], rank: int, channel: int) -> list[Transfer]:
        return self._send(buffers, (rank,), (self.rank, channel))

    def receive_bulk(self, buffers: Sequence[Any], rank: int, channel: int) -> list[Transfer]:
        return self._receive(buffers, (rank, channel))

    def broadcast(self, buffers: Sequence[Any], members: tuple[int, ...]) -> list[Transfer]:
        stream = ("broadcast", members)
        if self.rank == members[0]:
            return self._send(buffers, members[1:], stream)
        return self._receive(buffers, stream)

    def _send(
        self, buffers: Sequence[Any], ranks: Sequence[int], stream: Hashable
    ) -> list[Transfer]:
        if not buffers:
            return []
        parts = [bytes(memoryview(buffer)) for buffer in buffers]
        self._link.bulk_bytes_sent += len(ranks) * sum(map(len, parts))
        self._link.post(ranks, stream, parts)
        return [lambda: True]

    def _receive(self, buffers: Sequence[Any], stream: Hashable) -> list[Transfer]:
        if not buffers:
            return []
        targets = list(buffers)
        self._targets[stream].append(targets)
        return [functools.partial(self._is_filled, targets, stream)]

    def _is_filled(self, targets: list[Any], stream: Hashable) -> bool:
        """Data goes to the receives of a stream in the order in which they were begun."""
        waiting, arrived = self._targets[stream], self._link.bulk[stream]
        while waiting and arrived:
            if type(arrived[0]) is int and not self._fetch(arrived[0], waiting[0]):
                break
            filled, parts = waiting.popleft(), arrived.popleft()
            for target, part in () if type(parts) is int else zip(filled, parts, strict=True):
                if part:
                    memoryview(target).cast("B")[:] = part
        return not any(other is targets for other in waiting)

    def _fetch(self, ticket: int, targets: Sequence[Any]) -> bool:
        """Return False if another thread holds the line, so that the rest must be fetched later."""
        pieces, is_last = self._link.bulk[wire.PIECE], False
        while not is_last:
            if not pieces:
                self._link.tell("fetch", ticket)
                self._link.pause(wire.FETCH)
            if not pieces:
                return False
            part, start, piece, is_last = pieces.popleft()
            memoryview(targets[part]).cast("B")[start : start + len(piece)] = piece
        return True

    def start_maximum(self, numbers: Sequence[int]) -> tuple[Transfer, Sequence[int]]:
        return self._meet(list(numbers))

    def allgather(self, value: T) -> list[T]:
        is_over, values = self._meet(pickle.dumps(value))
        self.wait(is_over)
        return [pickle.loads(pickled) for pickled in values]

    def share(self, value: T, source: int) -> T:
        shared = self.allgather([value] if self.rank == source else [])
        return shared[source][0]

    def _meet(self, value: list[int] | bytes) -> tuple[Transfer, list[Any]]:
        results = self._link.bulk[wire.MEETING_OVER]
        found: list[Any] = []

        def is_over() -> bool:
            if results and not found:
                found.extend(results.popleft())
            return bool(found)

        self._link.tell("join", self._job, self.size, value)
        return is_over, found

    def close(self) -> None:
        super().close()
        self._link.chores = lambda: None
        self._link.tell("in_job", False)
        if self.rank == 0 and self.size > 1:
            # MAIN may now go on alone for long, so the others get to their ends first.
            self._link.pause(wire.WAIT, 0.001)

    def abort(self, status: int) -> NoReturn:
        self._link.tell("abort", status)
        self._link.on_job_end(status)
