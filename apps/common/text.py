"""Writes notes to a terminal, and keeps a user's text as text in a spreadsheet."""

import contextlib
import sys

from pypilot.progress import printable

_FORMULA_STARTS = ("=", "+", "-", "@")


def tell(program: str, message: str) -> None:
    """Write one line to stderr, in one piece. A closed stderr is no reason to lose the answer."""
    if sys.stderr is not None:
        with contextlib.suppress(OSError):
            sys.stderr.write(f"{program}: {printable(message)}\n")
            sys.stderr.flush()


def as_cell(text: str) -> str:
    """Put a quote before what a spreadsheet could take for a formula."""
    risky = text.startswith(("\t", "\r")) or text.lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if risky else text
