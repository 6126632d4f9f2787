"""Answers `pypilot status`, on a connection of its own to the command that launched the job.

A thread sleeps on that connection. A question is a line with a number, and its answer is a line of
JSON that repeats the number. For `pypilot stop`, a task's name follows the number, as JSON.

A C call that holds the GIL keeps the thread from answering. The launcher then sends a byte of TCP's
urgent data, for which Linux gives this thread SIGURG, and `safe_dumps` writes the stacks to the
connection. No other thread gets the signal, so no system call of the program is interrupted.
"""

import _socket
import _thread
import contextlib
import signal
import struct
import sys
import threading
from collections.abc import Callable

from pypilot._runtime import open_pool
from pypilot._runtime.picture import Report
from pypilot._runtime.safe_dumps import dump_on_signal

_F_SETOWN_EX, _F_OWNER_TID = 15, 0


class StatusThread:
    def __init__(self, link: _socket.socket, describe: Callable[[], Report | None]) -> None:
        # Loaded now, since an import is slow beside a thread that computes.
        import json

        self._link, self._describe = link, describe
        self._encode, self._decode = json.dumps, json.loads
        link.settimeout(None)
        # `threading` would count it among the program's threads.
        is_ready = _thread.allocate_lock()
        is_ready.acquire()
        _thread.start_new_thread(self._serve, (is_ready,))
        is_ready.acquire()

    def introduce(self, name: str) -> None:
        """Give the process's name now, since it may be unable to answer later."""
        self._send({"name": name})

    def _send(self, message: dict[str, object]) -> None:
        with contextlib.suppress(OSError):
            self._link.sendall(f"\n{self._encode(message)}\n".encode())

    def _serve(self, is_ready: _thread.LockType) -> None:
        with contextlib.suppress(OSError, RuntimeError):
            signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals() - {signal.SIGURG})
            self._dump_on_urgent_data()
        is_ready.release()
        unread = b""
        with contextlib.suppress(OSError):
            while chunk := self._link.recv(4096):
                *questions, unread = (unread + chunk).split(b"\n")
                for question in questions:
                    # The program goes on meanwhile, and no change there may become its error.
                    with contextlib.suppress(Exception):
                        self._answer(question, is_latest=question is questions[-1])

    def _answer(self, question: bytes, *, is_latest: bool) -> None:
        # An urgent byte that went unread comes as an ordinary one.
        number, _, task = question.lstrip(b"!").partition(b" ")
        pool = open_pool.current
        stopped = bool(task and pool and pool.stop_named(self._decode(task)))
        if is_latest:
            report, tasks = None if task else self._describe(), pool and pool.snapshot()
            self._send(
                {"question": int(number), "report": report, "tasks": tasks, "stopped": stopped}
            )

    def _dump_on_urgent_data(self) -> None:
        if sys.platform == "linux" and signal.getsignal(signal.SIGURG) == signal.SIG_DFL:
            import fcntl

            owner = struct.pack("ii", _F_OWNER_TID, threading.get_native_id())
            fcntl.fcntl(self._link.fileno(), _F_SETOWN_EX, owner)
            dump_on_signal(signal.SIGURG, self._link.fileno())
