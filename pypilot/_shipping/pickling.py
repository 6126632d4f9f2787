"""What the picklers at both ends share, and the functions that their pickles call.

Journals hold pickles of results, which may name the functions here. So those must keep their names.
"""

import copyreg
import functools
import importlib
import marshal
import pickle
import sys
import threading
import types
import typing
from collections.abc import Callable
from typing import Any

import cloudpickle

from pypilot._shipping import functions, large, sources
from pypilot._shipping.buffers import LARGE_BYTES
from pypilot._shipping.packed import Token

# Results in journals of version 1 know this module by this name.
sys.modules["pypilot._farm.pickling"] = sys.modules[__name__]

receiver = threading.local()
"""`receiver.side` is the `Packer` or the `Script` for which this thread unpickles."""

_LARGE_MEMO_BYTES = 2048
_TYPE_ALIAS = getattr(typing, "TypeAliasType", None)
_registered = copyreg.dispatch_table
_code = functools.lru_cache(maxsize=4096)(marshal.loads)


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Makes one pickle after another, which is much faster than a new pickler for each."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []
        file = types.SimpleNamespace(write=self._pieces.append)
        super().__init__(file, 5, self._keeps_in_pickle)
        self._by_name: dict[int, Any] = {}
        self._ordinary: set[type] = set()
        self._apart: list[memoryview] = []
        self._least_apart = sys.maxsize
        self._dump = functools.partial(pickle.Pickler.dump, self)

    def reducer_override(self, thing: Any) -> Any:
        if type(thing) in self._ordinary:
            # This spares pickle a search of cloudpickle's table, which is slow.
            return NotImplemented if type(thing) in _registered else thing.__reduce_ex__(5)
        # Each array names a class and a function, and asking again whether they can be imported
        # would take longer than all the rest.
        if id(thing) not in self._by_name:
            if (reduced := self._reduce(thing)) is not NotImplemented:
                return reduced
            if not isinstance(thing, type | types.FunctionType):
                if _is_data_of_the_program(thing):
                    self._ordinary.add(type(thing))
                return NotImplemented
            self._by_name[id(thing)] = thing
        self._note_name(thing)
        return NotImplemented

    def _keeps_in_pickle(self, buffer: pickle.PickleBuffer) -> bool:
        if is_large := buffer.raw().nbytes >= self._least_apart:
            self._apart.append(buffer.raw())
        return not is_large

    def _note_name(self, thing: Any) -> None:
        """Hear of a class or a function that goes by its name."""

    def _reduce(self, thing: Any) -> Any:
        kind = type(thing)
        if kind is object and (place := sources.home_of_sentinel(thing)):
            return find, place
        if kind is functions.CACHED_FUNCTION and not functions.is_importable(thing):
            return make_cached, (thing.__wrapped__, thing.cache_parameters())
        if kind is functools.cached_property:  # which holds a lock in Python 3.11
            return kind, (thing.func,), {"attrname": thing.attrname}
        if kind is typing.ForwardRef:  # which holds code, and may hold a whole namespace
            return kind, (thing.__forward_arg__,)
        if kind is _TYPE_ALIAS and functions.is_script(thing.__module__):
            # Its value is given last, since it may hold the alias itself.
            scope: dict[str, Any] = {}
            arguments = scope, thing.__name__, [p.__name__ for p in thing.__type_params__]
            return make_alias, arguments, (scope, _alias_value(thing)), None, None, fill_alias
        if registry := functions.registry_of(thing):
            is_method = kind is functools.singledispatchmethod
            if is_method or not functions.is_importable(thing):
                make = kind if is_method else functools.singledispatch
                return make, (registry.pop(object),), registry, None, None, fill_registry
        if kind is types.FunctionType and not functions.is_importable(thing):
            try:
                thing.__annotations__  # noqa: B018 - as cloudpickle is about to
            except Exception:
                thing.__annotations__ = annotations_of(thing)
        return super().reducer_override(thing)

    def dumps(self, value: object) -> bytes:
        pieces = self._pieces
        data = b""
        try:
            self._dump(value)
            data = b"".join(pieces)
        finally:
            pieces.clear()
            # Clearing takes as long as the memo was ever large.
            if 0 < len(data) < _LARGE_MEMO_BYTES:
                self.clear_memo()
            else:
                self.memo: dict[int, Any] = {}
        return data

    def dumps_apart(self, value: object, least_apart: int) -> tuple[bytes, list[memoryview]]:
        """Return a pickle, and views of the value's buffers that have at least so many bytes."""
        apart = self._apart = []
        try:
            self._least_apart = least_apart
            return self.dumps(value), apart
        finally:
            self._apart, self._least_apart = [], sys.maxsize

    def snapshot(self, value: object) -> large.Pickle:
        return large.snapshot(*self.dumps_apart(value, LARGE_BYTES))


def _is_data_of_the_program(thing: object) -> bool:
    """Say whether `_reduce` treats all objects of this one's class alike."""
    if callable(thing) or isinstance(thing, types.ModuleType):
        return False
    kind = type(thing)
    return kind.__module__ == "__main__" or hasattr(kind, "__dataclass_fields__")


def loads(side: object, data: Any, buffers: Any = ()) -> Any:
    """Unpickle for one side, on any thread."""
    before, receiver.side = getattr(receiver, "side", None), side
    try:
        return pickle.loads(data, buffers=buffers)
    finally:
        receiver.side = before


def annotations_of(thing: Any) -> dict[str, Any]:
    """From Python 3.14 on they are worked out on demand, and may name what does not exist."""
    try:
        return dict(thing.__annotations__)
    except Exception:
        lazy = importlib.import_module("annotationlib")
        return dict(lazy.get_annotations(thing, format=lazy.Format.STRING))


def lookup(token: Token) -> Any:
    if side := getattr(receiver, "side", None):
        return side.resolve(token)
    return find(token[0], token[1])


def find(module: str, qualified_name: str) -> Any:
    return functools.reduce(getattr, qualified_name.split("."), importlib.import_module(module))


def call(module: str, name: str) -> Any:
    return find(module, name)()


def define(token: Token, make: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return receiver.side.define(token, make, arguments)


def make_function(code: bytes, home: object, cells: tuple[Any, ...]) -> types.FunctionType:
    """Make a function whose globals are a module's, or one of the script's namespaces.

    Its cells are filled later, since they may hold the function itself.
    """
    if isinstance(home, str):
        namespace = vars(sys.modules.get(home) or importlib.import_module(home))
    else:
        namespace = receiver.side.namespace(home)
    return types.FunctionType(_code(code), namespace, closure=cells)


def fill_function(function: Any, state: tuple[dict[str, Any], dict[int, Any]]) -> None:
    attributes, cells = state
    for name, value in attributes.items():
        setattr(function, name, value)
    for position, value in cells.items():
        function.__closure__[position].cell_contents = value


def fill_class(cls: type, state: tuple[Callable[[type, Any], None], Any]) -> None:
    """Set a class's attributes, and remove those that MAIN has deleted since it was last sent."""
    fill, body = state
    for name in receiver.side.redefine(cls, set(body[0])) & vars(cls).keys():
        delattr(cls, name)
    fill(cls, body)


def fill_generator(generator: Any, state: object) -> None:
    generator.__setstate__(state)
    if (generators := getattr(getattr(receiver, "side", None), "generators", None)) is not None:
        generators.append(generator)


def make_cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def fill_registry(dispatcher: Any, registry: dict[type, Any]) -> None:
    for cls, implementation in registry.items():
        dispatcher.register(cls, implementation)


def make_alias(scope: dict[str, Any], name: str, parameters: list[str]) -> Any:
    """Only the `type` statement makes an alias whose value can be given later."""
    scope["__name__"] = "__main__"
    brackets = f"[{', '.join(parameters)}]" if parameters else ""
    exec(f"type {name}{brackets} = __value__", scope)
    return scope[name]


def fill_alias(alias: object, state: tuple[dict[str, Any], object]) -> None:
    state[0]["__value__"] = state[1]


def _alias_value(alias: Any) -> object:
    try:
        return alias.__value__
    except NameError:
        return Any
