"""The lock that keeps a second job off a journal.

It is on a file of its own, so that readers can still open the journal. The system drops it when
its holder dies, so it is never stale. The file is never removed: two jobs could then each lock a
different file of the same name. `flock` may hold on one host only, so a lease goes with it.
"""

import contextlib
import os
import socket
import time
import weakref
from pathlib import Path
from typing import TextIO

from pypilot._base import lease
from pypilot._journal.errors import JournalError

try:
    import fcntl
except ImportError:
    _HAS_LOCKS = False
else:
    _HAS_LOCKS = True

# A job that was just killed, or a reader's probe, holds the lock for a moment.
_PATIENCE_SECONDS = 1.0
_open_files = weakref.WeakSet[TextIO]()


class Lock:
    """Holds a journal for writing, until it is closed or collected."""

    def __init__(self, journal: Path) -> None:
        _require_locks(journal)
        self._journal, path = journal, _beside(journal, "lock")
        try:
            file = path.open("a+", encoding="utf-8", errors="replace")
        except OSError as error:
            raise JournalError(f"cannot write the journal {journal}: {error.strerror}") from error
        with contextlib.ExitStack() as undo:
            _open_files.add(undo.enter_context(file))
            try:
                _wait_for(file, journal)
                undo.callback(_unlock, file, os.getpid())
                self._lease = lease.Lease.take(_beside(journal, "lease"))
                undo.callback(self._lease.release)
                file.truncate(0)
                file.write(f"process {os.getpid()} on {socket.gethostname()}\n")
                file.flush()
            except lease.LeaseHeld as holder:
                raise _in_use(journal, str(holder)) from None
            except OSError as error:
                raise JournalError(
                    f"cannot lock {path}: {error.strerror}\n"
                    "Keep the journal on a file system that has file locks and free space."
                ) from error
            self.close = weakref.finalize(self, undo.pop_all().close)
        # A program's own exit handler may yet write to the journal.
        self.close.atexit = False

    def confirm(self) -> None:
        """Raise JournalError if another job has taken this one for dead."""
        if self._lease.is_taken_over():
            raise JournalError(
                f"another job has taken over the journal {self._journal}, since this one gave no "
                f"sign of life for {lease.TERM_SECONDS:g} s\nLet that job finish the work."
            )


def is_held(journal: Path) -> bool:
    _require_locks(journal)
    try:
        with _beside(journal, "lock").open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        pass
    return lease.is_held(_beside(journal, "lease"))


def _unlock(file: TextIO, holder: int) -> None:
    """To close the file is not enough while a child that C code has forked still has it open."""
    if os.getpid() == holder:
        with contextlib.suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_UN)


def _close_in_forked_child() -> None:
    """Otherwise the child would hold the lock after its parent's death."""
    for file in _open_files:
        with contextlib.suppress(OSError):
            file.close()


if _HAS_LOCKS:
    os.register_at_fork(after_in_child=_close_in_forked_child)


def _require_locks(journal: Path) -> None:
    if not _HAS_LOCKS:
        raise JournalError(
            f"the journal {journal} needs file locks, and this system's Python has no fcntl\n"
            "Do without a journal, or run the program on Linux or macOS."
        )


def _beside(journal: Path, suffix: str) -> Path:
    return Path(f"{journal.resolve()}.{suffix}")


def _in_use(journal: Path, holder: str) -> JournalError:
    return JournalError(
        f"the journal {journal} is in use by another job ({holder})\n"
        "Wait for that job to end, or give this one a journal of its own."
    )


def _wait_for(lock: TextIO, journal: Path) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            if time.monotonic() > deadline:
                lock.seek(0)
                raise _in_use(journal, lock.readline().strip() or "just starting") from None
            time.sleep(0.02)
