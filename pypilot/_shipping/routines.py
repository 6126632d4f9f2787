"""A routine is a callable, with all that it reaches, as MAIN had it at one moment."""

import os
import re
import threading
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from pypilot._shipping import ownership, sources
from pypilot._shipping.buffers import Buffer
from pypilot._shipping.packed import Needs, Recipe, Setting, Slot, Watchlist
from pypilot._shipping.packing import Packed, Packer
from pypilot._shipping.references import Edges
from pypilot._shipping.surroundings import Changes, Origin, Watch
from pypilot._shipping.survey import Findings, survey
from pypilot._shipping.walk import Reach, Walker

ENVIRONMENT_WORDS = {"environ", "environb", "getenv", "putenv", "expandvars"}
_CHILD_WORDS = {"subprocess", "system", "popen"}
_LONGEST_PATH = 4096
_FEW_NAMES = 32
_IN_QUERY = re.compile(r"(?i:from|join|read_\w+\()\s*'([^'\n\0]+\.\w+)'")
_PATH = re.compile(r"/|\.[A-Za-z]\w{0,9}$")


@dataclass(eq=False, slots=True)
class Routine:
    """Tasks of one routine can share a batch."""

    name: str
    recipe: Recipe
    buffers: list[Buffer]
    reach: Reach
    packed: Packed
    counted: Edges
    """With a journal, the edges of the callable, and of the arguments that have widened it."""
    surroundings: Origin
    wider: "Routine | None" = None
    """The latest routine that has what this one's arguments need."""
    memo: dict[object, Any] = field(default_factory=dict)
    """For a journal's use."""

    @property
    def findings(self) -> Findings:
        """With a journal, the survey of the callable."""
        return self.packed.findings[()]


class Routines:
    """While nothing changes, a callable gets the same routine again. Any thread may use it."""

    def __init__(self, packer: Packer, watch: Watch, *, has_journal: bool, on_thread: bool) -> None:
        self._packer, self._watch = packer, watch
        self._has_journal, self._on_thread = has_journal, on_thread
        self._walker = Walker(packer, has_journal)
        self._lock = threading.RLock()
        self._latest: dict[str, Routine] = {}

    def of(self, name: str, function: Callable[..., Any]) -> Routine:
        with self._lock:
            packed = self._packer.pack(name, f"the data that {name} holds", function)
            changes, last = self._watch.changes(), self._latest.get(name)
            if last and not last.reach.is_current():
                last = None
            if last and last.packed is packed and last.recipe.changes is changes:
                return last
            counted: Edges = {}
            if self._has_journal:
                # What a callable holds of a class is not in its pickle, and may have changed.
                packed.findings[()] = survey(function)
                counted = packed.findings[()].edges
            edges = packed.edges | counted
            if last and edges.keys() == last.packed.edges.keys() | last.counted.keys():
                reach = last.reach
            else:
                reach = Reach(self._walker).extended(edges)
            routine = self._made(name, packed, reach, counted, changes, self._watch.now)
            self._latest[name] = routine
            return routine

    def widened(self, routine: Routine, needed: Edges, counted: Edges) -> Routine:
        """Return a routine that also reaches what some arguments do."""
        if _covers(routine, needed, counted):
            return routine
        with self._lock:
            base = routine.wider if routine.wider and routine.wider.reach.is_current() else routine
            if not _covers(base, needed, counted):
                reach, counted = base.reach.extended(needed | counted), base.counted | counted
                moment = base.recipe.changes, base.surroundings
                base = routine.wider = self._made(base.name, base.packed, reach, counted, *moment)
            return base

    def clear(self) -> None:
        self._latest.clear()

    def _made(
        self, name: str, packed: Packed, reach: Reach, counted: Edges, changes: Changes, now: Origin
    ) -> Routine:
        if reach.summary is None:
            held = [node.packed.buffers for node in reach.nodes.values() if node.packed]
            reach.summary = self._needs(reach), [buffer for some in held for buffer in some]
        needs, buffers = reach.summary
        watchlist = _watchlist(reach, counted, packed) if self._has_journal else None
        recipe = Recipe(name, packed.pickled, packed.has_state, needs, changes, watchlist)
        return Routine(name, recipe, [*packed.buffers, *buffers], reach, packed, counted, now)

    def _needs(self, reach: Reach) -> Needs:
        bindings: dict[Slot, Any] = {}
        settings: dict[Slot, Setting] = {}
        for slot, value in filter(None, (node.binding for node in reach.nodes.values())):
            (settings if type(value) is Setting else bindings)[slot] = value  # type: ignore[assignment]
        imports = [edge[1] for edge in reach.nodes if edge[0] == "import"]
        imports += [slot[1] for slot in settings]
        own_process = self._on_thread and _needs_own_process(reach)
        reseeds = any(node.reseeds for node in reach.nodes.values())
        modules = tuple(dict.fromkeys(imports))
        library = {k: v for node in reach.nodes.values() for k, v in node.library.items()}
        names_team = all(any(w in n.words for n in reach.nodes.values()) for w in ("team", "task"))
        return Needs(
            bindings, settings, library, modules, own_process, reseeds, _caches(reach), names_team
        )


def is_like_a_path(text: str) -> bool:
    return bool(_PATH.search(text))


def file_names(strings: Collection[str]) -> tuple[str, ...]:
    """Return those strings that may name a file."""
    names = [s for s in strings if 0 < len(s) < _LONGEST_PATH and "\n" not in s and "\0" not in s]
    names += [name for text in strings if "'" in text for name in _IN_QUERY.findall(text)]
    if len(names) > _FEW_NAMES:
        here = set(os.listdir())
        names = [name for name in names if name in here or is_like_a_path(name)]
    return tuple(sorted(names))


def _covers(routine: Routine, needed: Edges, counted: Edges) -> bool:
    return needed.keys() <= routine.reach.nodes.keys() and counted.keys() <= routine.counted.keys()


def _caches(reach: Reach) -> dict[Slot, tuple[int, frozenset[Slot]]]:
    caches = {}
    for edge, node in reach.nodes.items():
        if node.is_cache and node.binding:
            behind = reach.behind({edge: None}, with_needs=True)
            inputs = frozenset(filter(None, (other.binding for _, other in behind)))
            caches[node.binding[0]] = hash(inputs), frozenset(slot for slot, _ in inputs)
    return caches


def _needs_own_process(reach: Reach) -> bool:
    nodes = reach.nodes.values()
    bound = [(node.binding[0], node) for node in nodes if node.binding]
    if any(slot[0] != "module" and node.packed and node.packed.is_unsent for slot, node in bound):
        return False  # Only MAIN's process has that value.
    if any(node.may_change or (ENVIRONMENT_WORDS | _CHILD_WORDS) & {*node.words} for node in nodes):
        return True
    in_modules = [(slot[2].rpartition(".")[2], node) for slot, node in bound if slot[0] == "module"]
    assigned = sources.assigned_names() if in_modules else frozenset()
    computes_names = sources.EVERYTHING in assigned
    return any(name in assigned or (computes_names and node.is_data) for name, node in in_modules)


def _watchlist(reach: Reach, counted: Edges, packed: Packed) -> Watchlist:
    behind = reach.behind(counted)
    strings = packed.findings[()].strings.union(*(node.strings for _, node in behind))
    modules = {name for _, node in behind for name in node.modules}
    # Those count by their code, and not by their bytes.
    strings -= {ownership.file_of(name) for name in ("__main__", *modules)}
    words: Iterable[str] = (word for _, node in behind for word in node.words)
    return Watchlist(file_names(strings), frozenset(modules), frozenset(words))
