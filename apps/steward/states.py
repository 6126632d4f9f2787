"""The state of every task, worked out from the journal and the files as they are now.

A task stays done only if its command is the same, its outputs are there at their recorded size,
all it waits for stays done, and its inputs have the size and time that it saw.
"""

import itertools
import os
from array import array
from collections.abc import Callable, Container, Iterator, Sequence

from pypilot import journal
from pypilot_apps.common.errors import InputError

from . import upgrade
from .graph import Graph
from .records import (
    DIGESTS,
    DONE,
    FAILED,
    Output,
    Record,
    command_digest,
    digest,
    file_digest,
    look_at,
    look_behind,
)
from .rules import Task

NOT_RUN = "it has not run yet"
_PAGE = 2000
_UNKNOWN = -1


class TaskStates:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.plan = plan = graph.plan
        self.done = bytearray(graph.size)
        """For a task, whether it is done; for an input, whether all that make it are."""
        self.archived = bytearray(len(plan))
        """Whether any output of a done task is in the archive alone."""
        self.working = bytearray(len(plan))
        """Whether any output of a done task is in working storage."""
        self.archived_folders: list[str] = []
        self.checkpoints: dict[int, Record] = {}
        self._slot_digests = array("q", [0]) * graph.first_slot[-1]
        self._slot_sizes = array("q", [0]) * graph.first_slot[-1]
        self._input_digests = array("q", [_UNKNOWN]) * (graph.size - len(plan))
        self._input_sizes = array("q", [0]) * (graph.size - len(plan))
        self._root = os.path.join(plan.folder, "")
        self._link_targets: dict[int, tuple[int, int]] = {}
        self._awaited: dict[int, str] = {}
        self._surveyed = False

    def survey(
        self,
        reader: journal.JournalReader,
        visit: Callable[[int, journal.Task, Record, str], None],
        forced: Container[int] = (),
    ) -> None:
        """Find what is done. `visit` gets each task in the journal, and why it has to run, or "".

        Raises `InputError` if the archive is out of reach, and `JournalError`.
        """
        old_digests = upgrade.is_old(reader) and upgrade.OldDigests(
            self.graph, reader, self._plain_digest, self._slot_digests, self._link_targets
        )
        for node, task, row in self._rows(reader):
            if task is None:
                self.done[node] = all(self.done[maker] for maker in self.graph.before(node))
            elif row is not None:
                record = Record.of(row)
                reason = "it is forced" if node in forced else self._change(node, task, record)
                if not reason and record.inputs != (inputs := self.inputs(node)[0]):
                    if old_digests and old_digests.match(node, task.key, record.inputs):
                        record = record._replace(inputs=inputs)
                    else:
                        reason = self._changed_inputs(node)
                visit(node, row, record, reason or self._resume(node, task, row.state, record))
        self._surveyed = True

    def finish(self, node: int, task: Task, outputs: Sequence[Output]) -> None:
        self.done[node] = True
        self.working[node] = bool(outputs)
        slot = self.graph.first_slot[node]
        for place, (path, output) in enumerate(zip(task.outputs, outputs, strict=True), slot):
            self._slot_digests[place] = digest(path, output.size, output.modified_ns)
            self._slot_sizes[place] = output.size
            if output.target:
                self._link_targets[place] = output.target

    def inputs(self, task: int) -> tuple[int, int]:
        """Return the digest and the size of the inputs of a task that waits for nothing."""
        digests = size = 0
        for node in self.graph.before(task):
            place = node - len(self.plan)
            if self._input_digests[place] == _UNKNOWN:
                self._input_digests[place], self._input_sizes[place] = self._look_at_input(node)
            digests += self._input_digests[place]
            size += self._input_sizes[place]
        return digests % DIGESTS, size

    def _look_at_input(self, node: int) -> tuple[int, int]:
        slots = self.graph.slots(node)
        digests = sum([self._slot_digests[slot] for slot in slots]) + self._links_digest(node)
        size = sum([self._slot_sizes[slot] for slot in slots])
        # Tasks that have run since the plan was read may have left undeclared files there.
        for path in self.graph.given(node, afresh=self._surveyed and bool(self.graph.before(node))):
            of_file, file_size = file_digest(self._root, path)
            digests += of_file
            size += file_size
        return digests % DIGESTS, size

    def _links_digest(self, node: int) -> int:
        targets = self._link_targets
        slots = self.graph.slots(node) if targets else ()
        return sum([digest(*targets[slot]) for slot in slots if slot in targets])

    def _plain_digest(self, node: int) -> int:
        return self._input_digests[node - len(self.plan)] - self._links_digest(node)

    def _rows(
        self, reader: journal.JournalReader
    ) -> Iterator[tuple[int, Task | None, journal.Task | None]]:
        """Yield nodes in order, with the task and row of those that are tasks."""
        count = len(self.plan)
        blank = next(reader.tasks(), None) is None
        nodes = (node for node in self.graph.order if node >= count or not blank)
        while page := list(itertools.islice(nodes, _PAGE)):
            tasks = {node: self.plan.task(node) for node in page if node < count}
            rows = reader.find([task.key for task in tasks.values()])
            for node in page:
                task = tasks.get(node)
                yield node, task, rows.get(task.key) if task else None

    def _change(self, node: int, task: Task, record: Record) -> str:
        if not record.command:
            return NOT_RUN
        if record.command != command_digest(task):
            return "its command or its list of outputs has changed"
        for needed in self.graph.before(node):
            if not self.done[needed]:
                if needed not in self._awaited:
                    maker = next(m for m in self.graph.before(needed) if not self.done[m])
                    self._awaited[needed] = f"it waits for {self.plan.task(maker).key}, which runs"
                return self._awaited[needed]
        return ""

    def _changed_inputs(self, node: int) -> str:
        texts = list(filter(None, map(self.graph.text, self.graph.before(node))))
        return f"its input {texts[0]} has changed" if len(texts) == 1 else "its inputs have changed"

    def _resume(self, node: int, task: Task, state: str, record: Record) -> str:
        """Take up what an unchanged task has done, and return why it has to run all the same."""
        if state == DONE:
            return self._find_outputs(node, task, record)
        if record.checkpointed:
            self.checkpoints[node] = record
            return "it goes on from its checkpoint"
        return f"it failed: {record.error}" if state == FAILED else NOT_RUN

    def _find_outputs(self, node: int, task: Task, record: Record) -> str:
        outputs = []
        absent = 0
        for path, recorded in zip(task.outputs, record.outputs, strict=True):
            found = look_at(os.path.join(self._root, path))
            if found is None and recorded.checksum:
                absent += 1
                found = self._in_archive(path, recorded)
            if found is None or found.size != recorded.size:
                return f"its output {path} {'has another size' if found else 'is missing'}"
            outputs.append(found)
        self.finish(node, task, outputs)
        self.archived[node] = absent > 0
        self.working[node] = absent < len(outputs)
        return ""

    def _in_archive(self, path: str, recorded: Output) -> Output | None:
        # An archive that is out of reach is no reason to compute all of it again.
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
        target = recorded.target
        if os.path.islink(copy):
            # A link is archived as it is, so it leads on from its place in working storage.
            link = os.path.join(self._root, os.path.dirname(path), os.readlink(copy))
            target = look_behind([link]) or target
        return found and found._replace(modified_ns=recorded.modified_ns, target=target)
