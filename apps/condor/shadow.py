"""Counts the accepted requests in ShadowLogs, by host."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from pypilot.progress import LoadProgress
from pypilot_apps.common import compiled
from pypilot_apps.common.blocks import head, read_blocks
from pypilot_apps.common.errors import InputError
from pypilot_apps.common.shares import Piece, line_start
from pypilot_apps.common.sources import Source
from pypilot_apps.condor import other_files
from pypilot_apps.condor.inputs import LINE_LIMIT, Findings

GLIDE_IN, REGULAR, BARE, NAMELESS = "glide-in", "regular", "bare", "nameless"

# By kind and host pattern.
HostCounts = Counter[tuple[str, str]]

# Small enough to stay in the processor's cache from the read to the search.
BLOCK_BYTES = 1 << 19
_NAMES_AT_ONCE = 20_000
_MOST_NAMES = 100_000

_OPENING = b"Request to run "
# A terminal or a mail program may have wrapped the line anywhere from its name on.
_WRAPPED_BYTES = 1 << 12
_WAS_ACCEPTED = rb"[ \r\n]++".join(
    rb"[\r\n]*+".join(bytes([letter]) for letter in word) for word in (b"was", b"ACCEPTED")
)
# Captures an accepted request's name with the space before it, or from its first @ if a plain slot
# comes before that, which leaves far fewer distinct names. The oldest versions gave no name, or
# not even an address. A refusal is matched too, to the end of its line, so that its reason cannot
# pass for a message. For speed, the search is for one rare letter.
_REQUEST = re.compile(
    rb"q(?<=Req)uest to run (?:"
    rb"(?:on slot[0-9_]*+(?=@)|on(?= )|a(?= job))"
    rb"(.[^ \r\n]*+(?:[\r\n]{1,2}+[^ <\r\n]{1,255}+(?=[ \r\n]++<))?)"
    rb"(?:(?<! )[ \r\n]++<[^<>]{0,2000}+>[ \r\n]++%b|(?: ++[^ \r\n]*+|) was ACCEPTED)[ \t]*+[\r\n]"
    rb"|on (?:[^ \r\n]*+ ){1,2}was (?:REFUSED|DELAYED)[^\r\n]*+)" % _WAS_ACCEPTED
)
SIGN_OF_A_SHADOW = re.compile(rb"\) \(\d+(?:>\d+)?\): |\*\* condor_shadow|Request to run ")
_NUMBER = re.compile(r"(?<![0-9])[0-9]++\.")
_NO_LOG = "this is no HTCondor ShadowLog: no line in it comes from condor_shadow"


class Counted(NamedTuple):
    hosts: HostCounts
    findings: dict[Source, Findings]
    sightings: set[tuple[bytes, Source]]


def read_logs(
    sought: frozenset[bytes], pieces: list[Piece], progress: LoadProgress | None
) -> Iterator[Counted]:
    """Count the pieces, and note the sources in which the `sought` lines are seen."""
    found: dict[Source, Findings] = {}
    sightings: set[tuple[bytes, Source]] = set()

    def texts() -> Iterator[bytes]:
        for piece in pieces:
            for text in shadow_text(piece, progress, found.setdefault(piece.source, Findings())):
                if sought:
                    seen = sought.intersection(request_lines(text))
                    sightings.update((line, piece.source) for line in seen)
                yield text

    yield Counted(count_texts(texts()), found, sightings)


def request_lines(text: bytes) -> list[bytes]:
    """Return each line that has a request, whatever its answer."""
    if fast := compiled.module("condor._requests"):
        lines: list[bytes] = fast.request_lines(text)
        return lines
    return [line for line in text.splitlines() if _OPENING in line]


def count_texts(texts: Iterator[bytes]) -> HostCounts:
    hosts: Counter[tuple[str, bytes]] = Counter()
    names: Counter[bytes] = Counter()
    for batch in _names_in(texts):
        names.update(batch)
        # Every glide-in has a name of its own, so names are not kept for long.
        if len(names) > _MOST_NAMES:
            _move_to_hosts(names, hosts)
    _move_to_hosts(names, hosts)
    counts: HostCounts = Counter()
    for (kind, host), count in hosts.items():
        counts[kind, _NUMBER.sub("#.", host.decode(errors="backslashreplace"))] += count
    return counts


def _names_in(texts: Iterator[bytes]) -> Iterator[list[bytes]]:
    """Yield long lists, since each block's text pushes the counts out of the cache."""
    names: list[bytes] = []
    fast = compiled.module("condor._requests")
    for text in texts:
        plain, others = fast.plain_requests(text) if fast else ([], text)
        names += plain
        names += _REQUEST.findall(others)
        if len(names) >= _NAMES_AT_ONCE:
            yield names
            names = []
    yield names


def shadow_text(piece: Piece, progress: LoadProgress | None, findings: Findings) -> Iterator[bytes]:
    try:
        # Every process that has a piece of an unreadable file must judge it alike.
        start = head(piece.source, line_limit=LINE_LIMIT).raw
    except InputError as error:
        findings.cannot_start(error, _NO_LOG)
        return
    blocks = read_blocks(piece, progress=progress, block_bytes=BLOCK_BYTES, line_limit=LINE_LIMIT)
    held = b""
    for block in blocks:
        # The pattern allows for any line end, which saves a pass over the text.
        data = block.data if block.unterminated else block.raw
        if not findings.recognised and block.data.strip():
            findings.recognised = bool(SIGN_OF_A_SHADOW.search(data))
            if not findings.recognised and not findings.objection:
                kind = other_files.other_kind(start, other_files.HISTORY)
                findings.objection = (
                    f"this is no HTCondor ShadowLog, but {kind}" if kind else _NO_LOG
                )
        if block.unterminated and not data.rstrip().endswith(b" was ACCEPTED"):
            findings.warnings.append(
                "the last line is cut off, as in a file still being written, and is skipped"
            )
        text = held + data
        end = _open_request(text)
        held = text[end:]
        yield text[:end]
    yield held + _continuation(piece) if held else b""


def _open_request(text: bytes) -> int:
    """Return where the line starts of a last request that may go on, or else the text's length."""
    start = text.rfind(_OPENING, max(len(text) - _WRAPPED_BYTES, 0))
    if start < 0 or _REQUEST.search(text, start):
        return len(text)
    line = text.rfind(b"\n", 0, start) + 1
    return text.rfind(b"\r", line, start) + 1 or line


def _continuation(piece: Piece) -> bytes:
    """Return what follows a piece, short of the next request, which is another process's."""
    if piece.stop is None:
        return b""
    source = piece.source
    stop = line_start(source, piece.stop + _WRAPPED_BYTES)
    blocks = read_blocks(Piece(source, piece.stop, stop), line_limit=LINE_LIMIT)
    return b"".join(block.data for block in blocks).partition(_OPENING)[0]


def _move_to_hosts(names: Counter[bytes], hosts: Counter[tuple[str, bytes]]) -> None:
    for name, count in names.items():
        if name:  # a refusal has none
            hosts[_classify(name.translate(None, b"\r\n"))] += count
    names.clear()


def _classify(name: bytes) -> tuple[str, bytes]:
    slot, at, host = name.removeprefix(b" ").rpartition(b"@")
    if not host or name.startswith(b" <") or name in (b" job", b" (null)"):
        return NAMELESS, b""
    if not at:
        return BARE, host
    return GLIDE_IN if b"@glidein_" in b"@" + slot else REGULAR, host
