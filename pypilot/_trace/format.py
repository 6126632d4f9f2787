"""What the files of a trace hold. docs/internals/trace-format.md is the specification."""

import re
import struct
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from pypilot._base.subject import QUEUE, TEAM

VERSION = 3
READABLE_VERSIONS = (1, 2, 3)
FORMAT = "pypilot-trace"
MANIFEST = "pypilot-trace.json"
PAGE = "pypilot-trace.html"  # left by `pypilot view`
LEASE = "pypilot-trace.lease"  # held by MAIN while it records
RANK_FILE = re.compile(r"rank-(\d+)\.(calls|jsonl)")
# What -pisvc=r adds to the folder. A recording's tapes are kept in these.
TAPE_FILE = re.compile(r"rank-\d+\.job-\d+\.(tape|bulk)")
TAPE_MAGIC = b"pypilot-tape\0\0\0\0"

MAGIC = b"pypilot-trace\0\0\0"
# Magic, version, rank, run, whether recording stopped early, and when it was last seen alive.
HEADER = struct.Struct("<16sII16s?7xq8x")
STOPPED_AT = 40
CRASH_AT = 41  # one byte: the signal by which the process crashed, or 0
STATUS_AT = 42  # one byte: the status with which it exited, or 0
ALIVE = struct.Struct("<q")
ALIVE_AT = 48

RECORD_SIZE = 64
PREVIEW_SIZE = 32
# A record is written in two halves. The last field of each makes that half count.
BEGIN = struct.Struct(f"<q{PREVIEW_SIZE}sI")  # start, preview, site
END = struct.Struct("<iqq")  # outcome, size, end
END_AT = BEGIN.size
PREVIEW_AT = 8
# A preview of one array: a byte that UTF-8 never has, the kind and size of its items, the number of
# dimensions and their lengths. Its first items follow.
ARRAY = struct.Struct("<ccBBII")
ARRAY_MARK = b"\xff"
# An empty poll's preview counts its repeats, and gives the time from the first to the last.
REPEATS = struct.Struct("<qq")
# The preview of a read from a queue: which item it took, counting the queue's sends from 1.
ITEM = struct.Struct("<q")

# A record with this site is a detail of a call on a team.
DETAIL_SITE = 2**32 - 1
DETAIL = struct.Struct("<qqqqiiI4xq8x")  # call, team, tag, by, peer, role, site, size
JOINED, SENT, EXPECTED, RECEIVED, AWAITED = range(5)  # the roles
ANYONE = -1
# Any other tag has a code above the largest, and an entry with its text.
NO_TAG, LARGEST_TAG = -(2**63), 2**61

# These only begin a write. The next END_WRITE on their channel completes it.
EARLY_WRITES = frozenset({"writing", "sending"})
END_WRITE = "end_write"
WRITES = frozenset({"write", "send", "broadcast", "scatter"}) | EARLY_WRITES
READS = frozenset({"read", "receive", "gather", "reduce"})
SELECTS = frozenset({"select", "try_select", "has_data", "done"})
POLLS = frozenset({"try_select", "has_data", "done"})
# A call on a team may have any name.
CALLS = WRITES | READS | SELECTS | {"close", "discard", END_WRITE}

BUNDLE_KINDS = ("broadcaster", "scatterer", "gatherer", "reducer", "selector", TEAM, QUEUE)


class TraceError(Exception):
    """A trace cannot be read or written."""


class Outcome(IntEnum):
    """How a call ended. A select that succeeds gives its index instead of DONE."""

    DONE = 0
    NOTHING = -1  # a timeout, or a poll that found no message
    CLOSED = -2
    FAILED = -3  # it raised, and moved no message
    REFUSED = -4  # it raised, but had taken its message
    OPEN = -5  # never stored: the reader gives it to a call with no end


@dataclass(frozen=True)
class Channel:
    name: str
    writer: int
    reader: int


@dataclass(frozen=True)
class Bundle:
    """A team and a queue have members in place of channels."""

    name: str
    kind: str  # one of BUNDLE_KINDS
    hub: int  # of a team, its first member; of a queue, its writer
    channels: tuple[int, ...]
    members: tuple[int, ...] = ()  # of a team, in order; of a queue, its readers
    capacity: int | None = None  # of a queue


@dataclass(frozen=True)
class Graph:
    """Processes by rank, and channels and bundles by their place in these tuples."""

    processes: tuple[str, ...]
    channels: tuple[Channel, ...]
    bundles: tuple[Bundle, ...]


@dataclass(frozen=True)
class Manifest:
    run: str  # 32 hexadecimal digits, repeated in each rank's files
    command: str
    started: float  # seconds since 1970, at time 0 of the trace
    synchronous: bool  # whether every write waited for its read
    graph: Graph


@dataclass(frozen=True)
class Place:
    """A line of the user's program, and the lines around it."""

    file: str = ""
    line: int = 0
    first_line: int = 0
    source: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{Path(self.file).name}:{self.line}" if self.file else "an unknown line"

    @property
    def text(self) -> str:
        at = self.line - self.first_line
        return self.source[at].strip() if 0 <= at < len(self.source) else ""


@dataclass(frozen=True)
class Site:
    """All that stays the same each time one line makes one call."""

    call: str
    channel: int | None
    bundle: int | None
    format: str
    place: Place
    numbers: str = ""  # the preview's struct codes, or empty where the preview is text
    neighbours: tuple[int, ...] | None = None  # the ranks that a team's call meets, if not all
    is_poll: bool = False
    # Of a call on a team: whether all members make it, and whether a later call completes it.
    is_collective: bool = False
    is_early: bool = False


@dataclass(frozen=True)
class Wait:
    """A process, and those it cannot go on without."""

    process: int
    peers: tuple[int, ...]
    # As in `_deadlock.causes.Wait`, or None where the trace does not say.
    finished: tuple[int, ...] | None = None
    any_suffices: bool | None = None
    is_idle: bool = False


def address(way: str, peer: str | None, tag: str | None) -> str:
    """`way` is "to" or "from". None stands for any peer, or any tag."""
    return f"{way} {peer or 'anyone'}, {'any tag' if tag is None else f'tag {tag}'}"


def calls_file(folder: Path, rank: int) -> Path:
    return folder / f"rank-{rank}.calls"


def entries_file(folder: Path, rank: int) -> Path:
    return folder / f"rank-{rank}.jsonl"
