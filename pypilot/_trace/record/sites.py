"""Gives a number to each line that makes a call, so that a record need hold no more than that."""

from collections.abc import Sequence
from types import FrameType

from pypilot._api.graph import BundleSpec, ChannelSpec, SubteamSpec
from pypilot._api.observer import Call
from pypilot._base.errors import FormatError
from pypilot._base.quoting import clipped
from pypilot._base.subject import TEAM_KINDS
from pypilot._format.grammar import Term, parse
from pypilot._trace.format import POLLS, PREVIEW_SIZE, WRITES, Site
from pypilot._trace.record.places import place_of
from pypilot._trace.record.writer import Writer

# How each type that is a plain number is kept in a preview.
_NUMBERS = dict.fromkeys(["b", "hhu", "hd", "hu", "d", "u", "ld"], "q")
_NUMBERS |= {"lu": "Q", "f": "d", "lf": "d"}
_TYPES_OF_NUMBERS = {"int": "q", "float": "d"}


def is_on_team(call: Call) -> bool:
    return call.subject.kind in TEAM_KINDS


def is_poll(call: Call) -> bool:
    return call.is_poll or call.name in POLLS


def gives_values(call: Call) -> bool:
    """Return whether the call's arguments are values that it sends."""
    return call.name in WRITES or is_on_team(call)


class KnownSite:
    """A site, and what recording a call from there takes."""

    def __init__(
        self, writer: Writer, call: Call, number: int, frame: FrameType, as_text: bool
    ) -> None:
        """`number` is that of the call's channel or bundle."""
        self.name, self.format = call.name, _text_of(call.format)
        self.is_poll, self.is_write = is_poll(call), gives_values(call)
        self.is_on_team = is_on_team(call)
        terms = () if self.is_on_team else _terms_of(self.format)
        # A lone term's value comes after its `*` length, dtype or function.
        self.has_one_term = len(terms) == 1
        codes = ""
        if call.name in ("write", "writing", "broadcast") and 8 * len(terms) <= PREVIEW_SIZE:
            codes = _plain_numbers(terms)
        elif call.name in ("send", "sending") and not self.is_on_team:
            codes = _TYPES_OF_NUMBERS.get(self.format, "")
        self.codes = codes = "" if as_text else codes

        channel, bundle = (
            (number, None) if isinstance(call.subject, ChannelSpec) else (None, number)
        )
        traits = self.is_poll, self.is_on_team and call.is_collective, call.is_early
        terms_text, place = clipped(self.format), place_of(frame)
        site = Site(call.name, channel, bundle, terms_text, place, codes, call.neighbours, *traits)
        self.number = writer.define(site)


class Sites:
    def __init__(self, writer: Writer, bundles: int) -> None:
        """`bundles` is how many the graph has. Later teams are numbered after them."""
        self._writer = writer
        self._bundles = bundles
        self._teams: dict[object, int] = {}
        self._known: dict[tuple[object, ...], KnownSite] = {}

    def find(self, call: Call, frame: FrameType, as_text: bool = False) -> KnownSite:
        """`as_text` is for values that turn out not to be the numbers that the format asks."""
        line = frame.f_code.co_filename, frame.f_lineno
        key = (call.subject.site_key, call.name, _text_of(call.format), line, as_text)
        if key not in self._known:
            self._known[key] = KnownSite(
                self._writer, call, self.number_of(call.subject), frame, as_text
            )
        return self._known[key]

    def number_of(self, spec: ChannelSpec | BundleSpec) -> int:
        if not isinstance(spec, SubteamSpec):
            return spec.number
        if spec.site_key not in self._teams:
            self._teams[spec.site_key] = self._bundles + len(self._teams)
            self._writer.declare("team", kind=spec.kind, name=spec.name, members=list(spec.ranks))
        return self._teams[spec.site_key]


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
