"""Makes a record of each call. The start of a call is in the file before the call can block."""

from sys import _getframe as _current_frame
from time import perf_counter_ns as clock
from types import CodeType
from typing import Any

from pypilot._api.graph import BundleSpec
from pypilot._api.observer import Call, Observer
from pypilot._base.errors import ChannelClosed
from pypilot._trace.format import (
    ITEM,
    PREVIEW_AT,
    PREVIEW_SIZE,
    READS,
    RECORD_SIZE,
    REPEATS,
    Outcome,
)
from pypilot._trace.previews import preview_of
from pypilot._trace.record.details import Details
from pypilot._trace.record.places import is_library, users_frame
from pypilot._trace.record.sites import KnownSite, Sites, is_on_team
from pypilot._trace.record.stamps import Window, stamp_begin, stamp_end, stamp_numbers
from pypilot._trace.record.writer import WINDOW_SIZE, Writer

_DONE = int(Outcome.DONE)


class _Recent:
    """A site, and the code in which it was last found."""

    def __init__(self, site: KnownSite, code: CodeType) -> None:
        self.code = code
        self.name, self.format, self.number = site.name, site.format, site.number
        self.is_poll, self.is_write = site.is_poll, site.is_write
        self.is_on_team = site.is_on_team
        self.has_one_term, self.codes = site.has_one_term, site.codes.encode()


class CallRecords(Observer):
    def __init__(self, writer: Writer, bundles: int) -> None:
        self.writer = writer
        self._sites = Sites(writer, bundles)
        self._details = Details(writer)
        # For each subject and place in the bytecode.
        self._recent: dict[tuple[object, int], _Recent] = {}
        # While no poll finds anything, each site has one record, which counts its repeats.
        self._fruitless: dict[int, tuple[Window, int, int, int]] = {}
        self._count_after_last_poll = 0

    def begin(self, call: Call) -> tuple[Window | None, int, int]:
        """Return the record's place and site. A poll has no record yet, and gives the time."""
        site = self._site_of(call)
        if site.is_poll:
            return None, clock(), site.number

        writer = self.writer
        offset = writer.offset
        if offset == WINDOW_SIZE:
            writer.advance()
            offset = 0
        window, writer.offset = writer.window, offset + RECORD_SIZE
        values = call.arguments
        if not site.is_write:
            stamp_begin(window, offset, b"", site.number)
        elif not site.codes:
            preview = preview_of(values[-1:] if site.has_one_term else values)
            stamp_begin(window, offset, preview, site.number)
        else:
            try:
                stamp_numbers(window, offset, site.codes, values, site.number)
            except Exception:
                as_text = self._sites.find(call, users_frame(_current_frame()), as_text=True)
                stamp_begin(window, offset, preview_of(values), as_text.number)
        if site.is_on_team:
            self._details.begin(call, writer.count - 1)
        return window, offset, site.number

    def _site_of(self, call: Call) -> _Recent:
        frame, subject = _current_frame(), call.subject.site_key
        site = self._recent.get((subject, frame.f_lasti))
        if site is None or site.code is not frame.f_code:
            frame = users_frame(frame)
            site = self._recent.get((subject, frame.f_lasti))
            if site is not None and site.code is not frame.f_code:
                site = None
        # A format that is built for each call is equal to the last, though not the same object.
        is_text = type(call.format) is str
        if site is not None and is_text and site.name == call.name and site.format == call.format:
            return site
        site = _Recent(self._sites.find(call, frame), frame.f_code)
        if not is_library(frame.f_code.co_filename):
            self._recent[subject, frame.f_lasti] = site
        return site

    def end(self, call: Call, token: Any) -> None:
        window, offset, site = token
        if call.item:
            ITEM.pack_into(window, offset + PREVIEW_AT, call.item)
        if window is None:
            self._end_poll(call, site, offset)
        elif call.error is not None:
            stamp_end(window, offset, _outcome_of(call), 0)
        elif call.record >= 0:
            stamp_end(window, offset, _DONE, max(call.size, 0))
        elif call.size < 0:
            # A select's outcome is its index.
            stamp_end(window, offset, call.result or _DONE, 0)
        else:
            # A value is previewed by its writer, and no writer has a reduce's.
            if call.name == "reduce":
                preview = preview_of((call.result,))[:PREVIEW_SIZE]
                window[offset + PREVIEW_AT : offset + PREVIEW_AT + len(preview)] = preview
            stamp_end(window, offset, _DONE, call.size)
        # A receive that raises may have taken its message.
        if call.record >= 0 and (call.error is None or call.received):
            self._details.end(call)

    def lost_track(self, team: BundleSpec) -> None:
        self.writer.declare("lost_track", bundle=self._sites.number_of(team))

    def _end_poll(self, call: Call, site: int, start: int) -> None:
        writer, found = self.writer, call.result
        if call.error is not None:
            return
        if found is not None and found is not False:
            writer.end(writer.begin(site, start), clock(), _DONE if found is True else found)
            if is_on_team(call):
                self._details.begin(call, writer.count - 1)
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


def _outcome_of(call: Call) -> Outcome:
    if call.size >= 0 and (call.name in READS or is_on_team(call)):
        return Outcome.REFUSED
    if isinstance(call.error, TimeoutError):
        return Outcome.NOTHING
    return Outcome.CLOSED if isinstance(call.error, ChannelClosed) else Outcome.FAILED
