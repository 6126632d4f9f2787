"""Turns a callable, and all that it needs of the script, into pickles.

Plain cloudpickle gives each function a private copy of its globals, so what an initializer sets
is lost, and a large global travels with every lambda. Here a function's pickle only names its
globals, and leaves edges for the walk. Each global and each class of the script is a pickle of its
own, made afresh at each call unless none of its parts can have changed. `script.py` is the other
end.
"""

import enum
import functools
import marshal
import operator
import pickle
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from pypilot._shipping import (
    buffers,
    functions,
    large,
    memmaps,
    own_globals,
    pickling,
    references,
    sharing,
    sources,
)
from pypilot._shipping.buffers import LARGE_BYTES, Buffer
from pypilot._shipping.bytecode import Path
from pypilot._shipping.packed import Pickled, Slot, Token
from pypilot._shipping.references import Edges
from pypilot._shipping.stopwatch import Stopwatch
from pypilot._shipping.survey import Findings, survey

_LOCKS = {type(threading.Lock()): "Lock", type(threading.RLock()): "RLock"}
_FUNCTION_ATTRIBUTES = (
    *("__name__", "__qualname__", "__module__", "__doc__"),
    *("__defaults__", "__kwdefaults__", "__dict__"),
)


@dataclass(eq=False, slots=True)
class Packed:
    """A pickle, and what else a worker needs to unpack it."""

    pickled: Pickled = Pickled(b"")  # noqa: RUF009 - it is a tuple
    edges: Edges = field(default_factory=dict)
    buffers: list[Buffer] = field(default_factory=list)
    futures: dict[Token, Future[Any]] = field(default_factory=dict)
    handles: list[object] = field(default_factory=list)
    fixed_parts: list[Any] | None = None
    has_state: bool = True
    is_constant: bool = False
    """Whether the same object will always give the same pickle."""
    is_unsent: bool = False
    """Whether it stands in for a value that cannot be pickled."""
    findings: dict[Path, Findings] = field(default_factory=dict)
    """The surveys of the value and of parts of it, as far as they have been made."""


_DELETED = Packed(is_constant=True)


class Packer(pickling.Pickler):
    """MAIN's side of one farm's pickles. Any thread may use it."""

    def __init__(
        self, tell: Callable[[str], None], first_globals: own_globals.FirstGlobals
    ) -> None:
        super().__init__()
        self.stopwatch = Stopwatch(tell)
        self.cache: dict[bytes, Buffer] = {}
        self._first_globals = first_globals
        self._lock = threading.RLock()
        self._names: dict[int, tuple[object, Edges]] = {}
        self._tokens: dict[int, Token] = {}
        self._originals: dict[Token, Any] = {}
        self._namespaces: dict[object, dict[str, Any]] = {}
        self._namesakes: Counter[tuple[str, str]] = Counter()
        # Its buffers stay with the workers for as long as a name's latest pickled is kept.
        self._latest: dict[object, Packed] = {}

    def pack_whole(self, value: object) -> Packed:
        """Pack a value in one piece."""
        packed, data, _ = self._pickle(value, sys.maxsize, takes_futures=True)
        packed.pickled = Pickled(data)
        return packed

    def pack_arguments(self, value: object) -> tuple[large.Pickle, Packed]:
        """Pack a value to be sent. Its futures become tokens, which `unpack_arguments` fills in."""
        packed, data, apart = self._pickle(value, LARGE_BYTES, takes_futures=True)
        return large.snapshot(data, apart), packed

    def unpack_arguments(self, pickled: large.Pickle, results: dict[Token, Any]) -> Any:
        parts = (pickled.data, pickled.buffers) if type(pickled) is large.LargePickle else [pickled]
        with self._lock:
            self._originals.update(results)
            try:
                return pickling.loads(self, *parts)
            finally:
                for token in results:
                    del self._originals[token]

    def share(self, value: object) -> sharing.Shared[Any]:
        packed, data, apart = self._pickle(value, least_apart=0)
        return sharing.Source(self, type(value).__name__, [*apart, data], packed).handle()

    def pack(
        self, key: object, label: str, value: Any, *, defining: bool = False, locks: bool = False
    ) -> Packed:
        """Pack what goes by a lasting `key`, with its large buffers apart.

        While the value is unchanged, the same object comes back. With `locks`, the copy of a value
        has new locks in place of its own.
        """
        is_class = defining and isinstance(value, type)
        parts = (functions.class_parts if is_class else functions.fixed_parts)(value)
        before = self._latest.get(key)
        if parts and before and _are_the_same(parts, before.fixed_parts or []):
            return before
        began = time.perf_counter()
        packed, data, apart = self._pickle(value, LARGE_BYTES, defining, takes_locks=locks)
        packed.pickled = Pickled(data)
        if len(data) >= LARGE_BYTES:
            apart, data = [*apart, data], b""
        if apart:
            made = [buffers.offer([part]) for part in apart]
            packed.buffers += made
            packed.pickled = Pickled(data, tuple(buffer.address.digest for buffer in made))
            self.stopwatch.charge(label, began)
        if before and (before.pickled, before.edges.keys()) == (
            packed.pickled,
            packed.edges.keys(),
        ):
            packed = before
        packed.fixed_parts, packed.has_state = parts, functions.has_state(parts)
        packed.is_constant = not is_class and functions.is_constant(parts)
        self._latest[key] = packed
        return packed

    def pack_slot(self, slot: Slot, source: Any) -> Packed | None:
        """Pack a global or a class of the script. None stands for a global that never was."""
        kind, token, name = slot
        if kind == "token":
            name = token[1]
            try:
                return self.pack(slot, f"the class {name}", source, defining=True, locks=True)
            except Exception as error:
                if not self._first_globals.had(name, source):
                    raise
                return self._pack_stand_in(slot, own_globals.UnsentClass(token, str(error)))
        if name not in source:
            return _DELETED if slot in self._latest else None
        return self.pack_global(slot, name, source[name])

    def pack_global(self, slot: Slot, name: str, value: object) -> Packed:
        try:
            return self.pack(slot, f"the global '{name}'", value, locks=True)
        except Exception as error:
            is_everywhere = slot[0] == "module" or self._first_globals.had(name, value)
            digest = survey(value).digest if is_everywhere else None
            return self._pack_stand_in(slot, own_globals.Unsent(str(error), digest))

    def home_of(self, namespace: dict[str, Any]) -> tuple[int, str, str | None]:
        """Return the name by which workers know one of the script's namespaces."""
        home = id(namespace), namespace.get("__name__", ""), namespace.get("__package__")
        self._namespaces[home] = namespace
        return home

    def clear(self) -> None:
        self._latest.clear()

    def resolve(self, token: Token) -> Any:
        if token in self._originals:
            return self._originals[token]
        return pickling.find(token[0], token[1])

    def namespace(self, home: object) -> dict[str, Any]:
        return self._namespaces[home]

    def _pack_stand_in(self, slot: Slot, stand_in: object) -> Packed:
        packed = self.pack(slot, slot[2], stand_in)
        packed.is_unsent = True
        return packed

    def _pickle(
        self,
        value: object,
        least_apart: int,
        defining: bool = False,
        takes_futures: bool = False,
        takes_locks: bool = False,
    ) -> tuple[Packed, bytes, Sequence[buffers.Bytes]]:
        with self._lock:
            packed = self._packed = Packed()
            self._cells: dict[int, tuple[CellType, CellType]] = {}
            # The walk follows only what the code looks up in a module that it holds by name.
            self._held_by_name = {id(value)}
            self._takes_locks = takes_locks
            self._defining, self._takes_futures = value if defining else self, takes_futures
            try:
                return packed, *self.dumps_apart(value, least_apart)
            finally:
                del self._packed, self._cells

    def _reduce(self, thing: Any) -> Any:
        kind = type(thing)
        if kind is FunctionType and not functions.registry_of(thing):
            return self._reduce_function(thing)
        if kind is object and (id(thing) in self._tokens or not sources.home_of_sentinel(thing)):
            return self._reduce_token(thing, self._token(thing, "builtins", "object"))
        if issubclass(kind, type):
            return self._reduce_class(thing)
        if kind.__module__ == "numpy":
            return self._reduce_array(thing)
        if kind is sharing.Shared:
            return self._reduce_handle(thing)
        if issubclass(kind, Future):
            return self._reduce_future(thing)
        if kind in (BuiltinMethodType, MethodType) and (home := functions.random_module_of(thing)):
            return pickling.find, (home, thing.__name__)  # as a copy would repeat itself
        if place := functions.global_object(thing):
            return pickling.find, place
        if functions.is_generator(kind):
            return *thing.__reduce_ex__(5)[:3], None, None, pickling.fill_generator
        if issubclass(kind, ModuleType):
            path = ("__name__",) if id(thing) in self._held_by_name else ()
            self._packed.edges["module", thing.__name__, path] = None
        elif kind in _LOCKS and self._takes_locks and id(thing) not in self._held_by_name:
            return pickling.call, ("threading", _LOCKS[kind])
        elif kind is threading.Condition:  # through which threads signal one another
            raise TypeError("cannot pickle 'threading.Condition' object")
        elif callable(thing) and functions.is_importable(thing):
            self._note_name(thing)
            if references.is_users(thing.__module__):  # a decorator's object, such as numba's
                return pickling.find, (thing.__module__, thing.__qualname__)
        return super()._reduce(thing)

    def _note_name(self, thing: Any) -> None:
        if id(thing) not in self._names:
            edges = {("import", thing.__module__): None, **references.of_name(thing)}
            self._names[id(thing)] = thing, edges
        self._packed.edges |= self._names[id(thing)][1]

    def _reduce_function(self, function: FunctionType) -> Any:
        if functions.is_importable(function):
            return NotImplemented
        namespace, code, edges = function.__globals__, function.__code__, self._packed.edges
        edges |= references.of_code(function)
        home: object = namespace.get("__name__", "")
        cells = functions.cell_values(function)
        if functions.is_script(namespace.get("__name__")):
            home = self.home_of(namespace)
        elif functions.has_own_globals(function):
            return super()._reduce(function)
        for value in (*cells.values(), *map(namespace.get, functions.global_names(code))):
            if isinstance(value, ModuleType):
                edges |= {("import", name): None for name in _modules(value.__name__, code)}
        self._held_by_name.update(id(v) for v in cells.values() if isinstance(v, ModuleType))
        attributes = {name: getattr(function, name) for name in _FUNCTION_ATTRIBUTES}
        state = attributes | {"__annotations__": pickling.annotations_of(function)}, cells
        # Functions that share a variable get the same empty cell, and so share it again.
        closure = function.__closure__ or ()
        empty = tuple(self._cells.setdefault(id(c), (c, CellType()))[1] for c in closure)
        arguments = _marshalled(code, code.co_filename), home, empty
        return pickling.make_function, arguments, state, None, None, pickling.fill_function

    def _reduce_class(self, cls: type) -> Any:
        if cls is not self._defining and (token := self._tokens.get(id(cls))):
            return self._reduce_token(cls, token)
        reduced = super()._reduce(cls)
        if reduced is NotImplemented or len(reduced) == 2:
            return reduced
        token = self._token(cls, cls.__module__, cls.__qualname__)
        if cls is not self._defining:
            return self._reduce_token(cls, token)
        make, arguments, state, _, _, fill = reduced
        # Python adds these on first use, which must not look like a change to the class.
        for name in ("__slotnames__", "__annotations__", "__annotations_cache__"):
            state[0].pop(name, None)
        state[0].update(__qualname__=cls.__qualname__, __annotations__=pickling.annotations_of(cls))
        # Without its tracking id, cloudpickle makes a copy even in this process, and leaves
        # the original's methods alone.
        untracked = (*arguments[:-2], None, arguments[-1])
        if "__slots__" in vars(cls) and not issubclass(cls, enum.Enum | tuple):
            # Its copy would have a __dict__ instead, and results would not fit the original.
            arguments[3]["__slots__"] = vars(cls)["__slots__"]
        definition = token, make, untracked
        return pickling.define, definition, (fill, state), None, None, pickling.fill_class

    def _reduce_token(self, thing: object, token: Token) -> Any:
        if thing is self._defining:
            return pickling.define, (token, object, ())
        self._packed.edges["token", token] = thing
        return pickling.lookup, (token,)

    def _reduce_array(self, array: Any) -> Any:
        """Rephrase the large arrays that NumPy would copy into the pickle."""
        numpy = sys.modules["numpy"]
        if type(array) is numpy.memmap and (mapped := memmaps.reduce(array)):
            self._packed.buffers += mapped[0]
            return mapped[1]
        is_plain = type(array) in (numpy.ndarray, numpy.memmap) and not array.dtype.hasobject
        if not is_plain or array.nbytes < self._least_apart:
            return NotImplemented
        if type(array) is numpy.memmap:
            return numpy.ndarray.view, (numpy.asarray(array), numpy.memmap)
        if array.dtype.kind in "mM":
            return numpy.ndarray.view, (array.view("i8"), array.dtype)
        return NotImplemented if array.flags.forc else array.copy().__reduce_ex__(5)

    def _reduce_handle(self, handle: sharing.Shared[Any]) -> Any:
        source = sharing.source_of(handle)
        if source.packer is not self and any(e[0] == "token" for e in source.found.edges):
            raise pickle.PicklingError("this handle is another farm's; share the value again")
        self._packed.edges |= source.found.edges
        self._packed.buffers += source.buffers
        self._packed.handles.append(handle)
        return NotImplemented

    def _reduce_future(self, future: Future[Any]) -> Any:
        if not self._takes_futures:
            raise pickle.PicklingError("a future can only be an argument of a task, or within one")
        token = ("concurrent.futures", "Future", id(future))
        self._packed.futures[token] = future
        return pickling.lookup, (token,)

    def _token(self, thing: object, module: str, name: str) -> Token:
        if id(thing) not in self._tokens:
            token = (module, name, self._namesakes[module, name])
            self._namesakes[module, name] += 1
            self._tokens[id(thing)], self._originals[token] = token, thing
        return self._tokens[id(thing)]


def _are_the_same(these: list[Any], those: list[Any]) -> bool:
    return len(these) == len(those) and all(map(operator.is_, these, those))


@functools.lru_cache(maxsize=4096)
def _marshalled(code: CodeType, filename: str) -> bytes:
    """The file's name is part of the cache's key, since code objects are equal without it."""
    return marshal.dumps(code)


def _modules(package: str, code: CodeType) -> Iterator[str]:
    """Yield a module, and those such as `scipy.linalg` that code may reach as its attributes."""
    yield package
    for name in functions.all_names(code):
        if (module := f"{package}.{name}") in sys.modules:
            yield from _modules(module, code)
