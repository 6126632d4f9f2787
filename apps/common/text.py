"""Writes notes to a terminal, and keeps a user's text as text in a spreadsheet."""

import contextlib
import sys

_FORMULA_STARTS = ("=", "+", "-", "@")


def tell(text: str) -> None:
    """Write to stderr in one piece. A closed stderr is no reason to lose the answer."""
    if sys.stderr is not None:
        with contextlib.suppress(OSError):
            sys.stderr.write(text)
            sys.stderr.flush()


def as_cell(text: str) -> str:
    """Put a quote before what a spreadsheet could take for a formula."""
    risky = text.startswith(("\t", "\r")) or text.lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if risky else text
