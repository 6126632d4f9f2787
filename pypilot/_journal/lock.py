"""The lock that keeps a second job off a journal.

It is on a file of its own, so that readers can still open the journal. The system drops it when
its holder dies, so it is never stale. The file is never removed: two jobs could then each lock a
different file of the same name.
"""

import os
import socket
import time
from pathlib import Path
from typing import TextIO

from pypilot._journal.errors import JournalError

try:
    import fcntl
except ImportError:
    _HAS_LOCKS = False
else:
    _HAS_LOCKS = True

# A job that was just killed, or a reader's probe, holds the lock for a moment.
_PATIENCE_SECONDS = 1.0


def acquire(journal: Path) -> TextIO:
    """Lock a journal for writing. Closing the returned file unlocks it."""
    _require_locks(journal)
    path = _beside(journal)
    try:
        lock = path.open("a+", encoding="utf-8", errors="replace")
    except OSError as error:
        raise JournalError(f"cannot write the journal {journal}: {error.strerror}") from error
    try:
        _wait_for(lock, journal)
        lock.truncate(0)
        lock.write(f"process {os.getpid()} on {socket.gethostname()}\n")
        lock.flush()
    except OSError as error:
        lock.close()
        raise JournalError(
            f"cannot lock {path}: {error.strerror}\n"
            "Keep the journal on a file system that has file locks and free space."
        ) from error
    except BaseException:
        lock.close()
        raise
    return lock


def is_held(journal: Path) -> bool:
    _require_locks(journal)
    try:
        with _beside(journal).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _require_locks(journal: Path) -> None:
    if not _HAS_LOCKS:
        raise JournalError(
            f"the journal {journal} needs file locks, and this system's Python has no fcntl\n"
            "Do without a journal, or run the program on Linux or macOS."
        )


def _beside(journal: Path) -> Path:
    return Path(f"{journal.resolve()}.lock")


def _wait_for(lock: TextIO, journal: Path) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            if time.monotonic() > deadline:
                lock.seek(0)
                holder = lock.readline().strip() or "just starting"
                raise JournalError(
                    f"the journal {journal} is in use by another job ({holder})\n"
                    "Wait for that job to end, or give this one a journal of its own."
                ) from None
            time.sleep(0.02)
