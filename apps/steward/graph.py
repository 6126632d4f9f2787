"""Which task waits for which, as their files, the words of their commands and `after` say.

The first nodes are the plan's tasks. The rest are its distinct inputs, each a file, a pattern or
a name in `after`. Tasks wait for inputs and inputs for the tasks that make them, so a thousand
readers of a pattern that a thousand tasks write cost two thousand edges. Everything per node is
kept in arrays, since plans have millions.
"""

import functools
import glob
import itertools
from array import array
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from pypilot_apps.common.errors import InputError

from .files import Files
from .plan import Plan
from .rules import Rule
from .sweeps import Row
from .words import paths_in_script, paths_in_word, script_place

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
        """Raises `InputError` for a cycle, a missing input, or an output that is not its own."""
        self.plan = plan
        self.files = Files(plan)
        self.first_slot = self.files.first_slot
        self.linked: dict[int, set[int]] = {}
        """For an input with links on its way, the slots that only links lead to."""
        self.with_logs: set[int] = set()
        """The inputs that are or match a task's `stderr`."""
        self._inputs: list[str] = []
        self._patterns: set[int] = set()
        self._nodes: dict[str, int] = {}
        self._earlier, self._later = array("q"), array("q")
        self._fed, self._feeding = array("q"), array("q")
        self._add_inputs()
        self._add_afters()
        named = self._named_edges()
        self.size = len(plan) + len(self._inputs)
        self.slots = Edges(self._fed, self._feeding, self.size)
        self.order = self._connect(named)
        """Every node, each after those that it waits for."""
        del self._earlier, self._later, self._fed, self._feeding, self._nodes

    def needed_for(self, tasks: Iterable[int]) -> bytearray:
        """Mark these tasks, and every node that they wait for."""
        needed = bytearray(self.size)
        for task in tasks:
            needed[task] = True
        for node in reversed(self.order):
            for earlier in self.before(node) if needed[node] else ():
                needed[earlier] = True
        return needed

    def listed(self, task: int) -> Sequence[int]:
        """Return what a task waits for, less the outputs that only its command names."""
        return self.before(task)[: self._listed_counts[task]]

    def given_files(self, task: int) -> list[str]:
        """Return the single files that a task lists and no task declares."""
        return [self.text(node) for node in self.before(task) if self.is_given_file(node)]

    def is_given_file(self, node: int) -> bool:
        return not (node in self._patterns or self.before.counts[node])

    def text(self, node: int) -> str:
        """An input's path or pattern. It is empty for a name in `after`."""
        return self._inputs[node - len(self.plan)]

    def is_pattern(self, node: int) -> bool:
        return node in self._patterns

    def made(self, node: int) -> list[tuple[int, int]]:
        """Return the tasks that make an input's files, each with the place among its outputs."""
        owners = [(self.files.owner[slot], slot) for slot in self.slots(node)]
        return [(task, slot - self.first_slot[task]) for task, slot in owners]

    def given(self, node: int, *, afresh: bool = False) -> Iterable[str]:
        """Return an input's files that no task declares. `afresh` reads their folders again."""
        if node in self._patterns:
            return self.files.given(self.text(node), afresh=afresh)
        return [] if self.before(node) else [self.text(node)]

    def _add_inputs(self) -> None:
        nodes = self._nodes
        matched_own: set[str] = set()
        for rule, first in zip(self.plan.rules, self.plan.starts, strict=False):
            reads = rule.templates["inputs"] or rule.globs
            for task, row in enumerate(rule.sweep if reads else (), first):
                for text in dict.fromkeys(texts := rule.inputs(row)):
                    node = nodes.get(text)
                    if node is None:
                        node, shared = self._add_input(text, task, text not in matched_own)
                        if shared:
                            nodes[text] = node
                        else:
                            matched_own.add(text)
                    if node in self._patterns and self.text(node) == text:
                        self._check_wildcards(task, text, texts.index(text))
                    self._earlier.append(node)
                    self._later.append(task)

    def _add_input(self, text: str, reader: int, may_match_own: bool) -> tuple[int, bool]:
        """Return the new node, and whether other tasks can share it.

        A pattern passes over its reader's own outputs. If two readers both match it, they wait
        for each other, and the second is left to show up as a cycle.
        """
        try:
            slots, log_writers, pattern, exists, linked = self.files.find(text)
        except ValueError as error:
            raise self.plan.error(reader, "inputs", str(error)) from None
        owner = self.files.owner
        makers = dict.fromkeys([owner[slot] for slot in slots] + log_writers)
        shared = not (pattern and may_match_own and reader in makers)
        if not shared:
            del makers[reader]
            slots = [slot for slot in slots if owner[slot] != reader]
        if not (makers or exists or (pattern and any(self.files.given(pattern)))):
            problem = f"{self.plan.task(reader).key} needs {text!r}, which no task makes"
            raise self.plan.error(reader, "inputs", f"{problem} and which does not exist")
        node = self._add_node(pattern or text, makers)
        if pattern:
            self._patterns.add(node)
        if log_writers:
            self.with_logs.add(node)
        if linked is not None:
            self.linked[node] = linked
        self._fed.extend([node] * len(slots))
        self._feeding.extend(slots)
        return node, shared

    def _check_wildcards(self, task: int, text: str, place: int) -> None:
        """Refuse a value that may be a missing file's name, for which others would stand in."""
        rule = self.plan.rule(task)
        if rule.wildcards or not ("[" in text or "?" in text):
            return
        if not glob.has_magic(rule.templates["inputs"][place].word):
            problem = (
                f"there is no file {text!r}, and no task makes it\n"
                "If the sweep's value is meant as a pattern, give the task `wildcards = true`."
            )
            raise self.plan.error(task, "inputs", problem)

    def _add_afters(self) -> None:
        nodes: dict[str, int] = {}
        for rule in self.plan.rules:
            for name in rule.after:
                if name not in nodes:
                    nodes[name] = self._add_node("", self.plan.tasks_named(name))
                waiters = self.plan.tasks_named(rule.name)
                self._earlier.extend([nodes[name]] * len(waiters))
                self._later.extend(waiters)

    def _named_edges(self) -> dict[tuple[Rule, Rule], "array[int]"]:
        """Return each input and reader in turn, by the rules of the reader and of the maker."""
        plan, files = self.plan, self.files
        edges: dict[tuple[Rule, Rule], array[int]] = {}
        for rule, first in zip(plan.rules, plan.starts, strict=False):
            for task, paths in enumerate(self._named_outputs(rule), first):
                listed = paths and rule.inputs(rule.sweep[task - first])
                for path in paths:
                    if path in listed or (maker := files.maker(paths[path])) == task:
                        continue
                    if path not in self._nodes:
                        self._nodes[path] = self._add_input(path, task, may_match_own=False)[0]
                    pair = edges.setdefault((rule, plan.rule(maker)), array("q"))
                    pair.extend([self._nodes[path], task])
        return edges

    def _named_outputs(self, rule: Rule) -> Iterator[dict[str, str]]:
        """Yield for each task the declared paths among its words, each with its holder."""
        files, templates = self.files, rule.templates["command"]
        own = {template.word for template in rule.templates["outputs"]}
        script = script_place([template.word for template in templates])
        words = [
            (template, paths_in_script if place == script else paths_in_word)
            for place, template in enumerate(templates)
            if template.word not in own
        ]
        holder = functools.lru_cache(2**16)(files.holder)

        def found(row: Row, *, varying: bool) -> dict[str, str]:
            return {
                path: made
                for template, paths_in in words
                if template.varies == varying
                for path in paths_in(template.fill(row), files.root)
                if (made := holder(path))
            }

        fixed = found(rule.sweep[0], varying=False)
        if not (any(template.varies for template, _ in words) and any(files.declared())):
            return itertools.repeat(fixed, len(rule) if fixed else 0)
        return (fixed | found(row, varying=True) for row in rule.sweep)

    def _connect(self, named: dict[tuple[Rule, Rule], "array[int]"]) -> Sequence[int]:
        """Make the edges, and return the order. A word that would close a cycle is no input."""
        self._listed_counts = np.bincount(self._later, minlength=self.size).data
        while True:
            earlier, later = self._earlier[:], self._later[:]
            for pairs in named.values():
                earlier += pairs[::2]
                later += pairs[1::2]
            self.before = Edges(later, earlier, self.size)
            self.after = Edges(earlier, later, self.size)
            order, unmet = self._sort()
            if len(order) == self.size:
                return order
            cycle = self._find_cycle(unmet)
            steps = zip(cycle[::2], cycle[1::2], [*cycle[2::2], cycle[0]], strict=True)
            by_word = [
                (task, maker) for task, node, maker in steps if node not in self.listed(task)
            ]
            if not by_word:
                raise self._cycle_error(cycle)
            # Plans mostly have a file's maker above its reader.
            reader, maker = min(by_word, key=lambda pair: pair[0] - pair[1])
            del named[self.plan.rule(reader), self.plan.rule(maker)]

    def _add_node(self, text: str, makers: Iterable[int]) -> int:
        node = len(self.plan) + len(self._inputs)
        self._inputs.append(text)
        for maker in makers:
            self._earlier.append(maker)
            self._later.append(node)
        return node

    def _sort(self) -> tuple[Sequence[int], Sequence[int]]:
        unmet = self.before.counts.copy().data
        order = array("q", np.flatnonzero(self.before.counts == 0).astype(np.int64).tobytes())
        for node in order:
            for waiter in self.after(node):
                unmet[waiter] -= 1
                if not unmet[waiter]:
                    order.append(waiter)
        return order, unmet

    def _find_cycle(self, unmet: Sequence[int]) -> list[int]:
        """Return a task, an input that it waits for, a maker of that, and so on."""
        node = next(node for node, count in enumerate(unmet) if count)
        trail: dict[int, int] = {}
        while node not in trail:
            trail[node] = len(trail)
            node = next(earlier for earlier in self.before(node) if unmet[earlier])
        cycle = list(trail)[trail[node] :]
        return cycle if node < len(self.plan) else cycle[1:] + cycle[:1]

    def _cycle_error(self, cycle: list[int]) -> InputError:
        steps = [
            f"{self.plan.task(task).key} "
            + (f"needs {self.text(needed)!r} from" if self.text(needed) else "comes after")
            for task, needed in zip(cycle[::2], cycle[1::2], strict=True)
        ]
        if len(steps) > _SHOWN_IN_CYCLE:
            steps[_SHOWN_IN_CYCLE:] = [f"({len(steps) - _SHOWN_IN_CYCLE:,} more) ..."]
        chain = " ".join([*steps, self.plan.task(cycle[0]).key])
        key = "inputs" if self.text(cycle[1]) else "after"
        return self.plan.error(cycle[0], key, f"these tasks form a cycle: {chain}")
