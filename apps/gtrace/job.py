"""The parallel program: every process counts its own share, and one reduce adds the counts."""

import functools
import os
import sys
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import pypilot as pi
from pypilot.progress import LoadProgress
from pypilot_apps.common.errors import ErrorRelay, InputError
from pypilot_apps.common.shares import Piece, divide
from pypilot_apps.common.sources import Source
from pypilot_apps.common.text import tell
from pypilot_apps.gtrace.counting import Tally
from pypilot_apps.gtrace.parts import Notes, find_parts
from pypilot_apps.gtrace.schema import EVENT_TYPES, TABLES

# The counts; the first source of each table; the least and the greatest checksum of the listing.
# As scalars they need no NumPy, which takes as long to load as the trace takes to scan.
_TOTALS = "%+/ld " * len(EVENT_TYPES) + "%min/ld " * len(TABLES) + "%min/ld %max/ld"
_NO_SOURCE = sys.maxsize


class Request(NamedTuple):
    paths: Sequence[str]
    verbose: bool
    progress: bool | None
    encoding: str | None
    allow_incomplete: bool


def count_events(pilot: pi.Pilot, request: Request) -> list[int]:
    """Return, on MAIN, the count of each event type. Workers do not return."""

    def work(index: int) -> None:
        share = _Share(request, index, pilot.size)
        totals.write(_TOTALS, *share.terms())
        relay.report(share.error)

    workers = [pilot.process(work, i, name=f"counter {i}") for i in range(1, pilot.size)]
    totals = pilot.reducer(workers, pi.MAIN, name="totals")
    relay = ErrorRelay(pilot, workers)

    with pilot.start():
        own = _Share(request, 0, pilot.size)
        *sums, least, greatest = map(int, totals.reduce(_TOTALS, own=own.terms()))
        error = relay.earliest(own.error)
    counts, first_numbers = sums[: len(EVENT_TYPES)], sums[len(EVENT_TYPES) :]

    if least != greatest and error is None:
        raise InputError(
            "the processes saw different files; is one still being written, "
            "or is the folder not the same on every host?"
        )
    errors = filter(None, (_mixture(own.sources, first_numbers), error))
    if earliest := min(errors, key=lambda error: error.position, default=None):
        raise earliest
    if not any(counts):
        _warn("there are no events in the input")
    return counts


class _Share:
    """Finds and counts one process's share. An input error is kept, for MAIN to report."""

    def __init__(self, request: Request, index: int, size: int) -> None:
        self.sources: list[Source] = []
        self.error: InputError | None = None
        self._tally = Tally()
        notes = functools.partial(Notes, allow_incomplete=request.allow_incomplete)
        progress = request.progress if index == 0 else False
        try:
            # Every process lists the files, so only MAIN tells what it notices in doing so.
            listing = notes(_warn if index == 0 else lambda _: None)
            self.sources = find_parts(request.paths, listing, request.encoding)
            pieces = divide(self.sources, size)[index]
            if request.verbose:
                host = os.uname().nodename
                tell("gtrace", f"process {index} of {size} on {host}: {_describe(pieces)}")
            with LoadProgress("gtrace: counting", sum(p.size for p in pieces), progress) as meter:
                self._tally.add(pieces, meter, notes(_warn))
        except InputError as error:
            self.error = error

    def terms(self) -> tuple[int, ...]:
        firsts = self._tally.first_sources
        numbers = [firsts[table].number if table in firsts else _NO_SOURCE for table in TABLES]
        # Shares fit together only if every process worked them out from the same listing.
        listing = zlib.crc32(ascii(self.sources).encode())
        return *self._tally.counts, *numbers, listing, listing


def _mixture(sources: list[Source], first_numbers: Sequence[int]) -> InputError | None:
    by_number = {source.number: source for source in sources}
    if not all(number in by_number for number in first_numbers):
        return None
    (first, first_table), (second, second_table) = sorted(zip(first_numbers, TABLES, strict=True))
    return InputError(
        f"this is {second_table.name} ({second_table.width} fields), but {by_number[first]} is "
        f"{first_table.name} ({first_table.width} fields); count one table at a time",
        by_number[second],
    )


def _describe(pieces: list[Piece]) -> str:
    if len(pieces) <= 1:
        return str(pieces[0]) if pieces else "nothing to read"
    size = sum(piece.size for piece in pieces)
    return f"{size:,} bytes of {len(pieces)} files, from {pieces[0]} to {pieces[-1]}"


def _warn(text: str) -> None:
    tell("gtrace", f"warning: {text}")
