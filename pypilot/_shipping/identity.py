"""The digest of a call from which its random numbers are made.

It must never change, or a seed would give other numbers. Journals of version 1 know their tasks by
it too, with a stamp of the globals that it leaves out.
"""

import functools
import sys
import sysconfig
import weakref
from collections import OrderedDict
from collections.abc import Iterable
from concurrent.futures import Future
from operator import itemgetter
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
)
from typing import Any, NamedTuple

import cloudpickle

from pypilot._shipping import canonical, functions
from pypilot._shipping.canonical import Canonical

_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_handles = weakref.WeakKeyDictionary[functions.Handle, tuple[bytes, dict[str, object]]]()

Stamps = dict[str, tuple[str, dict[str, object]]]
"""By name, a global's stamp and the further globals that its code reads."""


class Fingerprint(NamedTuple):
    digest: bytes
    stamp: str
    """Sums up the data that its code reads from globals."""


def of_values(*values: object) -> bytes:
    return _Digest().digest(values, values)


def of_call(values: tuple[object, ...], stamps: Stamps) -> Fingerprint:
    """As `of_values`. `stamps` keeps what the next call need not work out again."""
    maker = _Digest()
    return maker.fingerprint(maker.digest(values, values), stamps)


def of_function(function: Any) -> Fingerprint:
    maker = _Digest()
    call = type(function).__call__
    whole = function, call if isinstance(call, FunctionType) else None
    return maker.fingerprint(maker.digest(whole, function), {})


def joined(*stamps: str) -> str:
    return " ".join(sorted({word for stamp in stamps for word in stamp.split()}))


class _Digest(Canonical):
    def __init__(self) -> None:
        super().__init__()
        self.globals: dict[str, object] = {}

    def digest(self, value: object, if_too_deep: object) -> bytes:
        try:
            return self.hash(self.form(value))
        except RecursionError:
            return self.hash(cloudpickle.dumps(if_too_deep))

    def fingerprint(self, found: bytes, stamps: Stamps) -> Fingerprint:
        words, waiting = {}, self.globals
        while waiting:
            name, value = waiting.popitem()
            if name not in stamps:
                stamps[name] = _stamp(value)
            words[name] = f"{name}={stamps[name][0]}"
            waiting |= {key: more for key, more in stamps[name][1].items() if key not in words}
        return Fingerprint(found, " ".join(sorted(words.values())))

    def _parts(self, value: Any) -> list[bytes]:
        kind, form = type(value), self.form
        if kind in (tuple, list):
            return [b"(" if kind is tuple else b"[", *map(form, value)]
        if kind in (dict, MappingProxyType):
            return [b"{", *self._sorted_pairs(value.items())]
        if isinstance(value, set | frozenset):
            return self._of_set(value)
        numpy = sys.modules.get("numpy")
        if numpy and kind is numpy.ndarray:
            return [b"A", form(canonical.of_array(value))]
        if isinstance(value, functions.Handle):
            return [b"H", self._of_handle(value)]
        return [b"O", form(self._described(value))]

    def _of_handle(self, handle: functions.Handle) -> bytes:
        if handle not in _handles:
            inner, value = _Digest(), handle._copy()
            _handles[handle] = inner.digest(value, value), inner.globals
        found, read = _handles[handle]
        self.globals |= read
        return found

    def _sorted_pairs(self, items: Iterable[tuple[Any, Any]]) -> list[bytes]:
        # Sorted before the values are visited, since lookalikes are numbered as they are met.
        keyed = sorted([(self.form(key), value) for key, value in items], key=itemgetter(0))
        return [key + self.form(value) for key, value in keyed]

    def _described(self, value: Any) -> object:
        registry = functions.registry_of(value)
        if registry and functions.is_script(getattr(registry[object], "__module__", None)):
            return "dispatcher", registry
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, CodeType):
            return _code(value)
        if isinstance(value, type):
            return _class(value)
        if isinstance(value, ModuleType):
            return "module", value.__name__
        if parts := canonical.of_wrapper(value):
            return parts
        is_numpys_own = value is getattr(sys.modules.get("numpy.random.mtrand"), "_rand", None)
        if is_numpys_own and value._bit_generator.seed_seq:  # which `np.random.seed` removes
            return "the global generator"  # as SciPy's distributions hold it
        if isinstance(value, Future):  # in a random stream, which is fixed before the result is
            return "future", getattr(value, "call", None)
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
            elif not script:
                if _is_setting(name, namespace):
                    self.globals[f"{namespace['__name__']}.{name}"] = _as_read(value)
            elif functions.is_script(type(value).__module__):
                helpers[name], self.globals[name] = type(value), value
            elif wrapped := _wrapped(value, namespace):
                helpers[name] = wrapped
                self.globals[name] = (
                    value if type(value) is MethodType else canonical.public_data(value)
                )
            elif callable(value) and hasattr(value, "__name__"):
                helpers[name] = getattr(value, "__module__", None), value.__name__
                self.globals[name] = _as_read(value)
            else:
                self.globals[name] = value
        return (
            (namespace.get("__name__"), function.__code__, functions.cell_values(function)),
            (function.__defaults__, function.__kwdefaults__, function.__dict__, helpers),
        )

    def _reduced(self, value: Any) -> object:
        try:
            reduced = canonical.reduced(value)
        except Exception:
            try:
                return "pickle", cloudpickle.dumps(value)
            except Exception:
                # It cannot travel either, so it is a part of code that workers import.
                return "opaque", type(value)
        if isinstance(reduced, str):
            return "named", getattr(value, "__module__", None), reduced
        make, arguments, state, items, pairs = reduced
        if type(value) is functools.partial:  # which has a __dict__ once one has been asked for
            state = *state[:3], state[3] or None
        entries = (list if isinstance(value, OrderedDict) else self._sorted_pairs)(pairs)
        # The code of a library's constructor says nothing about the value.
        if isinstance(make, FunctionType) and functions.is_importable(make):
            make = make.__module__, make.__qualname__
        return make, arguments, state, items, entries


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


def _is_setting(name: str, namespace: dict[str, Any]) -> bool:
    """Say whether a module is the user's own, and none of its functions assigns this global."""
    file = namespace.get("__file__")
    if not file or file.startswith(_INSTALLED) or "-packages" in file:
        return False
    own = [value for value in list(namespace.values()) if type(value) is FunctionType]
    return not any(name in functions.assigned_names(function.__code__) for function in own)


def _as_read(value: Any) -> object:
    """Leave out of a global's stamp the state of a library, which may differ in every run."""
    if isinstance(value, MethodType | BuiltinMethodType) and functions.random_module_of(value):
        return functions.random_module_of(value), value.__name__
    if isinstance(value, FunctionType) and functions.is_importable(value):
        return value.__module__, value.__code__
    return value


def _code(code: CodeType) -> object:
    """Leave out the file and the line numbers, so that code may move."""
    shape = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    names = code.co_name, code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    return shape, names, code.co_code, code.co_consts, code.co_exceptiontable


def _class(cls: type) -> object:
    if functions.is_importable(cls) or cls.__module__ == "builtins":
        return cls.__module__, cls.__qualname__
    return cls.__qualname__, cls.__bases__, canonical.class_body(cls)


def _stamp(value: object) -> tuple[str, dict[str, object]]:
    maker = _Digest()
    try:
        return maker.digest((value,), (value,))[:4].hex(), maker.globals
    except Exception:  # It cannot travel either, and the task may never need it.
        return "unknown", {}
