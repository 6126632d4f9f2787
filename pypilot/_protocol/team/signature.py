"""What the members of a team must agree on in a call, and the words for it when they do not."""

import zlib
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from pypilot._base.mismatch import members_disagree
from pypilot._base.quoting import clipped
from pypilot._format import version
from pypilot._format.function_names import DIGEST_NOTE

_FOR_ALL, _FOR_NEIGHBOURS = b"*", b"-"
_LONGEST_PLACE = 255
# A large nest's words travel whole, so that an error can show the leaf that differs.
_LONGEST_CALL = 32 * 1024
_SHOWN_BEFORE, _SHOWN_AFTER = 80, 40


class Signature:
    def __init__(
        self, name: str, terms: str, operand: str, neighbours: tuple[int, ...] | None
    ) -> None:
        """`terms` are the arguments, as reports show them, and `operand` the kind of value.

        `neighbours` are the ranks that the call waits for, or None for all the members.
        """
        self.name = name
        self.terms = terms
        self.neighbours = neighbours
        whole = f"{name}({terms}){f' of {operand}' if operand else ''}"
        is_too_long = version.is_first or len(whole.encode(errors="replace")) > _LONGEST_CALL
        text = clipped(whole) if is_too_long else whole
        if text != whole:
            text += f" #{zlib.crc32(whole.encode(errors='replace')):08x}"
        reach = _FOR_ALL if neighbours is None else _FOR_NEIGHBOURS
        self.key = reach + text.encode(errors="replace").replace(b"\0", b" ") + b"\0"


def packed_place(place: str) -> bytes:
    packed = place.encode(errors="replace")[-_LONGEST_PLACE:]
    return packed + bytes([len(packed)])


def unpacked_place(content: bytes) -> str:
    return content[-content[-1] - 1 : -1].decode(errors="replace")


class Said(NamedTuple):
    """A message, taken apart."""

    number: int
    needs_all: bool
    call: str
    head: bytes
    place: str


def heard(content: bytes) -> Said:
    key, _, head = content[8 : -content[-1] - 1].partition(b"\0")
    number = int.from_bytes(content[:8])
    return Said(number, key[:1] == _FOR_ALL, key[1:].decode(), head, unpacked_place(content))


def is_stray(theirs: Said, mine: Said) -> bool:
    """Return whether a message shows a disagreement that no butterfly will bring to light."""
    if theirs.number != mine.number:
        return theirs.number < mine.number
    return theirs.call != mine.call and not (theirs.needs_all and mine.needs_all)


def _around(call: str, place: int) -> str:
    """Return a call's words, or of a long one the beginning and those near the place."""
    start, stop = place - _SHOWN_BEFORE, max(place, _SHOWN_BEFORE) + _SHOWN_AFTER
    if clipped(call) == call:
        return call
    opening = f"{call[:_SHOWN_AFTER]} ... {call[start:stop]}"
    return (opening if start > _SHOWN_AFTER else call[:stop]) + " ..." * (stop < len(call))


def disagreement(team: object, calls: Sequence[tuple[str, Said]]) -> str:
    are_in_step = len({said.number for _, said in calls}) == 1
    letters = zip(*(said.call for _, said in calls), strict=False)
    sides, alike = [], len(list(takewhile(lambda column: len(set(column)) == 1, letters)))
    for name, said in calls:
        number = "" if are_in_step else f", as its call number {said.number}"
        sides.append((name, f"calls {_around(said.call, alike)}{number}, at {said.place}"))
    advice = (
        "Let every member make the same calls in the same order, with the same root and operator, "
        "and reduce values of one shape and dtype."
    )
    if any("#" in said.call for _, said in calls):
        advice += f"\n{DIGEST_NOTE}"
    return members_disagree(team, sides, advice)
