"""The state of every task, worked out from the journal and the files as they are now.

A task stays done only if its command is the same, all it waits for stays done, and its inputs
and outputs have the content that it saw and left. If it only waits for files to be made anew, it
is *held*: it is done again should they come out the same.
"""

import itertools
import operator
import os
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from pypilot import journal
from pypilot_apps.common.errors import InputError

from .archive import has_checksum
from .contents import (
    DIGESTS,
    Output,
    Version,
    digest,
    files_behind,
    links_out_of,
    look_at,
    look_behind,
    names_in,
    status_of,
    sum_of,
)
from .file_index import FileIndex
from .graph import Graph
from .named import CHANGED, NamedFiles, Observation
from .records import DONE, FAILED, Record, command_digest
from .rules import Task
from .upgrade import Upgrade

NOT_RUN = "it has not run yet"
_PAGE = 2000
_UNKNOWN = -1


class TaskStates:
    def __init__(self, graph: Graph, only: Collection[int] = ()) -> None:
        self.graph = graph
        self.selected = graph.needed_for(only) if only else bytearray([True]) * graph.size
        """The nodes that this run may work on."""
        self.plan = plan = graph.plan
        self.file_index = FileIndex(plan, None)
        self.named = NamedFiles(graph.files, self.file_index, None)
        self.done = bytearray(graph.size)
        """For a task, whether it is done; for an input, whether all that make it are."""
        self.archived = bytearray(len(plan))
        """Whether any output of a done task is in the archive alone."""
        self.working = bytearray(len(plan))
        """Whether any output of a done task is in working storage."""
        self.archived_folders: list[str] = []
        self.checkpoints: dict[int, Record] = {}
        self.unvalidated: set[int] = set()
        """The done tasks whose outputs have not passed the plan's present `validate`."""
        self.damaged: dict[int, str] = {}
        """The tasks with an output in the archive that has changed there, and that copy."""
        self._held: dict[int, tuple[Record, int]] = {}
        """Each held task's record, and how many of its outputs are in the archive alone."""
        self._renewed: list[journal.Task] = []
        self._slot_digests = array("q", [0]) * graph.first_slot[-1]
        self._slot_sizes = array("q", [0]) * graph.first_slot[-1]
        self._input_digests = array("q", [_UNKNOWN]) * (graph.size - len(plan))
        self._input_sizes = array("q", [_UNKNOWN]) * (graph.size - len(plan))
        self._root = graph.files.root
        self._awaited: dict[int, str] = {}
        self._is_assessed = False

    def open(self, reader: journal.JournalReader) -> None:
        """Find which files the campaign has made. `assess` begins with this."""
        self.file_index = FileIndex(self.plan, reader)
        self.named = NamedFiles(self.graph.files, self.file_index, reader)
        self.upgrade = Upgrade(self.graph, reader, self.file_index, self.named)
        self.upgrade.adopt_files(self._rows(reader))

    def assess(
        self,
        reader: journal.JournalReader,
        visit: Callable[[int, journal.Task, Record, str], None],
        forced: Collection[int] = (),
    ) -> None:
        """Find what is done. `visit` gets each task in the journal, and why it has to run, or "".

        Raises `InputError` if the archive is out of reach, and `JournalError`.
        """
        self.open(reader)
        for node, task, row in self._rows(reader):
            if task is None:
                self.done[node] = all(self.done[maker] for maker in self.graph.before(node))
            elif row is not None:
                record = self.record(row)
                reason = "it is forced" if node in forced else _change(task, record)
                if not reason and (reason := self._waits(node)):
                    if row.state == DONE and not forced:
                        self._hold(node, task, record)
                elif not reason:
                    record, reason = self._compare(node, task, row, record)
                visit(node, row, record, reason)
        self._is_assessed = True

    def save(self, writer: journal.Journal) -> None:
        """Commit what has been learnt of files, so that the next run need not read them."""
        while self._renewed:
            writer.put(self._renewed.pop())
        self.upgrade.save(writer)
        self.named.note_in(writer)
        self.file_index.save(writer)

    def record(self, row: journal.Task) -> Record:
        record = Record.of(row)
        return self.upgrade.latest(row, record) if record.named is None else record

    def is_held(self, task: int) -> bool:
        return task in self._held

    def is_due(self, node: int) -> bool:
        """Whether this run has yet to finish a node."""
        return bool(self.selected[node] and not self.done[node])

    def due(self) -> bytes:
        """Return `is_due` for every node."""
        return bytes(map(operator.gt, self.selected, self.done))

    def release(self, node: int) -> Record | None:
        """Call this when a task is ready. Return its record if it was held, and is done now."""
        if node not in self._held:
            return None
        task, (record, archived) = self.plan.task(node), self._held.pop(node)
        # The tasks that have run may have written files that the plan does not declare.
        self.named.content.cache_clear()
        if self._changed_input(node, task, record):
            return None
        self.finish(node, task, record.outputs, archived)
        return record

    def finish(self, node: int, task: Task, outputs: Sequence[Output], archived: int = 0) -> None:
        """`archived` counts the outputs that are in the archive alone."""
        self.done[node] = True
        self.archived[node] = archived > 0
        self.working[node] = archived < len(outputs)
        slot = self.graph.first_slot[node]
        for place, (path, output) in enumerate(zip(task.outputs, outputs, strict=True), slot):
            self._slot_digests[place] = digest(path, (output.content + output.beyond) % DIGESTS)
            self._slot_sizes[place] = output.size

    def with_targets(self, path: str, output: Output) -> Output:
        """Add to an output in working storage the content of what its links lead to."""
        if not output.target:
            return output
        links = links_out_of(os.path.join(self._root, path))
        return output._replace(beyond=(output.beyond + self._behind(links)) % DIGESTS)

    def leftover(self, path: str) -> str:
        """Return the leftover that a path is or leads to, or ""."""
        files, file_index = self.graph.files, self.file_index
        found = next(filter(file_index.is_as_made, dict.fromkeys([path, files.follow(path)])), "")
        return found if found and files.is_given(found) else ""

    def input_bytes(self, task: int) -> int:
        """Return the size of the inputs of a task that waits for nothing."""
        size = 0
        for node in self.graph.before(task):
            place = node - len(self.plan)
            if self._input_sizes[place] == _UNKNOWN:
                given = [status_of(os.path.join(self._root, path)) for path in self._given(node)]
                made = [self._slot_sizes[slot] for slot in self.graph.slots(node)]
                self._input_sizes[place] = sum(made) + sum(s.st_size for s in given if s)
            size += self._input_sizes[place]
        return size

    def output_bytes(self, task: int) -> int:
        """Return the size of a done task's outputs."""
        first = self.graph.first_slot
        return sum(self._slot_sizes[first[task] : first[task + 1]])

    def read_patterns(self, task: int) -> None:
        """Read the files of a task's patterns before its try. The worker reads single files."""
        for node in self.graph.before(task):
            if self.graph.is_pattern(node):
                self._input_digest(node)

    def inputs(self, task: int, seen: Mapping[str, Observation] | None = None) -> int:
        """Return the digest of a task's inputs, with the single files that a try has `seen`."""
        total = 0
        for node in self.graph.before(task):
            path = self.graph.text(node)
            if seen and path in seen and self.graph.is_given_file(node):
                version = seen[path].version
                total += digest(path, version.content if version else CHANGED)
            else:
                total += self._input_digest(node)
        return total % DIGESTS

    def _input_digest(self, node: int) -> int:
        place = node - len(self.plan)
        if self._input_digests[place] == _UNKNOWN:
            total = sum([self._slot_digests[slot] for slot in self._slots(node)])
            for path in self._given(node):
                if version := self.file_index.version(path):
                    # A leftover changes the digest, so that no task that has read it stays done.
                    total += digest(path, version.content) + bool(self.leftover(path))
            self._input_digests[place] = total % DIGESTS
        return self._input_digests[place]

    def _slots(self, node: int) -> Iterable[int]:
        """A task may have read any output of those that it comes `after`."""
        if self.graph.text(node):
            return self.graph.slots(node)
        first = self.graph.first_slot
        return (s for task in self.graph.before(node) for s in range(first[task], first[task + 1]))

    def _given(self, node: int) -> Iterator[str]:
        # Tasks that have run since the plan was read may have left undeclared files there.
        afresh = self._is_assessed and bool(self.graph.before(node))
        return iter(self.graph.given(node, afresh=afresh))

    def _rows(
        self, reader: journal.JournalReader
    ) -> Iterator[tuple[int, Task | None, journal.Task | None]]:
        """Yield nodes in order, with the task and row of those that are tasks."""
        count = len(self.plan)
        blank = next(reader.tasks(), None) is None and not self.upgrade.is_due
        nodes = (node for node in self.graph.order if node >= count or not blank)
        while page := list(itertools.islice(nodes, _PAGE)):
            tasks = {node: self.plan.task(node) for node in page if node < count}
            rows = reader.find([task.key for task in tasks.values()])
            for node in page:
                task = tasks.get(node)
                yield node, task, rows.get(task.key) if task else None

    def _waits(self, node: int) -> str:
        for needed in self.graph.before(node):
            if not self.done[needed]:
                if needed not in self._awaited:
                    maker = next(m for m in self.graph.before(needed) if not self.done[m])
                    self._awaited[needed] = f"it waits for {self.plan.task(maker).key}, which runs"
                return self._awaited[needed]
        return ""

    def _hold(self, node: int, task: Task, record: Record) -> None:
        graph = self.graph
        awaited = [needed for needed in graph.before(node) if not self.done[needed]]
        # No digest covers a log, or all that a task in `after` does.
        if any(needed in graph.with_logs or not graph.text(needed) for needed in awaited):
            return
        if record.named is not None and record.validation == self.named.validation(task):
            outputs, archived, reason = self._find_outputs(node, task, record)
            if not (reason or any(output.target for output in outputs)):
                self._held[node] = record._replace(outputs=outputs), archived

    def _changed_input(self, node: int, task: Task, record: Record) -> str:
        if record.inputs != self.inputs(node):
            texts = list(filter(None, map(self.graph.text, self.graph.before(node))))
            one = len(texts) == len(self.graph.before(node)) == 1
            return f"its input {texts[0]} has changed" if one else "its inputs have changed"
        path = self.named.changed(task, record.named or {}, self.graph.given_files(node))
        return path and f"its input {path} has changed"

    def _compare(
        self, node: int, task: Task, row: journal.Task, record: Record
    ) -> tuple[Record, str]:
        """Take up what a task has done. Return its record, and why it has to run all the same."""
        if row.state != DONE and not record.checkpointed:
            return record, f"it failed: {record.error}" if row.state == FAILED else NOT_RUN
        if is_old := record.named is None:
            record = self.upgrade.translate(node, task, row, record, self.inputs(node))
        if reason := self._changed_input(node, task, record):
            return record, reason
        if row.state != DONE:
            self.checkpoints[node] = record
            return record, "it goes on from its checkpoint"
        outputs, archived, reason = self._find_outputs(node, task, record)
        if reason:
            return record, reason
        self.finish(node, task, outputs, archived)
        if is_old:
            self.upgrade.keep(row, record._replace(outputs=outputs))
        elif outputs != record.outputs:
            self._renewed.append(record._replace(outputs=outputs).row(row.key, row.name, DONE))
        validates = task.validate and self.selected[node]
        if validates and record.validation != self.named.validation(task):
            self.unvalidated.add(node)
        return record, ""

    def _find_outputs(self, node: int, task: Task, record: Record) -> tuple[list[Output], int, str]:
        """Return the outputs and how many are in the archive alone, or why they will not do."""
        outputs = []
        absent = 0
        for path, recorded in zip(task.outputs, record.outputs, strict=True):
            if found := look_at(os.path.join(self._root, path)):
                if not (output := self._unchanged(path, recorded, found)):
                    change = "has changed" if found.size == recorded.size else "has another size"
                    return [], 0, f"its output {path} {change}"
            elif not (recorded.checksum and (output := self._in_archive(node, path, recorded))):
                fault = "is damaged in the archive" if node in self.damaged else "is missing"
                return [], 0, f"its output {path} {fault}"
            absent += not found
            outputs.append(output)
        return outputs, absent, ""

    def _unchanged(self, path: str, recorded: Output, found: Output) -> Output | None:
        """Return an output as it is now, if all that its task left there is the same."""
        if found.stamp == recorded.stamp and not (found.target or recorded.target):
            return recorded
        if recorded.names is None and found.size != recorded.size:
            return None
        added: dict[str, Version] = {}
        for name in names_in(os.path.join(self._root, path)):
            if version := self.file_index.version(path + name, follow=False):
                added[name] = version
        names = [""] if recorded.names is None else recorded.names
        own = {name: added.pop(name) for name in names if name in added}
        if len(own) < len(names) or sum_of(own) != recorded.content:
            return None
        output = recorded._replace(stamp=found.stamp, target=found.target, beyond=sum_of(added))
        return self.with_targets(path, output)

    def _behind(self, links: list[str]) -> int:
        total = 0
        for file in files_behind(links):
            if version := self.file_index.version(os.path.realpath(file)):
                # A link's own name is in the content of its output.
                inner = next(file[len(link) :] for link in links if file.startswith(link))
                total += digest(inner, version.content)
        return total % DIGESTS

    def _in_archive(self, node: int, path: str, recorded: Output) -> Output | None:
        # If the archive is out of reach, refuse, or all its results would be computed again.
        archive = self.plan.archive
        if archive is None:
            problem = f"{path!r} was moved to an archive, but the plan has no [archive] now"
            hint = f"Put that back, or remove {self.plan.journal} to start afresh."
            raise InputError(f"{problem}\n{hint}", str(self.plan.path))
        copy = os.path.join(archive.folder, path)
        found = look_at(copy)
        if os.path.isdir(copy):
            self.archived_folders.append(path)
        if found is None and not archive.folder.is_dir():
            problem = f"the archive is missing, and finished results such as {path!r} are in it"
            hint = "Mount it, or make an empty folder there to have them computed again."
            raise InputError(f"{problem}\n{hint}", str(archive.folder))
        if found is None:
            return None
        if found.stamp != recorded.stamp:
            if not has_checksum(archive.folder / path, recorded.checksum or ""):
                self.damaged[node] = copy
                return None
            recorded = recorded._replace(stamp=found.stamp)
        if os.path.islink(copy):
            # A link is archived as it is, so it leads on from its place in working storage.
            link = os.path.join(self._root, os.path.dirname(path), os.readlink(copy))
            if look_behind([link]):
                return recorded._replace(beyond=self._behind([link]))
        return recorded


def _change(task: Task, record: Record) -> str:
    if not record.command:
        return NOT_RUN
    same = record.command == command_digest(task)
    return "" if same else "its command or its list of outputs has changed"
