"""Reads delimited text as spreadsheets, R and pandas write it, with the `csv` module."""

import collections
import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator

from pypilot_apps.common.blocks import Block
from pypilot_apps.common.errors import InputError

_DELIMITERS = ",;\t|"
_SNIFFED_ROWS = 100
# Excel takes the delimiter from such a first line.
_DECLARATION = re.compile(r'"?sep=([^\w\s"]|\t)"?$', re.IGNORECASE | re.MULTILINE)


def sniff_delimiter(text: str) -> str:
    """Return the delimiter that gives most of the first rows one width; a comma if none does.

    `csv.Sniffer` is not used, because a title or a decimal comma misleads it.
    """
    if declared := _DECLARATION.match(text):
        return declared[1]

    def agreement(delimiter: str) -> tuple[int, int]:
        widths: collections.Counter[int] = collections.Counter()
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        with contextlib.suppress(csv.Error):
            widths.update(map(len, itertools.islice(filter(None, reader), _SNIFFED_ROWS)))
        return max(((rows, width) for width, rows in widths.items() if width > 1), default=(0, 0))

    return max(filter(text.__contains__, _DELIMITERS), key=agreement, default=",")


def read_rows(
    blocks: Iterable[Block], delimiter: str, *, multiline: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line on which each row starts, and its cells without spaces round them.

    The blocks follow each other in one source. Rows with nothing in any cell are left out.
    Without `multiline`, a quoted cell must end on its line. Then no cut can fall inside a row,
    and two stray quotes cannot swallow the rows between them.
    """
    blocks = iter(blocks)
    first = next(blocks, None)
    if first is None:
        return
    ended = False

    def lines() -> Iterator[str]:
        nonlocal ended
        for block in itertools.chain([first], blocks):
            yield from io.StringIO(block.text)
        ended = True

    # `strict` would refuse a space after a closing quote, so an open quote is caught here.
    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True)
    line = first_line = first.first_line
    declared = first_line == 1 and _DECLARATION.match(first.text)
    try:
        for row in reader:
            if ended or (not multiline and first_line + reader.line_num > line + 1):
                raise InputError("a quote opens on this line and is not closed", first.source, line)
            cells = list(map(str.strip, row))
            if any(cells) and not (declared and line == 1):
                yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(f"{error}; is a quote left open?", first.source, line) from None
