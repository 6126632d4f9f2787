"""A routine is a callable, with all that it needs of the script, as MAIN had it at one moment."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pypilot._farm.buffers import Buffer
from pypilot._farm.identity import Fingerprint
from pypilot._farm.messages import Recipe, Slot
from pypilot._farm.packing import Packed, Packer
from pypilot._farm.surroundings import Watch


@dataclass(eq=False, slots=True)
class Routine:
    """Tasks of one routine can share a batch."""

    name: str
    recipe: Recipe
    buffers: list[Buffer]
    seen: set[Slot]
    """What has been looked up, whether or not the script had it."""
    fingerprint: Fingerprint | None = None
    """Once a journal has asked for it."""


class Routines:
    """While nothing changes, a callable gets the same routine again. Any thread may use it."""

    def __init__(self, packer: Packer, watch: Watch) -> None:
        self._packer, self._watch = packer, watch
        self._lock = threading.RLock()
        self._latest: dict[tuple[str, int], Routine] = {}

    def of(self, name: str, function: Callable[..., Any]) -> Routine:
        with self._lock:
            packed = self._packer.pack(name, f"the data that {name} holds", function)
            recipe = Recipe(name, packed.parcel, packed.has_state, {}, {}, self._watch.changes())
            return self._completed(Routine(name, recipe, [*packed.buffers], set()), packed)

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
            return self._completed(wider, arguments)

    def clear(self) -> None:
        self._latest.clear()

    def _completed(self, routine: Routine, packed: Packed) -> Routine:
        self._bind(routine, packed)
        recipe = routine.recipe
        key = routine.name, len(recipe.bindings) + len(recipe.imports)
        latest = self._latest.get(key)
        if latest is None or latest.recipe != recipe:
            latest = self._latest[key] = routine
        return latest

    def _bind(self, routine: Routine, packed: Packed) -> None:
        """Pack what is needed, each thing after those that it needs in turn."""
        routine.recipe.imports.update(packed.imports)
        for slot, source in packed.needs.items():
            if slot not in routine.seen:
                routine.seen.add(slot)
                if found := self._packer.pack_slot(slot, source):
                    self._bind(routine, found)
                    routine.buffers += found.buffers
                    routine.recipe.bindings[slot] = found.parcel if any(found.parcel) else None
