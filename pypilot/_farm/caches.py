"""A file that a task has read into a worker's globals counts for later tasks that reach them."""

import functools
import gc
import logging
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from pypilot._farm.file_states import Entry, Records
from pypilot._shipping import canonical, functions, ownership, references
from pypilot._shipping.functions import ATOMS
from pypilot._shipping.packed import Recipe, Slot

_MOST_OPENED_ITEMS = 100
_DEPTH = 6
EVERY_TASK, IMPORTED_BY_NAME = "every task", "imported by name"


class _State(NamedTuple):
    """A shallow picture of one global, which changes when something is stored in it."""

    marks: list[object]
    code: set[CodeType]
    """That of its functions and methods."""
    memoized: set[CodeType]
    """That of its functions under `functools.cache`."""


class Caches:
    def __init__(self, value_of: Callable[[Slot], object], records: Records) -> None:
        self._value_of, self._records = value_of, records
        self._kept: dict[object, str] = {}
        """The record of the files behind each global or module."""
        self._before: dict[Slot, _State] = {}
        self.inherited: list[str] = []
        """Those records that the running batch reaches."""

    def reach(self, recipe: Recipe, imports_by_name: bool) -> None:
        self._slots = [*recipe.needs.bindings, *recipe.needs.settings]
        modules = recipe.watchlist.modules if recipe.watchlist else ()
        self._reached = {EVERY_TASK, *self._slots, *map(ownership.file_of, modules)}
        self._reached.update([IMPORTED_BY_NAME] if imports_by_name else [])
        self.inherited = [record for key, record in self._kept.items() if key in self._reached]

    def take_picture(self) -> None:
        """Call this before a task uses its first file."""
        self._before = {slot: _state_of(self._value_of(slot)) for slot in self._slots}

    def note(self, uses: list[tuple[tuple[CodeType, ...], list[Entry]]]) -> None:
        """Take in a task's files, each with the user's code that used it, innermost first."""
        uses = [(stack, entries) for stack, entries in uses if entries]
        for slot, state in self._before.items() if uses else ():
            kept = [use for use in uses if state.memoized.intersection(use[0])]
            if _state_of(self._value_of(slot)).marks != state.marks:
                name = slot[2].rpartition(".")[2]
                # If no helper that knows the global has read a file, the task may have stored any.
                kept += [
                    use
                    for use in uses
                    if any(name in code.co_names or code in state.code for code in use[0][:-1])
                ] or uses
            self.keep(slot, [entry for _, entries in kept for entry in entries])
        for stack, entries in uses:
            for file in {code.co_filename for code in stack if code.co_name == "<module>"}:
                self.keep(file if file in self._reached else IMPORTED_BY_NAME, entries)
        self._before = {}

    def keep(self, holder: object, entries: list[Entry], *records: str) -> None:
        if entries or any(records):
            self._kept[holder] = self._records.add(entries, [self._kept.get(holder, ""), *records])
            self.inherited = [record for key, record in self._kept.items() if key in self._reached]


def _state_of(value: object) -> _State:
    state, level, seen = _State([], set(), set()), [value], set()
    for _ in range(_DEPTH):
        below: list[Any] = []
        for thing in level:
            # A new object may well have the address of the one that it replaces.
            state.marks.append(thing if type(thing) in ATOMS else (id(thing), type(thing)))
            if type(thing) not in ATOMS and id(thing) not in seen:
                seen.add(id(thing))
                below += _parts(thing, state)
        level = below
    return state


def _parts(thing: Any, state: _State) -> list[Any]:
    if isinstance(thing, dict | list | set | tuple):
        state.marks.append(len(thing))
        is_small = len(thing) <= _MOST_OPENED_ITEMS
        return list(thing.values() if isinstance(thing, dict) else thing) if is_small else []
    if isinstance(thing, functions.CACHED_FUNCTION | functools.cached_property):
        inner = getattr(thing, "__wrapped__", None) or getattr(thing, "func", None)
        while inner is not None:
            state.memoized.add(getattr(inner, "__code__", None))  # type: ignore[arg-type]
            inner = getattr(inner, "__wrapped__", None)
        return []
    if isinstance(thing, FunctionType):
        state.code.add(thing.__code__)
        held = functions.cell_values(thing).values()
        return [*held, vars(thing), thing.__defaults__, thing.__kwdefaults__]
    if isinstance(thing, type):
        if not references.is_users(thing.__module__):
            return []
        return [*thing.__bases__, *canonical.class_body(thing).values()]
    if isinstance(thing, ModuleType | logging.Logger):
        return []
    return [type(thing), vars(thing)] if type(thing).__dictoffset__ else gc.get_referents(thing)
