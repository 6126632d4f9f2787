"""Gives a worker's import of the user's modules what the program has changed in them.

MAIN sends each value that a call reaches, with its digest. The worker keeps its own where the
digests agree, so an untouched value keeps its identity. After that a value is set only when MAIN's
changes, and what the initializer has set is the worker's own for good.
"""

import contextlib
import importlib
import inspect
import os
import pickle
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

from pypilot._base.errors import PilotError
from pypilot._shipping import functions, libraries, ownership, pickling
from pypilot._shipping.bytecode import facts_of
from pypilot._shipping.own_globals import Unsent
from pypilot._shipping.packed import Needs, Setting, Slot
from pypilot._shipping.script import Script
from pypilot._shipping.survey import MISSING, Findings, survey

_STARRED = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
SINGLETON = "()"
"""Stands for the one object that a cached function with no parameters gives, as an attribute."""
# A module's caches outlive a farm.
_cache_marks: dict[Slot, int] = {}


def digest_of(value: Any, found: Findings) -> bytes:
    """A survey knows a module's function by its name, and a worker must have the same code too."""
    if callable(value) and functions.is_importable(value) and ownership.is_users(value.__module__):
        inner = value if isinstance(value, type) else inspect.unwrap(value)
        if isinstance(inner, FunctionType):
            return found.digest + facts_of(inner.__code__).digest
    return found.digest


class Modules:
    def __init__(self, script: Script, program_start: float) -> None:
        self._script, self._program_start = script, program_start
        self._applied: dict[Slot, Setting] = {}
        self._checked: dict[Slot, tuple[Setting, object]] = {}
        self._originals: dict[Slot, object] = {}
        self._in_libraries: dict[libraries.Place, object] = {}
        self._own: set[Slot] = set()

    def agree_with(self, needs: Needs) -> bool:
        """Say whether the modules need no change, which a thread of MAIN's could not make."""
        if any(libraries.value_at(at) != value for at, value in needs.library_settings.items()):
            return False
        for slot, setting in needs.settings.items():
            value = value_of(slot)
            known, known_value = self._checked.get(slot, (None, None))
            if known != setting or known_value is not value:
                if not self._agrees(value, setting):
                    return False
                self._checked[slot] = setting, value
        return True

    def apply(self, needs: Needs) -> None:
        for place, value in needs.library_settings.items() - self._in_libraries.items():
            libraries.assign(place, value)
            self._in_libraries[place] = value
        settings = needs.settings
        # A class comes before its attributes.
        for slot in sorted(settings, key=lambda slot: slot[2].count(".")):
            is_due = self._applied.get(slot) != settings[slot] and slot not in self._own
            if is_due and not slot[2].endswith(SINGLETON):
                self._apply(slot, settings[slot])
                self._applied[slot] = settings[slot]

    def clear_outdated(self, needs: Needs) -> None:
        """Empty each `functools.cache` that was filled under other values of its globals."""
        for slot, (mark, inputs) in needs.caches.items():
            before, _cache_marks[slot] = _cache_marks.get(slot), mark
            if before != mark and (before is not None or inputs & self._originals.keys()):
                cache = value_of(slot) if slot[0] == "module" else self._script.value_of(slot)
                if isinstance(cache, functions.CACHED_FUNCTION):
                    cache.cache_clear()
                    self._applied.pop((*slot[:2], f"{slot[2]}.{SINGLETON}"), None)

    def fill_singletons(self, needs: Needs) -> None:
        """Set what the program has changed in a cached object. Do this after `clear_outdated`."""
        for slot, setting in needs.settings.items():
            is_due = self._applied.get(slot) != setting and slot not in self._own
            if is_due and slot[2].endswith(SINGLETON):
                self._apply(slot, setting)
                self._applied[slot] = setting

    @contextlib.contextmanager
    def initializing(self) -> Iterator[None]:
        before = {slot: (value, survey(value).digest) for slot, value in self._values()}
        yield
        for slot, value in self._values():
            if value is not before[slot][0] or survey(value).digest != before[slot][1]:
                self._own.add(slot)

    def restore(self) -> None:
        """Leave the modules as they were found, for the next farm or the rest of the script."""
        for slot, value in reversed(self._originals.items()):
            with contextlib.suppress(AttributeError, TypeError):
                _set(slot, value)

    def _values(self) -> list[tuple[Slot, object]]:
        return [(slot, value_of(slot)) for slot in self._applied]

    def _agrees(self, value: object, setting: Setting) -> bool:
        if value is MISSING or setting.pickled is None:
            return setting.pickled is None and (value is MISSING or isinstance(value, ModuleType))
        found = survey(value)
        if agrees := digest_of(value, found) == setting.digest:
            self._script.generators += found.generators
        return agrees

    def _apply(self, slot: Slot, setting: Setting) -> None:
        _, module, name = slot
        try:
            importlib.import_module(module)
        except Exception:
            return  # Whoever needs the module will report its error.
        if self._agrees(own := value_of(slot), setting):
            return
        try:
            value = self._script.unpack(setting.pickled) if setting.pickled else MISSING
        except AttributeError:
            self._refuse_if_edited(module)
            raise
        if type(value) is Unsent:
            raise pickle.UnpicklingError(
                f"the program has changed {module}.{name}, which cannot be sent: {value.reason}\n"
                "Make that change in the farm's initializer, or pass the setting as an argument."
            )
        if value is own:
            self._refuse_if_edited(str(getattr(value, "__module__", module)))
        else:
            self._originals.setdefault(slot, own)
            _set(slot, value)

    def _refuse_if_edited(self, module: str) -> None:
        file = ownership.file_of(module)
        if file and os.stat(file).st_ctime > self._program_start:
            raise PilotError(
                f"{file} has been edited since the program imported it, so this task would run "
                "other code than those before it\nStart the program again, or undo the edit."
            )


def singleton_of(function: Any) -> object:
    """Return that object, if it has been made already."""
    code = getattr(function.__wrapped__, "__code__", None)
    is_bare = code and not (code.co_argcount or code.co_kwonlyargcount or code.co_flags & _STARRED)
    return function() if is_bare and function.cache_info().currsize else MISSING


def fields_of(value: Any) -> Any:
    return value if isinstance(value, dict) else getattr(value, "__dict__", {})


def value_of(slot: Slot) -> Any:
    owner, name = _owner(slot)
    if name == SINGLETON:
        return owner()
    if name in functions.DEFAULTS:
        return getattr(owner, name, MISSING)
    return getattr(owner, "__dict__", {}).get(name, MISSING)


def _set(slot: Slot, value: Any) -> None:
    owner, name = _owner(slot)
    if value is MISSING:
        delattr(owner, name)
    elif name == SINGLETON:
        own, new = (fields_of(one) for one in (owner(), value))
        if own is not new:
            own.clear()
            own.update(new)
    elif name == "registry" and functions.registry_of(owner):
        pickling.fill_registry(owner, dict(value))
    else:
        setattr(owner, name, value)


def _owner(slot: Slot) -> tuple[Any, str]:
    *path, name = slot[2].split(".")
    owner = sys.modules.get(slot[1])
    for step in path:
        owner = getattr(owner, step, None)
    return owner, name
