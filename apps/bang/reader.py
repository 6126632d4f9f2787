"""Turns blocks of lines into records.

The compiled scanner reads plain, valid lines. Where it stops, or if there is none, the `csv`
module parses the next few records. Only the parser reports faults.
"""

import functools
import re
from array import array
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from pypilot_apps.common import compiled
from pypilot_apps.common.blocks import Block
from pypilot_apps.common.errors import InputError, shown
from pypilot_apps.common.tables import read_rows

from .columns import Field, case_of, fields_of
from .fields import INVALID, YEARS
from .layout import Layout, Row
from .records import MOST_RECORDS, ROW, Identity, Records
from .rows import as_record, check_ending

if TYPE_CHECKING:
    from pypilot_apps.common._scanner import Scanner

_PARSED_RECORDS = 256
# Beyond this, a quote is taken to be left open, and the parser says so.
_LONGEST_RECORD = 1 << 22
_BAD_CASE = "is not a case number with all its digits"


class Reader:
    """Reads consecutive blocks of one source. A copy goes on from the same record.

    Each batch of records may be overwritten by the next.
    """

    def __init__(self, layout: Layout, years: range | None) -> None:
        self._layout = layout
        self._places = fields_of(layout, years)
        self._fields = [field for field in self._places if field]
        self._codes = array("H", [0]) * (MOST_RECORDS * len(ROW))
        self._cases = array("Q", [0]) * MOST_RECORDS
        self._scanner = self._make_scanner()
        self._some_records = some_records(layout.delimiter, _PARSED_RECORDS)
        self.restart()

    def restart(self) -> None:
        """Forget the last record, so that the next one starts a collision."""
        self._last: Identity | None = None
        self._last_record: Row | Block | None = None

    @property
    def has_begun(self) -> bool:
        return self._last_record is not None

    def read(self, blocks: Iterable[Block]) -> Iterator[Records]:
        unclosed = None
        for block in blocks:
            if unclosed:
                block, unclosed = unclosed.with_raw(unclosed.raw + block.raw), None
            offset, end = 0, len(block.raw)
            while offset < end:
                records, offset = self._scan(block, offset)
                if records:
                    yield records
                    if len(records) == MOST_RECORDS:
                        continue
                whole = self._some_records.match(block.raw, offset)
                if not whole and not block.unterminated and 0 < end - offset < _LONGEST_RECORD:
                    unclosed = block.between(offset, end)
                    break
                stop = whole.end() if whole else end
                if offset < stop and (records := self.parse(block.between(offset, stop))):
                    yield records
                offset = stop
        if unclosed and (records := self.parse(unclosed)):
            yield records

    def _make_scanner(self) -> "Scanner | None":
        layout = self._layout
        scanner_class = compiled.scanner_class(layout.delimiter)
        if not scanner_class:
            return None
        # A title such as `2001,,,` could pass for a record where `cat` has repeated it.
        if any(self._could_be_scanned(row) for row in layout.preamble):
            return None
        fields = [
            field and (field.position, functools.partial(_meaning, field)) for field in self._places
        ]
        return scanner_class(layout.delimiter, layout.width, fields, layout.positions.get("C_CASE"))

    def _could_be_scanned(self, row: Row) -> bool:
        year = self._fields[0]
        return len(row) == self._layout.width and year.meaning(row[year.position]) in YEARS

    def _scan(self, block: Block, offset: int) -> tuple[Records | None, int]:
        """Return the records that the scanner takes from `offset` on, and where it stopped."""
        if not self._scanner:
            return None, offset
        count, last, stop = self._scanner.read(block.raw, offset, self._codes, self._cases)
        if not count:
            return None, stop
        self._last_record = block.between(last, stop)
        return self._records(count, self._codes, self._cases), stop

    def parse(self, block: Block) -> Records | None:
        """Read any whole records. Raises `InputError` at the first fault among them."""
        rows: list[Row] = []
        lines: list[int] = []
        records = fault = None
        line = 0
        try:
            for line, row in self._rows(block):
                if record := as_record(row, self._layout):
                    rows.append(record)
                    lines.append(line)
            if rows and block.unterminated and (above := [self._last_record, *rows][-2]):
                above = next(self._rows(above))[1] if isinstance(above, Block) else above
                check_ending(rows[-1], above, self._layout)
        except InputError as error:
            fault = InputError(error.problem, None, error.line or line, error.column)
        try:
            records = self._decode(rows, lines) if rows else None
        except InputError as error:
            fault = error
        if fault:
            line = block.first_line + (fault.line or 1) - 1
            raise InputError(fault.problem, block.source, line, fault.column)
        return records

    def _rows(self, block: Block) -> Iterator[tuple[int, Row]]:
        # Lines count from the block's start: its own number costs a pass over the file.
        return read_rows([Block(block.source, block.raw, lambda: 1)], self._layout.delimiter)

    def _decode(self, rows: list[Row], lines: list[int]) -> Records:
        columns = list(zip(*rows, strict=True))
        codes = [list(map(field.meaning, columns[field.position])) for field in self._fields]
        faults = [
            (column.index(INVALID), field.position, field.complaint)
            for field, column in zip(self._fields, codes, strict=True)
            if INVALID in column
        ]
        cases: list[int | None] = []
        if (position := self._layout.positions.get("C_CASE")) is not None:
            cases = list(map(case_of, columns[position]))
            if None in cases:
                faults.append((cases.index(None), position, _BAD_CASE))
        if faults:
            row, position, complaint = min(faults)
            problem = f"{shown(rows[row][position])} {complaint}"
            raise InputError(problem, None, lines[row], self._layout.names[position])
        self._last_record = rows[-1]
        table = array("H", [0]) * (len(rows) * len(ROW))
        for field, column in zip(self._fields, codes, strict=True):
            table[ROW.index(field.name) :: len(ROW)] = array("H", column)
        return self._records(len(rows), table, array("Q", [case or 0 for case in cases]))

    def _records(self, count: int, codes: "array[int]", cases: "array[int]") -> Records:
        records = Records(count, codes, cases if self._layout.has_case else None)
        self._last = records.mark_starts(self._last)
        return records


def _meaning(field: Field, cell: bytes) -> int:
    """Leave to the parser a cell that is not ASCII, and a row with no year, which may be empty."""
    code = field.meaning(cell.decode()) if cell.isascii() else INVALID
    return INVALID if field.name == "C_YEAR" and code not in YEARS else code


def some_records(delimiter: str, most: int) -> re.Pattern[bytes]:
    """Return a pattern for up to `most` records, which end where `csv` would say that they do.

    A quote opens only at a cell's start. Elsewhere it is an inch mark, say.
    """
    escaped = re.escape(delimiter.encode())
    cell = rb'(?: *+"(?:[^"]*+"")*+[^"]*+"|(?! *+"))[^%b\r\n]*+' % escaped
    record = rb"(?:\xef\xbb\xbf)?+%b(?:[%b]%b)*+" % (cell, escaped, cell)
    return re.compile(rb'(?:(?:[^"\r\n]*+|%b)(?:\r\n?|\n)){1,%d}+' % (record, most))
