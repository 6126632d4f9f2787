"""Finds the requests that several ShadowLogs share, so that each counts once.

A copy of a log may be whole, older, only its tail, or joined to other logs. In each case one
file's first request stands in the other, and from there they agree until one ends. So the count
looks out for each file's first request, and only files in which one turns up are read again.
"""

import codecs
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

from pypilot_apps.common.blocks import read_blocks
from pypilot_apps.common.errors import InputError
from pypilot_apps.common.shares import Piece
from pypilot_apps.common.sources import Source
from pypilot_apps.condor.inputs import LINE_LIMIT, Findings
from pypilot_apps.condor.shadow import (
    SIGN_OF_A_SHADOW,
    HostCounts,
    count_texts,
    request_lines,
    shadow_text,
)

_SMALL_BLOCK = 1 << 16


def first_requests(sources: Sequence[Source]) -> dict[Source, bytes]:
    """Return the first request's line in each source that has one."""
    if len(sources) < 2:
        return {}
    return {source: line for source in sources if (line := _first_request(source))}


def repeats(
    firsts: Mapping[Source, bytes], sightings: Iterable[tuple[bytes, Source]]
) -> Iterator[tuple[Source, Source, HostCounts]]:
    """Yield each log that starts within another, that other, and the requests that it repeats.

    `sightings` tells which sources hold the lines in `firsts`.
    """
    holders: dict[bytes, set[Source]] = {}
    for line, source in (*sightings, *((line, source) for source, line in firsts.items())):
        holders.setdefault(line, set()).add(source)
    taken: set[tuple[Source, Source]] = set()
    for log, first in firsts.items():
        most, holder = 0, None
        for other in sorted(holders[first] - {log}, key=lambda source: source.number):
            # Of two logs that start alike, the later one repeats the earlier.
            if (other, log) in taken or (firsts.get(other) == first and other.number > log.number):
                continue
            shared, is_all = _shared(log, other, first)
            if shared > most:
                most, holder = shared, other
            if is_all:
                break
        if holder:
            taken.add((log, holder))
            yield log, holder, count_texts(_start_of(log, most))


def _first_request(source: Source) -> bytes | None:
    try:
        for number, block in enumerate(
            read_blocks(source, block_bytes=_SMALL_BLOCK, line_limit=LINE_LIMIT)
        ):
            if lines := _requests_in(block.data):
                return lines[0]
            if number > 1 and not SIGN_OF_A_SHADOW.search(block.data):
                break
    except InputError:
        pass  # The count meets this fault too, and reports it.
    return None


def _requests_in(text: bytes) -> list[bytes]:
    """Refusals are passed over, since a copy that was made with grep lacks them."""
    lines = request_lines(text.removeprefix(codecs.BOM_UTF8))
    return [line for line in lines if b" was REFUSED" not in line and b" was DELAYED" not in line]


def _requests(source: Source) -> Iterator[bytes]:
    for text in shadow_text(Piece(source), None, Findings()):
        yield from _requests_in(text)


def _shared(log: Source, other: Source, first: bytes) -> tuple[int, bool]:
    """Return how many of its requests `log` shares with `other`, and whether that is all."""
    ours, theirs = _requests(log), itertools.dropwhile(first.__ne__, _requests(other))
    shared = 0
    for line in ours:
        if line != (twin := next(theirs, None)):
            # A copy of a live log may end within a line. Logs that part otherwise are two.
            we_end = twin is not None and twin.startswith(line) and not any(ours)
            they_end = twin is None or (line.startswith(twin) and not any(theirs))
            return shared if we_end or they_end else 0, we_end
        shared += 1
    return shared, True


def _start_of(log: Source, requests: int) -> Iterator[bytes]:
    """Yield the text before the request that follows so many."""
    for text in shadow_text(Piece(log), None, Findings()):
        if (held := len(_requests_in(text))) > requests:
            lines = text.splitlines(keepends=True)
            places = [place for place, line in enumerate(lines) if _requests_in(line)]
            yield b"".join(lines[: places[requests]])
            return
        requests -= held
        yield text
