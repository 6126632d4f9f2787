"""The files on disk that a pattern matches, and where links lead.

Paths are relative to the plan's folder, unless they lie outside it.
"""

import glob
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from .patterns import PathIndex

HIDDEN_PREFIX = ".steward-"
"""Begins the name of whatever steward has set aside, which is never anyone's input."""

_LONGEST_CHAIN = 40  # of links, as in Linux


class Links:
    """Gives each file one name, whatever links it is reached by. It need not exist yet."""

    def __init__(self, root: Path) -> None:
        self._root = os.path.realpath(root)
        self._prefix = os.path.join(self._root, "")
        self._folders: dict[str, str] = {}

    def place(self, path: str) -> str:
        """Follow the links above a path, but not the path itself."""
        folder, slash, name = path.rpartition("/")
        if name in ("", ".", ".."):
            return self._real(path)
        if not slash:
            return path
        real = self._folders.get(folder) or self._real_folder(folder)
        return path if real == folder and path[0] != "/" else self.shortened(f"{real}/{name}")

    def follow(self, path: str, stop: Callable[[str], object] = lambda _: False) -> str:
        """Follow every link, up to a place at which `stop` is true."""
        for _ in range(_LONGEST_CHAIN):
            path = self.place(path)
            if stop(path) or not os.path.islink(full := os.path.join(self._root, path)):
                break
            path = os.path.join(os.path.dirname(path), os.readlink(full))
        return path

    def shortened(self, path: str) -> str:
        path = os.path.normpath(path.replace("//", "/"))
        return "." if path == self._root else path.removeprefix(self._prefix)

    def _real_folder(self, folder: str) -> str:
        # Plans may have a folder for each task, so what is known of the one above is used.
        above, _, name = folder.rpartition("/")
        if above and above not in self._folders:
            self._folders[above] = self._real(above)
        plain = (
            name != ".." and folder[:1] not in ("", "/") and self._folders.get(above, "") == above
        )
        if plain and not os.path.islink(self._prefix + folder):
            real = folder
        else:
            real = self._real(folder or "/")
        self._folders[folder] = real
        return real

    def _real(self, path: str) -> str:
        return self.shortened(os.path.realpath(os.path.join(self._root, path)))


class Entry(NamedTuple):
    path: str
    is_folder: bool
    is_link: bool


class _FolderListing(NamedTuple):
    names: PathIndex
    folders: set[str]
    links: set[str]


class Listing:
    """It reads each folder once for wildcards, so make a new one to see changes."""

    def __init__(self, root: Path) -> None:
        self._root = os.path.join(root, "")
        self._folders: dict[str, _FolderListing] = {}

    def match(self, pattern: str) -> list[Entry]:
        """Return the files and folders that match."""
        return [entry for entry in self._search(pattern, []) if self._exists(entry)]

    def files(self, pattern: str) -> Iterator[str]:
        """Yield the files that match, and those in folders that match."""
        for match in self.match(pattern):
            entries = walk(self._root, match.path) if match.is_folder else [match]
            yield from (entry.path for entry in entries if not entry.is_folder)

    def links(self, pattern: str) -> list[tuple[str, str]]:
        """Return the links on the way to `files`, each with what is left of the pattern there.

        Links that lead nowhere count, as a task may yet make their target. So does `..`.
        """
        links: list[tuple[str, str]] = []
        for match in self._search(pattern, links):
            inside = walk(self._root, match.path) if match.is_folder else ()
            links += [(entry.path, "") for entry in inside if entry.is_link]
        return links

    def _search(self, pattern: str, links: list[tuple[str, str]]) -> list[Entry]:
        found = [Entry("/" if pattern.startswith("/") else "", is_folder=True, is_link=False)]
        segments = pattern.lstrip("/").split("/")
        for place, segment in enumerate(segments):
            rest = "/".join(segments[place if segment == "**" else place + 1 :])
            folders = [entry.path for entry in found if entry.is_folder]
            found = list({e.path: e for f in folders for e in self._step(f, segment)}.values())
            links += [(entry.path, rest) for entry in found if entry.is_link]
        return found

    def _step(self, folder: str, segment: str) -> list[Entry]:
        if segment == "**":
            inside = walk(self._root, folder, hidden=False)
            itself = Entry(folder, is_folder=True, is_link=False)
            return [itself, *(entry for entry in inside if entry.is_folder or entry.is_link)]
        if not glob.has_magic(segment):
            full = os.path.join(self._root, folder, segment)
            is_link = segment == ".." or os.path.islink(full)
            entry = Entry(os.path.join(folder, segment), os.path.isdir(full), is_link)
            return [entry] if os.path.lexists(full) else []
        if folder not in self._folders:
            entries = _scan(os.path.join(self._root, folder))
            self._folders[folder] = _FolderListing(
                PathIndex([entry.name for entry in entries]),
                {entry.name for entry in entries if _is_folder(entry)},
                {entry.name for entry in entries if entry.is_symlink()},
            )
        names, folders, links = self._folders[folder]
        prefix = os.path.join(folder, "")
        return [Entry(prefix + n, n in folders, n in links) for n in names.match(segment)]

    def _exists(self, entry: Entry) -> bool:
        return not entry.is_link or os.path.exists(os.path.join(self._root, entry.path))


def walk(root: str, top: str, *, hidden: bool = True) -> Iterator[Entry]:
    """Yield all that is under a folder, in a fixed order, through links too.

    A link to a folder that holds it is left out, and many links to one folder are entered once.
    """
    entered = set()
    waiting = [top]
    while waiting:
        folder = waiting.pop()
        full = os.path.join(root, folder)
        for item in sorted(_scan(full), key=lambda item: item.name):
            entry = Entry(os.path.join(folder, item.name), _is_folder(item), item.is_symlink())
            if not hidden and item.name.startswith("."):
                continue
            if entry.is_folder and entry.is_link:
                target = os.path.realpath(item.path)
                if holds(target, os.path.realpath(full)):
                    continue
                if target not in entered:
                    entered.add(target)
                    waiting.append(entry.path)
            elif entry.is_folder:
                waiting.append(entry.path)
            yield entry


def holds(folder: str, path: str) -> bool:
    """Whether a path is this folder, or lies in it."""
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def _scan(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return [entry for entry in entries if not entry.name.startswith(HIDDEN_PREFIX)]
    except OSError:
        return []


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()
