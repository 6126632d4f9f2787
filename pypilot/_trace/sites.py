"""Gives a number to each line that makes a call, so that a record need hold no more than that."""

import struct
from collections.abc import Sequence
from types import CodeType, FrameType
from typing import Any

from pypilot._core.errors import FormatError
from pypilot._core.grammar import Term, parse
from pypilot._trace.format import BEGIN, PREVIEW_SIZE, Site
from pypilot._trace.places import is_library, place_of, users_frame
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


# A site's number; the size of each message if the format holds only plain numbers (else 0); a
# packer if they fit the preview (else None); and whether the format has just one term.
_Facts = tuple[int, int, Any, bool]
# The code that made the call, its format, and the facts. A plain tuple unpacks fastest.
Known = tuple[CodeType | None, object, int, int, Any, bool]
UNKNOWN: Known = (None, None, 0, 0, None, False)


class Sites:
    """The sites of one call on one channel or bundle.

    `recent` has the last site found for each place in the bytecode, for a wrapper to try first.
    """

    def __init__(self, writer: Writer, call: str, channel: int | None, bundle: int | None) -> None:
        self.recent: dict[int, Known] = {}
        self._writer = writer
        self._call = call
        self._target = channel, bundle
        self._known: dict[tuple[str, int, str, bool], _Facts] = {}

    def find(self, caller: FrameType, fmt: object = "") -> Known:
        # Only the program's own code is ever in `recent`. It has nearly always made the call
        # itself, or through one function of pypilot's, such as a bundle's or classic's.
        frame = caller
        known = self.recent.get(frame.f_lasti, UNKNOWN)
        if known[0] is not frame.f_code and is_library(frame.f_code.co_filename):
            frame = frame.f_back or frame
            known = self.recent.get(frame.f_lasti, UNKNOWN)
        if known[0] is not frame.f_code:
            frame = users_frame(frame)
            known = self.recent.get(frame.f_lasti, UNKNOWN)
        # A format that is built for each call is equal to the last, though not the same object.
        if known[0] is not frame.f_code or type(fmt) is not str or known[1] != fmt:
            facts = self._look_up(frame, fmt)
            known = self.recent[frame.f_lasti] = (frame.f_code, _text_of(fmt), *facts)
        return known

    def number_with_text(self, caller: FrameType, fmt: object) -> int:
        """Return the site for values that turn out not to be the numbers that the format asks."""
        return self._look_up(users_frame(caller), fmt, as_text=True)[0]

    def _look_up(self, frame: FrameType, fmt: object, as_text: bool = False) -> _Facts:
        text = _text_of(fmt)
        key = (frame.f_code.co_filename, frame.f_lineno or 0, text, as_text)
        if key not in self._known:
            self._known[key] = self._define(frame, text, as_text)
        return self._known[key]

    def _define(self, frame: FrameType, fmt: str, as_text: bool) -> _Facts:
        terms = _terms_of(fmt)
        codes, size = _plain_numbers(terms)
        spare = PREVIEW_SIZE - 8 * len(codes)
        if as_text or spare < 0 or self._call not in ("write", "broadcast"):
            codes = ""
        number = self._writer.define(Site(self._call, *self._target, fmt, place_of(frame), codes))
        layout = BEGIN.format.replace(f"{PREVIEW_SIZE}s", f"{codes}{spare}x")
        return number, size, struct.Struct(layout).pack_into if codes else None, len(terms) == 1


def _text_of(fmt: object) -> str:
    return str(fmt) if isinstance(fmt, str) else "?"


def _terms_of(fmt: str) -> Sequence[Term]:
    try:
        return parse(fmt)
    except FormatError:
        return ()


def _plain_numbers(terms: Sequence[Term]) -> tuple[str, int]:
    if any(term.size or term.parameters or term.type not in _NUMBERS for term in terms):
        return "", 0
    kinds = [_NUMBERS[term.type] for term in terms]
    return "".join(code for code, _ in kinds), sum(size for _, size in kinds)
