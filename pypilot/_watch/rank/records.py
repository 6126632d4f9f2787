"""What a rank keeps of each communicator, and of each operation that is under way."""

from collections.abc import Sequence
from typing import Any

from pypilot._watch import entries
from pypilot._watch.rank.primitives import Log

_SITE_SHIFT, _TYPE_SHIFT = entries.SITE_SHIFT, entries.TYPE_SHIFT
_TAG_SHIFT, _PEER_SHIFT = entries.TAG_SHIFT, entries.PEER_SHIFT
_FEWEST_STREAMS = 4096


class Method:
    """One of mpi4py's methods."""

    def __init__(self, name: str, real: Any, role: int = entries.NOTHING, shape: int = 0) -> None:
        self.name, self.real, self.role = name, real, role
        # What is called if the call is followed. Under -pisvc=d, a send is made synchronous.
        self.followed = real
        # What stands in for it, if it is a communicator's first reduction of objects.
        self.gated: Method | None = None
        # How its arguments or its requests are to be read. The module that wraps it says.
        self.shape = shape
        self.word = entries.CALLS.index(name) << entries.CALL_SHIFT if name in entries.CALLS else 0
        self.is_pickled = name.islower()
        self.returns_request = name[0] in "Ii" and not name.endswith("probe")
        self.is_poll = name.lower().startswith(("test", "iprobe", "improbe"))
        self.any_suffices = name.endswith(("any", "some"))


class Communicator:
    def __init__(self, number: int, name: str, ranks: Sequence[int], member: int) -> None:
        """`number` is the same on all members, and `ranks` are those in COMM_WORLD."""
        self.number, self.name, self.ranks, self.member = number, name, ranks, member
        self.size = len(ranks)
        self.doubt = entries.SURE
        self.is_freed = self.has_passed_gate = False
        self.collectives = Log()
        self.streams: dict[int, Log] = {}
        self._most_streams = _FEWEST_STREAMS
        self._last_keys = [-1, -1]
        self._last_logs: list[Any] = [None, None]
        self.receives: dict[Operation, None] = {}
        # The type of all the open receives, or -1 if they differ.
        self._open_type = 0

    def stream(self, peer: int, tag: int, is_incoming: int) -> Log:
        key = tag << _TAG_SHIFT | peer << _PEER_SHIFT | is_incoming
        if key != self._last_keys[is_incoming]:
            log = self.streams.get(key)
            if log is None:
                if len(self.streams) >= self._most_streams:
                    self._drop_idle_streams()
                log = self.streams[key] = Log()
            self._last_keys[is_incoming], self._last_logs[is_incoming] = key, log
        return self._last_logs[is_incoming]  # type: ignore[no-any-return]

    def _drop_idle_streams(self) -> None:
        """A program may use a new tag for every message."""
        self.streams = {key: log for key, log in self.streams.items() if not log.is_empty()}
        self._most_streams = _FEWEST_STREAMS + 2 * len(self.streams)
        self._last_keys[0] = self._last_keys[1] = -1

    def post(self, receive: "Operation") -> None:
        is_alike = not self.receives or receive.type == self._open_type
        self._open_type = receive.type if is_alike else -1
        self.receives[receive] = None

    def note_received(self, receive: "Operation", source: int, tag: int) -> None:
        """Enter a message. MPI pairs receives as they were posted, and this is as they end.

        So if an earlier one that is still open could have taken a message of this stream, it is
        not known which of the two took which, and their types are not checked.
        """
        if self.receives:
            if receive.type != self._open_type:
                for other in self.receives:
                    if other is receive:
                        break
                    is_rival = other.peer in (source, -1) and other.tag in (tag, -1)
                    if is_rival and other.type != receive.type:
                        other.type = receive.type = 0
                        self._open_type = -1
            self.receives.pop(receive, None)
        if not self.doubt and 0 <= source < self.size and tag >= 0:
            self.stream(source, tag, 1).add(receive.word(), -1)


class Operation:
    """A send, a receive, a probe or a collective. A peer or tag of -1 is a wildcard."""

    def __init__(self) -> None:
        # For a send or a collective: the log that has it, and that log's total with it.
        self.log: Log | None = None
        self.number = 0
        # What a trace has of it.
        self.call: Any = None

    def describe(self, method: Method, communicator: Communicator, site: int) -> None:
        self.method, self.communicator, self.site = method, communicator, site
        self.role = self.peer = self.tag = self.type = 0
        self.size = -1

    def word(self) -> int:
        return self.site << _SITE_SHIFT | self.method.word | self.type << _TYPE_SHIFT
