"""Writes the records that follow a call on a team: with whom it deals, and what it completes."""

from hashlib import blake2b

from pypilot._api.graph import SubteamSpec
from pypilot._api.observer import Call, Tag
from pypilot._base.quoting import clipped
from pypilot._trace.format import (
    ANYONE,
    AWAITED,
    DETAIL,
    DETAIL_SITE,
    EXPECTED,
    JOINED,
    LARGEST_TAG,
    NO_TAG,
    RECEIVED,
    RECORD_SIZE,
    SENT,
)
from pypilot._trace.record.writer import WINDOW_SIZE, Writer

_MOST_KNOWN_TAGS = 4096
_pack, _LOW_BITS = DETAIL.pack_into, 2**63 - 1


class Details:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._tags: dict[Tag, int] = {}
        # Whether the call in progress said at its start what it completes.
        self._has_awaited = False

    def begin(self, call: Call, record: int) -> None:
        call.record = record
        if call.is_collective and isinstance(call.subject, SubteamSpec):
            self._add(JOINED, call, record, ANYONE, None, 0)
        for peer, tag, size in call.sends:
            self._add(SENT, call, record, peer, tag, size)
        if call.expects is not None:
            source, tag = call.expects
            self._add(EXPECTED, call, record, ANYONE if source is None else source, tag, 0)
        self._has_awaited = bool(call.completes)
        self._add_awaited(call)

    def end(self, call: Call) -> None:
        if not self._has_awaited:
            self._add_awaited(call)
        for begun in (call, *call.completes):
            for peer, tag, size in begun.received:
                self._add(RECEIVED, begun, call.record, peer, tag, size)

    def _add_awaited(self, call: Call) -> None:
        for early in call.completes:
            self._add(AWAITED, early, call.record, ANYONE, None, 0)

    def _add(self, role: int, call: Call, by: int, peer: int, tag: Tag, size: int) -> None:
        # A request may have been begun before this trace was.
        if call.record < 0:
            return
        writer, team, code = self._writer, call.subject.number & _LOW_BITS, self._code(tag)
        offset = writer.offset
        if offset == WINDOW_SIZE:
            writer.advance()
            offset = 0
        _pack(writer.window, offset, call.record, team, code, by, peer, role, DETAIL_SITE, size)
        writer.offset = offset + RECORD_SIZE

    def _code(self, tag: Tag) -> int:
        """Return a number that stands for this tag on every rank."""
        if tag is None:
            return NO_TAG
        if not isinstance(tag, str) and abs(tag) <= LARGEST_TAG:
            return tag
        if tag not in self._tags:
            if len(self._tags) == _MOST_KNOWN_TAGS:
                self._tags.clear()
            text = repr(tag) if isinstance(tag, str) else hex(tag)
            digest = blake2b(text.encode(errors="backslashreplace"), digest_size=7).digest()
            self._tags[tag] = code = LARGEST_TAG + 1 + int.from_bytes(digest)
            self._writer.declare("tag", code=code, text=clipped(text))
        return self._tags[tag]
