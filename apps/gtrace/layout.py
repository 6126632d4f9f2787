"""Works out, from the top of a file, which table it holds and where the event type is."""

import contextlib
import itertools
import re
import sys
from typing import NamedTuple

from pypilot_apps.common.blocks import Block, head, read_blocks
from pypilot_apps.common.errors import InputError, shown
from pypilot_apps.common.sources import Source
from pypilot_apps.common.tables import read_rows, sniff_delimiter
from pypilot_apps.gtrace.schema import JOB_EVENTS, TABLES, TASK_EVENTS, Table

_SAMPLED_ROWS = 20
_NUMBER = re.compile(r"[-+]?\d[\d.,]*([eE][-+]?\d+)?")
_WORDS = re.compile(r"[^\W\d]\S* +\S| [^\W\d]")
_HASHED_NAME = re.compile(r"[\w+/]{20}=")
_TYPE_NAME = re.compile(r"(event[\W_]*)?type|event", re.IGNORECASE)
_TASK_ONLY_NAME = re.compile(r"task[\W_]*index|machine[\W_]*id|priority", re.IGNORECASE)
_JOB_ONLY_NAME = re.compile(r"(logical[\W_]*)?job[\W_]*name", re.IGNORECASE)
_OTHER_FIELD_NAME = re.compile(
    r"time(stamp)?|missing[\W_]*info|job[\W_]*id|user([\W_]*name)?|(sched[a-z]*[\W_]*)?class"
    f"|{_TASK_ONLY_NAME.pattern}|{_JOB_ONLY_NAME.pattern}",
    re.IGNORECASE,
)
_PUBLISHED_ROWS = {
    JOB_EVENTS: re.compile(rb"\d+,\d?,\d{2,},\d(,[\w+/=]*){4}\r?\n"),
    TASK_EVENTS: re.compile(rb"\d+,\d?,\d{2,},\d+,\d*,\d,[\w+/=]*,\d*,\d+(,[\w.-]*){4}\r?\n"),
}


class Layout(NamedTuple):
    table: Table
    width: int
    type_column: int
    delimiter: str = ","
    preamble: tuple[list[str], ...] = ()  # the title and the header
    first_line: int = 1  # of the data
    top_bytes: int = 0  # the preamble ends within so many bytes

    def repeats_top(self, cells: list[str]) -> bool:
        """Whether a row among the data is a header, as `cat` leaves them."""
        if cells in self.preamble:
            return True
        if len(cells) != self.width:
            return False
        if _TYPE_NAME.fullmatch(cells[self.type_column]):
            return not _numbers(cells)
        return _is_numbering(cells)


def published_layout(start: bytes) -> Layout | None:
    """Recognise at a glance a file that starts as Google's own do."""
    for table, row in _PUBLISHED_ROWS.items():
        if row.match(start):
            return Layout(table, table.width, table.type_column)
    return None


def find_layout(source: Source) -> Layout | None:
    """Return a source's layout, or None if it has no rows at all."""
    top = head(source)
    if layout := published_layout(top.raw) or _layout_of(top):
        return layout
    # The top is blank, so the first block that is not stands in for it.
    for block in read_blocks(source):
        if layout := _layout_of(block):
            return layout._replace(top_bytes=sys.maxsize)
    return None


def is_sheet_of_notes(source: Source) -> bool:
    """Whether this is a workbook's "Read me" or the like: no row of it could be an event."""
    return source.sheet and not any(
        _is_data(cells) or _is_unsplit(cells) or sum(map(bool, cells)) >= JOB_EVENTS.width
        for _, cells in read_rows(read_blocks(source), ",")
    )


def _layout_of(top: Block) -> Layout | None:
    delimiter = sniff_delimiter(top.text)
    rows = read_rows([top], delimiter)
    preamble: list[tuple[int, list[str]]] = []
    data: list[list[str]] = []
    first_line = top.line_at(len(top.data))
    for line, cells in rows:
        if _is_data(cells):
            first_line, data = line, [cells]
            break
        preamble.append((line, cells))
    if not preamble and not data:
        return None
    # A fault further down is reported when counting reaches it, after any earlier one.
    with contextlib.suppress(InputError):
        data.extend(cells for _, cells in itertools.islice(rows, _SAMPLED_ROWS))

    headers = [row for row in preamble if sum(map(bool, row[1])) >= JOB_EVENTS.width]
    named = [row for row in reversed(preamble) if _named_type_column(row[1]) is not None]
    header_line, header = (named or headers or [(0, [])])[0]
    for line, cells in preamble:
        if _is_unsplit(cells):
            problem = "the whole row is in one cell; split it into columns at the commas"
            raise InputError(problem, top.source, line)
    for line, cells in preamble:
        if line > header_line and cells != header and not (data and _is_prose(cells)):
            raise InputError(_unlike_a_row(cells), top.source, line)

    columns = _columns(header, data or [header])
    if columns is None:
        line = first_line if data else header_line
        raise InputError(wrong_width(len((data or [header])[0])), top.source, line)
    _, _, column = columns
    names = _column_names(header, (data or [header])[0])
    name = names[column] if column < len(names) else ""
    if _OTHER_FIELD_NAME.fullmatch(name):
        problem = f"this is {shown(name)}, not the event type; name the right column 'event type'"
        raise InputError(problem, top.source, header_line, column + 1)
    titles = tuple(cells for _, cells in preamble)
    return Layout(*columns, delimiter, titles, first_line, len(top.raw))


def _column_names(header: list[str], row: list[str]) -> list[str]:
    # pandas and R put a row's number first, under an empty name or under none.
    unnamed = bool(header) and len(header) == len(row) - 1 and row[-1] != ""
    return ["", *header] if unnamed else header


def _columns(header: list[str], rows: list[list[str]]) -> tuple[Table, int, int] | None:
    """Return the table, the width of its rows in this file, and the column of the type."""
    width = len(rows[0])
    names = _column_names(header, rows[0])
    index = int(bool(names) and names[0] in ("", "Unnamed: 0"))
    # A spreadsheet may add empty columns on the right, but then it does so in every row.
    even = len(rows) > 1 and all(len(row) == width for row in rows[:2])
    fitting = (
        table
        for table in TABLES
        if index + table.width == width
        or (
            even
            and index + table.width < width
            and not any(any(row[index + table.width :]) for row in rows)
        )
    )
    table = next(fitting, None)
    column = _named_type_column(names)
    if column is None:
        return table and (table, width, index + table.type_column)
    if len(names) == width:
        if any(map(_TASK_ONLY_NAME.fullmatch, names)):
            table = TASK_EVENTS
        elif any(map(_JOB_ONLY_NAME.fullmatch, names)):
            table = JOB_EVENTS
    return (table, width, column) if table and column < width else None


def _numbers(cells: list[str]) -> int:
    return sum(1 for cell in cells if _NUMBER.fullmatch(cell))


def _is_data(cells: list[str]) -> bool:
    # A row has a time, a job and a type, so even a damaged one has two numbers.
    return _numbers(cells) >= 2 and not _is_numbering(cells)


def _is_unsplit(cells: list[str]) -> bool:
    """Whether a whole row is in one cell, as when a spreadsheet expected another delimiter."""
    fields = cells[0].split(",")
    return len(fields) >= JOB_EVENTS.width and _is_data(fields) and not any(cells[1:])


def _is_prose(cells: list[str]) -> bool:
    """Tell a title from what is left of a row, which has hashed names and no words."""
    return any(map(_WORDS.search, cells)) and not any(map(_HASHED_NAME.search, cells))


def _is_numbering(cells: list[str]) -> bool:
    """Whether this is a header that numbers the columns: from 0, as pandas does, or from 1."""
    names = ",".join(cells).strip(",").split(",")
    return len(names) >= JOB_EVENTS.width and any(
        all(name == str(number) for number, name in enumerate(names, first)) for first in (0, 1)
    )


def _named_type_column(cells: list[str]) -> int | None:
    named = [column for column, cell in enumerate(cells) if _TYPE_NAME.fullmatch(cell)]
    # "event type" outranks a bare "type" or "event".
    return max(named, key=lambda column: (len(cells[column]) > 5, -column), default=None)


def _unlike_a_row(cells: list[str]) -> str:
    if any(len(cells) == table.width for table in TABLES):
        return "this is neither a header nor an event"
    return wrong_width(len(cells))


def wrong_width(found: int, layout: Layout | None = None) -> str:
    fields = f"the row has {found} field{'' if found == 1 else 's'}"
    if layout is None:
        return f"{fields}; job_events has 8 and task_events 13"
    for table in TABLES:
        if table.width == found and table != layout.table:
            return f"{fields}, as {table.name} has, in a file of {layout.table.name}"
    return f"{fields}, but this file's rows of {layout.table.name} have {layout.width}"
