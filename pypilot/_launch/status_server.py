"""Takes the connections of ranks and their monitors, and enters what they say in `RankStates`.

Anyone who can reach the port may connect. Until a caller has given the secret it is a stranger, and
strangers are kept few and briefly, so that they cannot use up our descriptors or our time.
"""

import contextlib
import errno
import fcntl
import os
import resource
import selectors
import socket
import struct
import time
from _operator import _compare_digest  # `hmac` has the same, and loads OpenSSL.
from collections.abc import Iterator
from typing import TYPE_CHECKING

from pypilot._launch import rank_monitor
from pypilot._launch.output import Output
from pypilot._launch.rank_states import RankStates
from pypilot._os.invitation import HEARD, REFUSED
from pypilot._watch.environment import ROLE

if TYPE_CHECKING:
    from pypilot._watch.hub.server import Hub

_LONGEST_LINE = 4096
_SIOCGIFADDR = 0x8915
_MOST_STRANGERS = 128
_GREETING_SECONDS = 2.0


class _Caller:
    unread: bytes = b""
    role: str = ""  # Empty until it has given the secret.
    rank: int = 0
    host: str = ""
    is_killed: bool = False


class StatusServer:
    def __init__(
        self,
        states: RankStates,
        output: Output,
        lost_after: float | None,
        wakeups: int | None,
        is_one_host: bool,
    ) -> None:
        self._states, self._output = states, output
        self._secret = os.urandom(16).hex()
        self._listener = socket.create_server(
            ("127.0.0.1" if is_one_host else "", 0), backlog=socket.SOMAXCONN
        )
        self._listener.setblocking(False)
        self._callers: dict[socket.socket, _Caller] = {}
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        if wakeups is not None:
            self._selector.register(wakeups, selectors.EVENT_READ)
        # When each must have given the secret, oldest first.
        self._strangers: dict[socket.socket, float] = {}
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._most_strangers = min(_MOST_STRANGERS, files // 8) if files > 0 else _MOST_STRANGERS
        self.status_links: dict[int, socket.socket] = {}
        self.hubs: list[Hub] = []
        self._speaking: set[int] = set()
        self._standing_order = b""
        self.hosts_that_answered: set[str] = set()
        """Those on which a monitor has confirmed that its rank is killed."""
        host, port = socket.gethostname(), self._listener.getsockname()[1]
        words = [self._secret, port, lost_after or 0, host]
        words += [] if is_one_host else [host, *_own_addresses()]
        self.invitation = " ".join(map(str, words))

    @property
    def monitors(self) -> int:
        """The number of those whose ranks may still be running."""
        return sum(c.role == "monitor" and not c.is_killed for c in self._callers.values())

    def listen(self, seconds: float) -> bool:
        """Serve all who have spoken, waiting for the first or a signal. Say if the job has."""
        has_spoken = False
        for key, _ in self._selector.select(seconds):
            if key.fileobj is self._listener:
                self._answer()
            elif isinstance(link := key.fileobj, socket.socket) and link in self._callers:
                caller = self._callers[link]
                self._read(link)
                has_spoken |= bool(caller.role)
        now = time.monotonic()
        for link in [link for link, due in self._strangers.items() if due < now]:
            self._drop(link)
        return has_spoken

    def order(self, order: bytes) -> None:
        """Send an order to every monitor, and to any that comes later."""
        self._standing_order = order
        for link, caller in self._callers.items():
            if caller.role == "monitor":
                _send(link, order)

    def close(self) -> None:
        """Hang up, at which every monitor kills its rank and exits."""
        for link in [*self._callers, *self.status_links.values(), self._listener]:
            link.close()
        for hub in self.hubs:
            hub.close()
        self._selector.close()

    def stop_listening(self) -> None:
        self._selector.unregister(self._listener)
        self._listener.close()

    def dismiss(self) -> None:
        """Hang up on all who have called so far."""
        for link in list(self._callers):
            self._drop(link)

    def _answer(self) -> None:
        for _ in range(self._most_strangers // 2):
            if len(self._strangers) >= self._most_strangers:
                self._drop(next(iter(self._strangers)))
            try:
                link, _ = self._listener.accept()
            except OSError as error:
                if error.errno in (errno.EMFILE, errno.ENFILE) and self._strangers:
                    self._drop(next(iter(self._strangers)))
                return
            link.setblocking(False)
            with contextlib.suppress(OSError):  # On macOS, if the caller has gone already.
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._callers[link] = _Caller()
            self._strangers[link] = time.monotonic() + _GREETING_SECONDS
            self._selector.register(link, selectors.EVENT_READ)
            self._read(link)

    def _read(self, link: socket.socket) -> None:
        caller = self._callers[link]
        try:
            if not (chunk := link.recv(_LONGEST_LINE)) or len(caller.unread) > _LONGEST_LINE:
                raise ConnectionError
            *lines, caller.unread = (caller.unread + chunk).split(b"\n")
            for line in lines:
                _send(link, self._take(caller, line) if caller.role else self._greet(link, line))
            is_watched = caller.role.startswith(ROLE)
            if is_watched or caller.role in ("status", *rank_monitor.STREAMS):
                self._selector.unregister(link)
                del self._callers[link]
            if is_watched:
                self._hub_for(int(caller.role.removeprefix(ROLE)), caller.rank).add(
                    caller.rank, link
                )
            elif caller.role == "status":
                self.status_links[caller.rank] = link
            elif caller.role in rank_monitor.STREAMS:
                self._output.add(link, caller.rank, rank_monitor.STREAMS[caller.role])
        except BlockingIOError:
            pass
        except (OSError, ValueError):
            self._drop(link)
            if caller.role == "monitor":
                self._states.vanished(caller.rank)

    def _hub_for(self, size: int, rank: int) -> "Hub":
        """The job's command may be a script that runs several MPI programs."""
        from pypilot._watch.hub.server import Hub

        if not any(hub.takes(size, rank) for hub in self.hubs):
            self.hubs.append(Hub(size))
            self._states.has_finished = self.hubs[-1].has_finished
        return next(hub for hub in self.hubs if hub.takes(size, rank))

    def _greet(self, link: socket.socket, line: bytes) -> bytes:
        caller = self._callers[link]
        secret, _, rest = line.partition(b" ")
        if not _compare_digest(secret, self._secret.encode()):
            raise ConnectionError
        role, rank, host = rest.decode(errors="replace").split(" ", 2)
        if role == "rank" and int(rank) in self._speaking:
            _send(link, REFUSED)  # It is a child of that rank.
            raise ConnectionError
        if role == "rank":
            self._speaking.add(int(rank))
        caller.rank, caller.role, caller.host = int(rank), role, host
        del self._strangers[link]
        self._states.greeted(caller.rank, host, role == "monitor")
        return HEARD + (self._standing_order if role == "monitor" else b"")

    def _take(self, caller: _Caller, line: bytes) -> bytes:
        word, _, detail = line.decode(errors="replace").partition(" ")
        if caller.role == "rank":
            self._states.marked(caller.rank, word, detail)
            return HEARD
        if word == "ended":
            code, _, asked = detail.partition(" ")
            self._states.ended(caller.rank, int(code), bool(asked))
            # The launcher must not learn of a loss before the other monitors have cleared up.
            return b"" if self._states.is_lost else rank_monitor.LEAVE
        if word == "killed":
            caller.is_killed = True
            self.hosts_that_answered.add(caller.host)
        else:
            self._states.beat(caller.rank, word == "stopped")
        return b""

    def _drop(self, link: socket.socket) -> None:
        self._selector.unregister(link)
        self._strangers.pop(link, None)
        if (caller := self._callers.pop(link)).role == "rank":
            self._speaking.remove(caller.rank)
        link.close()


@contextlib.contextmanager
def many_files() -> Iterator[tuple[int, int]]:
    """Each rank has several connections. Yield the limits that were in force."""
    files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (files[1], files[1]))
    try:
        yield files
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, files)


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
