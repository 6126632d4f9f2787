"""The state of every task, worked out from the journal and the files as they are now.

A task stays done only if its command is the same, its outputs are there at their recorded size,
all it waits for stays done, and its inputs have the size and time that it saw.
"""

import itertools
import os
from array import array
from collections.abc import Callable, Iterator, Sequence

from pypilot import journal
from pypilot_apps.common.errors import InputError

from .graph import Graph
from .records import DONE, WAITING, Output, Record, command_digest, digest, look_at
from .rules import Task

_PAGE = 2000
_DIGESTS = 2**63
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
        self._surveyed = False

    def survey(
        self,
        reader: journal.JournalReader,
        visit: Callable[[int, journal.Task, Record, str], None],
    ) -> None:
        """Find what is done. `visit` gets each task in the journal, and the state it is in now."""
        for node, task, row in self._rows(reader):
            if task is None:
                self.done[node] = all(self.done[maker] for maker in self.graph.before(node))
            elif row is not None:
                record = Record.of(row)
                unchanged = self._unchanged(node, task, record)
                if unchanged and row.state == DONE:
                    self._find_outputs(node, task, record)
                elif unchanged and record.checkpointed:
                    self.checkpoints[node] = record
                visit(node, row, record, DONE if self.done[node] else WAITING)
        self._surveyed = True

    def finish(self, node: int, task: Task, outputs: Sequence[Output]) -> None:
        self.done[node] = True
        self.working[node] = bool(outputs)
        slot = self.graph.first_slot[node]
        for place, (path, output) in enumerate(zip(task.outputs, outputs, strict=True), slot):
            self._slot_digests[place] = digest(path, output.size, output.modified_ns)
            self._slot_sizes[place] = output.size

    def inputs(self, task: int) -> tuple[int, int]:
        """Return the digest and the size of the inputs of a task that waits for nothing."""
        digests = size = 0
        for node in self.graph.before(task):
            place = node - len(self.plan)
            if self._input_digests[place] == _UNKNOWN:
                self._input_digests[place], self._input_sizes[place] = self._look_at_input(node)
            digests += self._input_digests[place]
            size += self._input_sizes[place]
        return digests % _DIGESTS, size

    def _look_at_input(self, node: int) -> tuple[int, int]:
        # Digests are added, so that the order of the files does not matter.
        slots = self.graph.slots(node)
        digests = sum([self._slot_digests[slot] for slot in slots])
        size = sum([self._slot_sizes[slot] for slot in slots])
        # Tasks that have run since the plan was read may have left undeclared files there.
        for path in self.graph.given(node, afresh=self._surveyed and bool(slots)):
            try:
                status = os.stat(os.path.join(self._root, path))
            except OSError:
                continue
            digests += digest(path, status.st_size, status.st_mtime_ns)
            size += status.st_size
        return digests % _DIGESTS, size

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

    def _unchanged(self, node: int, task: Task, record: Record) -> bool:
        return (
            record.command == command_digest(task)
            and all(map(self.done.__getitem__, self.graph.before(node)))
            and record.inputs == self.inputs(node)[0]
        )

    def _find_outputs(self, node: int, task: Task, record: Record) -> None:
        outputs = []
        absent = 0
        for path, recorded in zip(task.outputs, record.outputs, strict=True):
            found = look_at(os.path.join(self._root, path))
            if found is None and recorded.checksum:
                absent += 1
                found = self._in_archive(path, recorded)
            if found is None or found.size != recorded.size:
                return
            outputs.append(found)
        self.finish(node, task, outputs)
        self.archived[node] = absent > 0
        self.working[node] = absent < len(outputs)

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
        return found and found._replace(modified_ns=recorded.modified_ns)
