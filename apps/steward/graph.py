"""Which task waits for which, as their files say.

The first nodes are the plan's tasks. The rest are its distinct inputs, each a file or a pattern.
Tasks wait for inputs and inputs for the tasks that make them, so a thousand readers of a pattern
that a thousand tasks write cost two thousand edges. A *slot* is one output of one task.
Everything per node is kept in arrays, since plans have millions.
"""

import glob
import os
import stat
from array import array
from collections.abc import Sequence

import numpy as np

from pypilot_apps.common.errors import InputError

from .patterns import Listing, PathIndex, folders_above
from .plan import Plan

_SHOWN_IN_CYCLE = 8


class Edges:
    """For each node, the nodes at the other end of its edges."""

    def __init__(self, starts: Sequence[int], ends: Sequence[int], nodes: int) -> None:
        start_array = np.asarray(starts, dtype=np.int64)
        self.counts = np.bincount(start_array, minlength=nodes)
        self._offsets = np.concatenate([[0], np.cumsum(self.counts)]).data
        self._ends = np.asarray(ends, dtype=np.int64)[np.argsort(start_array, kind="stable")].data

    def __call__(self, node: int) -> Sequence[int]:
        return self._ends[self._offsets[node] : self._offsets[node + 1]]


class Graph:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.first_slot = array("q", [0])
        self._owner = array("q")
        self._slot_of: dict[str, int] = {}
        self._inputs: list[str] = []
        self._patterns: set[int] = set()
        self._listing = Listing(plan.folder)
        self._root = os.path.join(plan.folder, "")
        own = [plan.journal, *([plan.archive.folder] if plan.archive else [])]
        self._journal, *self._archive = (str(path).removeprefix(self._root) for path in own)
        self._earlier, self._later = array("q"), array("q")
        self._fed, self._feeding = array("q"), array("q")
        declared_folders = self._add_outputs()
        self._check_outputs()
        self._outputs, self._folders = PathIndex(self._slot_of), PathIndex(declared_folders)
        self._has_folders = bool(declared_folders)
        self._add_inputs()
        self.size = len(plan) + len(self._inputs)
        self.before = Edges(self._later, self._earlier, self.size)
        self.after = Edges(self._earlier, self._later, self.size)
        self.slots = Edges(self._fed, self._feeding, self.size)
        del self._earlier, self._later, self._fed, self._feeding, self._outputs, self._folders
        if not self._patterns:
            self._slot_of = {}
        self.order = self._sort()
        """Every node, each after those that it waits for."""

    def made(self, node: int) -> list[tuple[int, int]]:
        """Return the tasks that make an input's files, each with the place among its outputs."""
        owners = [(self._owner[slot], slot) for slot in self.slots(node)]
        return [(task, slot - self.first_slot[task]) for task, slot in owners]

    def given(self, node: int, *, afresh: bool = False) -> list[str]:
        """Return an input's files that no task declares. `afresh` reads their folders again."""
        text = self._inputs[node - len(self.plan)]
        if node not in self._patterns:
            return [] if self.slots(node) else [text]
        listing = Listing(self.plan.folder) if afresh else self._listing
        return [path for path in dict.fromkeys(listing.match(text)) if self._is_given(path, text)]

    def _is_given(self, path: str, pattern: str) -> bool:
        if path in self._slot_of or self._is_journal(path):
            return False
        return not any(
            folder in self._slot_of or (folder in self._archive and not pattern.startswith(folder))
            for folder in folders_above(path)
        )

    def _is_journal(self, path: str) -> bool:
        return path in (self._journal, f"{self._journal}.lock", f"{self._journal}-journal")

    def _add_outputs(self) -> list[str]:
        folders = []
        for rule, first in zip(self.plan.rules, self.plan.starts, strict=False):
            for task, row in enumerate(rule.sweep, first):
                paths = rule.paths("outputs", row)
                for path in paths:
                    slot = len(self._owner)
                    self._owner.append(task)
                    if self._slot_of.setdefault(path, slot) != slot:
                        raise self._bad_output(task, path, f"which {self._maker(path)} makes too")
                self.first_slot.append(len(self._owner))
                folders += [paths[place] for place in rule.folder_places]
        return folders

    def _check_outputs(self) -> None:
        """Outputs are removed before a try and moved afterwards, so they must be a task's own."""
        plan = self.plan
        vital = {".", "/", *self._archive, self._journal, plan.path.name}
        vital.update(str(path).removeprefix(self._root) for path in plan.sweep_files)
        vital.update(*(folders_above(path) for path in [*vital, self._root]))
        checked = set()
        for path, slot in self._slot_of.items():
            task = self._owner[slot]
            if path in vital or path.endswith("..") or self._is_journal(path):
                raise self._bad_output(
                    task, path, "which is or holds the plan, a sweep, the journal or the archive"
                )
            if path.startswith("/dev/") and not path.startswith("/dev/shm/"):
                raise self._bad_output(task, path, "which is a device, not a file")
            if (parent := path.rpartition("/")[0]) in checked and not path.startswith("/"):
                continue
            checked.add(parent)
            if plan.archive and path.startswith(("/", "../")):
                raise self._bad_output(task, path, "but only the plan's folder can be archived")
            for folder in folders_above(path):
                if folder in self._slot_of:
                    raise self._bad_output(task, path, f"inside an output of {self._maker(folder)}")
                if folder in self._archive:
                    raise self._bad_output(task, path, "which is inside the archive")

    def _bad_output(self, task: int, path: str, problem: str) -> InputError:
        key = self.plan.task(task).key
        return self.plan.error(task, "outputs", f"{key} makes {path!r}, {problem}")

    def _maker(self, path: str) -> str:
        return self.plan.task(self._owner[self._slot_of[path]]).key

    def _add_inputs(self) -> None:
        nodes: dict[str, int] = {}
        matched_own: set[str] = set()
        for rule, first in zip(self.plan.rules, self.plan.starts, strict=False):
            for task, row in enumerate(rule.sweep if rule.templates["inputs"] else (), first):
                for text in dict.fromkeys(rule.paths("inputs", row)):
                    node = nodes.get(text)
                    if node is None:
                        node, shared = self._add_input(text, task, text not in matched_own)
                        if shared:
                            nodes[text] = node
                        else:
                            matched_own.add(text)
                    self._earlier.append(node)
                    self._later.append(task)

    def _add_input(self, text: str, reader: int, may_match_own: bool) -> tuple[int, bool]:
        """Return the new node, and whether other tasks can share it.

        A pattern passes over its reader's own outputs. If two readers both match it, they wait
        for each other, and the second is left to show up as a cycle.
        """
        node = len(self.plan) + len(self._inputs)
        paths, pattern, exists = self._resolve(text)
        slots = [self._slot_of[path] for path in paths]
        self._inputs.append(pattern or text)
        shared = True
        if pattern:
            self._patterns.add(node)
            others = [slot for slot in slots if self._owner[slot] != reader]
            if may_match_own and len(others) < len(slots):
                slots, shared = others, False
        if not (slots or exists or (pattern and self.given(node))):
            problem = f"{self.plan.task(reader).key} needs {text!r}, which no task makes"
            raise self.plan.error(reader, "inputs", f"{problem} and which does not exist")
        for maker in dict.fromkeys([self._owner[slot] for slot in slots]):
            self._earlier.append(maker)
            self._later.append(node)
        self._fed.extend([node] * len(slots))
        self._feeding.extend(slots)
        return node, shared

    def _resolve(self, text: str) -> tuple[list[str], str | None, bool]:
        """Return the outputs that an input means, its pattern if any, and whether it exists."""
        if text in self._slot_of:
            return [text], None, False
        if holders := [folder for folder in folders_above(text) if folder in self._slot_of]:
            return holders, None, False
        try:
            mode = os.stat(os.path.join(self._root, text)).st_mode
        except OSError:
            mode = None
        if mode is not None and not stat.S_ISDIR(mode):
            return [], None, True
        pattern = text if mode is None else "**" if text == "." else glob.escape(text)
        paths = self._outputs.match(pattern, inside=True)
        for above in folders_above(pattern) if self._has_folders else ():
            paths += self._folders.match(above)
        return list(dict.fromkeys(paths)), pattern, mode is not None

    def _sort(self) -> Sequence[int]:
        unmet = self.before.counts.copy().data
        order = array("q", np.flatnonzero(self.before.counts == 0).astype(np.int64).tobytes())
        for node in order:
            for waiter in self.after(node):
                unmet[waiter] -= 1
                if not unmet[waiter]:
                    order.append(waiter)
        if len(order) < self.size:
            raise self._cycle(unmet)
        return order

    def _cycle(self, unmet: Sequence[int]) -> InputError:
        node = next(node for node, count in enumerate(unmet) if count)
        trail: dict[int, int] = {}
        while node not in trail:
            trail[node] = len(trail)
            node = next(earlier for earlier in self.before(node) if unmet[earlier])
        cycle = list(trail)[trail[node] :]
        tasks = len(self.plan)
        if node >= tasks:
            cycle = cycle[1:] + cycle[:1]
        steps = [
            f"{self.plan.task(task).key} needs {self._inputs[needed - tasks]!r} from"
            for task, needed in zip(cycle[::2], cycle[1::2], strict=True)
        ]
        if len(steps) > _SHOWN_IN_CYCLE:
            steps[_SHOWN_IN_CYCLE:] = [f"({len(steps) - _SHOWN_IN_CYCLE:,} more) ..."]
        chain = " ".join([*steps, self.plan.task(cycle[0]).key])
        return self.plan.error(cycle[0], "inputs", f"these tasks form a cycle: {chain}")
