"""What a rank and the hub tell each other, and how that travels."""

import io
import pickle
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pypilot._base.failure import Failure, Kind
from pypilot._base.subject import Subject
from pypilot._deadlock.analysis import BEGUN, SENT, TAKEN, Attendance, Call, Need, Snapshot
from pypilot._watch.entries import ANY, COLLECTIVE, RECEIVE, has_root

_LENGTH_BYTES = 8


class Part(NamedTuple):
    """One send, receive, probe or collective that has not returned."""

    communicator: int
    role: int
    call: str
    # A member's index, or the root.
    peer: int
    tag: int
    # For a send, how many have followed it on its stream. For a collective, its number. For a
    # receive or a probe, its place among the open ones.
    position: int
    size: int
    site: int

    @property
    def action(self) -> int:
        """What it needs its peer to do."""
        return BEGUN if self.role == COLLECTIVE else SENT if self.role >= RECEIVE else TAKEN

    @property
    def terms(self) -> str:
        if self.role == COLLECTIVE:
            return f"root={self.peer}" if has_root(self.call) else ""
        peer = "ANY_SOURCE" if self.peer == ANY else self.peer
        side = "source" if self.role >= RECEIVE else "dest"
        tag = "tag"
        if self.call.lower().startswith("sendrecv"):
            tag = "recvtag" if self.role == RECEIVE else "sendtag"
        return f"{side}={peer}, {tag}={'ANY_TAG' if self.tag == ANY else self.tag}"


def terms_of(call: str, parts: Sequence[Part]) -> str:
    """Return what a report shows between a call's brackets."""
    shown = [part.terms if part.call == call else f"{part.call}({part.terms})" for part in parts]
    return ", ".join(shown if len(shown) <= 3 else [*shown[:2], f"and {len(shown) - 2} more"])


class Blocked(NamedTuple):
    """A call in which a rank has waited long, while nothing else in it could call MPI."""

    serial: int
    call: str
    place: str
    # None stands for a request that the watch does not know.
    parts: tuple[Part | None, ...]
    any_suffices: bool


class JobState(NamedTuple):
    """Where a rank is in a pypilot job, whose waits may be part of the same deadlock."""

    is_finishing: bool = False
    # Its counts. There are needs only if it waits in one of pypilot's calls.
    snapshot: Snapshot | None = None


class Declaration(NamedTuple):
    communicator: int
    name: str
    member: int
    # Only the first member gives these.
    ranks: Sequence[int] | None


class Update(NamedTuple):
    """All that a rank has done since its last update, and its state after just that."""

    places: Sequence[str] = ()
    declared: Sequence[Declaration] = ()
    # Each has a communicator, a stream's key and its new entries.
    logs: Sequence[tuple[int, int, bytes]] = ()
    doubts: Sequence[tuple[int, int]] = ()
    freed: Sequence[int] = ()
    blocked: Blocked | None = None
    job: JobState | None = None
    # The receives that it has posted, in order. They are given only while it stands still.
    receives: Sequence[Part] = ()
    # Whether it has been in one call for a while, though not yet long enough to count as blocked.
    is_settling: bool = False
    # The last question that it has heard.
    question: int = 0
    has_native_code: bool = False
    is_last: bool = False
    # Its uncaught exception. In its last update, a failing `sys.exit`, or the exception under which
    # it calls `Finalize`. Those are reported only if another rank waits for it.
    failure: Failure | None = None
    # The number and size of a communicator at whose gate it has begun to wait.
    gate: tuple[int, int] | None = None


class Order(NamedTuple):
    # To be answered at once, with an update.
    question: int = 0
    may_leave: bool = False
    # The job is about to end. The rank that gets the failures prints them, and ends it.
    is_ending: bool = False
    failures: Sequence[Failure] = ()
    stuck: Mapping[int, Snapshot] = {}
    # The communicator whose gate opens.
    opens: int | None = None


_CLASSES = {
    (kind.__module__, kind.__name__): kind
    for kinds in [
        (Part, Blocked, JobState, Declaration, Update, Order),
        (Failure, Kind, Subject, Attendance, Call, Need, Snapshot, range),
    ]
    for kind in kinds
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """Nothing that comes over the network may run code."""
        return _CLASSES[module, name]


def encoded(message: Update | Order) -> bytes:
    data = pickle.dumps(message, 5)
    return len(data).to_bytes(_LENGTH_BYTES, "little") + data


def take_messages(unread: bytearray) -> list[Any]:
    """Remove the whole messages from the start of what has come, and return them."""
    messages = []
    while len(unread) >= (end := _LENGTH_BYTES + int.from_bytes(unread[:_LENGTH_BYTES], "little")):
        messages.append(_Unpickler(io.BytesIO(unread[_LENGTH_BYTES:end])).load())
        del unread[:end]
    return messages
