"""Says, on MAIN, whether the files behind a stored result are still as they were."""

import functools
import os
from collections.abc import Iterator
from typing import Any

from pypilot._farm import file_states
from pypilot._farm.file_states import Entry, FileStates, Records
from pypilot._farm.keys import Ignored
from pypilot._farm.messages import Files
from pypilot._journal.farm_tables import FarmJournal
from pypilot._shipping import ownership

_WRITTEN = "pypilot.written"


class FileCheck:
    def __init__(self, journal: FarmJournal, ignored: Ignored) -> None:
        self._journal, self._ignored = journal, ignored
        self.states = FileStates(os.path.realpath(journal.path), journal.file_digests())
        self.record = functools.lru_cache(maxsize=4096)(journal.record)
        self._written: dict[str, dict[str, None]] = journal.note(_WRITTEN, {})
        """The files that each function's code names and some of its tasks write, such as a log."""
        self._verdicts: dict[tuple[str, ...], str | None] = {}
        self._has_new_names = False

    def add(self, function: str, files: Files) -> None:
        """Take in what a worker says of a task."""
        if files.records:
            self._journal.rows["records"] += files.records.items()
        self._save(files.digests)
        if files.written and not self._written.get(function, {}).keys() >= {*files.written}:
            self._written.setdefault(function, {}).update(dict.fromkeys(files.written))
            self._has_new_names = True

    def store(self, entries: list[Entry], other: str = "", draws: tuple[str, ...] = ()) -> str:
        """Keep a record that MAIN has made, and return its id."""
        records = Records()
        name = records.add(entries, [other], draws)
        self._journal.rows["records"] += records.take().items()
        return name

    def change(self, record: str | None, function: str, folder: str) -> str | None:
        """Name something that has changed, if anything has."""
        verdicts, waiting = self._verdicts, [record] if record else []
        while waiting:
            name = waiting[-1]
            found = self.record(name)
            if found is None:
                return "a record of files"
            unknown = [part for part in found["with"] if (part, function, folder) not in verdicts]
            waiting += unknown
            if not unknown and (waiting.pop(), function, folder) not in verdicts:
                changes = (self._change(entry, function, folder) for entry in _entries(found))
                earlier = [verdicts[part, function, folder] for part in found["with"]]
                cause = next(filter(None, earlier), None) or next(filter(None, changes), None)
                verdicts[name, function, folder] = cause
        return verdicts[record, function, folder] if record else None

    def outputs(self, record: str | None) -> set[str]:
        entries = ((record and self.record(record)) or {"files": []})["files"]
        return {entry[1] for entry in entries if entry[0] == "output"}

    def forget(self) -> None:
        """The program may change a file at any time, so each group of calls looks afresh."""
        self._verdicts.clear()
        self._save(self.states.fresh)
        self.states.fresh.clear()

    def before_commit(self) -> None:
        if self._has_new_names:
            self._journal.set_note(_WRITTEN, self._written)
            self._has_new_names = False

    def _save(self, digests: dict[str, tuple[str, str]]) -> None:
        if digests:
            self._journal.rows["files"] += [(os.fsencode(p), *d) for p, d in digests.items()]

    def _change(self, entry: Entry, function: str, folder: str) -> str | None:
        kind, place, state, details = entry
        if kind in ("named", "status") and place in self._written.get(function, ()):
            return None
        path = file_states.path_of(place, folder)
        if self._ignored.hides_path(path):
            return None
        if state != file_states.UNKNOWN and self.states.now(kind, path, details) == state:
            return None
        shown = file_states.shown(place)
        if kind in ("listing", "glob"):
            return f"the list of files in {shown}"
        return {"output": f"the output {shown}", "folder": "the script's folder"}.get(kind, shown)


def _entries(record: dict[str, Any]) -> Iterator[Entry]:
    """In a copy of the project, a path such as `HERE.parent / "data"` leads to the copy's file."""
    here = ownership.script_folders()[1]
    then = record.get("script", here)
    for entry in map(Entry._make, record["files"]):
        yield entry
        if then != here and os.path.isabs(entry.place):
            copy = os.path.normpath(os.path.join(here, os.path.relpath(entry.place, then)))
            if os.path.exists(copy):
                yield entry._replace(place=copy)
