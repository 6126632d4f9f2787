"""Shows every host that a process is alive, even where a file's locks hold only within one host.

A lease is a small file that names its holder, who holds `lockf` on it and rewrites it every two
seconds. `lockf` reaches across hosts on NFS, GPFS and Lustre, and the rewriting does anywhere. It
is a file of its own because NFS turns `flock` into `lockf`, so that the two exclude each other.
The `filelock` package's lease has no such lock, so a job that is only stopped would lose it.
"""

import _thread
import contextlib
import json
import os
import time
from pathlib import Path
from typing import NamedTuple

from pypilot._base import stderr
from pypilot._os.procfs import stat_fields

TERM_SECONDS = 10.0
_RENEWAL_SECONDS = 2.0
# A lease that is this old has lapsed, however far the hosts' clocks may be apart.
_LAPSED_SECONDS = 120.0
_BYTES = 512

# To close any descriptor of a file ends a process's `lockf`, so it must not open its own leases.
_own: dict[Path, int] = {}


class Holder(NamedTuple):
    host: str
    pid: int
    # What makes a pid stand for one process: the boot, the namespace of pids, and its start time.
    realm: str
    started: str
    inode: int
    renewed: float

    def __str__(self) -> str:
        return f"process {self.pid} on {self.host}"


class _Sighting(NamedTuple):
    holder: Holder | None
    # None if only the renewals can tell.
    is_alive: bool | None


class LeaseHeld(Exception):
    """The text names the holder."""


class Lease:
    def __init__(self, path: Path, *, renews: bool = True) -> None:
        """Make the file. Raises FileExistsError if there is one, or any other OSError."""
        self._path, self._pid = path.absolute(), os.getpid()
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
        self._identity = os.fstat(self._descriptor)
        self._in_use = _thread.allocate_lock()
        _own[self._path] = self._pid
        with contextlib.suppress(ImportError, OSError):
            import fcntl

            # This waits, since a reader's probe holds the lock for a moment.
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
        started = _start_of(self._pid) or ""
        self._holder = Holder(_host(), self._pid, _realm(), started, self._identity.st_ino, 0.0)
        try:
            self._write()
        except OSError:
            self.release()
            raise
        if renews:
            # A bare thread stays out of the program's list of threads.
            with contextlib.suppress(RuntimeError):
                _thread.start_new_thread(self._renew, ())

    @classmethod
    def take(cls, path: Path) -> "Lease":
        """Take the lease once it is known that no living process has it. Raises LeaseHeld."""
        while True:
            with contextlib.suppress(FileExistsError):
                return cls(path)
            with contextlib.suppress(FileNotFoundError):
                # A broken link, as `cp -s` leaves, can be neither made nor read.
                if path.exists():
                    _outwait(path)
                    path.unlink()
                elif path.is_symlink():
                    path.unlink()

    def is_taken_over(self) -> bool:
        """Return whether another has taken this process for dead, as after a long stop."""
        try:
            return not os.path.samestat(self._path.stat(), self._identity)
        except OSError:
            return False

    def release(self) -> None:
        if os.getpid() != self._pid:
            return
        with self._in_use:
            descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            if not self.is_taken_over():
                _own.pop(self._path, None)
                with contextlib.suppress(OSError):
                    self._path.unlink()
            with contextlib.suppress(OSError):
                os.close(descriptor)

    def _write(self) -> None:
        text = json.dumps(self._holder._replace(renewed=time.time())._asdict())
        os.lseek(self._descriptor, 0, os.SEEK_SET)
        os.write(self._descriptor, text.encode().ljust(_BYTES))

    def _renew(self) -> None:
        while self._descriptor >= 0:
            # A network file system would keep the news to itself for half a minute.
            with contextlib.suppress(OSError):
                os.fsync(self._descriptor)
            time.sleep(_RENEWAL_SECONDS)
            with self._in_use, contextlib.suppress(OSError):
                self._write()


def is_held(path: Path) -> bool:
    """Say at once whether the holder lives. Across hosts, this may rest on their clocks."""
    try:
        holder, is_alive = _look(path)
    except OSError:
        return False
    if is_alive is None:
        return holder is not None and abs(time.time() - holder.renewed) < TERM_SECONDS
    return is_alive


def _outwait(path: Path) -> None:
    """Return once the holder is known to be dead. Watching for a renewal needs no common clock."""
    first, began, has_told = _look(path).holder, time.monotonic(), False
    while True:
        holder, is_alive = _look(path)
        if is_alive or holder != first:
            raise LeaseHeld(str(holder or "just starting"))
        waited = time.monotonic() - began
        has_lapsed = holder is not None and time.time() > holder.renewed + _LAPSED_SECONDS
        if is_alive is False or has_lapsed or waited > TERM_SECONDS:
            return
        if waited > 1.5 * _RENEWAL_SECONDS and not has_told:
            has_told = True
            stderr.say(
                f"waiting up to {TERM_SECONDS:g} s to be sure that "
                f"{holder or 'the process'}, which held {path}, has ended"
            )
        time.sleep(0.1)


def _look(path: Path) -> _Sighting:
    if _own.get(path.absolute()) == os.getpid() and path.exists():
        return _Sighting(Holder(_host(), os.getpid(), "", "", 0, 0.0), True)
    with path.open("rb") as file:
        holder = _parsed(file.read(_BYTES))
        if _is_locked(file.fileno()):
            return _Sighting(holder, True)
        inode = os.fstat(file.fileno()).st_ino
    if holder and holder.realm and (holder.host, holder.realm) == (_host(), _realm()):
        # With another inode, this is a copy of the file.
        return _Sighting(holder, holder.inode == inode and _start_of(holder.pid) == holder.started)
    return _Sighting(holder, None)


def _parsed(text: bytes) -> Holder | None:
    try:
        fields = json.loads(text)
        return Holder(*(kind(fields[name]) for name, kind in Holder.__annotations__.items()))
    except (ValueError, TypeError, KeyError, OverflowError):
        return None


def _is_locked(descriptor: int) -> bool:
    try:
        import fcntl

        fcntl.lockf(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (ImportError, OSError) as error:
        return isinstance(error, (BlockingIOError, PermissionError))
    return False


def _host() -> str:
    return os.uname().nodename if hasattr(os, "uname") else ""


def _realm() -> str:
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return ""


def _start_of(pid: int) -> str | None:
    """Return when a living process began, in the system's own terms."""
    state, *facts = stat_fields(pid) or [b"Z"]
    return None if state == b"Z" else facts[18].decode()
