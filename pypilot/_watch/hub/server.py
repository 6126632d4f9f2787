"""The thread that carries updates to the judge, and its orders back."""

import contextlib
import queue
import selectors
import socket
import threading
import time

from pypilot._watch.hub.judge import Judge
from pypilot._watch.messages import Order, encoded, take_messages

_TICK_SECONDS = 0.05
# The share of the hub's time that the analysis may take.
_REVIEW_SHARE = 0.2


class Hub:
    """It serves one COMM_WORLD, until all its ranks have hung up or it is closed."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.ranks: set[int] = set()
        self._judge = Judge(size, self._send)
        self._links: dict[int, socket.socket] = {}
        self._newcomers: queue.SimpleQueue[tuple[int, socket.socket]] = queue.SimpleQueue()
        self._wakeups, self._waker = socket.socketpair()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    @property
    def is_full(self) -> bool:
        return len(self.ranks) == self.size

    def takes(self, size: int, rank: int) -> bool:
        return size == self.size and rank not in self.ranks and self._thread.is_alive()

    def wait(self) -> None:
        self._thread.join()

    def has_finished(self, rank: int) -> bool:
        return rank in self._judge.finished

    def add(self, rank: int, link: socket.socket) -> None:
        self.ranks.add(rank)
        self._newcomers.put((rank, link))
        with contextlib.suppress(OSError):
            self._waker.send(b"!")

    def close(self) -> None:
        self._waker.close()

    def _send(self, rank: int, order: Order) -> None:
        with contextlib.suppress(OSError):
            self._links[rank].sendall(encoded(order))

    def _serve(self) -> None:
        # However this ends, the ranks are hung up on, and go on unwatched.
        with contextlib.ExitStack() as undo:
            selector = undo.enter_context(selectors.DefaultSelector())
            selector.register(undo.enter_context(self._wakeups), selectors.EVENT_READ)
            due = 0.0
            # The selector also holds the socket for wake-ups.
            while len(self._links) < self.size or len(selector.get_map()) > 1:
                for key, _ in selector.select(max(0, due - time.monotonic())):
                    if key.data:
                        if not self._read(*key.data):
                            selector.unregister(key.fileobj)
                    elif self._wakeups.recv(1):
                        rank, link = self._newcomers.get()
                        link.settimeout(5)
                        self._links[rank] = undo.enter_context(link)
                        selector.register(link, selectors.EVENT_READ, (rank, bytearray()))
                        self._judge.joined(rank)
                    else:
                        return
                if (now := time.monotonic()) >= due:
                    used = time.thread_time()
                    self._judge.review(now)
                    due = now + max(_TICK_SECONDS, (time.thread_time() - used) / _REVIEW_SHARE)

    def _read(self, rank: int, unread: bytearray) -> bool:
        try:
            chunk = self._links[rank].recv(1 << 20)
        except OSError:
            chunk = b""
        unread += chunk
        for update in take_messages(unread):
            self._judge.hear(rank, update)
        if not chunk:
            self._judge.left(rank)
        return bool(chunk)
