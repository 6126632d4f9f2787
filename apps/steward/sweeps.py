"""The rows of values that make one `[[task]]` into many."""

import itertools
import math
import re
import sys
from array import array
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from pypilot.progress import format_size
from pypilot_apps.common.blocks import Block, head, read_blocks
from pypilot_apps.common.discovery import find_sources
from pypilot_apps.common.errors import InputError, shown
from pypilot_apps.common.sources import Source
from pypilot_apps.common.tables import read_rows, sniff_delimiter
from pypilot_apps.common.unpack import encoding_of

from .templates import widest

Row = tuple[str, ...]

MOST_TASKS = 10**7
_LARGEST_FILE = 2**28
_TITLE_LINES = 30
_TELLING_ROWS = 100
_NO_DELIMITER = "\x1f"
_NO_TEXT = ' \t,;"'
_NUMBER = re.compile(r"(?i)[-+]?(\.?\d[\d.,]*(e[-+]?\d+)?|inf|nan)")
_SEPARATED_NUMBER = re.compile(
    r"[-+]?(\d+,\d+([eE][-+]?\d+)?|\d{1,3}([.,\s]\d{3})+[.,]\d+|\d{1,3}(\s\d{3})+)"
)
_NUMBER_WITH = {
    ".": re.compile(r"[-+]?(\d+|[1-9]\d{0,2}([,'\s]\d{3})+)(\.\d+)?([eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?(\d+|[1-9]\d{0,2}([.'\s]\d{3})+)(,\d+)?([eE][-+]?\d+)?"),
}
_TOTAL = re.compile(r"(?i)(grand |sub)?(total|sum)s?:?")
_TO_GO_ON = "If it is meant as it stands, give the task `verbatim = true`."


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


class Form(NamedTuple):
    """What the plan says of a sweep's file."""

    encoding: str | None
    decimal: str | None
    verbatim: bool
    """Whether to run rows and pass on values that look as if they were not meant to be."""


def read_table(path: Path, required: set[str], optional: set[str], form: Form) -> Table:
    """Read the named columns of a spreadsheet's file. A title may stand above the header."""
    source, *others = find_sources([path], encoding=form.encoding)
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
    lines = array("q")
    first_rows: list[list[str]] = []
    last_cells = header
    for line, cells in rows:
        if len(cells) != len(header) and (len(cells) < needed or any(cells[len(header) :])):
            problem = f"this row has {len(cells)} cells, but the header has {len(header)}"
            raise InputError(problem, source, line)
        if cells == header and len(header) > 1:
            continue
        lines.append(line)
        last_cells = cells
        if len(first_rows) < _TELLING_ROWS:
            first_rows.append(cells)
        for name, column in columns.items():
            column.append(sys.intern(cells[places[name]]))
    if not lines:
        raise InputError("there is no row below the header", source, header_line)
    if not form.verbatim:
        if unit := _first_unit(first_rows):
            problem = (
                f"this row looks like units, with {shown(unit)} above a column of numbers\n"
                f"Remove or correct it. {_TO_GO_ON}"
            )
            raise InputError(problem, source, lines[0])
        if len(lines) > 1 and _is_total(last_cells, first_rows[0]):
            problem = f"this row looks like totals, not a task\nRemove it. {_TO_GO_ON}"
            raise InputError(problem, source, lines[-1])
    for name, column in columns.items():
        for value in dict.fromkeys(column):
            if problem := _objection(value, source, form):
                raise InputError(problem, source, lines[column.index(value)], name)
        if form.decimal:
            column[:] = [_plain_number(value, form.decimal) for value in column]
    return Table(columns, len(lines))


def _objection(value: str, source: Source, form: Form) -> str:
    """Say why a value must not reach a command, if there is a reason."""
    if "\0" in value:
        return "a value has a NUL character"
    if not value.isascii() and not (guess := encoding_of(source)).sure:
        return (
            f"this file is not UTF-8, and {shown(value)} is only a guess at the value\n"
            f'If that is right, give the task `encoding = "{guess.name}"`. If not, name the '
            "file's encoding there, or save the file as UTF-8."
        )
    if form.verbatim or not _SEPARATED_NUMBER.fullmatch(value):
        return ""
    if form.decimal and _NUMBER_WITH[form.decimal].fullmatch(value):
        return ""
    return (
        f"{shown(value)} has a {'comma' if ',' in value else 'separator'}, at which most programs "
        'stop reading a number\nName the file\'s decimal mark in the task, as `decimal = ","` or '
        f'`decimal = "."`, to have plain numbers passed on. {_TO_GO_ON}'
    )


def _plain_number(value: str, mark: str) -> str:
    if not _NUMBER_WITH[mark].fullmatch(value):
        return value
    return re.sub(rf"[^\deE+{mark}-]", "", value).replace(mark, ".")


def _is_total(cells: list[str], first_row: list[str]) -> bool:
    """In a table without numbers, "sum" is just a value."""
    labelled = _TOTAL.fullmatch(next(filter(None, cells)))
    return bool(labelled) and any(map(_is_number, [*cells, *first_row]))


def _first_unit(rows: list[list[str]]) -> str:
    """Return a cell of the first row, if there are columns of numbers and it has one in none."""
    enough = len(rows) > 2 or (len(rows) == 2 and "" in rows[0])
    columns = list(itertools.zip_longest(*rows, fillvalue="")) if enough else []
    firsts = [column[0] for column in columns if _is_number(column[1])]
    numeric = [c for c in columns if _is_number(c[1]) and all(map(_is_number, filter(None, c[1:])))]
    return "" if any(map(_is_number, firsts)) else next((c[0] for c in numeric if c[0]), "")


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _SEPARATED_NUMBER.fullmatch(cell))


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
