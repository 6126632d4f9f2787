"""Peels compression and archives off a file, and decodes it. Content decides, never the name."""

import codecs
import contextlib
import functools
import io
import os
import re
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import IO, Literal, TypeVar, cast

from pypilot.progress import format_size
from pypilot_apps.common.encodings import Encoding, guess
from pypilot_apps.common.errors import InputError
from pypilot_apps.common.pipes import PipeReader
from pypilot_apps.common.sources import Source

Form = Literal["text", "gzip", "bzip2", "xz", "container"]
Name = TypeVar("Name")

SIGNATURE_BYTES = 512
CUT_OFF = "the compressed data is cut off; fetch the file again"
NOT_TEXT = "the file is cut off or damaged, or is no text in the encoding that it was taken to have"
NESTED_LIMIT = 512 << 20
_MAX_LAYERS = 6
_LOOK_AHEAD = 1024
_SAMPLE_BYTES = 1 << 18
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
# The later bytes of an East Asian character may look like digits, letters or brackets.
_WORD = re.compile(rb"[0-9@-\xff]+")
_SIGNATURES: dict[Form, re.Pattern[bytes]] = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "bzip2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    "xz": re.compile(rb"\xfd7zXZ\x00"),
    "container": re.compile(rb"PK\x03\x04|PK\x05\x06|\xd0\xcf\x11\xe0"),
}
_UNREADABLE = {
    "a tar archive; unpack it first": re.compile(rb"(?s).{257}ustar(\x0000|  \x00)"),
    "compressed with zstd; unpack it first": re.compile(rb"\x28\xb5\x2f\xfd"),
    "a 7z archive; unpack it first": re.compile(rb"7z\xbc\xaf"),
    "a RAR archive; unpack it first": re.compile(rb"Rar!\x1a"),
    "a PDF document, not a text file": re.compile(rb"%PDF-"),
    "a Parquet file; export it as CSV": re.compile(rb"PAR1\x15"),
    "an SQLite database, not a text file": re.compile(rb"SQLite format 3\x00"),
}


def form_of(start: bytes) -> Form:
    """Tell a file's outermost form from its first bytes."""
    return _first_match(_SIGNATURES, start) or "text"


def wide_encoding(start: bytes, given: str | None) -> str | None:
    """Return the encoding of text that starts so, if lines cannot be found in its bytes."""
    if start.startswith(codecs.BOM_UTF8):
        return None
    if given and not start.startswith(_WIDE_MARKS):
        encoding = Encoding(given)
    elif b"\0" in start or start.startswith(_WIDE_MARKS):
        encoding = guess(start)
    else:
        return None
    return None if encoding.extends_ascii else encoding.name


@functools.lru_cache(maxsize=1024)
def encoding_of(source: Source) -> Encoding:
    """Return the encoding of what `read_chunks` gives, and whether it is sure.

    A byte-order mark comes first, then the user's word, then a guess from the first words that
    are not ASCII. Those are sought from the file's start, so that every process finds the same.
    """
    sample = b""
    # A fault is left for the reading that reaches it, which knows its line.
    with contextlib.suppress(InputError), reading(source), contextlib.ExitStack() as stack:
        stream = _peel(_open(source, stack), source, stack, quick=True)
        start = stream.peek(SIGNATURE_BYTES)[:SIGNATURE_BYTES]
        if start.startswith(codecs.BOM_UTF8) or wide_encoding(start, source.encoding):
            return Encoding("utf-8")
        if source.encoding:
            return Encoding(source.encoding)
        while len(sample) < _SAMPLE_BYTES and (chunk := stream.read1(_SAMPLE_BYTES)):
            if sample or not chunk.isascii():
                sample += chunk
    words = [word for word in dict.fromkeys(_WORD.findall(sample)) if not word.isascii()]
    return guess(b" ".join(words)) if words else Encoding("utf-8")


def decode(data: bytes, source: Source, line_at: Callable[[int], int] | None = None) -> str:
    """Return the text of some lines or cells. `line_at` gives the line of an offset in them."""
    if data.isascii():
        return data.decode()
    name = encoding_of(source).name
    try:
        return data.decode(name, "replace" if source.lenient else "strict")
    except UnicodeDecodeError as error:
        raise InputError(
            f"the byte {data[error.start]:#x} is no text in {name}, as which this file is read; "
            "save the whole file in one encoding, or name the right one",
            source,
            line_at(error.start) if line_at else None,
        ) from None


def _first_match(signatures: dict[Name, re.Pattern[bytes]], start: bytes) -> Name | None:
    for name, signature in signatures.items():
        if signature.match(start):
            return name
    return None


@contextlib.contextmanager
def reading(source: Source | str) -> Iterator[None]:
    """Turn whatever goes wrong in opening or unpacking into an `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(error.problem, source) from None
    except EOFError:
        raise InputError(CUT_OFF, source) from None
    except UnicodeError:
        raise InputError(NOT_TEXT, source) from None
    except MemoryError:
        raise InputError("there is not enough memory to unpack this file", source) from None
    except Exception as error:
        # Each library has error types of its own, and damage provokes built-in ones too.
        if isinstance(error, OSError) and error.strerror:
            raise InputError(error.strerror.lower(), source) from None
        raise InputError(f"the file is cut off or damaged ({error})", source) from None


def read_chunks(
    source: Source, start: int, stop: int | None, size: int, advance: Callable[[int], None]
) -> Iterator[bytes]:
    """Yield a source's text in an encoding that extends ASCII, about `size` bytes at a time.

    A range applies only to a splittable source. `advance` is told of the stored bytes used.
    """
    with reading(source):
        if stop is not None:
            with open(source.path, "rb") as file:
                _refuse_unreadable(file.read(SIGNATURE_BYTES))
                yield from _range_chunks(file, start, stop, size, advance)
            return
        given = 0
        try:
            for chunk in _unpacked_chunks(source, size, advance, quick=True):
                given += len(chunk)
                yield chunk
        except (InputError, MemoryError):
            raise
        except Exception:
            # A quick reading loses the last stretch before damage, and with it the damage's line.
            for chunk in _unpacked_chunks(source, size, lambda _: None, quick=False):
                yield chunk[given:]
                given = max(given - len(chunk), 0)
            raise


def _unpacked_chunks(
    source: Source, size: int, advance: Callable[[int], None], *, quick: bool
) -> Iterator[bytes]:
    with contextlib.ExitStack() as stack:
        file = _open(source, stack)
        stream = _peel(file, source, stack, quick)
        chunks = iter(functools.partial(stream.read if quick else stream.read1, size), b"")
        if wide := wide_encoding(stream.peek(SIGNATURE_BYTES)[:SIGNATURE_BYTES], source.encoding):
            chunks = map(str.encode, codecs.iterdecode(chunks, wide))
        used = 0
        for chunk in chunks:
            # Where a member lies in its container says nothing of how much of it is read.
            if not source.members:
                advance(file.tell() - used)
                used = file.tell()
            yield chunk
        advance(max(source.size - used, 0))


def _open(source: Source, stack: contextlib.ExitStack) -> io.BufferedReader:
    raw = PipeReader(source.path) if source.piped else io.FileIO(source.path)
    return stack.enter_context(io.BufferedReader(raw))


def _range_chunks(
    file: IO[bytes], start: int, stop: int, size: int, advance: Callable[[int], None]
) -> Iterator[bytes]:
    file.seek(start)
    while start < stop:
        # A chunk that ends with a line becomes a block without being copied.
        beyond = os.pread(file.fileno(), min(size, _LOOK_AHEAD), start + size).find(b"\n") + 1
        chunk = file.read(min(size + beyond, stop - start))
        if not chunk:
            raise InputError("the file became shorter while it was being read")
        start += len(chunk)
        advance(len(chunk))
        yield chunk


def _refuse_unreadable(start: bytes) -> None:
    if what := _first_match(_UNREADABLE, start):
        raise InputError(f"this is {what}")


def _peel(
    stream: io.BufferedReader, source: Source, stack: contextlib.ExitStack, quick: bool
) -> io.BufferedReader:
    members = list(source.members)
    inner: IO[bytes] | io.BufferedIOBase
    for layer in range(_MAX_LAYERS):
        start = stream.peek(SIGNATURE_BYTES)
        form = form_of(start)
        if form == "text":
            _refuse_unreadable(start)
            return stream
        if form == "container":
            file = stream if layer == 0 and not source.piped else _in_memory(stream)
            inner = _open_member(file, members.pop(0) if members else None)
        else:
            inner = _decompress(form, stream, quick)
        # Every one of these readers has `peek`, `read` and `read1`.
        stream = cast(io.BufferedReader, stack.enter_context(inner))
    raise InputError("the file is packed too many times over; unpack it first")


def _in_memory(stream: IO[bytes]) -> IO[bytes]:
    """A zip is read from its end, which a pipe or a decompressor cannot do."""
    content = stream.read(NESTED_LIMIT + 1)
    if len(content) > NESTED_LIMIT:
        raise InputError(
            f"a zip or workbook in a pipe or in another file may have {format_size(NESTED_LIMIT)}; "
            "save it as a file of its own"
        )
    return io.BytesIO(content)


def _decompress(form: Form, file: IO[bytes], quick: bool) -> io.BufferedIOBase:
    # `xopen` cannot be told to use zlib, which alone gives all the text before damage.
    if form == "gzip":
        if quick and (igzip := _igzip()):
            return cast(io.BufferedIOBase, igzip.open(file))
        import gzip

        return gzip.GzipFile(fileobj=file, mode="rb")
    if form == "bzip2":
        import bz2

        return bz2.BZ2File(file)
    import lzma

    return lzma.LZMAFile(file)


@functools.cache
def _igzip() -> ModuleType | None:
    try:
        from isal import igzip
    except ImportError:
        return None
    return igzip


def _open_member(file: IO[bytes], name: str | None) -> IO[bytes]:
    from pypilot_apps.common.containers import open_container

    container = open_container(file)
    if name is None:
        names = list(container.members())
        if len(names) != 1:
            raise InputError(
                f"this holds {len(names)} files or sheets, and only one can be read from a pipe "
                "or from inside another archive; unpack it first"
            )
        name = names[0]
    return container.open(name)
