"""Counts the events in one process's share."""

import functools
import itertools
import re
from array import array
from collections.abc import Iterable
from typing import TYPE_CHECKING

from pypilot.progress import LoadProgress
from pypilot_apps.common import compiled
from pypilot_apps.common.blocks import Block, read_blocks
from pypilot_apps.common.errors import InputError, shown
from pypilot_apps.common.shares import Piece
from pypilot_apps.common.sources import Source
from pypilot_apps.common.tables import read_rows
from pypilot_apps.gtrace.layout import (
    Layout,
    find_layout,
    is_sheet_of_notes,
    published_layout,
    wrong_width,
)
from pypilot_apps.gtrace.parts import Notes
from pypilot_apps.gtrace.schema import EVENT_TYPES, Table

if TYPE_CHECKING:
    from pypilot_apps.common._scanner import Scanner

_EVENT_TYPE = re.compile(r"0*([0-8])([.,]0*)?")
_PLAIN_TYPES = {b"%d" % number: number + 1 for number in range(len(EVENT_TYPES))}


class Tally:
    """What a process has found so far. It stays valid when counting stops at an error."""

    def __init__(self) -> None:
        self.counts = [0] * len(EVENT_TYPES)
        self.first_sources: dict[Table, Source] = {}

    def add(self, pieces: Iterable[Piece], progress: LoadProgress | None, notes: Notes) -> None:
        for piece in pieces:
            source = piece.source
            if is_sheet_of_notes(source):
                notes.warn(f"{source} holds no events, and is left out")
            elif not self._add_piece(piece, progress) and piece.start == 0:
                # A failed download or decompression leaves no bytes at all.
                if not source.size:
                    notes.incomplete("the file is empty", source)
                else:
                    notes.warn(f"{source} is empty")

    def _add_piece(self, piece: Piece, progress: LoadProgress | None) -> bool:
        blocks = read_blocks(piece, progress=progress)
        first = next(blocks, None)
        if first is None:
            return False
        layout = (piece.start == 0 and published_layout(first.raw)) or find_layout(piece.source)
        if layout is None:
            return False
        self.first_sources.setdefault(layout.table, piece.source)
        offset = piece.start
        for block in itertools.chain([first], blocks):
            rows = block.from_line(layout.first_line) if offset < layout.top_bytes else block
            offset += len(block.raw)
            plain, rest = count_plain_rows(rows, layout)
            others = count_any_rows(rest, layout)
            self.counts = list(map(sum, zip(self.counts, plain, others, strict=True)))
        return True


def count_plain_rows(block: Block, layout: Layout) -> tuple[list[int], Block]:
    """Count as far as the compiled scanner goes, and return the lines that are left."""
    counts = array("Q", [0] * len(EVENT_TYPES))
    stop = 0
    if compiled.scanner_class(layout.delimiter):
        scanner = _scanner(layout.delimiter, layout.width, layout.type_column)
        stop = scanner.count(block.raw, counts)
    return counts.tolist(), block.between(stop, len(block.raw))


@functools.lru_cache(maxsize=4)
def _scanner(delimiter: str, width: int, column: int) -> "Scanner":
    from pypilot_apps.common._scanner import Scanner

    # A header that numbers the columns must not pass for a row.
    numbering = ",".join(map(str, range(1, width + 1)))
    fields = [(column, lambda cell: _PLAIN_TYPES.get(cell, 0))]
    return Scanner(delimiter, width, fields, shortest=len(numbering) + 1)


def count_any_rows(block: Block, layout: Layout) -> list[int]:
    counts = [0] * len(EVENT_TYPES)
    for line, cells in read_rows([block] if block.raw else [], layout.delimiter, multiline=False):
        if layout.repeats_top(cells):
            continue
        if len(cells) != layout.width:
            raise InputError(wrong_width(len(cells), layout), block.source, line)
        event = cells[layout.type_column]
        known = _EVENT_TYPE.fullmatch(event)
        if not known:
            problem = f"the event type is {shown(event)}, not a number from 0 to 8"
            raise InputError(problem, block.source, line, layout.type_column + 1)
        counts[int(known[1])] += 1
    return counts
