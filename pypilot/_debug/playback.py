"""A transport that gives a process what its tape holds, and stops it where it strays from that.

The process runs the same protocol as before. Each envelope arrives in the call in which it did, and
after as many empty polls, so every select, poll and timeout has its old answer.
"""

import functools
import json
import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn, Protocol

from pypilot._api.observer import Call, Observer
from pypilot._base.failure import Failure
from pypilot._debug.tape_reader import Record, TapeFile
from pypilot._job.tape import format as kinds
from pypilot._job.tape.format import EXTENT, SENDING, bulk_file
from pypilot._job.tape.recording import MEETING_STREAM, SECONDS, digest_of_views, views_of
from pypilot._job.tape.writer import answer_of, described, fingerprint, site_of
from pypilot._protocol.node import Node
from pypilot._trace.format import POLLS
from pypilot._transport.interface import SerialTransport, Transfer
from pypilot._transport.mailbox import Mailbox

_IN_ANY_ORDER = (kinds.SENT, kinds.SENT_BULK, kinds.BULK)
# A loop that polls until the clock tells it to stop never polls as often again.
_LONGEST_EXTRA_POLLING = 10.0


class Stops(Protocol):
    """What ends a replay early. `call` is the one being made, or None if the process has ended."""

    def at_end(self, call: Call | None, cause: str = "") -> NoReturn: ...
    def at_old_failure(self, call: Call | None, report: str) -> NoReturn: ...
    def at_other_call(self, call: Call | None, recorded: str) -> NoReturn: ...
    def at_other_values(self, call: Call | None) -> None: ...
    def at_other_outcome(self, call: Call, recorded: str, now: str) -> NoReturn: ...
    def note_other_poll_count(self) -> None: ...


class Playback(Observer):
    """Follows the process's calls along the tape."""

    def __init__(self, tape: TapeFile, node: Node, stops: Stops) -> None:
        self.call: Call | None = None
        # How many calls have begun, other than polls.
        self.calls = 0
        self.stops = stops
        self.is_over = False
        self._node = node
        self._records = tape.records()
        self._sites: dict[int, bytes] = {}
        self._places: dict[int, bytes] = {}
        # Nothing arrives while the job starts.
        self.has_started = False
        self._is_catching_up = False
        self._is_empty_poll = False
        self._empty_polls_left = 0
        self._extra_polls_since: float | None = None
        self._misses = 0
        self.head: Record | None = None
        self.advance()

    def advance(self) -> None:
        self._misses = 0
        for record in self._records:
            if record.kind == kinds.SITE:
                self._sites[record.number] = record.payload
            elif record.kind == kinds.PLACE:
                self._places[record.number] = record.payload
            elif record.kind not in (kinds.HEADER, *_IN_ANY_ORDER):
                self.head = record
                return
        self.head = None

    def is_at(self, kind: int) -> bool:
        return self.head is not None and self.head.kind == kind

    def next_arrival(self) -> Record | None:
        record = self.head
        is_idle = self.call is not None and self._is_empty_poll and not self._is_catching_up
        if record is None or record.kind != kinds.ARRIVAL or is_idle or not self.has_started:
            return None
        if self._misses < record.small and not self._is_catching_up:
            self._misses += 1
            return None
        self.advance()
        return record

    def catch_up(self, *passed: int) -> None:
        """Receive what came before the next mark, as the helper thread did."""
        self._is_catching_up = True
        while self.head and self.head.kind in (kinds.ARRIVAL, *passed):
            if self.head.kind == kinds.ARRIVAL:
                self._node.tend()
            else:
                self.advance()
        self._is_catching_up = False

    def begin(self, call: Call) -> None:
        self.call = call
        if call.name in POLLS and self._is_counted_poll():
            self._is_empty_poll = True
            return
        self.calls += call.name not in POLLS
        record = self._next_mark()
        name, subject, fmt = site_of(call)
        if record.kind != kinds.BEGIN or self._sites[record.number] != described(
            name, subject, fmt
        ):
            self._stop_at(record)
        # A broadcast sends its root's line among the data, and an edit may have moved that line.
        call.place = self._places.get(record.number, call.place)
        self.advance()

    def _is_counted_poll(self) -> bool:
        if not self._empty_polls_left:
            self.catch_up(kinds.CLOCK, kinds.TIMEOUT)
            if self.head and self.head.kind == kinds.POLLS:
                self._empty_polls_left, self._extra_polls_since = self.head.number, None
                self.advance()
        if self._empty_polls_left:
            self._empty_polls_left -= 1
            return True
        if not self._is_empty_poll or self.head is None or self._is_at_a_poll():
            return False
        self._extra_polls_since = self._extra_polls_since or time.monotonic()
        self.stops.note_other_poll_count()
        return time.monotonic() < self._extra_polls_since + _LONGEST_EXTRA_POLLING

    def _is_at_a_poll(self) -> bool:
        assert self.head
        if self.head.kind != kinds.BEGIN:
            return self.head.kind == kinds.FAILED
        return json.loads(self._sites[self.head.number])[0] in POLLS

    def _next_mark(self) -> Record:
        self.catch_up(kinds.CLOCK, kinds.TIMEOUT)
        if self._is_empty_poll and (self._empty_polls_left or self.is_at(kinds.POLLS)):
            self.stops.note_other_poll_count()
            self.catch_up(kinds.CLOCK, kinds.POLLS)
        self._is_empty_poll, self._empty_polls_left, self._extra_polls_since = False, 0, None
        if self.head is None:
            self.stops.at_end(self.call)
        return self.head

    def end(self, call: Call, token: None) -> None:
        recorded = -1, b""
        if not self._is_empty_poll:
            self.catch_up(kinds.TIMEOUT, kinds.CLOCK)
            if not self.head or self.head.kind != kinds.END:
                if call.error is None:
                    self.stop_in_call()
                # It failed without giving the error back, and will fail again.
                return
            recorded = self.head.number, self.head.payload
            self.advance()
        now = answer_of(call), b"" if call.error is None else type(call.error).__name__.encode()
        if now != recorded:
            self.stops.at_other_outcome(call, _outcome(call, *recorded), _outcome(call, *now))
        self.call = None

    def stop_in_call(self) -> NoReturn:
        """The call needs more than the tape has for it."""
        record = self.head
        if record is None:
            self.stops.at_end(self.call)
        if record.kind == kinds.FAILED:
            self.stops.at_old_failure(self.call, record.payload.decode(errors="replace"))
        if self.call is None:
            self._stop_at(record)
        ended = record.kind == kinds.END
        outcome = _outcome(self.call, record.number, record.payload) if ended else "was broken off"
        if record.kind == kinds.TIMEOUT:
            outcome = "timed out"
        self.stops.at_other_outcome(self.call, outcome, "would go on waiting")

    def _stop_at(self, record: Record) -> NoReturn:
        if record.kind == kinds.FAILED:
            self.stops.at_old_failure(self.call, record.payload.decode(errors="replace"))
        recorded = (
            "a poll that found nothing" if record.kind == kinds.POLLS else "the process ended"
        )
        if record.kind == kinds.BEGIN:
            recorded = spelled(*json.loads(self._sites[record.number]))
        self.stops.at_other_call(self.call, recorded)

    def failed(self, failure: Failure) -> None:
        self.is_over = True

    def finished(self) -> None:
        self.call = None
        if (record := self._next_mark()).kind != kinds.FINISHED:
            self._stop_at(record)
        self.advance()


def spelled(name: str, subject: object, fmt: str) -> str:
    return f"{name}({json.dumps(fmt, ensure_ascii=False) if fmt else ''}) on {subject}"


def _outcome(call: Call, answer: int, error: bytes) -> str:
    if error:
        return f"raised {error.decode()}"
    if call.name == "has_data":
        return f"returned {answer > 0}"
    return "returned" if answer < 0 else f"returned {answer}"


class _PlayedMailbox(Mailbox):
    def __init__(self, playback: Playback, compare: Callable[[int, int, int, int], None]) -> None:
        super().__init__()
        self._playback = playback
        self._compare = compare

    def send(self, rank: int, label: int, content: bytes) -> None:
        if (digest := fingerprint(label, content)) is not None:
            self._compare(kinds.SENT, rank, label, digest)

    def poll(self, patient: bool) -> bool:
        if self.content is None and (record := self._playback.next_arrival()):
            self.label, self.content = record.number, record.payload
        return self.content is not None


class PlayedTransport(SerialTransport):
    is_simulated = True

    def __init__(self, tape: TapeFile, playback: Playback) -> None:
        super().__init__()
        header = tape.header
        self.mailbox = _PlayedMailbox(playback, self._compare)
        self.rank, self.size, self.host = header.rank, header.size, header.host
        self.has_own_reduce, self.bulk_lanes = header.has_own_reduce, header.bulk_lanes
        self._tape = tape
        self._playback = playback
        self._now = self._elapsed = 0.0
        self._receives = 0
        # These records are looked up by what they are about, however far ahead they lie.
        self._ahead = tape.records()
        self._passed: defaultdict[Hashable, deque[bytes]] = defaultdict(deque)

    def now(self) -> float:
        return self._now

    def deadline_after(self, seconds: float) -> float:
        return self._now + seconds

    def elapsed_since(self, began: float) -> float:
        playback = self._playback
        if not self.mailbox.is_open:
            return max(self._elapsed, super().elapsed_since(began))
        if playback.call is None:
            playback.catch_up()
        if playback.head and playback.head.kind == kinds.CLOCK:
            [self._elapsed] = SECONDS.unpack(playback.head.payload)
            playback.advance()
        elif playback.head is None:
            playback.stops.at_end(playback.call)
        else:
            # A line that has been added gets a time too, and a loop on it comes to an end.
            self._elapsed += 1e-6
        return self._elapsed

    def wait(
        self,
        done: Callable[[], object],
        deadline: float | None = None,
        on_idle: Callable[[float], object] | None = None,
        is_moving: Callable[[float], bool] | None = None,
    ) -> bool:
        playback = self._playback
        # Outside a call, only the report of Ctrl-C waits with a deadline.
        if playback.is_over or (deadline is not None and playback.call is None):
            return False
        looks, record = 0, playback.head
        while not done():
            looks, record = (looks + 1 if playback.head is record else 0), playback.head
            if playback.is_at(kinds.ARRIVAL) and looks <= 2 * kinds.MOST_MISSES:
                if on_idle:
                    on_idle(self._now)
            elif not looks:
                continue
            elif deadline is not None and record and record.kind in (kinds.TIMEOUT, kinds.END):
                if record.kind == kinds.TIMEOUT:
                    playback.advance()
                self._now = max(self._now, deadline)
                return False
            else:
                playback.stop_in_call()
        return True

    def start_maximum(self, numbers: Sequence[int]) -> tuple[Transfer, Sequence[int]]:
        """The meeting at the start is over at once, and that at the end if it ever was."""
        playback = self._playback

        def is_over() -> bool:
            return not playback.has_started or playback.is_at(kinds.FINISHED)

        return is_over, numbers

    def send_confirmed(self, rank: int, label: int, content: bytes) -> None:
        """No notice can change what the process sees."""

    def send_bulk(self, buffers: Sequence[Any], rank: int, channel: int) -> list[Transfer]:
        self._compare(kinds.SENT_BULK, rank, channel, digest_of_views(views_of(buffers)))
        return []

    def receive_bulk(self, buffers: Sequence[Any], rank: int, channel: int) -> list[Transfer]:
        number, self._receives = self._receives, self._receives + 1
        extent = self._take((kinds.BULK, number))
        if extent is None:
            return [lambda: False]
        self._fill(views_of(buffers), *EXTENT.unpack(extent))
        return []

    def broadcast(self, buffers: Sequence[Any], members: tuple[int, ...]) -> list[Transfer]:
        move = self.send_bulk if self.rank == members[0] else self.receive_bulk
        return move(buffers, *MEETING_STREAM)

    def reduce(
        self, contribution: Any, result: Any, operator: str, members: tuple[int, ...]
    ) -> list[Transfer]:
        self.send_bulk([contribution], *MEETING_STREAM)
        return [] if result is None else self.receive_bulk([result], *MEETING_STREAM)

    def _fill(self, views: list[memoryview], start: int, length: int, digest: int) -> None:
        path, playback = bulk_file(self._tape.path), self._playback
        stop = functools.partial(playback.stops.at_end, playback.call)
        if sum(map(len, views)) != length:
            playback.stops.at_other_call(playback.call, f"a call that received {length:,} bytes")
        try:
            with path.open("rb") as file:
                file.seek(start)
                for view in views:
                    file.readinto(view)
        except OSError as error:
            stop(f"{path} cannot be read: {error.strerror}.")
        if digest_of_views(views) != digest:
            stop(f"{path} is damaged.")

    def _compare(self, kind: int, rank: int, stream: int, digest: int) -> None:
        recorded = self._take((kind, stream, rank))
        # Where the tape has nothing to compare, the call will find it at its end.
        if recorded is not None and recorded != SENDING.pack(rank, digest):
            self._playback.stops.at_other_values(self._playback.call)

    def _take(self, key: Hashable) -> bytes | None:
        while key not in self._passed:
            record = next(self._ahead, None)
            if record is None:
                return None
            if record.kind in _IN_ANY_ORDER:
                rank = () if record.kind == kinds.BULK else SENDING.unpack(record.payload)[:1]
                self._passed[record.kind, record.number, *rank].append(record.payload)
        payload = self._passed[key].popleft()
        if not self._passed[key]:
            del self._passed[key]
        return payload
