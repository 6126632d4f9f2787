"""Cuts the input into one part for each process, and loads a part."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pypilot_apps.common.blocks import Block, read_blocks
from pypilot_apps.common.errors import InputError
from pypilot_apps.common.progress import Progress
from pypilot_apps.common.shares import Piece, divide
from pypilot_apps.common.sources import Source

from .layout import Layout, NoTable, Row, find_layout
from .reader import Reader
from .tables import Table, tabulate


def _quickest_block_bytes() -> int:
    """A block is best kept in the L2 cache. If that is small or unknown, few blocks are best."""
    cache_kib = 0
    path = "/sys/devices/system/cpu/cpu0/cache/index2/size"
    with contextlib.suppress(OSError, ValueError), open(path) as file:
        cache_kib = int(file.read().strip().removesuffix("K"))
    return 1 << 19 if cache_kib >= 1024 else 1 << 21


_BLOCK_BYTES = _quickest_block_bytes()
_SEARCH_BYTES = 1 << 14
_DOCUMENTS = (".pdf", ".doc", ".docx", ".rtf")


@dataclass
class Receipt:
    """What a process tells MAIN about its part."""

    pieces: list[Piece] = field(default_factory=list)  # with `stop` where reading really ended
    tableless: list[Source] = field(default_factory=list)
    years: set[int] = field(default_factory=set)


def cut(sources: Sequence[Source], processes: int) -> list[list[Piece]]:
    return divide(sources, processes, _next_collision)


def _next_collision(source: Source, offset: int) -> int:
    """Return the offset of a line after `offset` that starts a collision, or the source's size.

    Faults are left to the process that loads them, which knows whether another comes first.
    """
    with contextlib.suppress(InputError):
        layout = find_layout(source)
        previous = None
        for block in read_blocks(Piece(source, offset, source.size), block_bytes=_SEARCH_BYTES):
            # Only a huge collision fills a block, but line by line that would take minutes.
            if previous and (last := _last_if_no_start(block, layout, previous)):
                previous = last
                offset += len(block.raw)
                continue
            faults = 0
            for line in block.raw.splitlines(keepends=True):
                reader = Reader(layout, None, previous)
                try:
                    records = reader.parse(Block(source, line, lambda: 1))
                except InputError:
                    # The line may be part of a quoted cell.
                    previous = None
                    faults += 1
                else:
                    if previous and records and records.starts[0]:
                        return offset
                    previous = reader.previous
                offset += len(line)
            if faults > 1:
                break
    return source.size


def _last_if_no_start(block: Block, layout: Layout, previous: Row) -> Row | None:
    reader = Reader(layout, None, previous)
    with contextlib.suppress(InputError):
        if not any(
            batch.starts.any() for batch in reader.read([Block(block.source, block.raw, lambda: 1)])
        ):
            return reader.previous
    return None


def load(
    part: Sequence[Piece], years: range | None, progress: Progress
) -> tuple[list[Table], Receipt]:
    tables: list[Table] = []
    receipt = Receipt()
    for piece in part:
        if layout := _layout_unless_aside(piece.source):
            blocks = _counted_blocks(piece, progress, receipt)
            tables += tabulate(Reader(layout, years).read(blocks))
        else:
            receipt.pieces.append(piece)
            receipt.tableless.append(piece.source)
    return tables, receipt


def _layout_unless_aside(source: Source) -> Layout | None:
    """Return None for the notes or dictionary that an archive or workbook has beside its data."""
    if source.name == source.path or not source.members:
        return find_layout(source)
    if not source.members[-1].lower().endswith(_DOCUMENTS):
        with contextlib.suppress(NoTable):
            return find_layout(source)
    return None


def _counted_blocks(piece: Piece, progress: Progress, receipt: Receipt) -> Iterator[Block]:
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
