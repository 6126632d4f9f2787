"""Puts counts, lists and users' text into a sentence."""

from collections.abc import Sequence

_LONGEST_LIST = 6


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


def printable(text: str) -> str:
    """Spell out control characters, with which a user's text could forge a line on a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
