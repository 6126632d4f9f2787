"""Gives a number to each line that makes a call, so that a record need hold no more than that."""

import struct
import sys
from types import CodeType, FrameType
from typing import Any, NamedTuple

from pypilot._core.errors import FormatError
from pypilot._core.grammar import parse
from pypilot._trace.format import BEGIN, PREVIEW_SIZE, Site
from pypilot._trace.places import place_of, users_frame
from pypilot._trace.writer import Writer

# For each type that is a plain number: how it is kept in a preview, and its size in a message.
_NUMBERS = {
    "b": ("q", 1),
    "hhu": ("q", 1),
    "hd": ("q", 2),
    "hu": ("q", 2),
    "d": ("q", 4),
    "u": ("q", 4),
    "ld": ("q", 8),
    "lu": ("Q", 8),
    "f": ("d", 4),
    "lf": ("d", 8),
}


class Known(NamedTuple):
    number: int
    size: int  # of every message, where the format holds only plain numbers; otherwise 0
    pack: Any  # where those fit a preview: takes window, offset, time, the values and the number
    code: CodeType  # kept alive, so that its id stays its own


class Sites:
    """The sites of one call on one channel or bundle."""

    def __init__(self, writer: Writer, call: str, channel: int | None, bundle: int | None) -> None:
        self._writer = writer
        self._call = call
        self._target = channel, bundle
        self._known: dict[tuple[int, int, object, bool], Known] = {}

    def find(self, fmt: object, as_text: bool = False) -> Known:
        """Return the site of the call whose wrapper calls this."""
        frame = sys._getframe(2)
        try:
            # Only the program's frames are keys, so finding one saves the walk to it.
            known = self._known.get((id(frame.f_code), frame.f_lasti, fmt, as_text))
        except TypeError:
            known = None
        return known or self._find_further_out(frame, fmt if type(fmt) is str else "?", as_text)

    def _find_further_out(self, caller: FrameType, fmt: str, as_text: bool) -> Known:
        frame = users_frame(caller)
        key = (id(frame.f_code), frame.f_lasti, fmt, as_text)
        if key not in self._known:
            self._known[key] = self._define(frame, fmt, as_text)
        return self._known[key]

    def _define(self, frame: FrameType, fmt: str, as_text: bool) -> Known:
        codes, size = _plain_numbers(fmt)
        spare = PREVIEW_SIZE - 8 * len(codes)
        if as_text or spare < 0 or self._call not in ("write", "broadcast"):
            codes = ""
        number = self._writer.define(Site(self._call, *self._target, fmt, place_of(frame), codes))
        layout = BEGIN.format.replace(f"{PREVIEW_SIZE}s", f"{codes}{spare}x")
        return Known(number, size, struct.Struct(layout).pack_into if codes else None, frame.f_code)


def _plain_numbers(fmt: str) -> tuple[str, int]:
    try:
        terms = parse(fmt)
    except FormatError:
        return "", 0
    if any(term.size or term.parameters or term.type not in _NUMBERS for term in terms):
        return "", 0
    kinds = [_NUMBERS[term.type] for term in terms]
    return "".join(code for code, _ in kinds), sum(size for _, size in kinds)
