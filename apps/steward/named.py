"""The files that a command names and the plan does not list. Each is an input unless it is written.

A worker looks at these files before and after a try. One that the try made is the command's own.
One that has changed was either written by the command or edited by the user meanwhile. It counts
as edited if it is a program, if the try wrote nothing but its outputs, or if another try of the
same name has left it alone. Where a name has only one task, so does a text that was rewritten well
before the command ended. Should it change again in the repeated try, the command writes it.
"""

import contextlib
import functools
import os
import stat
import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pypilot.journal import Journal, JournalReader

from .contents import Version, digest, read_version, status_of
from .file_index import FileIndex
from .files import Files
from .rules import Task, storable
from .words import paths_in, paths_in_word

CHANGED = 0
"""Recorded in place of the content of a file that changed during the try."""

_AT_REST_SECONDS = 60
_LAST_MOMENT_SECONDS = 0.5
_SAMPLE_BYTES = 256
_READ, _WRITTEN = "read", "written"
_SOURCE_ENDINGS = (".py", ".sh", ".bash", ".r", ".m", ".jl", ".pl", ".rb", ".js", ".awk", ".jar")


class Observation(NamedTuple):
    """A file after a try. It has a version only if the try found and left it the same."""

    version: Version | None
    existed: bool = True
    rewritten_early: bool = False
    """Whether it is a text that was rewritten, not added to, well before the command ended."""


class FileWatch:
    """Looks at files before a try, on its worker. `known` caches their versions."""

    def __init__(self, folder: str, paths: Iterable[str], known: dict[str, Version]) -> None:
        self._root = os.path.join(folder, "")
        self._known = known
        self._before = {path: self._look(path) for path in paths}
        self._ends = {p: self._bytes_to(p, was.st_size) for p, was in self._before.items() if was}
        # Read now, as there may be no time after the try. Recent files may still be changing.
        for path, status in self._before.items():
            if status and time.time() - status.st_mtime > _AT_REST_SECONDS:
                known[path] = read_version(self._full(path), status, known.get(path))

    def observations(self, ended: float, *, read: bool) -> dict[str, Observation]:
        """Look again, after a command. Without `read`, the files that are the same are left out."""
        seen = {}
        for path, before in self._before.items():
            version = None
            if (after := self._look(path)) and _is_same(before, after):
                if not read:
                    continue
                full = self._full(path)
                known = self._known.get(path)
                version = self._known[path] = read_version(full, after, known)
                if version is not known and not _is_same(before, self._look(path)):
                    version = None
            if before and after and not version and after.st_mtime < ended - _LAST_MOMENT_SECONDS:
                kept_end = self._bytes_to(path, before.st_size) == self._ends[path]
                grew = after.st_size > before.st_size and kept_end
                is_text = b"\0" not in self._bytes_to(path, _SAMPLE_BYTES)
                seen[path] = Observation(None, rewritten_early=is_text and not grew)
            elif before or after:
                seen[path] = Observation(version, existed=before is not None)
        return seen

    def _full(self, path: str) -> str:
        return path if path.startswith("/") else self._root + path

    def _bytes_to(self, path: str, end: int) -> bytes:
        with contextlib.suppress(OSError), open(self._full(path), "rb", 0) as file:
            count = min(end, _SAMPLE_BYTES)
            return os.pread(file.fileno(), count, end - count)
        return b""

    def _look(self, path: str) -> os.stat_result | None:
        status = status_of(self._full(path))
        return status if status and stat.S_ISREG(status.st_mode) else None


class NamedFiles:
    def __init__(self, files: Files, file_index: FileIndex, reader: JournalReader | None) -> None:
        self._files = files
        self._file_index = file_index
        self._reader = reader
        self._uses: dict[str, str] = {}
        """What this run has learnt, by the name of its note."""
        self._began = time.time()
        self._unnoted: list[str] = []
        self._repeated: set[tuple[str, str]] = set()
        self._is_given = functools.lru_cache(1024)(files.is_given)
        self._use_before = functools.lru_cache(1024)(self._read_use)
        self.content = functools.lru_cache(1024)(self._content)

    def of(self, task: Task) -> dict[str, bool]:
        """Return the paths that no task declares, as `paths_in` does. They need not exist."""
        paths = paths_in([*task.command, *(value for _, value in task.env)], self._files.root)
        return {path: whole for path, whole in paths.items() if self._is_given(path)}

    def is_written(self, task: Task, path: str) -> bool:
        return self._use(task, path) == _WRITTEN

    def changed(self, task: Task, recorded: Mapping[str, int], listed: Iterable[str]) -> str:
        """Return a named input that is not as the task saw it, or ""."""
        paths = self.of(task)
        for path in listed:
            paths.pop(path, None)
        changed = []
        for path, whole in paths.items():
            before = recorded.get(path)
            if before is None and not os.path.isfile(os.path.join(self._files.root, path)):
                continue
            if before == CHANGED:
                if self._use(task, path) == _READ:
                    self._repeated.add((task.key, path))
                    changed.append(path)
            # A script may only test whether a file exists, so only a changed content counts.
            elif (whole or before) and not self.is_written(task, path):
                now = self.content(path)
                if now != before and (whole or now):
                    changed.append(path)
        return changed[0] if changed else ""

    def record(
        self,
        task: Task,
        seen: Mapping[str, Observation],
        *,
        succeeded: bool,
        wrote_more: bool,
        alone: bool,
    ) -> dict[str, int]:
        """Learn from a try, and return the content of each file that it may have read.

        `alone` says that no other task has its name. In a sweep, a wrong guess would repeat all.
        """
        contents = {}
        for path, (version, existed, rewritten_early) in seen.items():
            if not existed or self._changes_again(task, path, version):
                self.set_use(task, path, written=True)
            elif version:
                contents[path] = version.content
                if succeeded:
                    self.set_use(task, path, written=False)
            # A file that the command removes, as gzip does, is a new input if it reappears.
            elif os.path.exists(os.path.join(self._files.root, path)):
                contents[path] = CHANGED
                if (alone and rewritten_early) or self.is_program(path) or not wrote_more:
                    self.set_use(task, path, written=False)
        return contents

    def set_use(self, task: Task, path: str, *, written: bool) -> None:
        if self._use(task, path) not in (_WRITTEN, use := _WRITTEN if written else _READ):
            self._unnoted.append(name := _note_name(task, path))
            self._uses[name] = use

    def note_in(self, journal: Journal) -> None:
        """Have what was learnt go into the same commit as the records that rely on it."""
        while self._unnoted:
            name = self._unnoted.pop()
            journal.set_note(name, self._uses[name])

    def committed(self) -> None:
        if self._uses and not self._unnoted:
            self._uses.clear()
            self._use_before.cache_clear()

    def validation(self, task: Task) -> int:
        """The digest of `validate`, with the files that only it names. 0 if there is none."""
        if not task.validate:
            return 0
        paths = [path for path in self.of_validation(task) if not self.is_written(task, path)]
        return digest(*task.validate, *map(self.content, paths))

    def passed_validation(self, task: Task) -> int:
        """Call this in place of `validation` after one has run, which may have kept a log."""
        for path in self.of_validation(task) if task.validate else ():
            status = status_of(os.path.join(self._files.root, path))
            if status and status.st_mtime > self._began and not self.is_program(path):
                self.set_use(task, path, written=True)
        return self.validation(task)

    def of_validation(self, task: Task) -> list[str]:
        own = self.of(task)
        return [path for path in self.of(task._replace(command=task.validate)) if path not in own]

    def _changes_again(self, task: Task, path: str, version: Version | None) -> bool:
        if version or (task.key, path) not in self._repeated:
            return False
        first_words = [
            p for word in task.command[:2] for p in paths_in_word(word, self._files.root)
        ]
        return not (path in first_words and self.is_program(path))

    def is_program(self, path: str) -> bool:
        full = os.path.join(self._files.root, path)
        if path.lower().endswith(_SOURCE_ENDINGS):
            return True
        # On some file systems every file counts as executable.
        with contextlib.suppress(OSError), open(full, "rb") as file:
            return file.read(4).startswith((b"#!", b"\x7fELF"))
        return False

    def _content(self, path: str) -> int | None:
        is_file = os.path.isfile(os.path.join(self._files.root, path))
        version = self._file_index.version(path) if is_file else None
        return version.content if version else None

    def _use(self, task: Task, path: str) -> str:
        name = _note_name(task, path)
        return self._uses.get(name) or self._use_before(name)

    def _read_use(self, name: str) -> str:
        return str(self._reader.note(name, "")) if self._reader else ""


def _note_name(task: Task, path: str) -> str:
    return f"use {digest(task.name):x} {storable(path)}"


def _is_same(before: os.stat_result | None, after: os.stat_result | None) -> bool:
    if not (before and after) or before.st_size != after.st_size:
        return False
    # The time of the inode's change is left out, as a new hard link alters it.
    same = (before.st_mtime_ns, before.st_ino) == (after.st_mtime_ns, after.st_ino)
    return same or not after.st_size
