"""Turns a function, and all that it needs of the script, into parcels.

Plain cloudpickle gives each function a private copy of its globals, so what an initializer sets
is lost, and a large global travels with every lambda. Here a function's pickle only names its
globals. Each global and each class of the script is a parcel of its own, known by its digest, so
a worker gets it once and again only after it has changed. `script.py` is the other end.
"""

import enum
import functools
import marshal
import random
import sys
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from pypilot._farm import functions, pickling
from pypilot._farm.errors import warn
from pypilot._farm.messages import Recipe, Slot, Token

_LARGE_BYTES = 2**18
_FUNCTION_ATTRIBUTES = (
    *("__name__", "__qualname__", "__module__", "__doc__"),
    *("__defaults__", "__kwdefaults__", "__annotations__", "__dict__"),
)
_RANDOM_MODULES = ("random", "numpy.random")

Needs = dict[Slot, Any]
"""The namespace in which to look a global up, or the object for which a token stands."""


@dataclass(eq=False)
class Parcel:
    digest: bytes
    data: bytes
    needs: Needs
    imports: tuple[str, ...]


Costly = dict[int, tuple[functions.Outline, Parcel]]
"""Classes and large objects by id, each as it looked when it was packed."""


@dataclass(eq=False)
class Routine:
    """A function as it was at one moment. Tasks of one routine can share a batch."""

    name: str
    recipe: Recipe
    parcels: list[Parcel]
    identity: tuple[bytes, str] | None = None
    """Its fingerprint and stamp, once a journal has asked for them."""


class Packer:
    """What one farm remembers from one capture to the next. Any thread may use it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tokens: dict[int, Token] = {}
        self._originals: dict[Token, Any] = {}
        self._namesakes: Counter[tuple[str, str]] = Counter()
        self._parcels = weakref.WeakValueDictionary[bytes, Parcel]()
        self._routines = weakref.WeakValueDictionary[object, Routine]()
        self._warned: set[str] = set()
        main = vars(sys.modules["__main__"])
        self._first_globals = {name: id(value) for name, value in list(main.items())}

    def known_token(self, thing: object) -> Token | None:
        return self._tokens.get(id(thing))

    def token(self, thing: object, module: str, name: str) -> Token:
        with self._lock:
            if id(thing) not in self._tokens:
                token = (module, name, self._namesakes[module, name])
                self._namesakes[module, name] += 1
                self._tokens[id(thing)], self._originals[token] = token, thing
            return self._tokens[id(thing)]

    def resolve(self, token: Token) -> Any:
        if token in self._originals:
            return self._originals[token]
        return pickling.find(token[0], token[1])

    def parcel(self, data: bytes, needs: Needs, imports: tuple[str, ...]) -> Parcel:
        digest = functions.digest(data)
        return self._parcels.setdefault(digest, Parcel(digest, data, needs, imports))

    def routine(self, name: str, recipe: Recipe, parcels: list[Parcel]) -> Routine:
        contents = (recipe.function, *recipe.bindings.items(), *recipe.imports)
        return self._routines.setdefault(contents, Routine(name, recipe, parcels))

    def predates_farm(self, name: str, value: object) -> bool:
        return self._first_globals.get(name) == id(value)

    def check_global(self, name: str, value: object) -> None:
        draws = type(value) is random.Random or (
            type(value).__module__.startswith("numpy.random")
            and type(value).__name__ in ("Generator", "RandomState")
        )
        if draws and name not in self._warned:
            self._warned.add(name)
            warn(
                f"tasks use the global random generator '{name}'. Each worker gets a copy, and "
                "the copies draw the same numbers. Give each task a seed of its own."
            )


class Capture(pickling.Pickler):
    """Pickles one function and any number of its calls' arguments.

    `routine` grows when arguments need more of the script. `costly` collects the parcels of
    classes and large objects, which the next capture may trust while their outlines stay alike.
    """

    def __init__(self, packer: Packer, trusted: Costly) -> None:
        super().__init__()
        self._packer = packer
        self._trusted = trusted
        self.costly: Costly = {}
        self._bound: dict[Slot, Parcel] = {}
        self._visited: set[Slot] = set()
        self._all_imports: dict[str, None] = {}
        self._needs: Needs = {}
        self._imports: dict[str, None] = {}
        self._defining: object = None
        self.routine: Routine
        self.arguments_used_script = False

    def take_function(self, function: Callable[..., Any]) -> None:
        self._name = functions.name_of(function)
        self._function = self._pack(function)
        self._bind(self._function.needs, self._function.imports)
        self._make_routine()

    def take_arguments(self, args: tuple[Any, ...], keywords: dict[str, Any] | None) -> bytes:
        if len(args) == 1 and type(args[0]) in pickling.NUMBERS and not keywords:
            return marshal.dumps((args, None))
        try:
            payload = self.dumps((args, keywords))
        except BaseException:
            self._needs = {}  # or the next call would inherit them
            raise
        if self._needs or self._imports:
            self.arguments_used_script |= bool(self._needs)
            known = len(self._bound) + len(self._all_imports)
            self._bind(*self._collect())
            if len(self._bound) + len(self._all_imports) > known:
                self._make_routine()
        return payload

    def _reduce(self, thing: Any) -> Any:
        kind = type(thing)
        if kind is FunctionType:
            return self._reduce_function(thing)
        if kind is object:
            return self._reduce_token(thing, self._packer.token(thing, "builtins", "object"))
        if issubclass(kind, type):
            return self._reduce_class(thing)
        if kind is functions.CACHED_FUNCTION and not functions.is_importable(thing):
            return pickling.make_cached, (thing.__wrapped__, thing.cache_parameters())
        if kind is functools.cached_property:  # which holds a lock in Python 3.11
            return kind, (thing.func,), {"attrname": thing.attrname}
        if kind in (BuiltinMethodType, MethodType):
            # After `from random import random`, a copy would repeat itself on every worker.
            name = getattr(thing, "__name__", "")
            for module in _RANDOM_MODULES:
                if getattr(sys.modules.get(module), name, None) is thing:
                    return pickling.find, (module, name)
        return NotImplemented

    def _make_routine(self) -> None:
        bindings = {slot: parcel.digest for slot, parcel in self._bound.items()}
        recipe = Recipe(self._function.digest, bindings, tuple(self._all_imports))
        parcels = [self._function, *self._bound.values()]
        self.routine = self._packer.routine(self._name, recipe, parcels)

    def _bind(self, needs: Needs, imports: tuple[str, ...]) -> None:
        """Pack what is needed, each thing after those that it needs in turn."""
        self._all_imports.update(dict.fromkeys(imports))
        for slot, source in needs.items():
            if slot in self._visited:
                continue
            kind, _, name = slot
            if kind == "token":
                parcel = self._pack_definition(source)
            elif name in source:
                parcel = self._pack_global(name, source[name])
            else:
                continue
            self._visited.add(slot)
            try:
                self._bind(parcel.needs, parcel.imports)
            except BaseException:
                self._visited.remove(slot)
                raise
            self._bound[slot] = parcel

    def _pack_definition(self, thing: Any) -> Parcel:
        try:
            return self._pack(thing, defining=True)
        except Exception as error:
            token = self._packer.known_token(thing)
            if token is None or not self._packer.predates_farm(token[1], thing):
                raise
            return self._pack(pickling.UnsentClass(token, str(error)))

    def _pack_global(self, name: str, value: object) -> Parcel:
        self._packer.check_global(name, value)
        try:
            return self._pack(value)
        except Exception as error:
            predates_farm = self._packer.predates_farm(name, value)
            return self._pack(pickling.Unsent(str(error), predates_farm=predates_farm))

    def _pack(self, value: object, *, defining: bool = False) -> Parcel:
        # A class is packed both as its definition and as a mere token, when a global names it.
        key = -id(value) if defining else id(value)
        if key in self._trusted:
            outline, parcel = self._trusted[key]
            if outline.marks == functions.Outline(value).marks:
                return parcel
        self._defining = value if defining else None
        try:
            data = self.dumps(value)
        finally:
            self._defining = None
            needs, imports = self._collect()
        parcel = self._packer.parcel(data, needs, imports)
        if defining or len(data) > _LARGE_BYTES:
            self.costly[key] = functions.Outline(value), parcel
        return parcel

    def _collect(self) -> tuple[Needs, tuple[str, ...]]:
        found = self._needs, tuple(self._imports)
        self._needs, self._imports = {}, {}
        return found

    def _reduce_function(self, function: FunctionType) -> Any:
        if functions.is_importable(function):
            self._note_import(function.__module__)
            return NotImplemented
        namespace, code = function.__globals__, function.__code__
        module = namespace.get("__name__", "")
        home: object = module
        cells = functions.cell_values(function)
        used = list(cells.values())
        if functions.is_script(module):
            home = (id(namespace), module, namespace.get("__package__"))
            for name in functions.global_names(code):
                self._needs["global", home, name] = namespace
                used.append(namespace.get(name))
        elif getattr(sys.modules.get(module), "__dict__", None) is not namespace:
            return super()._reduce(function)  # made by exec, with globals of its own
        for value in used:
            if isinstance(value, ModuleType):
                self._imports.update(dict.fromkeys(_submodules(value.__name__, code)))
        state = {name: getattr(function, name) for name in _FUNCTION_ATTRIBUTES}, cells
        arguments = _marshalled(code, code.co_filename), home
        return pickling.make_function, arguments, state, None, None, pickling.fill_function

    def _reduce_class(self, cls: type) -> Any:
        if cls is not self._defining and (token := self._packer.known_token(cls)):
            return self._reduce_token(cls, token)
        reduced = super()._reduce(cls)
        if reduced is NotImplemented or len(reduced) == 2:
            self._note_import(cls.__module__)
            return reduced
        token = self._packer.token(cls, cls.__module__, cls.__qualname__)
        if cls is not self._defining:
            return self._reduce_token(cls, token)
        make, arguments, state, *rest = reduced
        # Python adds these on first use, which must not look like a change to the class.
        state[0].pop("__slotnames__", None)
        if not state[0].get("__annotations__"):
            state[0].pop("__annotations__", None)
        state[0]["__qualname__"] = cls.__qualname__
        # Without its tracking id, cloudpickle makes a copy even in this process, and leaves
        # the original's methods alone.
        untracked = (*arguments[:-2], None, arguments[-1])
        if "__slots__" in vars(cls) and not issubclass(cls, enum.Enum | tuple):
            # Its copy would have a __dict__ instead, and results would not fit the original.
            arguments[3]["__slots__"] = vars(cls)["__slots__"]
        return pickling.define, (token, make, untracked), state, *rest

    def _reduce_token(self, thing: object, token: Token) -> Any:
        if thing is self._defining:
            return pickling.define, (token, object, ())
        self._needs["token", token, ""] = thing
        return pickling.lookup, (token,)

    def _note_import(self, module: str) -> None:
        if module not in self._all_imports and not module.startswith(("builtins", "pypilot.")):
            self._imports[module] = None


@functools.lru_cache(maxsize=4096)
def _marshalled(code: CodeType, filename: str) -> bytes:
    """The file's name is part of the cache's key, since code objects are equal without it."""
    return marshal.dumps(code)


def _submodules(package: str, code: CodeType) -> Iterator[str]:
    """Yield the modules such as `scipy.linalg` that code may reach as attributes of a package."""
    for name in functions.all_names(code):
        if (module := f"{package}.{name}") in sys.modules:
            yield module
            yield from _submodules(module, code)
