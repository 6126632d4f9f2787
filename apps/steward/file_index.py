"""What a campaign knows of each file: its content when last read, and which task made it.

A worker writes a *receipt* for a file before the file becomes a task's result, in the plan's
`tries` folder. Receipts enter the journal when a run ends or the next begins. So no crash makes a
file of the campaign's pass for one of the user's.
"""

import contextlib
import json
import os
import socket
import threading
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pypilot.journal import Journal, JournalError, JournalReader

from .contents import Version, read_version, status_of
from .listing import Links
from .outputs import open_tries
from .plan import Plan

UNREAD = Version(0, 0)
"""The version of a folder, and of a log that is yet to be written."""

_PAGES = 256
_RECEIPTS = ".made"


class NoteTable:
    """A large dict in a journal's notes, of which only the pages in use are read or written."""

    def __init__(self, reader: JournalReader | None, name: str) -> None:
        self._reader = reader
        self._name = name
        self._pages: dict[int, dict[str, Any]] = {}
        self._changed: set[int] = set()

    def get(self, key: str) -> Any:
        return self._page(_page_of(key)).get(key)

    def set(self, key: str, value: Any) -> None:
        self._changed.add(number := _page_of(key))
        self._page(number)[key] = value

    def keys(self) -> list[str]:
        return [key for n in range(_PAGES) for key, value in self._page(n).items() if value]

    def save(self, journal: Journal) -> None:
        while self._changed:
            number = self._changed.pop()
            page = {key: value for key, value in self._pages[number].items() if value}
            journal.set_note(f"{self._name} {number}", page)

    def _page(self, number: int) -> dict[str, Any]:
        if number not in self._pages:
            page = self._reader.note(f"{self._name} {number}", {}) if self._reader else {}
            if not isinstance(page, dict):
                raise JournalError(f"the journal's list of {self._name} is damaged")
            self._pages[number] = page
        return self._pages[number]


class _Entry(NamedTuple):
    stamp: int = 0
    content: int = 0
    maker: str = ""
    """The key of the task that made the file."""
    made: int = 0
    """The content that this task left, or 0 if that is not known."""


class FileIndex:
    """Paths are as in the plan. A folder that a task made is entered with a final slash."""

    def __init__(self, plan: Plan, reader: JournalReader | None) -> None:
        self._plan = plan
        self._root = os.path.join(plan.folder, "")
        self._links = Links(plan.folder)
        self._files = NoteTable(reader, "files")
        self._receipts: list[str] = []
        self.unfinished: set[str] = set()
        """The keys of the tasks whose outputs' names hold the work of an open try."""
        if reader:
            self.read_receipts()

    def version(self, path: str, *, follow: bool = True) -> Version | None:
        """Return a file as it is now, or None if it is not there."""
        place = self._links.follow(path) if follow else self._links.place(path)
        if not (status := status_of(full := os.path.join(self._root, place), follow=False)):
            return None
        entry = self._entry(place)
        version = read_version(full, status, Version(*entry[:2]))
        self._learn(place, entry, version)
        return version

    def known(self, path: str) -> Version:
        """Return a file as it was last read, without a look at it."""
        return Version(*self._entry(self._links.follow(path))[:2])

    def learn(self, path: str, version: Version) -> None:
        place = self._links.follow(path)
        self._learn(place, self._entry(place), version)

    def maker(self, path: str) -> str:
        """Return the task that last made a file of this name, or ""."""
        return self._entry(self._place(path)).maker

    def is_as_made(self, path: str) -> bool:
        """Whether a file is there, and holds just what a task left in it."""
        entry = self._entry(self._place(path))
        version = self.version(path, follow=False) if entry.maker else None
        return version is not None and entry.made in (0, version.content)

    def made(self) -> list[str]:
        """Return all that any task has made, whether or not it is still there."""
        paths = self._files.keys()
        return sorted(path for path in paths if self._entry(path).maker)

    def add(self, path: str, version: Version, maker: str) -> None:
        self._files.set(self._place(path), [*version, maker, version.content])

    def forget(self, path: str) -> None:
        self._files.set(self._place(path), None)

    def read_receipts(self) -> None:
        self.unfinished = set(open_tries(self._plan).values())
        self._receipts = [str(path) for path in self._plan.tries.glob(f"*{_RECEIPTS}")]
        receipts = [receipt for name in self._receipts for receipt in _read_receipts(name)]
        for _, key, kind, files in sorted(receipts, key=lambda receipt: receipt[0]):
            # The next run undoes an open try, so what is under its names will be the old files.
            if kind == "log" or key not in self.unfinished:
                for path, version in files.items():
                    if kind != "kept" or self.maker(path):
                        self.add(path, Version(*version), key)

    def save(self, journal: Journal) -> None:
        """Commit what has been learnt, and remove the receipts that it came from."""
        self._files.save(journal)
        journal.commit()
        while self._receipts:
            os.unlink(self._receipts.pop())

    def _place(self, path: str) -> str:
        return self._links.place(path.rstrip("/")) + "/" * path.endswith("/")

    def _entry(self, place: str) -> _Entry:
        return _Entry(*self._files.get(place) or ())

    def _learn(self, place: str, entry: _Entry, version: Version) -> None:
        if version != entry[:2]:
            self._files.set(place, [*version, *entry[2:]] if entry.maker else version)


def write_receipt(
    tries: str, started: float, key: str, kind: str, files: Mapping[str, Version]
) -> None:
    """`kind` is "output", "log", or "kept" for files that the try found in an output folder."""
    # Each worker has a file of its own, since appends from two hosts can overwrite each other.
    name = f"{socket.gethostname()}-{os.getpid()}-{threading.get_native_id()}{_RECEIPTS}"
    if files:
        with open(os.path.join(tries, name), "ab", buffering=0) as file:
            file.write(b"\n" + json.dumps([started, key, kind, files]).encode())


def _read_receipts(name: str) -> Iterator[list[Any]]:
    with contextlib.suppress(FileNotFoundError), open(name, "rb") as file:
        for line in file:
            # A receipt that a crash cut short is for a try that did not finish.
            with contextlib.suppress(ValueError):
                yield json.loads(line)


def _page_of(key: str) -> int:
    return zlib.crc32(key.encode(errors="surrogatepass")) % _PAGES
