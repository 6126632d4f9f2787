"""Turns blocks of lines into records, by the fastest view that accepts them."""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from pypilot_apps.common.blocks import Block
from pypilot_apps.common.encodings import decode
from pypilot_apps.common.errors import InputError, shown
from pypilot_apps.common.tables import read_rows

from .cells import Cells, ParsedCells, rows_differ
from .delimited import DelimitedCells
from .fields import INVALID, UNKNOWN, Codes, codes_within
from .fixed import FixedCells
from .layout import Layout, Row
from .quotes import whole_records
from .records import Records, starts_collision
from .rows import as_record, check_ending
from .spellings import Irregular, Numbers, Spellings, least

# A refused block is halved down to this size, so that one odd line costs little parsing.
_PARSED_BYTES = 1 << 14
_FIRST_BYTES = 1 << 12


@functools.cache
def _meanings(years: range | None) -> dict[str, tuple[Codes, Spellings]]:
    return {
        name: (codes, Spellings(codes.decode, np.int16 if codes.numbers.stop > 128 else np.int8))
        for name, codes in codes_within(years).items()
    }


class Reader:
    """Reads consecutive blocks of one source. `previous` is the last record it has seen."""

    def __init__(self, layout: Layout, years: range | None, previous: Row | None = None) -> None:
        self._layout = layout
        self._meanings = _meanings(years)
        self.previous = previous

    def read(self, blocks: Iterable[Block]) -> Iterator[Records]:
        for block in whole_records(blocks, self._layout.delimiter):
            # The first lines go alone, so that a header does not get the whole block refused.
            is_start = not self.previous and _may_cut(block)
            start_apart = _in_two(block, _FIRST_BYTES) if is_start else ()
            for lines in start_apart or [block]:
                yield from self._read(lines)

    def _read(self, block: Block) -> Iterator[Records]:
        if records := self._scan(block.raw):
            yield records
            return
        halves = _halves(block)
        for half in halves:
            yield from self._read(half)
        if not halves and (records := self.parse(block)):
            yield records

    def _scan(self, lines: bytes) -> Records | None:
        """Read plain, valid lines with NumPy alone. Leave anything else to `parse`."""
        if not lines.endswith(b"\n"):
            return None
        for view in (FixedCells, DelimitedCells):
            with contextlib.suppress(Irregular):
                cells = view(lines, self._layout)
                codes = self._codes(cells)
                # A row of empty cells is no record, and has no year.
                if least(codes["C_YEAR"]) == UNKNOWN:
                    return None
                first = self._split(lines[: lines.index(b"\n")])
                last = self._split(lines[lines.rfind(b"\n", 0, -1) + 1 :])
                # A title such as `2001,,,` passes for a record if its header is in the next block.
                if last in self._layout.preamble:
                    return None
                return self._records(cells, codes, first, last)
        return None

    def _split(self, line: bytes) -> Row:
        return list(map(str.strip, decode(line).split(self._layout.delimiter)))

    def parse(self, block: Block) -> Records | None:
        """Read any lines. Only here are faults reported, the first in the file first."""
        rows: list[Row] = []
        lines: list[int] = []
        records = fault = None
        line = 0
        try:
            # Lines count from the block's start: its own number costs a pass over the file.
            unnumbered = Block(block.source, block.raw, lambda: 1)
            for line, row in read_rows([unnumbered], self._layout.delimiter):
                if record := as_record(row, self._layout):
                    rows.append(record)
                    lines.append(line)
            if rows and block.unterminated and (above := [self.previous, *rows][-2]):
                check_ending(rows[-1], above, self._layout)
        except InputError as error:
            fault = InputError(error.problem, None, error.line or line, error.column)
        if rows:
            cells = ParsedCells(rows, self._layout)
            records = self._records(cells, self._codes(cells), rows[0], rows[-1])
            fault = self._first_invalid(cells, records, rows, lines) or fault
        if fault:
            line = block.first_line + (fault.line or 1) - 1
            raise InputError(fault.problem, block.source, line, fault.column)
        return records

    def _codes(self, cells: Cells) -> dict[str, Numbers]:
        return {name: cells.values(name, memo) for name, (_, memo) in self._meanings.items()}

    def _records(self, cells: Cells, codes: dict[str, Numbers], first: Row, last: Row) -> Records:
        ids, has_case = codes["V_ID"], self._layout.has_case
        starts = np.ones(len(ids), bool)
        starts[1:] = starts_collision(cells.differ, ids[1:], has_case=has_case)
        if self.previous:
            across = functools.partial(rows_differ, self.previous, first, self._layout)
            starts[0] = starts_collision(across, ids[0], has_case=has_case)
        self.previous = last
        return Records(starts, codes)

    def _first_invalid(
        self, cells: ParsedCells, records: Records, rows: list[Row], lines: list[int]
    ) -> InputError | None:
        positions = self._layout.positions
        checks = [
            (records.codes[name] == INVALID, name, f"is not {codes.expected}, nor unknown")
            for name, (codes, _) in self._meanings.items()
        ]
        if self._layout.has_case:
            checks.append((cells.cases == "", "C_CASE", "is not a case number with all its digits"))
        faults = [
            (int(bad.argmax()), positions[name], why) for bad, name, why in checks if bad.any()
        ]
        if not faults:
            return None
        row, position, why = min(faults)
        problem = f"{shown(rows[row][position])} {why}"
        return InputError(problem, None, lines[row], self._layout.names[position])


def _may_cut(block: Block) -> bool:
    return len(block.raw) > _PARSED_BYTES and not block.unterminated and b'"' not in block.raw


def _halves(block: Block) -> Sequence[Block]:
    """Give the halves plain line ends. Return nothing if the block must stay whole."""
    return _in_two(block.with_raw(block.data), len(block.data) // 2) if _may_cut(block) else ()


def _in_two(block: Block, before: int) -> Sequence[Block]:
    """Cut at the last LF before an offset. Return nothing if there is none."""
    middle = block.raw.rfind(b"\n", 0, before) + 1
    return block.cut_at(middle) if middle else ()
