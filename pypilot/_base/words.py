"""Puts counts, lists and users' text into a sentence."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby

_LONGEST_LIST = 6
_PIECE = r"[^,/]{1,40}|[,/]"


def listed(names: Sequence[str], conjunction: str = "and") -> str:
    shown = list(names)
    if len(shown) > _LONGEST_LIST:
        shown[_LONGEST_LIST - 1 :] = [f"{len(shown) - _LONGEST_LIST + 1} others"]
    if len(shown) < 2:
        return "".join(shown)
    return f"{', '.join(shown[:-1])} {conjunction} {shown[-1]}"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def without_middle(text: str, most: int) -> str:
    if len(text) <= max(most, 3):
        return text
    tail = max(0, most - 3) // 2
    return f"{text[: max(0, most - 3 - tail)]}...{text[len(text) - tail :]}"


def abridged(texts: Iterable[str], most: int) -> dict[str, str]:
    """Shorten each text to about `most` characters, by cutting what all of them share.

    A text that is still three times too long loses its middle, unless another would look the same.
    """
    short = {text: text for text in texts}
    if all(len(text) <= most for text in short):
        return short
    pieces = {text: re.findall(_PIECE, text) for text in short}
    from_start = [len(set(column)) == 1 for column in zip(*pieces.values(), strict=False)]
    from_end = [len(set(c)) == 1 for c in zip(*map(reversed, pieces.values()), strict=False)]
    for text, own in pieces.items():
        if len(text) > most:
            rest = [False] * (len(own) - len(from_start))
            marks = zip(own, from_start + rest, reversed(from_end + rest), strict=True)
            groups = groupby(marks, lambda mark: mark[1] or mark[2])
            runs = [(shared, "".join(mark[0] for mark in run)) for shared, run in groups]
            kept = sum(len(run) for shared, run in runs if not shared or len(run) <= 3)
            gaps = sum(shared and len(run) > 3 for shared, run in runs)
            room = (most - kept) // (gaps or 1)
            short[text] = "".join(without_middle(r, room) if shared else r for shared, r in runs)
    cut = {text: without_middle(brief, 3 * most) for text, brief in short.items()}
    uses = Counter(cut.values())
    return {text: brief if uses[brief] == 1 else short[text] for text, brief in cut.items()}


def printable(text: str) -> str:
    """Spell out control characters, with which a user's text could forge a line on a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
