"""What Linux's /proc tells about a process tree. Elsewhere every tree looks empty.

Any process may end between two reads, so whatever cannot be read counts as nothing.
"""

import os
import stat
import sys

MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024
AVAILABLE = sys.platform == "linux" and os.path.exists("/proc/self/status")


def read(path: str) -> bytes:
    try:
        file = os.open(path, os.O_RDONLY)
        try:
            return os.read(file, 65536)
        finally:
            os.close(file)
    except OSError:
        return b""


def size(text: bytes, name: bytes) -> int:
    """Return, in bytes, the value of a line such as `VmRSS:  12 kB`."""
    _, found, rest = text.partition(b"\n" + name + b":")
    return int(rest.split(None, 1)[0]) * 1024 if found else 0


def own_peak() -> int:
    return size(read("/proc/self/status"), b"VmHWM")


class Tree:
    """The descendants of this process, which must be a subreaper so that none can leave."""

    def __init__(self) -> None:
        self._unrelated: set[str] = set()

    def members(self) -> dict[int, int]:
        """Return each descendant's parent, with parents before their children."""
        names = set(os.listdir("/proc")) if AVAILABLE else set()
        self._unrelated &= names
        children: dict[int, list[int]] = {}
        for name in names - self._unrelated:
            fields = read(f"/proc/{name}/stat").rpartition(b")")[2] if name.isdigit() else b""
            if fields:
                children.setdefault(int(fields.split(None, 2)[1]), []).append(int(name))
        parents: dict[int, int] = {}
        queue = [os.getpid()]
        for parent in queue:
            for child in children.pop(parent, ()):
                parents[child] = parent
                queue.append(child)
        # A process whose parent ended during the scan may yet be ours: it is read again.
        known = {0, *(pid for pids in children.values() for pid in pids)}
        for parent, pids in children.items():
            if parent in known or str(parent) in self._unrelated:
                self._unrelated.update(map(str, pids))
        return parents

    def forget(self) -> None:
        """Look at every process again, in case an unrelated one's number has been reused."""
        self._unrelated.clear()


def memory(parents: dict[int, int], known_peak: int) -> tuple[int, int]:
    """Return the most resident and virtual memory that these processes are known to have held.

    Resident memory is exact only where it exceeds `known_peak`.
    """
    statuses = {pid: read(f"/proc/{pid}/status") for pid in parents}
    shapes = {
        pid: (size(text, b"VmRSS"), size(text, b"RssFile"), size(text, b"VmSize"))
        for pid, text in statuses.items()
    }
    # Between vfork and exec a child shows its parent's memory as its own.
    owners = [
        pid for pid, shape in shapes.items() if shape[0] and shape != shapes.get(parents[pid])
    ]
    resident = max((size(statuses[pid], b"VmHWM") for pid in owners), default=0)
    virtual = max((size(statuses[pid], b"VmPeak") for pid in owners), default=0)
    if len(owners) > 1 and sum(shapes[pid][0] for pid in owners) > known_peak:
        resident = max(resident, _resident_together(owners))
    return resident, max(virtual, sum(shapes[pid][2] for pid in owners))


def _resident_together(pids: list[int]) -> int:
    """Count shared pages once. This walks the page tables, so it is slow for a large process."""
    rollups = {pid: read(f"/proc/{pid}/smaps_rollup") for pid in pids}
    private = mapped = 0
    for pid, rollup in rollups.items():
        # The share of one that has ended since may have been counted again in those after it.
        status = read(f"/proc/{pid}/status")
        if not size(status, b"VmRSS"):
            continue
        if b"\nPss_Anon:" in rollup:
            share = size(rollup, b"Pss_Anon") + size(rollup, b"Pss_Shmem")
        else:
            share = size(rollup, b"Pss") or size(status, b"RssAnon")
        private += min(share, size(status, b"VmRSS"))
        # A share of a library would shrink whenever another program used it too.
        mapped = max(mapped, size(status, b"RssFile"))
    return private + mapped


class ReapedIO:
    """Bytes and calls of the children that this process reaps.

    The kernel adds a child's counts to its parent's when it is reaped. The child's own file
    is no help, because only root may read it once the child has ended.
    """

    def __init__(self) -> None:
        self._file = os.open("/proc/self/io", os.O_RDONLY) if read("/proc/self/io") else None

    def mark(self) -> bytes:
        return b"" if self._file is None else os.pread(self._file, 512, 0)

    def since(self, mark: bytes) -> list[int] | None:
        """Return bytes read, bytes written, reads and writes, less the reading of the mark."""
        if not mark:
            return None
        before, after = mark.split()[1:8:2], self.mark().split()[1:8:2]
        own = (len(mark), 0, 1, 0)
        return [int(after[i]) - int(before[i]) - own[i] for i in range(4)]


class WrittenFile:
    """A regular file that a process has open for writing."""

    def __init__(self, path: str, identity: tuple[int, int], length: int, flags: int) -> None:
        self.path, self.identity, self.length = path, identity, length
        self.may_hold_old_data = bool(flags & (os.O_APPEND | os.O_RDWR))


def files_being_written(pid: int) -> list[WrittenFile]:
    try:
        numbers = os.listdir(f"/proc/{pid}/fd")
    except OSError:
        return []
    return [file for number in numbers if (file := _written_file(pid, number))]


def _written_file(pid: int, number: str) -> WrittenFile | None:
    """A descriptor may close or move to another file at any moment, so its file is held first."""
    opening = flags, inode = _flags_and_inode(pid, number)
    if not flags & (os.O_WRONLY | os.O_RDWR):
        return None
    try:
        held = os.open(f"/proc/{pid}/fd/{number}", os.O_PATH)
        try:
            path, file = os.readlink(f"/proc/self/fd/{held}"), regular_file(held)
            is_same = file and _flags_and_inode("self", held)[1] == inode
        finally:
            os.close(held)
    except OSError:
        return None
    # Before Linux 5.14 there is no inode to compare, and only this second look shows a move.
    if file and is_same and _flags_and_inode(pid, number) == opening:
        return WrittenFile(path, *file, flags)
    return None


def _flags_and_inode(pid: int | str, number: int | str) -> tuple[int, bytes]:
    text = read(f"/proc/{pid}/fdinfo/{number}")
    flags, inode = (text.partition(name)[2].partition(b"\n")[0] for name in (b"flags:", b"ino:"))
    return int(flags or b"0", 8), inode


def regular_file(path: str | int) -> tuple[tuple[int, int], int] | None:
    """Return a regular file's identity and size."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (
        ((status.st_dev, status.st_ino), status.st_size) if stat.S_ISREG(status.st_mode) else None
    )


def stat_fields(pid: int) -> list[bytes]:
    """Return what follows the name in a process's `stat`: its state, its parent, and so on."""
    return read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
