"""Counts the events in one process's share."""

import itertools
import re
from collections.abc import Callable, Iterable

from pypilot_apps.common.blocks import Block, read_blocks
from pypilot_apps.common.errors import InputError, shown
from pypilot_apps.common.progress import Progress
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
from pypilot_apps.gtrace.scan import count_plain_rows
from pypilot_apps.gtrace.schema import EVENT_TYPES, Table

_EVENT_TYPE = re.compile(r"0*([0-8])([.,]0*)?")


class Tally:
    """What a process has found so far. It stays valid when counting stops at an error."""

    def __init__(self) -> None:
        self.counts = [0] * len(EVENT_TYPES)
        self.first_sources: dict[Table, Source] = {}

    def add(
        self, pieces: Iterable[Piece], progress: Progress | None, warn: Callable[[str], None]
    ) -> None:
        for piece in pieces:
            if is_sheet_of_notes(piece.source):
                warn(f"{piece.source} holds no events, and is left out")
            elif not self._add_piece(piece, progress) and piece.start == 0:
                warn(f"{piece.source} is empty")

    def _add_piece(self, piece: Piece, progress: Progress | None) -> bool:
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
            counts = count_plain_rows(rows.data, layout) or count_any_rows(rows, layout)
            self.counts = [total + count for total, count in zip(self.counts, counts, strict=True)]
        return True


def count_any_rows(block: Block, layout: Layout) -> list[int]:
    counts = [0] * len(EVENT_TYPES)
    for line, cells in read_rows([block], layout.delimiter, multiline=False):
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
