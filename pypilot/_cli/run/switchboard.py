"""Takes the connections of ranks and their wardens, and enters what they say in `RankStates`."""

import contextlib
import fcntl
import secrets
import selectors
import socket
import struct
from dataclasses import dataclass

from pypilot._cli.run.output import Output
from pypilot._cli.run.rank_states import RankStates
from pypilot._runtime import warden

_LONGEST_LINE = 4096
_SIOCGIFADDR = 0x8915


@dataclass
class _Caller:
    unread: bytes = b""
    role: str = ""  # Empty until it has given the secret.
    rank: int = 0
    host: str = ""
    is_killed: bool = False


class Switchboard:
    def __init__(
        self, states: RankStates, output: Output, lost_after: float | None, wakeups: int
    ) -> None:
        self._states, self._output, self._wakeups = states, output, wakeups
        self._secret = secrets.token_hex(16)
        self._listener = socket.create_server(("", 0), backlog=socket.SOMAXCONN)
        self._listener.setblocking(False)
        self._callers: dict[socket.socket, _Caller] = {}
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._selector.register(wakeups, selectors.EVENT_READ)
        self._speaking: set[int] = set()
        self._standing_order = b""
        self.hosts_that_answered: set[str] = set()
        """Those on which a warden has confirmed that its rank is killed."""
        host, port = socket.gethostname(), self._listener.getsockname()[1]
        words = [self._secret, port, lost_after or 0, host, host, *_own_addresses()]
        self.invitation = " ".join(map(str, words))

    @property
    def wardens(self) -> int:
        """The number of those whose ranks may still be running."""
        return sum(c.role == "warden" and not c.is_killed for c in self._callers.values())

    def listen(self, seconds: float) -> bool:
        """Serve all who have spoken, waiting for the first or a signal. Say if there were any."""
        events = self._selector.select(seconds)
        for key, _ in events:
            if key.fileobj is self._listener:
                self._answer()
            elif isinstance(key.fileobj, socket.socket):
                self._read(key.fileobj)
        return any(key.fd != self._wakeups for key, _ in events)

    def order(self, order: bytes) -> None:
        """Send an order to every warden, and to any that comes later."""
        self._standing_order = order
        for link, caller in self._callers.items():
            if caller.role == "warden":
                _send(link, order)

    def close(self) -> None:
        """Hang up, at which every warden kills its rank and exits."""
        for link in [*self._callers, self._listener]:
            link.close()
        self._selector.close()

    def dismiss(self) -> None:
        """Hang up on all who have called so far."""
        for link in list(self._callers):
            self._drop(link)

    def _answer(self) -> None:
        with contextlib.suppress(BlockingIOError, ConnectionError):
            link, _ = self._listener.accept()
            link.setblocking(False)
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._callers[link] = _Caller()
            self._selector.register(link, selectors.EVENT_READ)

    def _read(self, link: socket.socket) -> None:
        caller = self._callers[link]
        try:
            if not (chunk := link.recv(_LONGEST_LINE)) or len(caller.unread) > _LONGEST_LINE:
                raise ConnectionError
            *lines, caller.unread = (caller.unread + chunk).split(b"\n")
            for line in lines:
                _send(link, self._take(caller, line) if caller.role else self._greet(caller, line))
            if caller.role in warden.STREAMS:
                self._selector.unregister(link)
                del self._callers[link]
                self._output.add(link, caller.rank, warden.STREAMS[caller.role])
        except BlockingIOError:
            pass
        except (OSError, ValueError):
            self._drop(link)
            if caller.role == "warden":
                self._states.vanished(caller.rank)

    def _greet(self, caller: _Caller, line: bytes) -> bytes:
        secret, _, rest = line.partition(b" ")
        if not secrets.compare_digest(secret, self._secret.encode()):
            raise ConnectionError
        role, rank, host = rest.decode(errors="replace").split(" ", 2)
        if role == "rank" and int(rank) in self._speaking:
            raise ConnectionError  # It is a child of that rank.
        if role == "rank":
            self._speaking.add(int(rank))
        caller.rank, caller.role, caller.host = int(rank), role, host
        self._states.greeted(caller.rank, host, role == "warden")
        return warden.HEARD + (self._standing_order if role == "warden" else b"")

    def _take(self, caller: _Caller, line: bytes) -> bytes:
        word, _, detail = line.decode(errors="replace").partition(" ")
        if caller.role == "rank":
            self._states.marked(caller.rank, word, detail)
            return warden.HEARD
        if word == "ended":
            code, _, asked = detail.partition(" ")
            self._states.ended(caller.rank, int(code), bool(asked))
            # The launcher must not learn of a loss before the other wardens have cleared up.
            return b"" if self._states.is_lost else warden.LEAVE
        if word == "killed":
            caller.is_killed = True
            self.hosts_that_answered.add(caller.host)
        else:
            self._states.beat(caller.rank, word == "stopped")
        return b""

    def _drop(self, link: socket.socket) -> None:
        self._selector.unregister(link)
        if (caller := self._callers.pop(link)).role == "rank":
            self._speaking.remove(caller.rank)
        link.close()


def _send(link: socket.socket, words: bytes) -> None:
    # If the caller has gone, the next read tells.
    with contextlib.suppress(OSError):
        link.sendall(words)


def _own_addresses() -> list[str]:
    """Return this host's IPv4 addresses, for hosts that cannot look up its name."""
    addresses = []
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        for _, name in socket.if_nameindex():
            with contextlib.suppress(OSError):
                answer = fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("256s", name.encode()))
                addresses.append(socket.inet_ntoa(answer[20:24]))
    return [address for address in addresses if not address.startswith("127.")]
