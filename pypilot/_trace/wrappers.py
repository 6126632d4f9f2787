"""Wraps one call of a channel or bundle, so that it is recorded.

The start of a call is in the file before the call can block. Writes and reads are on the path of
every message, so they spell out `Writer.begin` and `Writer.end`, and avoid calls with `*`.
"""

from collections.abc import Callable
from sys import _getframe
from time import perf_counter_ns as clock
from typing import Any

from numpy import ndarray

from pypilot._core.errors import ChannelClosed
from pypilot._trace.format import (
    BEGIN,
    END,
    END_AT,
    PREVIEW_AT,
    PREVIEW_SIZE,
    RECORD_SIZE,
    REPEATS,
    Outcome,
)
from pypilot._trace.previews import preview_of
from pypilot._trace.sites import UNKNOWN, Sites
from pypilot._trace.writer import WINDOW_SIZE, Window, Writer

Call = Callable[..., Any]

_begin, _end = BEGIN.pack_into, END.pack_into
_DONE = int(Outcome.DONE)
# The core sets `_last_bytes` as it moves a message, except by a shortcut for numbers or one array.
# A second thread, which the core is about to refuse, can unset it in the middle of any call.
_UNSET = -1

# Only an Exception ends a record. After Ctrl-C it stays open, and shows who was waiting for whom.


def _outcome_of(error: Exception) -> Outcome:
    if isinstance(error, TimeoutError):
        return Outcome.NOTHING
    return Outcome.CLOSED if isinstance(error, ChannelClosed) else Outcome.FAILED


def sending(inner: Call, target: Any, writer: Writer, sites: Sites, copies: int = 1) -> Call:
    recent = sites.recent

    def send(fmt: str, *values: Any) -> None:
        caller = _getframe(1)
        code, last_fmt, number, size, pack, one_term = recent.get(caller.f_lasti, UNKNOWN)
        if code is not caller.f_code or last_fmt is not fmt:
            _, _, number, size, pack, one_term = sites.find(caller, fmt)
        if writer.offset == WINDOW_SIZE:
            writer.advance()
        window, offset = writer.window, writer.offset
        writer.offset = offset + RECORD_SIZE
        lone = len(values) == 1
        if pack is None:
            # A lone term's value comes after its `*` length, dtype or function.
            shown = values[-1:] if one_term and not lone else values
            _begin(window, offset, clock(), preview_of(shown), number)
        else:
            try:
                if lone:
                    pack(window, offset, clock(), values[0], number)
                else:
                    pack(window, offset, clock(), *values, number)
            except Exception:
                number = sites.number_with_text(caller, fmt)
                _begin(window, offset, clock(), preview_of(values), number)
        target._last_bytes = _UNSET
        try:
            if lone:
                inner(fmt, values[0])
            else:
                inner(fmt, *values)
        except Exception as error:
            _end(window, offset + END_AT, _outcome_of(error), 0, clock())
            raise
        if (moved := target._last_bytes) == _UNSET:
            moved = size or getattr(values[-1], "nbytes", 0)
        _end(window, offset + END_AT, _DONE, moved * copies, clock())

    return send


def receiving(inner: Call, target: Any, writer: Writer, sites: Sites, shows: bool = False) -> Call:
    """A value is previewed by its writer. `shows` is for a result that no writer has."""
    recent = sites.recent

    def receive(fmt: str, *args: Any, **keywords: Any) -> Any:
        caller = _getframe(1)
        code, last_fmt, number, size, _, _ = recent.get(caller.f_lasti, UNKNOWN)
        if code is not caller.f_code or last_fmt is not fmt:
            _, _, number, size, _, _ = sites.find(caller, fmt)
        if writer.offset == WINDOW_SIZE:
            writer.advance()
        window, offset = writer.window, writer.offset
        writer.offset = offset + RECORD_SIZE
        _begin(window, offset, clock(), b"", number)
        target._last_bytes = _UNSET
        try:
            value = inner(fmt, *args, **keywords) if args or keywords else inner(fmt)
        except Exception as error:
            outcome = _outcome_of(error) if target._last_bytes == _UNSET else Outcome.REFUSED
            _end(window, offset + END_AT, outcome, 0, clock())
            raise
        if shows:
            preview = preview_of((value,))[:PREVIEW_SIZE]
            window[offset + PREVIEW_AT : offset + PREVIEW_AT + len(preview)] = preview
        if target._last_bytes != _UNSET and (shows or type(value) is not ndarray):
            size = target._last_bytes
        elif not size:
            size = getattr(value, "nbytes", 0)
        _end(window, offset + END_AT, _DONE, size, clock())
        return value

    return receive


def plain(inner: Call, writer: Writer, sites: Sites) -> Call:
    """For `select`, whose result is its outcome, and `close`."""

    def call(*args: Any, **keywords: Any) -> Any:
        record = writer.begin(sites.find(_getframe(1))[2], clock())
        try:
            result = inner(*args, **keywords)
        except Exception as error:
            writer.end(record, clock(), _outcome_of(error))
            raise
        writer.end(record, clock(), result or _DONE)
        return result

    return call


class Polls:
    """Records `has_data` and `try_select`. While none finds anything, each site has one record."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._fruitless: dict[int, tuple[Window, int, int, int]] = {}
        self._count_after_last = 0

    def wrap(self, inner: Call, sites: Sites) -> Call:
        def poll() -> Any:
            number, start = sites.find(_getframe(1))[2], clock()
            found = inner()
            if found is None or found is False:
                self._found_nothing(number, start)
            else:
                record = self._writer.begin(number, start)
                self._writer.end(record, clock(), _DONE if found is True else found)
            return found

        return poll

    def _found_nothing(self, site: int, start: int) -> None:
        writer = self._writer
        if writer.count != self._count_after_last:
            self._fruitless.clear()
        if site in self._fruitless:
            window, offset, first, repeats = self._fruitless[site]
            REPEATS.pack_into(window, offset + PREVIEW_AT, repeats + 1, start - first)
            self._fruitless[site] = window, offset, first, repeats + 1
        else:
            record = writer.begin(site, start)
            writer.end(record, clock(), Outcome.NOTHING)
            self._fruitless[site] = *record, start, 0
            self._count_after_last = writer.count
