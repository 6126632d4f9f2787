"""Streams a piece as blocks of whole lines.

A fast path pays only for what it asks for: line ends are unified, text is decoded and lines
are counted on demand. The first request for a line number reads the file again up to there.
"""

import codecs
import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Generator, Iterator

from pypilot.progress import LoadProgress, format_size
from pypilot_apps.common.discovery import find_sources
from pypilot_apps.common.errors import InputError
from pypilot_apps.common.shares import Piece
from pypilot_apps.common.sources import Source
from pypilot_apps.common.unpack import CUT_OFF, decode, read_chunks

BLOCK_BYTES = 1 << 20
LINE_LIMIT = 1 << 20
# A spreadsheet may save a million empty rows, which is a third of this.
EMPTY_LIMIT = 64 << 20
_EMPTY_ROW_BYTES = b"\r\n \t,;|"
_HEAD_BYTES = 1 << 16
_DOS_END_OF_FILE = b"\x1a"


class Block:
    """Whole lines of a source.

    `raw` has the file's own line ends and, unless the file was UTF-16, its own bytes.
    """

    def __init__(self, source: Source, raw: bytes, first_line: Callable[[], int]) -> None:
        self.source = source
        self.raw = raw
        self._first_line = first_line

    @functools.cached_property
    def data(self) -> bytes:
        """The lines, each ended by one LF, with no byte-order marks."""
        data = self.raw
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        # `cat` leaves marks in the middle of a file. Looking for a single byte is far faster.
        if b"\xef" in data:
            data = data.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
        data = data.removesuffix(_DOS_END_OF_FILE)
        return data + b"\n" if data and not data.endswith(b"\n") else data

    @property
    def text(self) -> str:
        return decode(self.data, self.source, self.line_at)

    @property
    def unterminated(self) -> bool:
        """Whether the file ends here, in a line with no line end."""
        return self.raw[-2:].removesuffix(_DOS_END_OF_FILE)[-1:] not in (b"", b"\n", b"\r")

    @property
    def first_line(self) -> int:
        """The number, in the whole source and from 1, of this block's first line."""
        return self._first_line()

    def from_line(self, line: int) -> "Block":
        """Return what is left of this block without the lines before `line`."""
        dropped = self.raw.splitlines(keepends=True)[: max(line - self.first_line, 0)]
        first_line = self.first_line + len(dropped)
        return Block(self.source, self.raw[sum(map(len, dropped)) :], lambda: first_line)

    def with_raw(self, raw: bytes) -> "Block":
        """Return a block of other bytes that starts at the same line."""
        return Block(self.source, raw, self._first_line)

    def between(self, start: int, stop: int) -> "Block":
        """Return the lines between two offsets in `raw`, at each of which a line must start."""
        return Block(
            self.source,
            self.raw[start:stop],
            lambda: self.first_line + _count_lines(self.raw[:start]),
        )

    def line_at(self, offset: int) -> int:
        """Return the number of the line that holds `data[offset]`."""
        return self.first_line + self.data.count(b"\n", 0, offset)


def read_blocks(
    what: Piece | Source,
    *,
    progress: LoadProgress | None = None,
    block_bytes: int = BLOCK_BYTES,
    line_limit: int = LINE_LIMIT,
) -> Generator[Block, None, None]:
    """Yield blocks of about `block_bytes`. `progress` advances by the piece's size in all."""
    piece = what if isinstance(what, Piece) else Piece(what)
    _keep_freed_memory()
    numbers = _LineNumbers(piece, block_bytes, line_limit)
    advance = progress.advance if progress else _ignore
    try:
        for raw in _not_endlessly_empty(_whole_lines(piece, block_bytes, line_limit, advance)):
            yield Block(piece.source, raw, functools.partial(numbers.first_line, numbers.blocks))
            numbers.passed(raw)
    except InputError as error:
        line = numbers.first_line(numbers.blocks)
        # Before any text has come, most faults are the whole file's.
        placed = line > 1 or isinstance(error, _LongLine) or error.problem == CUT_OFF
        raise InputError(error.problem, piece.source, line if placed else None) from None


def head(source: Source, size: int = _HEAD_BYTES, line_limit: int = LINE_LIMIT) -> Block:
    """Return a source's first lines: all of them, or at least half of `size` bytes.

    A fault after the first line ends them early, and is left for a full reading to report.
    """
    raw = b""
    with contextlib.closing(read_blocks(source, block_bytes=size, line_limit=line_limit)) as blocks:
        try:
            while 2 * len(raw) < size and (block := next(blocks, None)):
                raw += block.raw
        except InputError:
            if not raw.strip():
                raise
    return Block(source, raw, lambda: 1)


def read_text(path: str | os.PathLike[str] | Source, limit: int) -> str:
    """Return a small file's whole text, each line ended by LF.

    Raises `InputError` if it cannot be read, or as soon as it has unpacked to over `limit` bytes.
    """
    source, *others = [path] if isinstance(path, Source) else find_sources([path])
    if others:
        raise InputError("this holds several files or sheets; unpack it first", source.path)
    if source.splittable and source.size > limit:
        raise InputError(_longer_than("file", limit), source)
    parts = []
    length = 0
    with contextlib.closing(read_blocks(source, line_limit=limit)) as blocks:
        for block in blocks:
            length += len(block.raw)
            if length > limit:
                raise InputError(_longer_than("file", limit), source)
            parts.append(block)
    return "".join(block.text for block in parts)


@functools.cache
def _keep_freed_memory() -> None:
    """Stop glibc from handing each block back to the kernel, only to fault the next one in.

    It keeps freed memory up to the size of the largest mapping freed so far (see mallopt(3)).
    """
    bytes(16 * BLOCK_BYTES)


class _LongLine(InputError):
    pass


def _ignore(amount: int) -> None:
    pass


def _whole_lines(
    piece: Piece, size: int, limit: int, advance: Callable[[int], None] = _ignore
) -> Iterator[bytes]:
    """Yield runs of whole lines. Those before a fault come first, so that it has its place."""
    rest = bytearray()
    for chunk in _at_least(size, read_chunks(*piece, size, advance)):
        # A CR at the very end may yet get its LF.
        end = chunk.rfind(b"\n") + 1
        end = max(end, chunk.rfind(b"\r", end, -1) + 1)
        if end or rest.endswith(b"\r"):
            lines = b"".join((rest, memoryview(chunk)[:end])) if rest else chunk[:end]
            rest = bytearray(chunk[end:])
            yield from _within_limit(lines, limit)
        else:
            rest += chunk
        if len(rest) > limit + 1:
            raise _LongLine(_longer_than("line", limit))
    if rest:
        yield from _within_limit(bytes(rest), limit)


def _not_endlessly_empty(runs: Iterator[bytes]) -> Iterator[bytes]:
    """Hold back runs of empty rows until they end, so that too many are refused unparsed."""
    held: list[bytes] = []
    length = 0
    try:
        for lines in runs:
            held.append(lines)
            length += len(lines)
            if lines[0] not in _EMPTY_ROW_BYTES or lines.translate(None, _EMPTY_ROW_BYTES):
                yield from held
                held, length = [], 0
            elif length > EMPTY_LIMIT:
                held = []
                raise InputError(_longer_than("run of empty lines", EMPTY_LIMIT))
    except InputError:
        yield from held
        raise
    yield from held


def _at_least(size: int, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Join the small chunks that some decompressors give."""
    held: list[bytes] = []
    length = 0
    fault = None
    try:
        for chunk in chunks:
            held.append(chunk)
            length += len(chunk)
            if 2 * length > size:
                yield b"".join(held)
                held, length = [], 0
    except InputError as error:
        fault = error
    if length:
        yield b"".join(held)
    if fault:
        raise fault


def _within_limit(lines: bytes, limit: int) -> Iterator[bytes]:
    start = 0
    while len(lines) - start > limit:
        window = start, start + limit + 1
        end = lines.rfind(b"\n", *window) + 1 or lines.rfind(b"\r", *window) + 1
        if not end:
            if start:
                yield lines[:start]
            raise _LongLine(_longer_than("line", limit))
        start = end
    yield lines


def _longer_than(what: str, limit: int) -> str:
    return f"the {what} is longer than {format_size(limit)}; is this the right file?"


def _count_lines(raw: bytes) -> int:
    count = raw.count(b"\n")
    return count + raw.count(b"\r") - raw.count(b"\r\n") if b"\r" in raw else count


class _LineNumbers:
    """Knows each block's first line. Counting starts, by reading again, when one is wanted."""

    def __init__(self, piece: Piece, block_bytes: int, line_limit: int) -> None:
        self._piece = piece
        self._block_bytes = block_bytes
        self._line_limit = line_limit
        self._first_lines: list[int] = []
        self.blocks = 0

    def passed(self, raw: bytes) -> None:
        self.blocks += 1
        if self._first_lines:
            self._first_lines.append(self._first_lines[-1] + _count_lines(raw))

    def first_line(self, block: int) -> int:
        source, start, _ = self._piece
        if block == 0 and start == 0:
            return 1
        if not self._first_lines:
            again = _whole_lines(self._piece, self._block_bytes, self._line_limit)
            counts = map(_count_lines, itertools.islice(again, self.blocks))
            first = 1 + _lines_before(source, start)
            self._first_lines = list(itertools.accumulate(counts, initial=first))
        return self._first_lines[block]


def _lines_before(source: Source, offset: int) -> int:
    count = 0
    after_return = False
    for chunk in read_chunks(source, 0, offset, BLOCK_BYTES, _ignore) if offset else ():
        count += _count_lines(chunk) - (after_return and chunk.startswith(b"\n"))
        after_return = chunk.endswith(b"\r")
    return count
