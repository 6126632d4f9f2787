"""Gives a number to each line that makes a call, so that a record need hold no more than that."""

from collections.abc import Sequence
from types import FrameType

from pypilot._api.graph import ChannelSpec
from pypilot._api.observer import Call
from pypilot._base.errors import FormatError
from pypilot._base.quoting import clipped
from pypilot._format.grammar import Term, parse
from pypilot._trace.format import POLLS, PREVIEW_SIZE, TEAM, WRITES, Site
from pypilot._trace.record.places import place_of
from pypilot._trace.record.writer import Writer

# How each type that is a plain number is kept in a preview.
_NUMBERS = dict.fromkeys(["b", "hhu", "hd", "hu", "d", "u", "ld"], "q")
_NUMBERS |= {"lu": "Q", "f": "d", "lf": "d"}
_TYPES_OF_NUMBERS = {"int": "q", "float": "d"}


def is_on_team(call: Call) -> bool:
    return not isinstance(call.subject, ChannelSpec) and call.subject.kind == TEAM


def gives_values(call: Call) -> bool:
    """Return whether the call's arguments are values that it sends."""
    return call.name in WRITES or is_on_team(call)


class KnownSite:
    """A site, and what recording a call from there takes."""

    def __init__(self, writer: Writer, call: Call, frame: FrameType, as_text: bool) -> None:
        self.name, self.format = call.name, _text_of(call.format)
        self.is_poll, self.is_write = call.name in POLLS, gives_values(call)
        terms = () if is_on_team(call) else _terms_of(self.format)
        # A lone term's value comes after its `*` length, dtype or function.
        self.has_one_term = len(terms) == 1
        codes = ""
        if call.name in ("write", "writing", "broadcast") and 8 * len(terms) <= PREVIEW_SIZE:
            codes = _plain_numbers(terms)
        elif call.name in ("send", "sending"):
            codes = _TYPES_OF_NUMBERS.get(self.format, "")
        self.codes = codes = "" if as_text else codes

        number = call.subject.number
        channel, bundle = (
            (number, None) if isinstance(call.subject, ChannelSpec) else (None, number)
        )
        place = place_of(frame)
        site = Site(call.name, channel, bundle, clipped(self.format), place, codes, call.neighbours)
        self.number = writer.define(site)


class Sites:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._known: dict[tuple[object, ...], KnownSite] = {}

    def find(self, call: Call, frame: FrameType, as_text: bool = False) -> KnownSite:
        """`as_text` is for values that turn out not to be the numbers that the format asks."""
        line = frame.f_code.co_filename, frame.f_lineno
        key = (call.subject, call.name, _text_of(call.format), line, as_text)
        if key not in self._known:
            self._known[key] = KnownSite(self._writer, call, frame, as_text)
        return self._known[key]


def _text_of(fmt: object) -> str:
    return str(fmt) if isinstance(fmt, str) else "?"


def _terms_of(fmt: str) -> Sequence[Term]:
    try:
        return parse(fmt)
    except FormatError:
        return ()


def _plain_numbers(terms: Sequence[Term]) -> str:
    if any(term.size or term.parameters or term.type not in _NUMBERS for term in terms):
        return ""
    return "".join(_NUMBERS[term.type] for term in terms)
