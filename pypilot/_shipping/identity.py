"""Fingerprints by which a journal knows a call again in a later run.

A pickle will not do: the order of a set changes from run to run, and so does which equal objects
are the same object. A mistake here must only ever make equal things differ, which costs a
recomputation; unequal things with one fingerprint would be a wrong result. Journals hold these
fingerprints, so one that is the same in every run must never be changed.
"""

import copyreg
import enum
import functools
import hashlib
import pickletools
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
from typing import Any, NamedTuple, TypeVar

import cloudpickle

from pypilot._shipping import functions

# Bookkeeping that Python puts in a class, some of it only when the class is first used.
_CLASS_NOISE = {
    *("__dict__", "__weakref__", "__slotnames__", "__annotations__", "__firstlineno__", "__doc__"),
    *("_abc_impl", "__dataclass_fields__", "__dataclass_params__", "_value2member_map_"),
    *("__annotate_func__", "__annotations_cache__"),
    # pydantic makes these from the fields and the decorators, and they hold addresses.
    *("__pydantic_core_schema__", "__pydantic_validator__", "__pydantic_serializer__"),
    *("__pydantic_parent_namespace__", "__pydantic_setattr_handlers__", "__pydantic_complete__"),
}
# NumPy draws a seed of 128 bits when it is given none.
_LONGEST_SEED_BITS = 100
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_handles = weakref.WeakKeyDictionary[functions.Handle, tuple[bytes, dict[str, object], str]]()

Stamps = dict[str, tuple[str, dict[str, object]]]
"""By name, a global's stamp and the further globals that its code reads."""


class Fingerprint(NamedTuple):
    digest: bytes
    stamp: str
    """Sums up the data that its code reads from globals.

    Those are kept out of the digest, since many (a start time, a scratch folder) differ in every
    run. The stamp lets a later run say which of them have changed.
    """
    doubt: str
    """What it holds that may give it another digest in the next run."""


def digest(data: bytes | memoryview) -> bytes:
    return hashlib.sha256(data).digest()[:16]


def of_values(*values: object) -> bytes:
    return _Canonical().digest(values, values)


def of_call(values: tuple[object, ...], stamps: Stamps) -> Fingerprint:
    """As `of_values`. `stamps` keeps what the next call need not work out again."""
    canonical = _Canonical()
    return canonical.fingerprint(canonical.digest(values, values), stamps)


def of_function(function: Any) -> Fingerprint:
    canonical = _Canonical()
    call = type(function).__call__
    whole = function, call if isinstance(call, FunctionType) else None
    return canonical.fingerprint(canonical.digest(whole, function), {})


def joined(*stamps: str) -> str:
    return " ".join(sorted({word for stamp in stamps for word in stamp.split()}))


def changed_globals(old_stamp: str, new_stamp: str) -> list[str]:
    """A name that only the new stamp has tells nothing: the release stamped fewer globals."""
    changed = set(old_stamp.split()) - set(new_stamp.split())
    return sorted({word.partition("=")[0] for word in changed})


class _Contents(NamedTuple):
    """Has the form of the bytes that it views."""

    view: memoryview


class _Canonical:
    def __init__(self) -> None:
        self.globals: dict[str, object] = {}
        self.doubt = ""
        self._open: dict[int, int] = {}
        # Holding each object keeps its id from being used again.
        self._known: dict[int, tuple[bytes, object]] = {}
        self._links_back = 0
        self._lookalikes: dict[bytes, int] = {}

    def digest(self, value: object, if_too_deep: object) -> bytes:
        try:
            return digest(self.form(value))
        except RecursionError:
            return digest(self._pickled(if_too_deep, "a very deeply nested value"))

    def fingerprint(self, found: bytes, stamps: Stamps) -> Fingerprint:
        words, waiting = {}, self.globals
        while waiting:
            name, value = waiting.popitem()
            if name not in stamps:
                stamps[name] = _stamp(value)
            words[name] = f"{name}={stamps[name][0]}"
            waiting |= {key: more for key, more in stamps[name][1].items() if key not in words}
        return Fingerprint(found, " ".join(sorted(words.values())), self.doubt)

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
        if kind is _Contents:
            return _sized(b"b", value.view)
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
            if earlier := self._lookalikes.get(form, 0):
                again = b"@%d%s" % (earlier, form)
            self._lookalikes[form] = earlier + 1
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
            return [b"A", form((repr(value.dtype), value.shape, _items(value)))]
        if isinstance(value, functions.Handle):
            return [b"H", self._of_handle(value)]
        return [b"O", form(self._described(value))]

    def _of_handle(self, handle: functions.Handle) -> bytes:
        if handle not in _handles:
            inner, value = _Canonical(), handle._copy()
            _handles[handle] = inner.digest(value, value), inner.globals, inner.doubt
        found, read, doubt = _handles[handle]
        self.globals |= read
        self.doubt = self.doubt or doubt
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
                self.globals[name] = value if type(value) is MethodType else _public_data(value)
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
        reducer = copyreg.dispatch_table.get(type(value))
        try:
            reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:
            try:
                return "pickle", self._pickled(value, f"a {type(value).__name__}")
            except Exception:
                # It cannot travel either, so it is a part of code that workers import.
                return "opaque", type(value)
        if isinstance(reduced, str):
            return "named", getattr(value, "__module__", None), reduced
        make, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
        kind = f"{type(value).__module__}.{type(value).__name__}"
        if kind == "pydantic._internal._decorators.Decorator":
            return kind, value.cls_var_name, value.func, value.info  # without its class's address
        if kind == "numpy.random.bit_generator.SeedSequence" and _is_drawn(value.entropy):
            self.doubt = "a random generator that seems to have no seed"
        entries = (list if isinstance(value, OrderedDict) else self._sorted_pairs)(pairs or ())
        # The code of a library's constructor says nothing about the value.
        if isinstance(make, FunctionType) and functions.is_importable(make):
            make = make.__module__, make.__qualname__
        return make, arguments, state, list(items or ()), entries

    def _pickled(self, value: object, what: str) -> bytes:
        data: bytes = cloudpickle.dumps(value)
        for step, argument, _ in pickletools.genops(data):
            is_class = argument in ("_make_skeleton_class", "_make_skeleton_enum")
            if is_class or step.name in ("EMPTY_SET", "FROZENSET"):
                self.doubt = f"{what} with a set or one of the script's classes in it"
        return data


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


def _public_data(wrapper: object) -> dict[str, object]:
    plain = (
        *functions.ATOMS,
        tuple,
        list,
        dict,
        getattr(sys.modules.get("numpy"), "ndarray", None),
    )
    return {k: v for k, v in vars(wrapper).items() if type(v) in plain and not k.startswith("_")}


def _is_drawn(seed: object) -> bool:
    return isinstance(seed, int) and seed.bit_length() > _LONGEST_SEED_BITS


def _items(array: Any) -> object:
    if array.dtype.hasobject:
        return array.tolist()
    if array.nbytes and array.flags.c_contiguous:
        return _Contents(array.reshape(-1).view("B").data)
    return array.tobytes()


def _code(code: CodeType) -> object:
    """Leave out the file and the line numbers, so that code may move."""
    shape = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    names = code.co_name, code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    return shape, names, code.co_code, code.co_consts, code.co_exceptiontable


def _class(cls: type) -> object:
    if functions.is_importable(cls) or cls.__module__ == "builtins":
        return cls.__module__, cls.__qualname__
    body = {name: value for name, value in vars(cls).items() if name not in _CLASS_NOISE}
    if "__static_attributes__" in body:  # whose order is chance in Python 3.13.0
        body["__static_attributes__"] = tuple(sorted(body["__static_attributes__"]))
    if "__pydantic_fields__" in body:
        body.pop("__signature__", None)
    code = getattr(body.get("__hash__"), "__code__", None)
    if code and code.co_filename.startswith("<attrs generated"):  # which holds a string's hash
        body["__hash__"] = code.co_names
    return cls.__qualname__, cls.__bases__, body


def _stamp(value: object) -> tuple[str, dict[str, object]]:
    canonical = _Canonical()
    try:
        return canonical.digest((value,), (value,))[:4].hex(), canonical.globals
    except Exception:  # It cannot travel either, and the task may never need it.
        return "unknown", {}


def _sized(tag: bytes, data: bytes | memoryview) -> bytes:
    return b"%s%d:%s" % (tag, len(data), data if len(data) <= 32 else digest(data))
