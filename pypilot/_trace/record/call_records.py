"""Makes a record of each call. The start of a call is in the file before the call can block."""

import sys
from time import perf_counter_ns as clock
from types import CodeType, FrameType
from typing import Any

from pypilot._api.observer import Call, Observer
from pypilot._base.errors import ChannelClosed
from pypilot._trace.format import (
    BEGIN,
    END,
    END_AT,
    PREVIEW_AT,
    PREVIEW_SIZE,
    READS,
    RECORD_SIZE,
    REPEATS,
    Outcome,
)
from pypilot._trace.previews import preview_of
from pypilot._trace.record.places import is_library, users_frame
from pypilot._trace.record.sites import KnownSite, Sites
from pypilot._trace.record.writer import WINDOW_SIZE, Window, Writer

_begin, _end = BEGIN.pack_into, END.pack_into
_DONE = int(Outcome.DONE)


class CallRecords(Observer):
    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self._sites = Sites(writer)
        # The last site found for each subject and place in the bytecode.
        self._recent: dict[tuple[object, int], tuple[CodeType, KnownSite]] = {}
        # While no poll finds anything, each site has one record, which counts its repeats.
        self._fruitless: dict[int, tuple[Window, int, int, int]] = {}
        self._count_after_last_poll = 0

    def begin(self, call: Call) -> tuple[Window | None, int, KnownSite]:
        """Return where the record is, or for a poll, which has none yet, None and the time."""
        frame: FrameType = sys._getframe()
        code, site = self._recent.get((call.subject, frame.f_lasti), (None, None))
        if code is not frame.f_code:
            frame = users_frame(frame)
            code, site = self._recent.get((call.subject, frame.f_lasti), (None, None))
        if site is None or code is not frame.f_code or not _is_from(site, call):
            site = self._sites.find(call, frame)
            if not is_library(frame.f_code.co_filename):
                self._recent[call.subject, frame.f_lasti] = frame.f_code, site
        if site.is_poll:
            return None, clock(), site

        writer = self.writer
        if writer.offset == WINDOW_SIZE:
            writer.advance()
        window, offset = writer.window, writer.offset
        writer.offset = offset + RECORD_SIZE
        values = call.arguments
        if not site.is_write:
            _begin(window, offset, clock(), b"", site.number)
        elif site.begin_with_numbers is None:
            preview = preview_of(values[-1:] if site.has_one_term else values)
            _begin(window, offset, clock(), preview, site.number)
        else:
            try:
                site.begin_with_numbers(window, offset, clock(), *values, site.number)
            except Exception:
                site = self._sites.find(call, frame, as_text=True)
                _begin(window, offset, clock(), preview_of(values), site.number)
        return window, offset, site

    def end(self, call: Call, token: Any) -> None:
        window, offset, site = token
        if window is None:
            self._end_poll(call, site.number, offset)
        elif call.error is not None:
            _end(window, offset + END_AT, _outcome_of(call), 0, clock())
        elif call.size < 0:
            # A select's outcome is its index.
            _end(window, offset + END_AT, call.result or _DONE, 0, clock())
        else:
            # A value is previewed by its writer, and no writer has a reduce's.
            if call.name == "reduce":
                preview = preview_of((call.result,))[:PREVIEW_SIZE]
                window[offset + PREVIEW_AT : offset + PREVIEW_AT + len(preview)] = preview
            _end(window, offset + END_AT, _DONE, call.size, clock())

    def _end_poll(self, call: Call, site: int, start: int) -> None:
        writer, found = self.writer, call.result
        if call.error is not None:
            return
        if found is not None and found is not False:
            writer.end(writer.begin(site, start), clock(), _DONE if found is True else found)
            return
        if writer.count != self._count_after_last_poll:
            self._fruitless.clear()
        if site in self._fruitless:
            window, offset, first, repeats = self._fruitless[site]
            REPEATS.pack_into(window, offset + PREVIEW_AT, repeats + 1, start - first)
            self._fruitless[site] = window, offset, first, repeats + 1
        else:
            record = writer.begin(site, start)
            writer.end(record, clock(), Outcome.NOTHING)
            self._fruitless[site] = *record, start, 0
            self._count_after_last_poll = writer.count


def _is_from(site: KnownSite, call: Call) -> bool:
    # A format that is built for each call is equal to the last, though not the same object.
    return site.name == call.name and type(call.format) is str and site.format == call.format


def _outcome_of(call: Call) -> Outcome:
    if call.size >= 0 and call.name in READS:
        return Outcome.REFUSED
    if isinstance(call.error, TimeoutError):
        return Outcome.NOTHING
    return Outcome.CLOSED if isinstance(call.error, ChannelClosed) else Outcome.FAILED
