"""Takes over a campaign whose journal has format 1.

That format knew a file by its size and time, and kept no list of the files that the campaign made.
So times decide once more, and from then on contents do. The old rows stay as they are, and their
new records are kept beside them.

Version 0.1 also left a failed task's fragments under the outputs' names. And it did not look into
a linked folder, through an output that is a link, or from a link to the task that makes its target.
"""

import bisect
import functools
import glob
import itertools
import math
import os
from collections.abc import Iterable, Iterator

from pypilot import journal

from . import records
from .contents import (
    DIGESTS,
    Output,
    Version,
    content_of,
    digest,
    files_in,
    is_folder,
    look_at,
    look_behind,
    names_in,
    status_of,
    versions_in,
    with_content,
)
from .file_index import UNREAD, FileIndex, NoteTable
from .graph import Graph
from .named import NamedFiles
from .plan import Plan
from .records import DONE, FAILED, RUNNING, UNKNOWN_VALIDATION, Record, command_digest
from .rules import Task

_FOLLOWS_LINKS = "steward follows links"
_LAST_RUN_ENDED = "steward's last run of format 1 ended"
# A file's time comes from a coarser clock, and a try begins before its measured time does.
_EARLY_SECONDS, _LATE_SECONDS = 0.02, 1.0
_OTHER = -1  # matches no digest


def note_last_run(plan: Plan, writer: journal.Journal) -> None:
    """Keep the time of an old journal's file, which even a refused run changes."""
    if records.is_old(writer) and writer.note(_LAST_RUN_ENDED) is None:
        writer.set_note(_LAST_RUN_ENDED, plan.journal_written)


class Upgrade:
    def __init__(
        self, graph: Graph, reader: journal.JournalReader, file_index: FileIndex, named: NamedFiles
    ) -> None:
        self._graph = graph
        self._plan = graph.plan
        self._root = graph.files.root
        self._reader = reader
        self._file_index = file_index
        self._named = named
        self._records = NoteTable(reader, "upgraded records")
        self.is_due = records.is_old(reader)
        self._follows_links = reader.note(_FOLLOWS_LINKS)
        self._fragments: list[str] = []
        self._tries = functools.cache(self._read_tries)
        self._look = functools.cache(self._old_input_digest)

    def latest(self, row: journal.Task, record: Record) -> Record:
        result = self._records.get(row.key) if record.command else None
        return Record.of(row._replace(result=result.encode())) if result else record

    def keep(self, row: journal.Task, record: Record) -> None:
        result = record.row(row.key, row.name, row.state).result or b""
        self._records.set(row.key, result.decode())

    def save(self, writer: journal.Journal) -> None:
        while self._fragments:
            os.unlink(self._fragments.pop())
        self._records.save(writer)
        records.claim(writer)

    def adopt_files(self, rows: Iterable[tuple[int, Task | None, journal.Task | None]]) -> None:
        """Enter in the file index the files that the campaign has made so far."""
        if not self.is_due:
            return
        claimed = set()
        for _, task, row in rows:
            if task:
                record = Record.of(row) if row else Record()
                same = row is not None and record.command == command_digest(task)
                self._adopt_outputs(task, row.state if row and same else "", record)
                if same:
                    claimed.add(task.key)
        self._adopt_leftovers(claimed)

    def translate(
        self, node: int, task: Task, row: journal.Task, record: Record, inputs: int
    ) -> Record:
        """Return a record by content, which matches the files if the old one did."""
        views = [self._look(needed) for needed in self._graph.listed(node)]
        # A change to what the old digest left out counts if it came after the task's start.
        unseen = any(self._is_later(task, changed_ns) for _, changed_ns in views)
        if unseen or sum(view for view, _ in views) % DIGESTS != record.inputs:
            return record._replace(inputs=_OTHER, named={})
        outputs = list(map(self._with_content, task.outputs, record.outputs))
        # A copy that was made without the files' times says nothing of when they were edited.
        copied = any(map(self._has_other_time, task.outputs, record.outputs))
        named = {}
        for path in self._named.of(task):
            if not (status := status_of(os.path.join(self._root, path))):
                continue
            later = not copied and self._is_later(task, status.st_mtime_ns)
            written = self._is_from_a_try(status.st_mtime_ns, task.name)
            if written and not self._named.is_program(path):
                self._named.set_use(task, path, written=True)
            elif content := self._named.content(path):
                named[path] = _OTHER if later else content
        # The old journal does not say which `validate` was run.
        sources = [
            self._plan.path,
            *(self._plan.folder / p for p in self._named.of_validation(task)),
        ]
        times = [source.stat().st_mtime_ns for source in sources if source.is_file()]
        edited = self._is_later(task, max(times))
        validation = UNKNOWN_VALIDATION if edited else self._named.validation(task)
        return record._replace(inputs=inputs, outputs=outputs, named=named, validation=validation)

    def _adopt_outputs(self, task: Task, state: str, record: Record) -> None:
        recorded = dict(zip(task.outputs, record.outputs, strict=False)) if state == DONE else {}
        for path in (*task.outputs, *([task.log] if task.log else [])):
            output = recorded.get(path)
            found = look_at(full := self._copy_of(path))
            if not found:
                continue
            if is_folder(full) and (output or self._is_from_a_try(found.modified_ns)):
                self._file_index.add(f"{path}/", UNREAD, task.key)
            if full != os.path.join(self._root, path):
                if records.is_own_path(self._reader, "archived", path):
                    for name in names_in(full):
                        self._file_index.add(path + name, UNREAD, task.key)
                continue
            # What is in a folder that a try starts with may be the user's, even if it is recorded.
            whole = output and output.size == found.size and path in task.folders
            single = not is_folder(full) and (output or (state == DONE and path == task.log))
            for name in names_in(full):
                time_ns = os.lstat(full + name).st_mtime_ns
                added_later = output and time_ns > output.modified_ns
                if whole or single or (self._is_from_a_try(time_ns) and not added_later):
                    self._adopt(path + name, task.key)
                    if single and output and output.size != found.size:
                        self._file_index.add(path, Version(0, _OTHER), task.key)
            fragment = state == FAILED and not (self._follows_links or record.checkpointed)
            if fragment and self._file_index.maker(path) and os.path.isfile(full):
                self._fragments.append(full)

    def _adopt_leftovers(self, claimed: set[str]) -> None:
        """The old rows have no paths, so a removed task's files are known by size and time."""
        makers = {
            (output.size, output.modified_ns): row.key
            for row in self._reader.tasks(state=DONE)
            if row.key not in claimed
            for output in Record.of(row).outputs
        }
        gone = {row.key for row in self._reader.tasks()}.difference(self._plan.keys())
        if not (makers or gone):
            return
        files, nodes = self._graph.files, range(len(self._plan), self._graph.size)
        given = {files.follow(path) for node in nodes for path in self._graph.given(node)}
        beside = {os.path.dirname(path) for path, _ in files.declared()}
        for folder in beside:
            given.update(os.path.join(folder, name) for name in self._names_in(folder))
        above = {os.path.dirname(path) for path in given}.difference(beside, [""])
        for path in filter(files.is_given, given | above):
            if found := look_at(full := os.path.join(self._root, path)):
                log = digest(os.path.basename(path), found.size, found.modified_ns)
                maker = makers.get(found[:2]) or self._reader.note(f"failed log {log:x}")
                own_folder = records.is_own_path(self._reader, "folder", path)
                if maker and (own_folder or not is_folder(full)):
                    for name in names_in(full):
                        self._adopt(path + name, maker)
                    if own_folder:
                        self._file_index.add(f"{path}/", UNREAD, maker)

    def _names_in(self, folder: str) -> list[str]:
        full = os.path.join(self._root, folder)
        names = os.listdir(full) if os.path.isdir(full) else []
        paths = {name: os.path.join(folder, name) for name in names}
        return [
            name
            for name in names
            if not is_folder(os.path.join(full, name))
            or records.is_own_path(self._reader, "folder", paths[name])
        ]

    def _adopt(self, path: str, maker: str) -> None:
        if version := self._file_index.version(path, follow=False):
            self._file_index.add(path, version, maker)

    def _copy_of(self, path: str) -> str:
        full, archive = os.path.join(self._root, path), self._plan.archive
        return os.path.join(archive.folder, path) if archive and not os.path.lexists(full) else full

    def _with_content(self, path: str, recorded: Output) -> Output:
        """An output of another size gets no content, and so counts as changed."""
        found = look_at(full := self._copy_of(path))
        archived = full != os.path.join(self._root, path)
        if found and is_folder(full) and not archived and found.size != recorded.size:
            # Files that the user has added since are left out.
            files = {name: os.lstat(full + name) for name in names_in(full)}
            names = [n for n, status in files.items() if status.st_mtime_ns <= recorded.modified_ns]
            found = found._replace(size=sum(files[name].st_size for name in names))
        else:
            names = names_in(full)
        if not found or found.size != recorded.size:
            return recorded
        if not archived:
            versions = {
                n: self._file_index.version(path + n, follow=False) or UNREAD for n in names
            }
            return with_content(recorded, versions)
        recorded = recorded._replace(stamp=found.stamp)
        if recorded.checksum and os.path.isfile(full) and not os.path.islink(full):
            return recorded._replace(content=content_of(recorded.checksum))
        return with_content(recorded, versions_in(full))

    def _has_other_time(self, path: str, recorded: Output) -> bool:
        files = files_in(full) if os.path.lexists(full := self._copy_of(path)) else ()
        times = [os.lstat(file).st_mtime_ns for file in files]
        return bool(times) and recorded.modified_ns not in times

    @functools.cached_property
    def _starts(self) -> dict[str, float]:
        return {attempt.key: attempt.started or 0 for attempt in self._reader.attempts()}

    def _is_later(self, task: Task, time_ns: int) -> bool:
        return time_ns / 1e9 > self._starts.get(task.key, 0)

    def _read_tries(self, name: str | None) -> tuple[list[float], list[float]]:
        """The start of each try, in order, and the latest end of those up to it."""
        spans = sorted(
            (start - _EARLY_SECONDS, start + (attempt.wall_seconds or 0) + _LATE_SECONDS)
            for attempt in self._reader.attempts(name=name)
            if (start := attempt.started)
        )
        last = spans[-1][0] if spans else 0.0
        run_ended = self._reader.note(_LAST_RUN_ENDED, self._plan.journal_written)
        ends = [min(end, run_ended) for _, end in spans]
        # A run that was killed may have finished tasks of which the journal never heard.
        if self._plan.tries.exists() or RUNNING in self._reader.counts() or not spans:
            spans.append((last or self._plan.path.stat().st_mtime, math.inf))
            ends.append(math.inf)
        return [start for start, _ in spans], list(itertools.accumulate(ends, max))

    def _is_from_a_try(self, time_ns: int, name: str | None = None) -> bool:
        starts, ends = self._tries(name)
        begun = bisect.bisect(starts, time_ns / 1e9)
        return begun > 0 and time_ns / 1e9 <= ends[begun - 1]

    def _old_input_digest(self, node: int) -> tuple[int, int]:
        """Return an input's old digest, and the latest change to a file that it left out."""
        graph = self._graph
        made = {slot: self._old_output(slot) for slot in graph.slots(node)}
        targets = [output.target for _, output in made.values() if output.target]
        digests = {slot: digest(path, *output[:2]) for slot, (path, output) in made.items()}
        if self._follows_links:
            given = sum(map(self._file_digest, graph.given(node)))
            return sum(digests.values()) + given + sum(digest(*each) for each in targets), 0
        unseen = [changed_ns for _, changed_ns in targets]
        text = graph.text(node)
        seen = set(graph.given(node))
        if node in graph.linked:
            seen = set(self._old_matches(text)) if graph.is_pattern(node) else {text}
            for path in set(graph.files.listing.files(text)) - seen:
                if status := status_of(os.path.join(self._root, path)):
                    unseen.append(status.st_mtime_ns)
        total = sum(digests[slot] for slot in digests if slot not in graph.linked.get(node, ()))
        for path in seen:
            if not (graph.files.is_declared(path) or graph.plan.is_bookkeeping(path, text)):
                total += self._file_digest(path)
        return total, max(unseen, default=0)

    def _old_output(self, slot: int) -> tuple[str, Output]:
        maker = self._graph.files.owner[slot]
        task, place = self._plan.task(maker), slot - self._graph.first_slot[maker]
        path = task.outputs[place]
        if found := look_at(os.path.join(self._root, path)):
            return path, found
        recorded = Record.of(self._reader.find([task.key])[task.key]).outputs[place]
        if os.path.islink(copy := self._copy_of(path)):
            link = os.path.join(self._root, os.path.dirname(path), os.readlink(copy))
            recorded = recorded._replace(target=look_behind([link]) or recorded.target)
        return path, recorded

    def _file_digest(self, path: str) -> int:
        status = status_of(os.path.join(self._root, path))
        return digest(path, status.st_size, status.st_mtime_ns) if status else 0

    def _old_matches(self, pattern: str) -> Iterator[str]:
        for match in glob.glob(pattern, root_dir=self._root, recursive=True):
            if not os.path.isdir(full := os.path.join(self._root, match)):
                yield match
            for folder, _, names in os.walk(full):
                inner = folder.removeprefix(self._root)
                yield from (os.path.normpath(os.path.join(inner, name)) for name in names)
