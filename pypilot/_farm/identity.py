"""Fingerprints by which a journal knows a call again in a later run.

A pickle will not do: the order of a set changes from run to run, and so does which equal objects
are the same object. A mistake here must only ever make equal things differ, which costs a
recomputation; unequal things with one fingerprint would be a wrong result.
"""

import copyreg
import enum
import functools
import sys
from collections import Counter, OrderedDict
from collections.abc import Iterable
from operator import itemgetter
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, TypeVar

import cloudpickle

from pypilot._farm import functions
from pypilot._farm.functions import digest

# Bookkeeping that Python puts in a class, some of it only when the class is first used.
_CLASS_NOISE = {
    *("__dict__", "__weakref__", "__slotnames__", "__annotations__", "__firstlineno__", "__doc__"),
    *("_abc_impl", "__dataclass_fields__", "__dataclass_params__", "_value2member_map_"),
    *("__annotate_func__", "__annotations_cache__"),
}


def of_values(*values: object) -> bytes:
    try:
        return digest(_Canonical().form(values))
    except RecursionError:
        return digest(cloudpickle.dumps(values))


def of_function(function: Any) -> tuple[bytes, str]:
    """Return a function's fingerprint, and a stamp of the data that it reads from globals.

    Those globals are kept out of the fingerprint, since many (a start time, a scratch folder)
    differ in every run. The stamp lets a later run say which of them have changed.
    """
    canonical = _Canonical()
    call = type(function).__call__
    try:
        form = canonical.form((function, call if isinstance(call, FunctionType) else None))
    except RecursionError:
        form = cloudpickle.dumps(function)
    stamps = (f"{name}={_stamp(value)}" for name, value in sorted(canonical.globals.items()))
    return digest(form), " ".join(stamps)


def changed_globals(old_stamp: str, new_stamp: str) -> list[str]:
    changed = set(old_stamp.split()) ^ set(new_stamp.split())
    return sorted({entry.partition("=")[0] for entry in changed})


class _Canonical:
    def __init__(self) -> None:
        self.globals: dict[str, object] = {}
        self._open: dict[int, int] = {}
        # Holding each object keeps its id from being used again.
        self._known: dict[int, tuple[bytes, object]] = {}
        self._links_back = 0
        self._lookalikes: Counter[bytes] = Counter()

    def form(self, value: Any) -> bytes:
        kind = type(value)
        if kind is int:
            return b"i%x;" % value
        if kind is float:
            return b"f%s;" % value.hex().encode()
        if kind is str:
            return _sized(b"s", value.encode(errors="surrogatepass"))
        if kind is bytes:
            return _sized(b"b", value)
        if value is None or value is ... or kind in (bool, complex):
            return b"r%a;" % (value,)
        if issubclass(kind, enum.Enum):
            # Its class holds it, and in a set it is chance which member would begin that cycle.
            return b"e" + self.form(kind) + self.form(value._value_)
        if id(value) in self._known:
            return self._known[id(value)][0]
        if id(value) in self._open:
            self._links_back += 1
            return b"^%d;" % (len(self._open) - self._open[id(value)])
        self._open[id(value)] = len(self._open)
        links_before = self._links_back
        try:
            form = again = b"#" + digest(b"".join(self._parts(value)))
        finally:
            del self._open[id(value)]
        if self._links_back > links_before:
            # A link back means something only where it was met: two trees' leaves look alike.
            if earlier := self._lookalikes[form]:
                again = b"@%d%s" % (earlier, form)
            self._lookalikes[form] += 1
        self._known[id(value)] = again, value
        return form

    def _parts(self, value: Any) -> list[bytes]:
        kind, form = type(value), self.form
        if kind in (tuple, list):
            return [b"(" if kind is tuple else b"[", *map(form, value)]
        if kind in (dict, MappingProxyType):
            return [b"{", *self._sorted_pairs(value.items())]
        if isinstance(value, set | frozenset):
            return [b"<", form((kind, getattr(value, "__dict__", None))), *sorted(map(form, value))]
        numpy = sys.modules.get("numpy")
        if numpy and kind is numpy.ndarray:
            items = value.tolist() if value.dtype.hasobject else value.tobytes()
            return [b"A", form((repr(value.dtype), value.shape, items))]
        return [b"O", form(self._described(value))]

    def _sorted_pairs(self, items: Iterable[tuple[Any, Any]]) -> list[bytes]:
        # Sorted before the values are visited, since lookalikes are numbered as they are met.
        keyed = sorted([(self.form(key), value) for key, value in items], key=itemgetter(0))
        return [key + self.form(value) for key, value in keyed]

    def _described(self, value: Any) -> object:
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, CodeType):
            return _code(value)
        if isinstance(value, type):
            return _class(value)
        if isinstance(value, MethodType):
            return "method", value.__func__, value.__self__
        if isinstance(value, ModuleType):
            return "module", value.__name__
        if isinstance(value, property):
            return "property", value.fget, value.fset
        if isinstance(value, functools.cached_property):
            return "cached property", value.func
        if isinstance(value, staticmethod | classmethod | functions.CACHED_FUNCTION):
            return type(value), value.__wrapped__
        if isinstance(value, TypeVar):
            return "type variable", value.__name__
        if isinstance(value, memoryview):
            return "view", value.format, value.shape, value.tobytes()
        return self._reduced(value)

    def _function(self, function: FunctionType) -> object:
        namespace = function.__globals__
        # Code made by exec, as a symbolic package makes it, is told apart only by its globals.
        home = getattr(sys.modules.get(namespace.get("__name__", "")), "__dict__", None)
        script = functions.is_script(namespace.get("__name__"))
        helpers = {}
        for name in functions.global_names(function.__code__):
            if name not in namespace:
                continue
            value = namespace[name]
            if _is_helper(value, namespace) or not (script or home is namespace):
                helpers[name] = value
            elif script and functions.is_script(type(value).__module__):
                helpers[name], self.globals[name] = type(value), value
            elif script and (wrapped := _wrapped(value, namespace)):
                helpers[name] = wrapped
            elif script and callable(value) and hasattr(value, "__name__"):
                helpers[name] = getattr(value, "__module__", None), value.__name__
            elif script and not isinstance(value, ModuleType):
                self.globals[name] = value
        return (
            (namespace.get("__name__"), function.__code__, functions.cell_values(function)),
            (function.__defaults__, function.__kwdefaults__, function.__dict__, helpers),
        )

    def _reduced(self, value: Any) -> object:
        reducer = copyreg.dispatch_table.get(type(value))
        try:
            reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:
            try:
                return "pickle", cloudpickle.dumps(value)
            except Exception:
                # It cannot travel either, so it is a part of code that workers import.
                return "opaque", type(value)
        if isinstance(reduced, str):
            return "named", getattr(value, "__module__", None), reduced
        make, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
        entries = (list if isinstance(value, OrderedDict) else self._sorted_pairs)(pairs or ())
        # The code of a library's constructor says nothing about the value.
        if isinstance(make, FunctionType) and functions.is_importable(make):
            make = make.__module__, make.__qualname__
        return make, arguments, state, list(items or ()), entries


def _is_helper(value: Any, namespace: dict[str, Any]) -> bool:
    """Say whether a global is a function or a class from the file that uses it."""
    if isinstance(value, functools.partial):
        return True
    if isinstance(value, FunctionType | type | functions.CACHED_FUNCTION):
        return value.__module__ == namespace.get("__name__")
    return False


def _wrapped(value: object, namespace: dict[str, Any]) -> list[FunctionType]:
    """Return the file's functions behind a decorator's object, such as a compiled function."""
    parts = getattr(value, "__dict__", {}).values() if callable(value) else ()
    return [part for part in parts if type(part) is FunctionType and part.__globals__ is namespace]


def _code(code: CodeType) -> object:
    """Leave out the file and the line numbers, so that code may move."""
    shape = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    names = code.co_name, code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    return shape, names, code.co_code, code.co_consts, code.co_exceptiontable


def _class(cls: type) -> object:
    if functions.is_importable(cls) or cls.__module__ == "builtins":
        return cls.__module__, cls.__qualname__
    body = {name: value for name, value in vars(cls).items() if name not in _CLASS_NOISE}
    return cls.__qualname__, cls.__bases__, body


def _stamp(value: object) -> str:
    return of_values(value)[:4].hex()


def _sized(tag: bytes, data: bytes) -> bytes:
    return b"%s%d:%s" % (tag, len(data), data if len(data) <= 32 else digest(data))
