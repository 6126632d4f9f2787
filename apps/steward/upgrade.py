"""Takes over a campaign from version 0.1.

That version left a failed task's fragments under the outputs' names. And it did not look into a
linked folder, through an output that is a link, or from a link to the task that makes its target,
so it has another digest for the same files.
"""

import functools
import glob
import os
from collections.abc import Callable, Iterator, Mapping, Sequence

from pypilot.journal import Journal, JournalReader

from .graph import Graph
from .plan import Plan
from .records import DIGESTS, Record, command_digest, file_digest
from .rules import Task

_NOTE = "steward follows links"


def is_old(journal: JournalReader) -> bool:
    return not journal.note(_NOTE)


def mark_upgraded(journal: Journal) -> None:
    """Call this once the records have their new digests."""
    journal.set_note(_NOTE, True)


def remove_fragments(plan: Plan, task: Task, record: Record) -> None:
    """Remove the files of a task that failed, which would pass for good old outputs."""
    if record.command == command_digest(task) and not record.checkpointed:
        for path in map(plan.folder.joinpath, task.outputs):
            if path.is_file():
                path.unlink()


class OldDigests:
    """`plain_input` gives an input's digest, less the `link_targets` of its slots."""

    def __init__(
        self,
        graph: Graph,
        journal: JournalReader,
        plain_input: Callable[[int], int],
        slot_digests: Sequence[int],
        link_targets: Mapping[int, tuple[int, int]],
    ) -> None:
        self._graph = graph
        self._journal = journal
        self._plain_input = plain_input
        self._slot_digests = slot_digests
        self._link_targets = link_targets
        self._root = str(graph.plan.folder)
        self._look = functools.cache(self._look_as_then)

    def match(self, task: int, key: str, recorded: int) -> bool:
        """Whether a task's inputs are as it saw them, and what it did not see is older than it."""
        views = [self._look(node) for node in self._graph.before(task)]
        if sum(digest for digest, _ in views) % DIGESTS != recorded:
            return False
        return all(changed_ns <= self._starts.get(key, 0) * 1e9 for _, changed_ns in views)

    @functools.cached_property
    def _starts(self) -> dict[str, float]:
        return {attempt.key: attempt.started or 0 for attempt in self._journal.attempts()}

    def _look_as_then(self, node: int) -> tuple[int, int]:
        """Return an input's old digest, and the latest change to a file that it left out."""
        graph = self._graph
        slots = graph.slots(node)
        unseen = [self._link_targets[slot][1] for slot in slots if slot in self._link_targets]
        if node not in graph.linked:
            return self._plain_input(node), max(unseen, default=0)
        text = graph.text(node)
        seen = {text}
        if graph.is_pattern(node):
            seen = set(self._files_as_then(text))
            for path in set(graph.files.listing.files(text)) - seen:
                if os.path.exists(full := os.path.join(self._root, path)):
                    unseen.append(os.stat(full).st_mtime_ns)
        digests = [self._slot_digests[slot] for slot in slots if slot not in graph.linked[node]]
        for path in seen:
            if not (graph.files.is_declared(path) or graph.plan.is_bookkeeping(path, text)):
                digests.append(file_digest(self._root, path)[0])
        return sum(digests), max(unseen, default=0)

    def _files_as_then(self, pattern: str) -> Iterator[str]:
        prefix = os.path.join(self._root, "")
        for match in glob.glob(pattern, root_dir=self._root, recursive=True):
            if not os.path.isdir(full := os.path.join(self._root, match)):
                yield match
            for folder, _, names in os.walk(full):
                inner = folder.removeprefix(prefix)
                yield from (os.path.normpath(os.path.join(inner, name)) for name in names)
