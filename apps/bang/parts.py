"""Cuts the input into one part for each process, and loads a part."""

import contextlib
import copy
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from pypilot.progress import LoadProgress
from pypilot_apps.common.blocks import Block, read_blocks
from pypilot_apps.common.discovery import find_sources
from pypilot_apps.common.errors import InputError
from pypilot_apps.common.shares import Piece, divide
from pypilot_apps.common.sources import Source

from .layout import Layout, NoTable, find_layout
from .order import Order, cases_are_scattered, doubt_about, doubt_about_cases
from .reader import Reader
from .records import Records, sorted_by_case, whole_collisions
from .tables import Table, tabulate

Tables = dict[Source, list[Table]]

_BLOCK_BYTES = 1 << 20
_SEARCH_BYTES = 1 << 14
_DOCUMENTS = (".pdf", ".doc", ".docx", ".rtf")


@dataclass
class Receipt:
    """What a process tells MAIN about its part."""

    pieces: list[Piece] = field(default_factory=list)  # with `stop` where reading really ended
    tableless: list[Source] = field(default_factory=list)
    years: set[int] = field(default_factory=set)
    orders: list[tuple[Source, Order]] = field(default_factory=list)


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
        return not any(batch.starts.any() for batch in batches)
    except InputError:
        return False


def load(
    part: Sequence[Piece], years: range | None, progress: LoadProgress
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
        order = Order()
        blocks = _counted_blocks(piece, progress, receipt)
        for records in whole_collisions(Reader(layout, years).read(blocks)):
            table = tabulate(records)
            order.note(records, table.first_record)
            tables.setdefault(piece.source, []).append(table)
        receipt.orders.append((piece.source, order))
    return tables, receipt


def find_scattered(receipts: Sequence[Receipt], warn: Callable[[str], None]) -> list[Source]:
    """Return the sources to sort by C_CASE, and warn of those that would need it but have none."""
    orders: dict[Source, list[Order]] = {}
    for receipt in receipts:
        for source, order in receipt.orders:
            orders.setdefault(source, []).append(order)
    scattered = []
    for source in sorted(orders, key=lambda source: source.number):
        if cases_are_scattered(orders[source]):
            scattered.append(source)
        elif doubt := doubt_about(orders[source]):
            warn(f"{source}: {doubt}")
    return scattered


def load_scattered(
    source: Source, years: range | None, progress: LoadProgress, warn: Callable[[str], None]
) -> Table:
    """Load the whole of a source in which a case's records may stand anywhere."""
    piece = Piece(source, 0, source.size if source.splittable else None)
    blocks = read_blocks(piece, progress=progress, block_bytes=_BLOCK_BYTES)
    batches = whole_collisions(Reader(find_layout(source), years).read(blocks))
    records = sorted_by_case(Records.join(list(batches)))
    if doubt := doubt_about_cases(records):
        warn(f"{source}: {doubt}")
    return tabulate(records)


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
