"""What a tape holds. docs/internals/recording-format.md is the specification."""

import struct
from pathlib import Path
from typing import NamedTuple

VERSION = 2
# Magic, version, and whether recording stopped early.
OPENING = struct.Struct("<16sI?3x")
STOPPED_AT = 20
# No record crosses from one window of the file to the next.
WINDOW_SIZE = 256 * 1024
# A record's kind, a small number, the length of the payload that follows, a number and a check.
HEAD = struct.Struct("<BBxxIqQ")
LONGEST_PAYLOAD = 64 * 1024
# The payloads of SENT and SENT_BULK, and of BULK.
SENDING = struct.Struct("<iQ")
EXTENT = struct.Struct("<qqQ")

(
    HEADER,
    SITE,
    BEGIN,
    END,
    POLLS,
    ARRIVAL,
    TIMEOUT,
    CLOCK,
    FINISHED,
    FAILED,
    SENT,
    SENT_BULK,
    BULK,
    PLACE,
) = range(1, 15)
# A call looks only a few times before it waits, and a wait may look any number of times.
MOST_MISSES = 7


class Header(NamedTuple):
    # The trace's run, and a token that the tapes of one process's jobs share.
    run: str
    life: str
    began: float
    name: str
    rank: int
    job: int
    # The job's ranks, and `pilot.size`, which is 1 in a serial fallback.
    size: int
    told_size: int
    graph: int
    has_own_reduce: bool
    bulk_lanes: int
    command: list[str]
    folder: str
    hash_seed: str | None
    # The first rank of this rank's host.
    host: int = 0


def tape_file(folder: Path, rank: int, job: int) -> Path:
    return folder / f"rank-{rank}.job-{job}.tape"


def bulk_file(tape: Path) -> Path:
    return tape.with_suffix(".bulk")
