"""Says what a file, a folder's listing or a glob is like now, in words that a journal can keep.

A worker notes these for what a task has used, and MAIN compares them before it reuses the result.
"""

import contextlib
import glob
import json
import os
import stat
import time
from pathlib import Path
from typing import NamedTuple

import xxhash

from pypilot._shipping import ownership, sources

LARGEST_READ_BYTES = 2**31
"""Above this, a file's size, times and inode stand for its content."""
UNKNOWN = "unknown"
"""The state of a file that changed while a task used it. It equals no other."""
_PIECE_BYTES = 2**20
# Two writes within one tick of the file system's clock leave a file with the same times.
_TICK_NANOSECONDS, _COARSE_TICK_NANOSECONDS = 20_000_000, 2_000_000_000
_IN_SCRIPTS_FOLDER = "@/"


class Status(NamedTuple):
    is_file: bool
    size: int
    modified: int
    changed: int
    inode: int

    def __str__(self) -> str:
        return " ".join(map(str, self[1:]))


class Entry(NamedTuple):
    """One thing about the file system that a result depends on."""

    kind: str
    """"read", "named" if only a string speaks of it, "status", "exists", "code", "listing",
    "glob", "output" for a file in the result, or "folder" for the script's own."""
    place: str
    """A path from the task's first folder, from the root, or from the script's folder."""
    state: str
    details: str = ""
    """For a listing or a glob, JSON of the pattern and of the names that the task itself made."""


class Records:
    """Lists of entries, each known by its digest. One may take in others."""

    def __init__(self) -> None:
        self._known: set[str] = set()
        self._new: dict[str, str] = {}

    def add(self, entries: list[Entry], others: list[str], draws: tuple[str, ...] = ()) -> str:
        """Return the record's id, which is empty if it would list nothing."""
        others = sorted({*filter(None, others)})
        if not (entries or draws) and len(others) < 2:
            return "".join(others)
        record: dict[str, object] = {"files": sorted(set(entries)), "with": others, "draws": draws}
        if any(os.path.isabs(entry.place) for entry in entries):
            record["script"] = ownership.script_folders()[1]
        text = json.dumps(record)
        name = xxhash.xxh3_128_hexdigest(text.encode())
        if name not in self._known:
            self._known.add(name)
            self._new[name] = text
        return name

    def take(self) -> dict[str, str]:
        """Return the JSON of those that have been added since the last time."""
        new, self._new = self._new, {}
        return new


_stat = os.stat  # A watched task gets another.


def status_of(path: str) -> Status | None:
    try:
        found = _stat(path)
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(found.st_mode):
        return Status(False, 0, 0, 0, 0)
    return Status(True, found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino)


def in_scripts_folder(path: str) -> str | None:
    for folder in ownership.script_folders():
        if (path + os.sep).startswith(folder):
            return _IN_SCRIPTS_FOLDER + path[len(folder) :]
    return None


def path_of(place: str, folder: str) -> str:
    if place.startswith(_IN_SCRIPTS_FOLDER):
        folder, place = ownership.script_folders()[0], place.removeprefix(_IN_SCRIPTS_FOLDER)
    return os.path.normpath(os.path.join(folder, place))


def shown(place: str) -> str:
    return place.removeprefix(_IN_SCRIPTS_FOLDER).removeprefix("./") or "."


class FileStates:
    def __init__(self, journal: str, known: dict[str, tuple[str, str]]) -> None:
        self._journal, self._known = journal, known
        self.fresh: dict[str, tuple[str, str]] = {}
        """The status and digest of each file that has been read since this was last emptied."""

    def is_the_journals(self, path: str) -> bool:
        """SQLite and the lock keep files beside it."""
        if not path.startswith(self._journal):
            return False
        return (
            path[len(self._journal) :] in ("", "-journal", ".lock", ".running") or ".lease" in path
        )

    def now(self, kind: str, path: str, details: str = "") -> str:
        if kind in ("listing", "glob"):
            pattern, own = json.loads(details)
            return self.of_names(self.names(path, pattern), own)
        if kind == "folder":
            return path
        return self.of_status(kind, path, status_of(path))

    def of_status(self, kind: str, path: str, status: Status | None) -> str:
        if kind in ("exists", "output"):
            return "" if status is None else "file" if status.is_file else "folder"
        if status is None or not status.is_file:
            return ""
        if kind == "status" or status.size > LARGEST_READ_BYTES:
            return str(status)
        try:
            return sources.digest_of(path) if kind == "code" else self._content(path, status)
        except OSError:
            return str(status)

    def names(self, folder: str, pattern: list[object] | None) -> list[str]:
        """List a folder, or match a pattern in it as `glob` or `pathlib` does."""
        found: list[str] = []
        with contextlib.suppress(OSError, ValueError, NotImplementedError):
            match pattern:
                case None:
                    found = os.listdir(folder)
                case [str(text), "pathlib"]:
                    found = [os.path.relpath(path, folder) for path in Path(folder).glob(text)]
                case [str(text), recursive]:
                    found = glob.glob(text, root_dir=folder, recursive=bool(recursive))
        inside = (name for name in found if "__pycache__" not in name)
        folder = os.path.realpath(folder)
        return [name for name in inside if not self.is_the_journals(os.path.join(folder, name))]

    @staticmethod
    def of_names(names: list[str], own: list[str]) -> str:
        return xxhash.xxh3_128_hexdigest(os.fsencode("\0".join(sorted({*names} - {*own}))))

    def _content(self, path: str, status: Status) -> str:
        known = self._known.get(path)
        if known and known[0] == str(status):
            return known[1]
        tick = _TICK_NANOSECONDS if status.changed % 10**9 else _COARSE_TICK_NANOSECONDS
        is_settled = abs(time.time_ns() - status.changed) > tick
        hasher = xxhash.xxh3_128()
        with open(path, "rb", buffering=0) as file:
            while piece := file.read(_PIECE_BYTES):
                hasher.update(piece)
        if status_of(path) != status:
            return UNKNOWN
        if is_settled:
            self._known[path] = self.fresh[path] = str(status), hasher.hexdigest()
        return hasher.hexdigest()
