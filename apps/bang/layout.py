"""Finds out from a file's first rows which column is where."""

import contextlib
import itertools
import re
from typing import NamedTuple

from pypilot_apps.common.blocks import head, read_blocks
from pypilot_apps.common.errors import InputError, shown
from pypilot_apps.common.sources import Source
from pypilot_apps.common.tables import read_rows, sniff_delimiter

from .fields import (
    CODES,
    COLLISION_COLUMNS,
    COLUMNS,
    VEHICLE_COLUMNS,
    YEARS,
    canonical,
    column_named,
)

Row = list[str]

_HEAD_BYTES = 1 << 14
_MOST_TITLE_ROWS = 100
# A title or a data dictionary may mention a column or hold a number, but not this many in a row.
_NAMES_IN_A_HEADER = 3
_NUMBERS_IN_A_RECORD = 6
_UNSPLIT_RECORD = r"\W*[0-9]{4}(\W+\w{1,4}\b){20}"
_TABLE_NAME = r"(?i)\.[ct]sv(\.\w+)?$"


class NoTable(InputError):
    """The source holds notes, with nothing that looks like a header or a record."""


class Layout(NamedTuple):
    delimiter: str
    names: Row  # of a record's cells, as the file has them; empty where it has none
    positions: dict[str, int]  # of the columns that are needed, by English name
    preamble: list[Row]  # any titles, then the header; empty without a header

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def header(self) -> Row:
        return self.preamble[-1] if self.preamble else self.names

    @property
    def has_case(self) -> bool:
        return "C_CASE" in self.positions


def is_header(row: Row) -> bool:
    return sum(column_named(cell) is not None for cell in row) >= _NAMES_IN_A_HEADER


def without_blank_end(row: Row) -> Row:
    length = len(row)
    while length and not row[length - 1]:
        length -= 1
    return row[:length]


def find_layout(source: Source) -> Layout:
    delimiter = sniff_delimiter(head(source, _HEAD_BYTES).text)
    titles: list[tuple[int, Row]] = []
    bad_header = None
    with contextlib.closing(read_blocks(source, block_bytes=_HEAD_BYTES)) as blocks:
        rows = itertools.islice(read_rows(blocks, delimiter), _MOST_TITLE_ROWS + 2)
        for line, row in rows:
            if is_header(row):
                try:
                    _positions(row, source, line)
                except InputError as error:
                    bad_header = error  # or a title that lists some columns, if a header follows
                else:
                    names = [""] * _unnamed_index(row, next(rows, (0, []))[1]) + row
                    preamble = [*(title for _, title in titles), row]
                    return Layout(delimiter, names, _positions(names, source, line), preamble)
            elif sum(canonical(cell).isdigit() for cell in row) >= _NUMBERS_IN_A_RECORD:
                # Without a header below it, a title cannot be told from a damaged record.
                if titles:
                    line, row = titles[0]
                    raise bad_header or InputError(neither(row, delimiter), source, line)
                names = _usual_names(row, source, line)
                return Layout(delimiter, names, _positions(names, source, line), [])
            titles.append((line, row))
    if titles:
        line, row = titles[0]
        aside = _is_aside(source, [row for _, row in titles])
        raise bad_header or (NoTable if aside else InputError)(
            neither(row, delimiter), source, line
        )
    raise (NoTable if _is_aside(source, []) else InputError)("the file is empty", source)


def _is_aside(source: Source, rows: list[Row]) -> bool:
    """Tell notes or a data dictionary from a table that was damaged or failed to download."""
    if any(re.match(_UNSPLIT_RECORD, " ".join(row)) for row in rows):
        return False
    named_as_a_table = not source.sheet and re.search(_TABLE_NAME, "".join(source.members))
    return not named_as_a_table or any(column_named(cell) for row in rows for cell in row)


def neither(row: Row, delimiter: str) -> str:
    return f"{shown(delimiter.join(row))} is neither a record nor a header (C_YEAR,C_MNTH,...)"


def _unnamed_index(header: Row, record: Row) -> bool:
    """Whether records begin with a row number that has no cell in the header, as in R's tables."""
    if len(record) != len(header) + 1 or not record[-1]:
        return False
    return any(
        column_named(name) == "C_YEAR" and CODES["C_YEAR"].decode(cell) in YEARS
        for name, cell in zip(header, record[1:], strict=True)
    )


def _usual_names(record: Row, source: Source, line: int) -> Row:
    width = max(len(without_blank_end(record)), min(len(record), len(COLUMNS) - 1))
    if width not in (len(COLUMNS) - 1, len(COLUMNS)):
        problem = f"a file with no header needs 22 or 23 fields in a record, not {width}"
        raise InputError(problem, source, line)
    return list(COLUMNS[:width])


def _positions(names: Row, source: Source, line: int) -> dict[str, int]:
    columns = [column_named(name) for name in names]
    keys = ("C_CASE",) if "C_CASE" in columns else (*COLLISION_COLUMNS, *VEHICLE_COLUMNS)
    needed = [column for column in COLUMNS if column in CODES or column in keys]
    if missing := [column for column in needed if column not in columns]:
        raise InputError(f"the header has no column {', '.join(missing)}", source, line)
    for column in needed:
        if columns.count(column) > 1:
            raise InputError("the header has this column twice", source, line, column)
    if "P_ID" in columns:
        needed.append("P_ID")
    return {column: columns.index(column) for column in needed}
