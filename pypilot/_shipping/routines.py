"""A routine is a callable, with all that it needs of the script, as MAIN had it at one moment."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pypilot._shipping.buffers import Buffer
from pypilot._shipping.identity import Fingerprint
from pypilot._shipping.packed import Recipe, Slot
from pypilot._shipping.packing import Packed, Packer
from pypilot._shipping.surroundings import Watch

_LookUps = list[tuple[Slot, Any, Packed | None]]


@dataclass(eq=False, slots=True)
class Routine:
    """Tasks of one routine can share a batch."""

    name: str
    recipe: Recipe
    buffers: list[Buffer]
    seen: set[Slot]
    """What has been looked up, whether or not the script had it."""
    has_generator: bool = False
    fingerprint: Fingerprint | None = None
    """Once a journal has asked for it."""


class Routines:
    """While nothing changes, a callable gets the same routine again. Any thread may use it."""

    def __init__(self, packer: Packer, watch: Watch) -> None:
        self._packer, self._watch = packer, watch
        self._lock = threading.RLock()
        self._latest: dict[tuple[str, int], Routine] = {}
        self._last: tuple[Packed, Routine, _LookUps] | None = None

    def of(self, name: str, function: Callable[..., Any]) -> Routine:
        with self._lock:
            packed = self._packer.pack(name, f"the data that {name} holds", function)
            changes = self._watch.changes()
            if self._last and self._last[0] is packed:
                routine = self._last[1]
                if routine.recipe.changes is changes and self._are_unchanged(self._last[2]):
                    return routine
            recipe = Recipe(name, packed.pickled, packed.has_state, {}, {}, changes)
            looked_up: _LookUps = []
            routine = Routine(name, recipe, [*packed.buffers], set(), packed.has_generator)
            routine = self._completed(routine, packed, looked_up)
            is_fixed = all(found is None or found.fixed_parts for *_, found in looked_up)
            self._last = (packed, routine, looked_up) if is_fixed else None
            return routine

    def widened(self, routine: Routine, arguments: Packed) -> Routine:
        """Return a routine that also has what some arguments need."""
        old = routine.recipe
        if (
            arguments.needs.keys() <= routine.seen
            and arguments.imports.keys() <= old.imports.keys()
        ):
            return routine
        recipe = old._replace(bindings=dict(old.bindings), imports=dict(old.imports))
        wider = Routine(routine.name, recipe, [*routine.buffers], {*routine.seen})
        with self._lock:
            return self._completed(wider, arguments, [])

    def clear(self) -> None:
        self._latest.clear()
        self._last = None

    def _are_unchanged(self, looked_up: _LookUps) -> bool:
        pack = self._packer.pack_slot
        return not looked_up or all(pack(slot, home) is found for slot, home, found in looked_up)

    def _completed(self, routine: Routine, packed: Packed, looked_up: _LookUps) -> Routine:
        self._bind(routine, packed, looked_up)
        recipe = routine.recipe
        key = routine.name, len(recipe.bindings) + len(recipe.imports)
        latest = self._latest.get(key)
        if latest is None or latest.recipe != recipe:
            latest = self._latest[key] = routine
        return latest

    def _bind(self, routine: Routine, packed: Packed, looked_up: _LookUps) -> None:
        """Pack what is needed, each thing after those that it needs in turn."""
        routine.recipe.imports.update(packed.imports)
        for slot, source in packed.needs.items():
            if slot not in routine.seen:
                routine.seen.add(slot)
                found = self._packer.pack_slot(slot, source)
                looked_up.append((slot, source, found))
                if found:
                    self._bind(routine, found, looked_up)
                    routine.buffers += found.buffers
                    routine.recipe.bindings[slot] = found.pickled if any(found.pickled) else None
