"""Turns a value into bytes that are the same for equal values, in every run.

A pickle will not do: the order of a set changes from run to run, and so does which equal objects
are the same object. A mistake here must only ever make equal things differ, which costs a
recomputation. Seeds and journals depend on these bytes, so they must never change.
"""

import copyreg
import enum
import functools
import hashlib
import sys
from collections.abc import Iterable
from types import MethodType
from typing import Any, NamedTuple, TypeVar

from pypilot._shipping import functions

# Bookkeeping that Python puts in a class, some of it only when the class is first used.
CLASS_NOISE = {
    *("__dict__", "__weakref__", "__slotnames__", "__annotations__", "__firstlineno__", "__doc__"),
    *("_abc_impl", "__dataclass_fields__", "__dataclass_params__", "_value2member_map_"),
    *("__annotate_func__", "__annotations_cache__"),
    # pydantic makes these from the fields and the decorators, and they hold addresses.
    *("__pydantic_core_schema__", "__pydantic_validator__", "__pydantic_serializer__"),
    *("__pydantic_parent_namespace__", "__pydantic_setattr_handlers__", "__pydantic_complete__"),
}


class Contents(NamedTuple):
    """Has the form of the bytes that it views."""

    view: memoryview


class Canonical:
    """A subclass says how containers, code and objects are taken apart."""

    def __init__(self) -> None:
        self._open: dict[int, int] = {}
        # Holding each object keeps its id from being used again.
        self._known: dict[int, tuple[bytes, object]] = {}
        self._links_back = 0
        self._lookalikes: dict[bytes, int] = {}

    @staticmethod
    def hash(data: bytes | memoryview) -> bytes:
        return hashlib.sha256(data).digest()[:16]

    def form(self, value: Any) -> bytes:
        kind = type(value)
        if kind is int:
            return b"i%x;" % value
        if kind is float:
            return b"f%s;" % value.hex().encode()
        if kind is str:
            return self._sized(b"s", value.encode(errors="surrogatepass"))
        if kind is bytes:
            return self._sized(b"b", value)
        if kind is Contents:
            return self._sized(b"b", value.view)
        if value is None or value is ... or kind in (bool, complex):
            return b"r%a;" % (value,)
        if issubclass(kind, enum.Enum):
            # A member and its class form a cycle, whose form would depend on a set's order.
            return b"e" + self.form(kind) + self.form(value._value_)
        if id(value) in self._known:
            return self._known[id(value)][0]
        if id(value) in self._open:
            self._links_back += 1
            return b"^%d;" % (len(self._open) - self._open[id(value)])
        self._open[id(value)] = len(self._open)
        links_before = self._links_back
        try:
            form = again = b"#" + self.hash(b"".join(self._parts(value)))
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
        raise NotImplementedError

    def _of_set(self, value: Any) -> list[bytes]:
        head = self.form((type(value), getattr(value, "__dict__", None)))
        return [b"<", head, *sorted(map(self.form, value))]

    def _sized(self, tag: bytes, data: bytes | memoryview) -> bytes:
        return b"%s%d:%s" % (tag, len(data), data if len(data) <= 32 else self.hash(data))


def of_array(array: Any) -> tuple[object, ...]:
    if array.dtype.hasobject:
        items = array.tolist()
    elif array.nbytes and array.flags.c_contiguous:
        items = Contents(array.reshape(-1).view("B").data)
    else:
        items = array.tobytes()
    return repr(array.dtype), array.shape, items


def of_wrapper(value: Any) -> tuple[object, ...] | None:
    """Take apart the built-in things that hold code or bytes, and that pickle refuses."""
    if isinstance(value, MethodType):
        return "method", value.__func__, value.__self__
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
    if type(value).__name__ == "Decorator" and type(value).__module__.startswith("pydantic."):
        kind = f"{type(value).__module__}.Decorator"
        return kind, value.cls_var_name, value.func, value.info  # without its class's address
    return None


def reduced(value: Any) -> str | tuple[Any, Any, Any, list[Any], Iterable[Any]]:
    """Return what pickle makes of an object: its name, or its maker, arguments, state and items."""
    reducer = copyreg.dispatch_table.get(type(value))
    found: Any = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(found, str):
        return found
    make, arguments, state, items, pairs = (*found, None, None, None)[:5]
    return make, arguments, state, list(items or ()), pairs or ()


def class_body(cls: type) -> dict[str, Any]:
    body = {name: value for name, value in vars(cls).items() if name not in CLASS_NOISE}
    if "__static_attributes__" in body:  # whose order is chance in Python 3.13.0
        body["__static_attributes__"] = tuple(sorted(body["__static_attributes__"]))
    if "__pydantic_fields__" in body:
        body.pop("__signature__", None)
    code = getattr(body.get("__hash__"), "__code__", None)
    if code and code.co_filename.startswith("<attrs generated"):  # which holds a string's hash
        body["__hash__"] = code.co_names
    return body


def public_data(wrapper: object) -> dict[str, object]:
    """Return the options of a library's decorator, without the state that it builds up."""
    array = getattr(sys.modules.get("numpy"), "ndarray", None)
    plain = *functions.ATOMS, tuple, list, dict, array
    return {k: v for k, v in vars(wrapper).items() if type(v) in plain and not k.startswith("_")}
