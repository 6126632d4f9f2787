"""What both packing and digests need to know about functions."""

import contextlib
import dis
import enum
import functools
import gc
import itertools
import logging
import random
import re
import sys
import types
from collections.abc import Iterator
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from pypilot._shipping.bytecode import nested

NUMBERS = frozenset({int, float, complex, bool, type(None)})
ATOMS = NUMBERS | {str, bytes}
DEFAULTS = ("__defaults__", "__kwdefaults__")
CACHED_FUNCTION = type(functools.cache(len))
_DISPATCHING_CODE = functools.singledispatch(len).__code__  # type: ignore[attr-defined]
_MOST_PARTS = 200
_MOST_CLASS_PARTS = 5000
_PLAIN_PARTS = ATOMS | {object, CodeType, types.GetSetDescriptorType, types.MemberDescriptorType}
# These hold nothing but references to other objects.
_TRANSPARENT = (
    *(property, staticmethod, classmethod),
    *(types.MappingProxyType, types.GenericAlias, types.UnionType),
)
# SciPy's distributions, for one, hold a global generator.
_GLOBAL_OBJECTS = ("random", "_inst"), ("numpy.random.mtrand", "_rand"), ("os", "environ")
_GLOBAL_ACCESS = {"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME"}


class Handle:
    """Stands for a value that no task can change."""

    _findings: Any = None
    """Its survey, once one has been made."""

    def _copy(self) -> object:
        """Return a new copy of the value, on MAIN."""
        raise NotImplementedError


def is_script(module: str | None) -> bool:
    """Say whether a module's code must travel, because a worker cannot import it."""
    if module == "__main__":
        return True
    by_value = cloudpickle.list_registry_pickle_by_value()
    return any(f"{module}.".startswith(f"{package}.") for package in by_value)


def is_importable(thing: Any) -> bool:
    module, qualified = getattr(thing, "__module__", None), getattr(thing, "__qualname__", None)
    if not (isinstance(module, str) and isinstance(qualified, str)) or is_script(module):
        return False
    found: Any = sys.modules.get(module)
    for name in qualified.split("."):
        found = getattr(found, name, None)
    return found is thing


def has_own_globals(function: FunctionType) -> bool:
    """Say whether `exec` has made a function in a namespace that must travel with it."""
    module = function.__globals__.get("__name__", "")
    if is_script(module):
        return False
    return getattr(sys.modules.get(module), "__dict__", None) is not function.__globals__


def registry_of(thing: Any) -> dict[type, Any] | None:
    """Return the implementations of a `singledispatch` function or method."""
    if type(thing) is functools.singledispatchmethod:
        thing = thing.dispatcher
    if type(thing) is FunctionType and thing.__code__ is _DISPATCHING_CODE:
        return dict(vars(thing)["registry"])
    return None


def random_module_of(method: Any) -> str | None:
    """Return the module whose global generator has this method, as after `from random import`."""
    for module in ("random", "numpy.random"):
        if getattr(sys.modules.get(module), getattr(method, "__name__", ""), None) is method:
            return module
    return None


def is_generator(kind: type) -> bool:
    """Say whether a class holds a stream of random numbers. NumPy's others are views of one."""
    bits = getattr(sys.modules.get("numpy.random"), "BitGenerator", random.Random)
    return issubclass(kind, bits | random.Random)


def global_object(thing: object) -> tuple[str, str] | None:
    """Return the module and name of an object of which each process has its own."""
    if type(thing).__name__ in ("Random", "RandomState", "_Environ"):
        for module, name in _GLOBAL_OBJECTS:
            if getattr(sys.modules.get(module), name, None) is thing:
                return module, name
    return None


@functools.lru_cache(maxsize=4096)
def global_names(code: CodeType) -> tuple[str, ...]:
    return tuple(dict.fromkeys(s.argval for s in _steps(code) if s.opname in _GLOBAL_ACCESS))


@functools.lru_cache(maxsize=4096)
def assigned_names(code: CodeType) -> frozenset[str]:
    return frozenset(step.argval for step in _steps(code) if step.opname == "STORE_GLOBAL")


@functools.lru_cache(maxsize=4096)
def all_names(code: CodeType) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for body in nested(code) for name in body.co_names))


def cell_values(function: FunctionType) -> dict[int, Any]:
    values = {}
    for position, cell in enumerate(function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # a variable that has no value yet
            values[position] = cell.cell_contents
    return values


def fixed_parts(root: Any) -> list[Any] | None:
    """List all that a value's pickle depends on, or return None if a task could change any of it.

    While a later list holds the very same objects, the value need not be pickled again.
    """
    found = [root]
    for value in found:  # which grows
        kind = type(value)
        if kind in ATOMS or kind is CodeType:
            continue
        if kind is ModuleType:
            if is_script(value.__name__) or value.__name__ not in sys.modules:
                return None  # since it travels with its contents
        elif kind is FunctionType and not is_importable(value):
            if value.__dict__ or (value.__closure__ and _assigns_nonlocal(value.__code__)):
                return None
            if has_own_globals(value):
                return None
            found += value.__code__, value.__qualname__, value.__doc__, value.__defaults__
            if value.__closure__ or value.__kwdefaults__:
                found += _flat(cell_values(value)) + _flat(value.__kwdefaults__ or {})
        elif kind is tuple:
            found += value[:_MOST_PARTS]
        elif kind is functools.partial:
            found += value.func, value.args, *_flat(value.keywords), vars(value) or None
        elif kind is BuiltinFunctionType:
            if type(value.__self__) is not ModuleType:
                return None
        elif kind is frozenset:
            found += itertools.islice(value, _MOST_PARTS)
        elif not (_is_immutable(kind) or (callable(value) and is_importable(value))):
            return None
        if len(found) > _MOST_PARTS:  # as for a function that calls itself
            return None
    return found


def class_parts(cls: type) -> list[Any] | None:
    """As `fixed_parts`, for a class's definition. It lists the contents of what can change."""
    found: list[Any] = [cls.__qualname__, cls.__bases__, *_flat(dict(vars(cls)))]
    opened = set()
    for value in found:  # which grows
        kind = type(value)
        if kind in _PLAIN_PARTS or issubclass(kind, type) or id(value) in opened:
            continue
        opened.add(id(value))
        if kind is FunctionType:
            found += value.__code__, value.__qualname__, value.__defaults__, value.__kwdefaults__
            found += value.__dict__, *_flat(cell_values(value))
            if has_own_globals(value):
                found += map(value.__globals__.get, global_names(value.__code__))
        elif kind in (dict, tuple, list, set, frozenset):
            found += len(value), *(_flat(value) if kind is dict else value)
        elif kind in _TRANSPARENT or kind.__module__ in ("dataclasses", "typing"):
            found += gc.get_referents(value)
        elif kind not in (BuiltinFunctionType, ModuleType) or not fixed_parts(value):
            return None
        if len(found) > _MOST_CLASS_PARTS:
            return None
    return found


def has_state(parts: list[Any] | None) -> bool:
    """Say from its `fixed_parts` whether a callable could keep anything between calls."""
    # A function can set attributes on another that it holds.
    return not parts or sum(type(p) is FunctionType and not is_importable(p) for p in parts) > 1


def is_constant(parts: list[Any] | None) -> bool:
    """Say from its `fixed_parts` whether a value stays the same for as long as it lives."""
    held = (part for part in parts or () if type(part) in (FunctionType, functools.partial))
    return bool(parts) and all(map(is_importable, held))


def name_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None)
    return str(name or type(function).__qualname__).rpartition("<locals>.")[2]


def _is_immutable(kind: type) -> bool:
    if issubclass(kind, FunctionType | type | Handle | range | PurePath | re.Pattern):
        return True
    if kind in (types.MethodDescriptorType, types.WrapperDescriptorType):  # such as str.upper
        return True
    if kind.__module__ == "numpy":
        return issubclass(kind, sys.modules["numpy"].number | sys.modules["numpy"].ufunc)
    is_member = issubclass(kind, enum.Enum) and is_importable(kind)
    return is_member or issubclass(kind, logging.Logger) or kind.__module__ == "datetime"


def _flat(pairs: dict[Any, Any]) -> list[Any]:
    return [*pairs, *pairs.values()]


@functools.lru_cache(maxsize=4096)
def _assigns_nonlocal(code: CodeType) -> bool:
    changes = ("STORE_DEREF", "DELETE_DEREF")
    return any(s.opname in changes and s.argval in code.co_freevars for s in _steps(code))


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    return (step for body in nested(code) for step in dis.get_instructions(body))
