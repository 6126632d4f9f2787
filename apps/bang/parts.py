"""Cuts the input into one part for each process, and loads a part."""

import contextlib
import copy
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from pypilot.progress import LoadProgress
from pypilot_apps.common.blocks import Block, read_blocks
from pypilot_apps.common.discovery import find_sources
from pypilot_apps.common.errors import InputError
from pypilot_apps.common.shares import Piece, divide
from pypilot_apps.common.sources import Source

from .layout import Layout, NoTable, find_layout
from .order import Order, by_source, cases_ascend, often_suspect
from .reader import Reader
from .records import Records
from .tables import Table, Tabulator

Tables = dict[Source, list[Table]]

_BLOCK_BYTES = 1 << 20
_SEARCH_BYTES = 1 << 14
_DOCUMENTS = (".pdf", ".doc", ".docx", ".rtf")


class Receipt:
    """What a process tells MAIN about its part."""

    def __init__(self, pieces: Sequence[Piece] = ()) -> None:
        self.pieces = list(pieces)  # with `stop` where reading really ended
        self.tableless: list[Source] = []
        self.records = 0
        self.years: set[int] = set()
        self.orders: list[Order] = []


class Group(NamedTuple):
    """Sources that one process reads again. With C_CASE, that replaces their tables."""

    sources: list[Source]
    has_case: bool


def find_each_once(
    paths: Sequence[str], encoding: str | None, warn: Callable[[str], None]
) -> list[Source]:
    """List the sources, without any that is another name for an earlier one."""
    sources: dict[tuple[str, ...], Source] = {}
    for source in find_sources(paths, encoding=encoding, lenient=True):
        key = os.path.realpath(source.path), *source.members
        if sources.setdefault(key, source) is not source:
            warn(f"{source} is given more than once, and counts once")
    return list(sources.values())


def cut(sources: Sequence[Source], processes: int) -> list[list[Piece]]:
    return divide(sources, processes, _next_collision)


def _next_collision(source: Source, offset: int) -> int:
    """Return the offset of a line after `offset` that starts a collision, or the source's size.

    Faults are left to the process that loads them, which knows whether another comes first.
    """
    with contextlib.suppress(InputError):
        reader = Reader(find_layout(source), None)
        for block in read_blocks(Piece(source, offset, source.size), block_bytes=_SEARCH_BYTES):
            # Only a huge collision fills a block, but line by line that would take minutes.
            if reader.has_begun and _holds_no_start(block, ahead := copy.copy(reader)):
                reader = ahead
                offset += len(block.raw)
                continue
            faults = 0
            for line in block.raw.splitlines(keepends=True):
                had_begun = reader.has_begun
                try:
                    records = reader.parse(Block(source, line, lambda: 1))
                except InputError:
                    # The line may be part of a quoted cell.
                    reader.restart()
                    faults += 1
                else:
                    if had_begun and records and records.starts[0]:
                        return offset
                offset += len(line)
            if faults > 1:
                break
    return source.size


def _holds_no_start(block: Block, reader: Reader) -> bool:
    try:
        batches = reader.read([Block(block.source, block.raw, lambda: 1)])
        return not any(1 in batch.starts for batch in batches)
    except InputError:
        return False


def load(
    part: Sequence[Piece], years: range | None, progress: LoadProgress, *, checksums: bool
) -> tuple[Tables, Receipt]:
    """Load a part as if each collision's records were together. The receipt shows if they are."""
    tables: Tables = {}
    receipt = Receipt()
    for piece in part:
        layout = _layout_unless_aside(piece.source)
        if layout is None:
            receipt.pieces.append(piece)
            receipt.tableless.append(piece.source)
            continue
        tabulator = Tabulator()
        counts: Counter[int] = Counter()
        sums: Counter[int] = Counter()
        for records in Reader(layout, years).read(_counted_blocks(piece, progress, receipt)):
            tabulator.add(records)
            if checksums:
                records.add_checksums(counts, sums)
        tabulator.flush()
        tables.setdefault(piece.source, []).extend(tabulator.tables)
        receipt.records += tabulator.records
        noted = tabulator.runs, tabulator.suspects, tabulator.ranges, tabulator.ascending
        receipt.orders.append(Order(piece, layout.has_case, *noted, counts, sums))
    return tables, receipt


def to_read_again(orders: Sequence[Order], *, trust_order: bool) -> list[Group]:
    groups = []
    if not cases_ascend(orders):
        from .second_look import sharing_cases

        groups += [Group(sources, has_case=True) for sources in sharing_cases(orders)]
    grouped = {source for group in groups for source in group.sources}
    for source, own in by_source(orders).items():
        has_case = own[0].has_case
        if source not in grouped and (has_case or not trust_order) and often_suspect(own):
            groups.append(Group([source], has_case))
    return sorted(groups, key=lambda group: group.sources[0].number)


def load_again(
    group: Group, years: range | None, progress: LoadProgress, *, allow_copies: bool
) -> list[Table]:
    """Return the tables of a group with C_CASE, and only check one without."""
    from .second_look import refuse_strays, tabulate_by_case

    def batches(source: Source) -> Iterator[Records]:
        piece = Piece(source, 0, source.size if source.splittable else None)
        blocks = read_blocks(piece, progress=progress, block_bytes=_BLOCK_BYTES)
        return Reader(find_layout(source), years).read(blocks)

    if group.has_case:
        read = ((source, batches(source)) for source in group.sources)
        return tabulate_by_case(read, allow_copies=allow_copies)
    refuse_strays(group.sources[0], batches(group.sources[0]))
    return []


def _layout_unless_aside(source: Source) -> Layout | None:
    """Return None for the notes or dictionary that an archive or workbook has beside its data."""
    if source.name == source.path or not source.members:
        return find_layout(source)
    if not source.members[-1].lower().endswith(_DOCUMENTS):
        with contextlib.suppress(NoTable):
            return find_layout(source)
    return None


def _counted_blocks(piece: Piece, progress: LoadProgress, receipt: Receipt) -> Iterator[Block]:
    reached = piece.start
    for block in read_blocks(piece, progress=progress, block_bytes=_BLOCK_BYTES):
        reached += len(block.raw)
        yield block
    receipt.pieces.append(piece if piece.stop is None else piece._replace(stop=reached))


def uncovered(sources: Sequence[Source], receipts: Sequence[Receipt]) -> Source | None:
    """Return a source that the parts, as they were read, do not cover exactly once."""
    extents: dict[Source, list[tuple[int, int]]] = {source: [] for source in sources}
    for receipt in receipts:
        for piece in receipt.pieces:
            extents[piece.source].append((piece.start, piece.start + piece.size))
    for source, found in extents.items():
        found.sort()
        starts, stops = [start for start, _ in found], [stop for _, stop in found]
        if not found or [*starts, source.size] != [0, *stops]:
            return source
    return None
