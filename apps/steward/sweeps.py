"""The rows of values that make one `[[task]]` into many."""

import itertools
import math
import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

from pypilot.progress import format_size
from pypilot_apps.common.blocks import Block, head, read_blocks
from pypilot_apps.common.discovery import find_sources
from pypilot_apps.common.errors import InputError, shown
from pypilot_apps.common.sources import Source
from pypilot_apps.common.tables import read_rows, sniff_delimiter
from pypilot_apps.common.text import tell

from .templates import widest

Row = tuple[str, ...]

MOST_TASKS = 10**7
_LARGEST_FILE = 2**28
_TITLE_LINES = 30
_NO_DELIMITER = "\x1f"
_NO_TEXT = ' \t,;"'
_NUMBER = re.compile(r"[-+]?\.?\d[\d.,]*([eE][-+]?\d+)?")
_SEPARATED_NUMBER = re.compile(
    r"[-+]?(\d+,\d+([eE][-+]?\d+)?|\d{1,3}([.,\s]\d{3})+[.,]\d+|\d{1,3}(\s\d{3})+)"
)
_TOTAL = re.compile(r"(?i)(grand )?(total|sum)s?:?")


class Range(Sequence[str]):
    """The values of `{ range = [start, stop, step] }`. Raises ValueError for a bad or huge one."""

    def __init__(self, numbers: object) -> None:
        if not (
            isinstance(numbers, list)
            and len(numbers) in (2, 3)
            and all(type(n) is int or (type(n) is float and math.isfinite(n)) for n in numbers)
        ):
            raise ValueError("expected the numbers [start, stop] or [start, stop, step]")
        start, stop, step = [*numbers, 1][:3]
        if not step:
            raise ValueError("the step cannot be 0")
        self._spelling: type = int if type(start) is type(step) is int else float
        # Exact, so that the fourth step of 0.1 is 0.3.
        first, end, stride = (Fraction(str(number)) for number in (start, stop, step))
        self._count = math.ceil((end - first) / stride)
        self._first: Fraction | int = first if self._spelling is float else start
        self._stride: Fraction | int = stride if self._spelling is float else step
        if self._count <= 0:
            raise ValueError("there is no value in it; the stop is left out")
        if self._count > MOST_TASKS:
            raise ValueError(f"it has more than {MOST_TASKS:,} values")
        if self._spelling is float and max(abs(start), abs(stop)) > sys.float_info.max:
            raise ValueError("its ends are too large for values that are not whole")

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        values = itertools.islice(itertools.count(self._first, self._stride), self._count)
        return map(str, map(self._spelling, values))

    def __getitem__(self, index: Any) -> Any:
        return str(self._spelling(self._first + range(self._count)[index] * self._stride))


class Matches(list[str]):
    """The values of `{ glob = "..." }`. Those in `inputs` are an input of their task."""

    def __init__(self, paths: list[str], inputs: set[str]) -> None:
        super().__init__(paths)
        self.inputs = inputs


class Table:
    """One task a row. Columns are kept apart, since a million tuples take far more memory."""

    def __init__(self, columns: Mapping[str, Sequence[str]], size: int) -> None:
        self.columns = columns
        self.size = size
        self._widths: dict[tuple[str, str], int] = {}

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> Row:
        return tuple([column[index] for column in self.columns.values()])

    def __iter__(self) -> Iterator[Row]:
        if not self.columns:
            return itertools.repeat((), self.size)
        return zip(*self.columns.values(), strict=True)

    def width(self, name: str, spec: str) -> int:
        """The length of a column's longest value in a format. Raises ValueError for a misfit."""
        if (name, spec) not in self._widths:
            column = self.columns[name]
            # A range's ends stand for the rest, of which there may be millions.
            values = (column[0], column[-1]) if isinstance(column, Range) else column
            self._widths[name, spec] = widest(name, spec, values)
        return self._widths[name, spec]


class Grid(Table):
    """One task for each combination of the columns' values. Raises ValueError for too many."""

    def __init__(self, columns: Mapping[str, Sequence[str]]) -> None:
        size = 1
        for column in columns.values():
            if (size := size * len(column)) > MOST_TASKS:
                raise ValueError(f"this makes more than {MOST_TASKS:,} tasks")
        super().__init__(columns, size)

    def __getitem__(self, index: int) -> Row:
        row = []
        for column in reversed(list(self.columns.values())):
            index, place = divmod(index, len(column))
            row.append(column[place])
        return tuple(reversed(row))

    def __iter__(self) -> Iterator[Row]:
        return itertools.product(*self.columns.values())


def read_table(path: Path, required: set[str], optional: set[str]) -> Table:
    """Read the named columns of a spreadsheet's file. A title may stand above the header."""
    source, *others = find_sources([path])
    if others:
        raise InputError("this holds several sheets or files; a sweep needs just one", str(path))
    header_line, delimiter = _find_header(source, required)
    rows = (row for row in read_rows(_blocks(source), delimiter) if row[0] >= header_line)
    _, header = next(rows)
    places = {}
    for name in required | optional:
        if len(found := _places(header, name)) > 1:
            raise InputError(f"two columns are named {shown(name)}", source, header_line)
        if found:
            places[name] = found[0]
    columns: dict[str, list[str]] = {name: [] for name in sorted(places, key=places.__getitem__)}
    needed = max(places.values(), default=0) + 1
    size = first_line = last_line = 0
    last_cells = header
    for line, cells in rows:
        if len(cells) != len(header) and (len(cells) < needed or any(cells[len(header) :])):
            problem = f"this row has {len(cells)} cells, but the header has {len(header)}"
            raise InputError(problem, source, line)
        if cells == header and len(header) > 1:
            continue
        size += 1
        first_line, last_line, last_cells = first_line or line, line, cells
        for name, column in columns.items():
            column.append(sys.intern(cells[places[name]]))
    if not size:
        raise InputError("there is no row below the header", source, header_line)
    for name, column in columns.items():
        if any("\0" in value for value in column):
            raise InputError("a value has a NUL character", source, column=name)
        if value := next(filter(_SEPARATED_NUMBER.fullmatch, column), None):
            mark = "comma" if "," in value else "separator"
            warning = f"{shown(value)} reaches the command as it is, {mark} included"
            _warn(InputError(warning, source, column=name))
    if size > 2 and _starts_with_units(columns.values()):
        _warn(InputError("this row looks like units, but is run as a task", source, first_line))
    if size > 1 and _TOTAL.fullmatch(next(filter(None, last_cells))):
        _warn(InputError("this row looks like totals, but is run as a task", source, last_line))
    return Table(columns, size)


def _starts_with_units(columns: Collection[list[str]]) -> bool:
    """Whether there are columns of numbers, and the first row has a number in none of them."""
    firsts = [column[0] for column in columns if _NUMBER.fullmatch(column[1])]
    if not firsts or any(map(_NUMBER.fullmatch, firsts)):
        return False
    return any(all(map(_NUMBER.fullmatch, column[1:])) for column in columns)


def _warn(doubt: InputError) -> None:
    tell("steward", f"warning: {doubt}")


def _blocks(source: Source) -> list[Block]:
    """Read all before parsing any, which is far slower, so that a huge file is refused at once."""
    blocks = []
    size = lines = 0
    for block in read_blocks(source):
        size += len(block.raw)
        lines += block.data.count(b"\n")
        if size > _LARGEST_FILE:
            raise InputError(f"this sweep is longer than {format_size(_LARGEST_FILE)}", source)
        if lines > MOST_TASKS + _TITLE_LINES:
            raise InputError(f"this sweep has more than {MOST_TASKS:,} lines", source)
        blocks.append(block)
    return blocks


def _find_header(source: Source, required: set[str]) -> tuple[int, str]:
    block = head(source)
    nearest: tuple[int, int, list[str]] | None = None
    for number, text in enumerate(block.text.split("\n")[:_TITLE_LINES], 1):
        if not text.strip(_NO_TEXT):
            continue
        delimiter = sniff_delimiter(text)
        # In a file of one column, commas and semicolons belong to the values.
        delimiter = delimiter if delimiter in text else _NO_DELIMITER
        rows = itertools.takewhile(
            lambda row: row[0] <= _TITLE_LINES, read_rows([block], delimiter)
        )
        try:
            cells = next((cells for line, cells in rows if line == number), None)
        except InputError:
            continue
        if cells is None:
            continue
        missing = sum(not _places(cells, name) for name in required)
        if not missing:
            return number, delimiter
        if nearest is None or missing < nearest[0]:
            nearest = missing, number, cells
    if nearest is None:
        raise InputError("this file is empty; a sweep needs a header and rows", source)
    _, number, cells = nearest
    names = ", ".join(shown(name) for name in sorted(required) if not _places(cells, name))
    found = ", ".join(map(shown, cells))
    raise InputError(f"the plan needs a column {names}, but the header has {found}", source, number)


def _places(header: list[str], name: str) -> list[int]:
    exact = [place for place, cell in enumerate(header) if cell == name]
    return exact or [i for i, cell in enumerate(header) if cell.casefold() == name.casefold()]
