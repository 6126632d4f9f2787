"""Tells `pypilot run`, if it started this rank, how far the rank has come.

    starting        it is about to start MPI, and will wait there for all others
    started         MPI has started, for a program in mpi4py
    joined NAME     it is in a job, so that to end without another word is to be lost
    left            it has come to the end of that job, or has been refused one
    fails STATUS    it has printed a report, and is ending the job
    exits STATUS    the same, after C code has tried to end the process

Each mark is answered, so it always arrives before the news of the rank's end.
"""

import contextlib
import os
import threading
from collections.abc import Callable
from typing import Any

from pypilot._os.invitation import VARIABLE, Invitation
from pypilot._runtime.picture import Report
from pypilot._runtime.status_thread import StatusThread

_ANSWER_SECONDS = 1.0


class _Marks:
    def __init__(self) -> None:
        self._link: Any = None
        self._pid = 0
        self._status: StatusThread | None = None
        self.describe: Callable[[], Report | None] = lambda: None
        """Gives the answer to `pypilot status`."""
        self.amend: Callable[[Report | None], Report | None] = lambda report: report
        """Adds to that answer what the watch knows of mpi4py's calls."""
        self.job: Any = None
        """The process's job, for the watch, which must not load all that a job needs."""
        self.last = ""
        self._lock = threading.RLock()

    @property
    def is_connected(self) -> bool:
        return self._link is not None

    def connect(self) -> None:
        """The invitation is used up, so that no child of this rank speaks in its name."""
        if text := os.environ.pop(VARIABLE, ""):
            invitation = Invitation(text)
            self._link, self._pid = invitation.accept("rank"), os.getpid()
            if self._link:
                self._link.settimeout(_ANSWER_SECONDS)
                if link := invitation.accept("status"):
                    self._status = StatusThread(link, lambda: self.amend(self.describe()))

    def introduce(self, name: str) -> None:
        if self._status and os.getpid() == self._pid:
            self._status.introduce(name)

    def tell(self, mark: str, detail: object = "") -> None:
        self.last = mark
        if self._link and os.getpid() == self._pid:
            line = " ".join(f"{mark} {detail}".split())[:200]
            with self._lock, contextlib.suppress(OSError):
                self._link.sendall(f"{line}\n".encode(errors="replace"))
                self._link.recv(256)


marks = _Marks()
