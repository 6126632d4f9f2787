"""The part of recording that every message passes: the tape, the mailbox and the observer.

As in a trace, records go into a mapped window whose room on the disk has been claimed, so they
outlive the process. Two threads may write, so a record's place is taken with no call in between.
"""

import contextlib
import json
import os
import threading
from pathlib import Path
from threading import get_ident
from typing import Any

from xxhash import xxh3_64_intdigest as digest_of

from pypilot._api.observer import Call, Observer
from pypilot._base.failure import Failure
from pypilot._base.stderr import warn
from pypilot._job.tape.format import (
    ARRIVAL,
    BEGIN,
    END,
    FAILED,
    FINISHED,
    HEAD,
    LONGEST_PAYLOAD,
    MOST_MISSES,
    OPENING,
    PLACE,
    POLLS,
    SENDING,
    SENT,
    SITE,
    STOPPED_AT,
    VERSION,
    WINDOW_SIZE,
    bulk_file,
)
from pypilot._protocol.envelopes import KIND_BITS, MEETING, RANK_BITS
from pypilot._trace import format as trace_format
from pypilot._trace.record.mapped_file import MappedFile, create, write_all
from pypilot._transport.mailbox import Mailbox

_HEAD_SIZE, _pack_head, _pack_sending = HEAD.size, HEAD.pack_into, SENDING.pack
_ALL_BITS, _ODD = 2**64 - 1, 0x9E3779B97F4A7C15


def check_of(place: int, kind: int, small: int, number: int, digest: int) -> int:
    """A record's place among all is in its check, so that a missing one is noticed too."""
    return (((place * 65536 + kind * 256 + small) * _ODD + number) * _ODD + digest) & _ALL_BITS


def fingerprint(label: int, content: bytes) -> int | None:
    """Return a digest of the values in a message, or None for any other envelope."""
    kind = label - (label >> KIND_BITS << KIND_BITS)
    is_teams = label >> (KIND_BITS + RANK_BITS)
    if kind > MEETING or (is_teams and kind == MEETING):
        return None
    # A team's message ends with its caller's line, which an edit before a replay may move.
    return digest_of(content[: len(content) - content[-1] - 1] if is_teams else content)


def site_of(call: Call) -> tuple[str, object, str]:
    return call.name, call.subject, call.format if type(call.format) is str else ""


def answer_of(call: Call) -> int:
    """Return the index that a select or poll has given, 1 for True, and otherwise -1."""
    if call.name not in trace_format.SELECTS or call.result is None or call.result is False:
        return -1
    return int(call.result)


class Tape:
    """After a failure it warns once and writes nothing more, so its callers need not check."""

    def __init__(self, path: Path, rank: int) -> None:
        self._path = path
        self._rank = rank
        self._lock = threading.RLock()
        self._file: MappedFile | None = None
        self._bulk = -1
        self._bulk_size = 0
        self._window: Any = None
        self._window_at = -WINDOW_SIZE
        self._offset = WINDOW_SIZE
        self._records = 0
        # The site of a poll that has begun. It gets records of its own only if something happens.
        self.pending_poll = -1
        # The last POLLS record: how many records there were with it, its offset and its count.
        self._records_with_polls = -1
        self._polls_at = self._polls = 0
        opening = OPENING.pack(trace_format.TAPE_MAGIC, VERSION, False)
        try:
            self._file = MappedFile(path, opening, STOPPED_AT)
            self._bulk = create(bulk_file(path), opening)
            self._bulk_size = OPENING.size
        except (OSError, trace_format.TraceError) as error:
            self._stop(error)
        if self._advance():
            self._offset = OPENING.size

    @property
    def is_on(self) -> bool:
        return self._file is not None

    def put(self, kind: int, small: int, number: int, payload: bytes) -> None:
        length = len(payload)
        digest = digest_of(payload) if length else 0
        while self._offset + _HEAD_SIZE + length > WINDOW_SIZE:
            if not self._advance():
                return
        window, at, place = self._window, self._offset, self._records
        self._offset, self._records = at + _HEAD_SIZE + length, place + 1
        if length:
            window[at + _HEAD_SIZE : at + _HEAD_SIZE + length] = payload
        check = check_of(place, kind, small, number, digest)
        _pack_head(window, at, kind, small, length, number, check)

    def put_in_order(self, kind: int, small: int, number: int, payload: bytes) -> None:
        """Add a record whose place within a call matters."""
        if self.pending_poll >= 0:
            site, self.pending_poll = self.pending_poll, -1
            self.put(BEGIN, 0, site, b"")
        self.put(kind, small, number, payload)

    def count_empty_poll(self) -> None:
        self.pending_poll = -1
        if self._records != self._records_with_polls:
            self.put(POLLS, 0, 1, b"")
            self._records_with_polls, self._polls = self._records, 1
            self._polls_at = self._offset - _HEAD_SIZE
        elif self._file is not None:
            self._polls += 1
            check = check_of(self._records - 1, POLLS, 0, self._polls, 0)
            _pack_head(self._window, self._polls_at, POLLS, 0, 0, self._polls, check)

    def put_bulk(self, views: list[memoryview]) -> int:
        """Append to the file of bulk data, and return where that began, or -1."""
        start = self._bulk_size
        try:
            for view in views if self._bulk >= 0 else ():
                write_all(self._bulk, view)
                self._bulk_size += len(view)
        except OSError as error:
            self._stop(error)
        return start if self._bulk >= 0 else -1

    def close(self) -> None:
        with self._lock:
            file, bulk, self._file, self._bulk = self._file, self._bulk, None, -1
            end, self._offset = self._window_at + self._offset, WINDOW_SIZE
            if file is not None:
                if end > 0:
                    file.cut_to(end)
                file.close()
            with contextlib.suppress(OSError):
                os.close(bulk)

    def _advance(self) -> bool:
        with self._lock:
            if self._file is None:
                return False
            self._offset, self._records_with_polls = WINDOW_SIZE, -1
            start = self._window_at + WINDOW_SIZE
            try:
                window = self._file.window(start, WINDOW_SIZE)
            except OSError as error:
                self._stop(error)
                return False
            self._window, self._window_at, self._offset = window, start, 0
            return True

    def _stop(self, error: Exception) -> None:
        warn(
            f"rank {self._rank} stops recording for replay in {self._path.parent}: {error}. The "
            "program carries on."
        )
        if self._file is not None:
            self._file.mark_stopped()
        self.close()


class TapedMailbox(Mailbox):
    """Notes each arrival, with how many polls found nothing before it, and each message sent."""

    def __init__(self, inner: Mailbox, tape: Tape) -> None:
        Mailbox.__init__(self)
        self._inner = inner
        self._tape = tape
        self.misses = 0
        # The thread that is in a call. No other may receive then, or a replay could not know
        # whether the call had seen what came.
        self.caller = 0

    def send(self, rank: int, label: int, content: bytes) -> None:
        self._inner.send(rank, label, content)
        digest = fingerprint(label, content)
        if digest is not None:
            self._tape.put(SENT, 0, label, _pack_sending(rank, digest))

    def poll(self, patient: bool) -> bool:
        if self.content is not None:
            return True
        inner = self._inner
        is_here = inner.poll(patient)
        if self.caller and self.caller != get_ident():
            return False
        if not is_here:
            self.misses = min(self.misses + 1, MOST_MISSES)
            return False
        content, misses = inner.content, self.misses
        assert content is not None
        self.label, self.content, self.misses, inner.content = inner.label, content, 0, None
        self._tape.put_in_order(ARRIVAL, misses, self.label, content)
        return True


class TapedCalls(Observer):
    def __init__(self, mailbox: TapedMailbox, tape: Tape) -> None:
        self._mailbox = mailbox
        self._tape = tape
        # Each site's number, doubled, plus 1 for a poll.
        self._sites: dict[tuple[Any, ...], int] = {}

    def begin(self, call: Call) -> None:
        fmt = call.format if type(call.format) is str else ""
        key = call.name, call.subject.site_key, fmt, call.place
        known = self._sites.get(key)
        site = self._define(call, key) if known is None else known
        self._mailbox.caller, self._mailbox.misses = get_ident(), 0
        if site % 2:
            self._tape.pending_poll = site // 2
        else:
            self._tape.put(BEGIN, 0, site // 2, b"")

    def end(self, call: Call, token: Any) -> None:
        answer = answer_of(call)
        if self._tape.pending_poll >= 0 and answer < 0 and call.error is None:
            self._tape.count_empty_poll()
        else:
            error = b"" if call.error is None else type(call.error).__name__.encode()
            self._tape.put_in_order(END, 0, answer, error)
        self._mailbox.caller = 0

    def _define(self, call: Call, key: tuple[Any, ...]) -> int:
        name, subject, fmt = site_of(call)
        number = len(self._sites)
        self._tape.put(SITE, 0, number, described(name, subject, fmt))
        if call.place:
            self._tape.put(PLACE, 0, number, call.place)
        site = self._sites[key] = 2 * number + (name in trace_format.POLLS)
        return site

    def failed(self, failure: Failure) -> None:
        self._mailbox.caller = 0
        report = failure.report.encode(errors="replace")
        self._tape.put_in_order(FAILED, 0, 0, report[-LONGEST_PAYLOAD:])

    def finished(self) -> None:
        self._mailbox.caller = 0
        self._tape.put(FINISHED, 0, 0, b"")

    def close(self) -> None:
        self._tape.put(FINISHED, 0, 1, b"")
        self._tape.close()


def described(name: str, subject: object, fmt: str) -> bytes:
    return json.dumps([name, str(subject)[:1000], fmt[:1000]]).encode()
