"""Works out, on a worker, which files a task's result depends on.

Those are the files that it read or looked for and the ones that its strings name, but for its own.
"""

import contextlib
import gc
import json
import os
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import PurePath
from types import ModuleType
from typing import Any

from pypilot._farm import caches, file_states
from pypilot._farm.caches import Caches
from pypilot._farm.file_events import LOOKS, Events, Listener, Use
from pypilot._farm.file_states import UNKNOWN, Entry, FileStates, Records, status_of
from pypilot._farm.messages import Files
from pypilot._shipping import memmaps, ownership
from pypilot._shipping.functions import NUMBERS
from pypilot._shipping.packed import Recipe, Slot, Watchlist
from pypilot._shipping.routines import file_names, is_like_a_path
from pypilot._shipping.walk import IMPORTS_BY_NAME

_MOST_ABSENCES = 200
_TICK_NANOSECONDS = 20_000_000
# Looking again at the files that the code names may take this share of a worker's time.
_SHARE_OF_LOOKING = 0.03
_USES_FOLDER = {"cwd", "getcwd", "abspath", "absolute", "resolve", "realpath"}
_Key = tuple[str, str]
Unite = Callable[[set[str]], set[str]]


class FileWatch:
    """`prepare` for each batch. For each task, `begin`, `stop`, and then `finish`."""

    def __init__(self, journal: str, value_of: Callable[[Slot], object]) -> None:
        self._states, self._records = FileStates(journal, {}), Records()
        self._caches = Caches(value_of, self._records)
        self._listener = Listener(self._states, self._at_first_event)
        self.stop = self._listener.stop
        self._counted_code: set[str] = set()
        self._modules = len(sys.modules)
        self.is_deferred = False
        """If true, `finish` only keeps the result, and `finish_together` must follow."""
        self._kept: list[object] = []

    def prepare(self, recipe: Recipe) -> None:
        watchlist = self._watchlist = recipe.watchlist or Watchlist((), frozenset(), frozenset())
        self._folder = os.getcwd()
        self._hears_looks = not LOOKS.isdisjoint(watchlist.words)
        self._imports_by_name = not IMPORTS_BY_NAME.isdisjoint(watchlist.words)
        self._named = self._look_up(watchlist.names)
        self._named_record: str | None = None
        self._next_look = 0
        self._has_files = any(use.before for use in self._named.values())
        self._caches.reach(recipe, self._imports_by_name)
        self._plain: Files | None = None
        """What to say of a task that has used no file by itself."""

    def begin(self, names: tuple[str, ...]) -> None:
        self._given = self._look_up(names) if names else {}
        self._began = time.time_ns()
        self._written_before = _bytes_written() if self._given or self._has_files else None
        self._listener.start(hears_looks=self._hears_looks)

    def finish(self, result: object) -> Files | None:
        if not self.is_deferred:
            return self._finish(result, None)
        self._kept.append(result)
        return None

    def finish_together(self, unite: Unite | None) -> Files | None:
        """What any member of a team has made is the task's own. None says that one has failed."""
        kept, self._kept = self._kept, []
        if kept and not unite:
            self.finish_failed()
        return self._finish(kept[0], unite) if unite else None

    def _finish(self, result: object, unite: Unite | None) -> Files | None:
        events = self._listener.events
        is_due = self._named and (events or unite or time.time_ns() > self._next_look)
        changed = self._look_again() if is_due else {}
        paths = () if type(result) in NUMBERS else _paths_in(result)
        # If no write was seen, a string that is a bare word is not taken for a file's name.
        if paths and not (events or unite):
            paths = tuple(filter(is_like_a_path, paths))
        is_plain = not (events or changed or self._given or paths or unite)
        if is_plain and self._plain and self._modules == len(sys.modules):
            return self._plain if self._plain.record else None
        events = events or Events()
        entries, named, written = self._settle(changed, events, unite)
        entries += self._of_result(paths, events)
        record = self._records.add(entries, [named, *self._caches.inherited])
        self._plain = Files(record) if is_plain else None
        fresh, self._states.fresh = self._states.fresh, {}
        return Files(record, self._records.take(), fresh, written) if record or written else None

    def finish_failed(self) -> None:
        """A task that fails may have filled a cache first."""
        if events := self._listener.events:
            self._settle(self._look_again(), events)

    def finish_initializer(self) -> None:
        entries, named, _ = self._settle(self._look_again(), self._listener.events or Events())
        self._caches.keep(caches.EVERY_TASK, entries, named, *self._caches.inherited)

    def _settle(
        self, changed: dict[_Key, Use], events: Events, unite: Unite | None = None
    ) -> tuple[list[Entry], str, tuple[str, ...]]:
        """Return the task's own entries, the record of what its code names, and what it writes."""
        self._listener.events = self._plain = None
        uses = changed | self._given
        for key, use in events.uses.items():
            if earlier := uses.get(key):
                use.before = earlier.before
                use.kind = earlier.kind if use.kind == "exists" else use.kind
            uses[key] = use
        written = self._note_own(uses, events)
        if unite:
            events.made |= unite(events.made)
        entries = {key: self._entries(key[0], use, events) for key, use in uses.items()}
        self._caches.note([(use.callers, entries[key]) for key, use in events.uses.items()])
        self._note_imported_code()
        left_out = {*changed, *((path, "") for path in events.made)} & self._named.keys()
        named = self._named_record
        if named is None or left_out:
            named = self._record_named(left_out)
            self._named_record = None if left_out else named
        return [entry for found in entries.values() for entry in found], named, written

    def _at_first_event(self) -> None:
        self._caches.take_picture()
        if self._written_before is None:
            self._written_before = _bytes_written()

    def _paths(self) -> list[str]:
        return [path for path, _ in self._named]

    def _look_up(self, names: Iterable[str]) -> dict[_Key, Use]:
        found, absences = {}, 0
        for name in names:
            status = status_of(name) if _exists(name) else None
            if status is None and (not is_like_a_path(name) or absences > _MOST_ABSENCES):
                continue
            absences += status is None
            path = os.path.normpath(os.path.join(self._folder, name))
            if (status is None or status.is_file) and self._listener.counts(path):
                found[path, ""] = Use("named", status, not os.path.isabs(name))
        return found

    def _look_again(self) -> dict[_Key, Use]:
        """Return the files that the code names and that have changed, as they were before."""
        changed, began = {}, time.time_ns()
        for key, use in self._named.items():
            if (now := status_of(key[0])) != use.before:
                changed[key], self._named[key] = use, Use("named", now, use.is_relative)
                self._has_files = True
        ended = time.time_ns()
        self._next_look = ended + int((ended - began) / _SHARE_OF_LOOKING)
        return changed

    def _note_own(self, uses: dict[_Key, Use], events: Events) -> tuple[str, ...]:
        """Add what C code or a child has made. Return the names that the function writes to."""
        shared = events.appended | events.made.intersection(self._paths())
        for (path, pattern), use in uses.items():
            if pattern or path in memmaps.arrived or _is_within(path, events.made):
                continue
            now = status_of(path)
            is_new = bool(now and now.changed > self._began)
            if now == use.before and not is_new:
                continue
            # A file that is only read, and changes afterwards, has been edited by somebody else.
            was_read = use.kind == "read" and use.before and now and now != use.before
            if (
                use.kind == "updated"
                or events.has_children
                or (not was_read and self._has_written())
            ):
                events.made.add(path)
        relative = {path for (path, _), use in (self._named | uses).items() if use.is_relative}
        return tuple(p for path in shared for p in self._places(path, path in relative))

    def _has_written(self) -> bool:
        return self._written_before in (None, -1) or _bytes_written() != self._written_before

    def _entries(self, path: str, use: Use, events: Events) -> list[Entry]:
        if path not in memmaps.arrived and _is_within(path, events.made):
            return []
        kind, details = "read" if use.kind == "updated" else use.kind, ""
        if use.names is not None:
            names = {*use.names, *self._states.names(path, use.pattern)}
            own = sorted(n for n in names if self._is_own(os.path.join(path, n), events))
            state, details = self._states.of_names(use.names, own), json.dumps([use.pattern, own])
        elif kind != "exists" and status_of(path) != use.before:
            state = UNKNOWN if use.before else ""
        else:
            state = self._states.of_status(kind, path, use.before)
        return [Entry(kind, place, state, details) for place in self._places(path, use.is_relative)]

    def _is_own(self, path: str, events: Events) -> bool:
        if _is_within(path, events.made):
            return True
        if not events.has_children:
            return False
        status = status_of(path)
        return status is None or status.changed > self._began

    def _record_named(self, without: set[_Key]) -> str:
        uses = {key[0]: use for key, use in self._named.items() if key not in without}
        size = sum(use.before.size for use in uses.values() if use.before)
        entries = []
        for path, use in uses.items():
            # A list of a whole data set must not make each worker read all of it.
            kind = "status" if size > file_states.LARGEST_READ_BYTES else "named"
            state = self._states.of_status(kind, path, use.before)
            entries += [Entry(kind, place, state) for place in self._places(path, use.is_relative)]
        return self._records.add(entries, [])

    def _note_imported_code(self) -> None:
        """A module that is imported by a name that the task computes counts whole."""
        is_new, self._modules = self._modules != len(sys.modules), len(sys.modules)
        if self._imports_by_name and (is_new or self._named_record is None):
            unknown = {*ownership.loaded_modules()} - self._watchlist.modules
            for file in {*filter(None, map(ownership.file_of, unknown))} - self._counted_code:
                self._counted_code.add(file)
                entry = Entry("code", self._places(file, False)[0], self._states.now("code", file))
                self._caches.keep(caches.IMPORTED_BY_NAME, [entry])

    def _of_result(self, paths: Iterable[str], events: Events) -> list[Entry]:
        entries = set()
        for text in paths:
            path = os.path.abspath(text)
            if os.path.isabs(text) and file_states.in_scripts_folder(path):
                entries.add(Entry("folder", "@/", file_states.path_of("@/", "")))
            status = status_of(path)
            outputs = [made for made in events.made if _is_within(made, {path})] if status else []
            if status and status.changed > self._began - _TICK_NANOSECONDS:
                outputs.append(path)
            for output in outputs:
                if state := self._states.now("output", output):
                    place = self._places(output, not os.path.isabs(text))[0]
                    entries.add(Entry("output", place, state))
        return list(entries)

    def _places(self, path: str, is_relative: bool) -> list[str]:
        from_folder = os.path.join(".", os.path.relpath(path, self._folder))
        if is_relative:
            return [from_folder]
        place = file_states.in_scripts_folder(path) or path
        # The code may have made this path from its current folder.
        is_inside = not from_folder.startswith(f"./..{os.sep}")
        is_from_folder = is_inside and not _USES_FOLDER.isdisjoint(self._watchlist.words)
        return [place, from_folder] if is_from_folder else [place]


def _exists(name: str) -> bool:
    """Most strings name nothing, and this says so without the cost of an exception."""
    try:
        return os.access(name, os.F_OK)
    except ValueError:
        return False


def _is_within(path: str, folders: set[str]) -> bool:
    while folders and path not in folders:
        if (parent := os.path.dirname(path)) == path:
            return False
        path = parent
    return bool(folders)


def _bytes_written() -> int:
    """Return how much this process and its finished children have written, or -1."""
    with contextlib.suppress(OSError, IndexError), open("/proc/self/io", "rb", 0) as counters:
        return int(counters.read(200).split()[3])
    return -1


def _paths_in(result: object) -> tuple[str, ...]:
    strings: set[str] = set()
    parts: list[Any] = [result]
    seen = set()
    for part in parts:  # which grows
        if isinstance(part, str | PurePath):
            strings.add(str(part))
        elif type(part) not in NUMBERS and id(part) not in seen and not callable(part):
            seen.add(id(part))
            if isinstance(part, dict):
                parts += [*part, *part.values()]
            elif isinstance(part, list | tuple | set | frozenset):
                parts += () if NUMBERS.issuperset(map(type, part)) else part
            elif type(part).__module__ == "numpy":
                parts += [part.filename] if hasattr(part, "filename") else ()
            elif not isinstance(part, ModuleType):
                parts += gc.get_referents(part)
    return file_names(strings)
