"""Lines text up in columns for a terminal, and keeps it text in a spreadsheet."""

import unicodedata
from collections.abc import Iterable, Sequence

from pypilot._base.words import printable


def format_table(rows: Iterable[Sequence[object]], align: str = "<>") -> str:
    """Return the rows as lines of text, with two spaces between columns and no final newline.

    `align` has a `<` (left) or a `>` (right) for each column, and its last holds for the rest.
    Cells go through `str` and `printable`. Raises ValueError if the rows differ in length.
    """
    columns = []
    for number, column in enumerate(zip(*rows, strict=True)):
        cells = [printable(str(cell)) for cell in column]
        pad = str.ljust if align[min(number, len(align) - 1)] == "<" else str.rjust
        width = max(map(_width, cells))
        columns.append([pad(cell, width + len(cell) - _width(cell)) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def spreadsheet_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula. A quote in front keeps it text."""
    return f"'{text}" if text.startswith(tuple("=+-@\t\r'")) else text


def _width(text: str) -> int:
    """Return how many columns of a terminal the text takes."""
    if text.isascii():
        return len(text)
    letters = (letter for letter in text if not unicodedata.combining(letter))
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in letters)
