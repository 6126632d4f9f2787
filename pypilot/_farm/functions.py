"""What both packing and fingerprinting need to know about functions."""

import contextlib
import dis
import functools
import gc
import hashlib
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any, cast

import cloudpickle

ATOMS = frozenset({int, float, complex, bool, str, bytes, type(None)})
CACHED_FUNCTION = type(functools.cache(len))
_LONGEST_SNAPSHOT = 200
_LONGEST_OUTLINE = 500
_WIDEST_OUTLINE = 100
_SAMPLED_ITEMS = 1000
_GLOBAL_ACCESS = {"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME"}


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


def is_script(module: str | None) -> bool:
    """Say whether a module's code must travel, because a worker cannot import it."""
    if module == "__main__":
        return True
    by_value = cloudpickle.list_registry_pickle_by_value()
    return any(f"{module}.".startswith(f"{package}.") for package in by_value)


def is_importable(thing: Any) -> bool:
    module = getattr(thing, "__module__", None)
    if module is None or is_script(module):
        return False
    found: Any = sys.modules.get(module)
    for name in thing.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is thing


@functools.lru_cache(maxsize=4096)
def global_names(code: CodeType) -> tuple[str, ...]:
    return tuple(
        dict.fromkeys(
            step.argval
            for body in _nested(code)
            for step in dis.get_instructions(body)
            if step.opname in _GLOBAL_ACCESS
        )
    )


@functools.lru_cache(maxsize=4096)
def all_names(code: CodeType) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for body in _nested(code) for name in body.co_names))


def cell_values(function: FunctionType) -> dict[int, Any]:
    values = {}
    for position, cell in enumerate(function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # a variable that has no value yet
            values[position] = cell.cell_contents
    return values


def snapshot(function: Any) -> list[Any] | None:
    """List all that a function's pickles depend on, or return None if any of it is mutable.

    While a later list holds the very same objects, the function need not be pickled again.
    """
    found = [function]
    for value in found:  # which grows
        kind = type(value)
        if kind in ATOMS or kind in (ModuleType, CodeType):
            continue
        if kind is BuiltinFunctionType and type(value.__self__) is ModuleType:
            continue
        if kind is FunctionType and is_importable(value):
            continue
        if kind is not FunctionType or value.__dict__ or value.__kwdefaults__:
            return None
        if len(found) > _LONGEST_SNAPSHOT:  # as for a function that calls itself
            return None
        found += value.__code__, value.__qualname__, *(value.__defaults__ or ())
        if value.__closure__:
            found += cell_values(value).values()
        # `abs` stands in for a name that is a builtin's, or not yet defined.
        found += [value.__globals__.get(name, abs) for name in global_names(value.__code__)]
    return found


class Outline:
    """A quick look at an object too large to pickle often. It sees most changes, but not all."""

    def __init__(self, root: Any) -> None:
        # Holding the parts keeps their ids from being used again.
        parts = self._parts = [root]
        samples = []
        array = getattr(sys.modules.get("numpy"), "ndarray", ())
        for value in parts:  # which grows
            if type(value) in ATOMS:
                continue
            if isinstance(value, array):
                flat = value.view(array).flat
                samples.append((value.shape, flat[:: value.size // _SAMPLED_ITEMS + 1].tobytes()))
            elif len(parts) < _LONGEST_OUTLINE and (value is root or not isinstance(value, type)):
                parts += islice(_contents(value), _WIDEST_OUTLINE)
            if isinstance(value, list | dict | set):
                samples.append(((len(value),), b""))
        self.marks = list(map(id, parts)), samples


def _contents(value: Any) -> Iterable[Any]:
    if isinstance(value, FunctionType):
        return [*cell_values(value).values(), value.__defaults__]
    if isinstance(value, type):
        return vars(value).values()
    if isinstance(value, ModuleType | CodeType):
        return ()
    if isinstance(value, dict):
        return dict.values(value)
    if type(value) in (list, tuple, set, frozenset):
        return cast(Iterable[Any], value)
    return gc.get_referents(value)


def name_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None)
    return str(name or type(function).__qualname__).rpartition("<locals>.")[2]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
