"""Looks through one value: its digest, the strings in it, and the edges that lead out of it.

The digest is of the value's data. The code of a named function or a class is left to the walk,
which follows the edge to it. That of other functions is summed up apart, in `code`.
"""

import abc
import collections
import contextlib
import functools
import io
import marshal
import os
import sqlite3
import sys
import threading
import types
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import PurePath
from types import FunctionType, MappingProxyType, ModuleType
from typing import Any, NamedTuple

import cloudpickle
import xxhash

from pypilot._shipping import canonical, functions, library_values, memmaps, ownership, references
from pypilot._shipping.bytecode import Path, facts_of
from pypilot._shipping.canonical import Canonical
from pypilot._shipping.functions import ATOMS, NUMBERS
from pypilot._shipping.references import Edges

MISSING = object()
_MOST_PLAIN_CONTAINERS = 64
# Their objects are no input of a task, and hold clocks, addresses and handles.
_INERT = {"logging", "_thread", "threading", "tqdm", "rich", "progressbar", "loguru", "pypilot"}
_CONNECTIONS = {"sqlite3", "socket", "_socket", "ssl", "mpi4py", "multiprocessing", "concurrent"}
_PLAIN_HOLDERS = {"builtins", "types", "argparse", "collections", "functools", "numpy", "pandas"}
_PLAIN_FIELDS = types.MemberDescriptorType, type(collections.namedtuple("Row", "a").a)  # type: ignore[attr-defined]


class Findings(NamedTuple):
    data: bytes
    code: bytes
    edges: Edges
    strings: set[str]
    is_opaque: bool
    """Whether it holds something that cannot be seen into."""
    generators: list[Any]

    @property
    def digest(self) -> bytes:
        return self.data + self.code


def survey(value: object) -> Findings:
    return _Survey().findings(value)


def survey_definition(thing: Any, without: set[str]) -> Findings:
    """Look inside a named function or a class, but not at some of its attributes."""
    looker = _Survey()
    return looker.findings(looker.opened(thing, without))


def plain_digest(values: Any, strings: set[str]) -> bytes | None:
    """Digest a few containers of numbers and strings, in a fraction of a survey's time.

    It adds their strings to a set, and returns None for anything else.
    """
    parts = [values]
    for part in parts:  # which grows
        items = (*part, *part.values()) if type(part) is dict else part
        for item in () if NUMBERS.issuperset(map(type, items)) else items:
            if (kind := type(item)) is str:
                strings.add(item)
                if item[:1] == os.sep and _portable(item) is not item:
                    return None
            elif kind in (tuple, list, dict) and len(parts) < _MOST_PLAIN_CONTAINERS:
                parts.append(item)
            elif kind not in ATOMS:
                return None
    # Later versions of the format tell equal objects from identical ones.
    return xxhash.xxh3_128_digest(marshal.dumps(values, 2))


def narrowed(value: Any, path: Path) -> tuple[Any, int]:
    """Follow a path for as long as no code could run. Return the value, and the steps taken."""
    for depth, step in enumerate(path):
        stops = (
            isinstance(value, ModuleType) or (depth and callable(value)) or _role(value.__class__)
        )
        if stops or (inner := _inside(value, step)) is MISSING:
            return value, depth
        value = inner
    return value, len(path)


def _inside(value: Any, step: Any) -> object:
    kind = type(value)
    if type(step) is tuple:
        return value.get(step[0], MISSING) if kind is dict else MISSING
    classes = value.__mro__ if kind in (type, abc.ABCMeta) else kind.__mro__
    found = next((vars(cls)[step] for cls in classes if step in vars(cls)), MISSING)
    if isinstance(value, type):
        is_plain = classes[0] is value and not hasattr(type(found), "__get__")
        return found if is_plain else MISSING
    if isinstance(kind.__getattribute__, FunctionType):
        return MISSING
    if type(found) in _PLAIN_FIELDS:
        return getattr(value, step, MISSING)
    has_dict = kind.__dictoffset__ and not hasattr(type(found), "__get__")
    return vars(value).get(step, MISSING) if has_dict else MISSING


class _Survey(Canonical):
    hash = staticmethod(xxhash.xxh3_128_digest)

    def __init__(self) -> None:
        super().__init__()
        self._code: list[bytes] = []
        self._edges: Edges = {}
        self._strings: set[str] = set()
        self._opaque = 0
        self._generators: list[Any] = []

    def findings(self, value: object) -> Findings:
        try:
            data = self.hash(self.form(value))
        except RecursionError:
            self._code.clear()
            data = self.hash(b"".join(self._level_by_level(value)))
        code = self.hash(b"".join(self._code)) if self._code else b""
        is_opaque = bool(self._opaque)
        return Findings(data, code, self._edges, self._strings, is_opaque, self._generators)

    def form(self, value: Any) -> bytes:
        if type(value) is not str:
            return super().form(value)
        self._strings.add(value)
        return super().form(_portable(value))

    def opened(self, thing: Any, without: set[str]) -> object:
        if isinstance(thing, type):
            body = canonical.class_body(thing)
            names = sorted(body.keys() - without - {"__module__"})
            fields = [
                (getattr(field.type, "__name__", None) or _text(field.type), field.metadata)
                for field in vars(thing).get("__dataclass_fields__", {}).values()
            ]
            return type(thing), thing.__bases__, [(name, body[name]) for name in names], fields
        if isinstance(thing, functions.CACHED_FUNCTION):
            # Ranks have filled it as MAIN has, from files that no task will open again.
            return canonical.of_wrapper(thing), library_values.cached_results(thing)
        if registry := functions.registry_of(thing):
            return registry
        if isinstance(thing, FunctionType):
            return self._function(thing, without)
        if references.is_users(type(thing).__module__):
            return type(thing), {k: v for k, v in vars(thing).items() if k not in without}
        return canonical.of_wrapper(thing) or self._decorated(thing)

    def _level_by_level(self, value: object) -> Iterator[bytes]:
        """Take apart what is too deep to recurse into, such as a linked list or a mesh."""
        things: list[Any] = [value]
        numbers: dict[int, int] = {}
        for thing in things:  # which grows
            kind = type(thing)
            if kind in ATOMS or isinstance(thing, type):
                yield self.form(thing)
            elif id(thing) in numbers:
                yield b"^%d;" % numbers[id(thing)]
            else:
                numbers[id(thing)] = len(numbers)
                if kind in (tuple, list, set, frozenset, dict):
                    parts = [*thing, *thing.values()] if kind is dict else [*thing]
                    yield b"%a%d;" % (kind, len(parts))
                    things += parts
                    continue
                try:
                    if callable(thing) or not references.is_users(kind.__module__):
                        yield self.form(thing)
                        continue
                except RecursionError:
                    pass
                things.append(self._one_level(thing))

    def _one_level(self, thing: Any) -> object:
        if isinstance(thing, FunctionType):
            return self._function(thing, set())
        try:
            reduced = canonical.reduced(thing)
            return reduced if isinstance(reduced, str) else (*reduced[:4], list(reduced[4]))
        except Exception:
            self._opaque += 1
            return type(thing), getattr(thing, "__dict__", None)

    def _parts(self, value: Any) -> list[bytes]:
        kind, form = type(value), self.form
        if kind in (tuple, list):
            return [b"(" if kind is tuple else b"[", *self._items(value)]
        if kind in (dict, MappingProxyType):
            return [b"{", *self._items(value), b":", *self._items(value.values())]
        if isinstance(value, set | frozenset):
            return self._of_set(value)
        numpy = sys.modules.get("numpy")
        if isinstance(value, str):
            self._strings.add(str(value))
        if numpy and kind is numpy.ndarray:
            self._strings.update(value.ravel().tolist() if value.dtype.kind == "U" else ())
            return [b"A", *map(form, library_values.of_array(value))]
        if numpy and kind is numpy.memmap:
            return [b"M", form(memmaps.place_of(value) or numpy.asarray(value))]
        return [b"O", form(self._described(value))]

    def _items(self, items: Any) -> list[bytes]:
        items = tuple(items)
        if plain := plain_digest(items, self._strings):
            return [b"=", plain]
        return list(map(self.form, items))

    def _described(self, value: Any) -> object:
        kind: Any = type(value)
        if isinstance(value, ModuleType):
            self._edges["module", value.__name__, ()] = None
            return "module", value.__name__
        if isinstance(value, type) or (callable(value) and functions.is_importable(value)):
            return self._named(value)
        if registry := functions.registry_of(value):
            return "dispatcher", registry
        if isinstance(value, FunctionType):
            return self._function(value, set())
        if isinstance(value, types.CodeType):
            return "code", facts_of(value).digest
        if kind is functools.partial:
            return kind, value.func, value.args, value.keywords, vars(value)
        if isinstance(value, PurePath):
            return kind.__name__, str(value)
        if isinstance(value, functions.Handle):
            return self._shared(value)
        if parts := canonical.of_wrapper(value) or functions.global_object(value):
            return parts
        if tree := library_values.of_tree(value):
            return tree
        if role := _role(kind):
            return self._resource(value, role)
        if functions.is_generator(kind):
            self._generators.append(value)
        is_users = references.is_users(kind.__module__)
        if callable(value) and not is_users and "__wrapped__" in getattr(value, "__dict__", ()):
            return self._decorated(value)
        opaque_before, form = self._opaque, self.form(self._object(value))
        is_holder = is_users or str(kind.__module__).partition(".")[0] in _PLAIN_HOLDERS
        # A library's object around a connection holds that connection's state too.
        return form if is_holder or self._opaque == opaque_before else kind

    def _named(self, thing: Any) -> object:
        name = str(thing.__module__), thing.__qualname__
        if "<locals>" in name[1] and references.is_users(name[0]):  # which may have namesakes
            return name, self.opened(thing, set())
        self._edges |= references.of_name(thing)
        return name

    def _function(self, function: FunctionType, without: set[str]) -> object:
        self._edges |= references.of_code(function)
        code, cells = function.__code__, functions.cell_values(function)
        defaults = [getattr(function, name) for name in functions.DEFAULTS if name not in without]
        attributes = {name: value for name, value in vars(function).items() if name not in without}
        if not references.has_users_code(function):
            return code.co_qualname, cells, defaults, attributes
        facts, number = facts_of(code), len(self._code)
        self._code.append(facts.digest)
        held = [
            value.__name__ if isinstance(value, ModuleType) else narrowed(value, path)[0]
            for position, value in cells.items()
            for path in facts.cells[code.co_freevars[position]]
        ]
        if functions.has_own_globals(function):
            held += map(function.__globals__.get, functions.global_names(code))
        return function.__qualname__, number, held, defaults, attributes

    def _decorated(self, wrapper: Any) -> object:
        """A library's wrapper, such as a compiled function, counts as what it wraps."""
        self._opaque += 1
        options = canonical.public_data(wrapper) if hasattr(wrapper, "__dict__") else None
        return type(wrapper), getattr(wrapper, "__wrapped__", None), options

    def _shared(self, handle: functions.Handle) -> object:
        found = handle._findings = handle._findings or survey(handle._copy())
        self._edges |= found.edges
        self._edges["strings", id(found)] = found.strings
        self._code += [found.code] if found.code else []
        return "shared", found.data

    def _resource(self, value: Any, role: str) -> object:
        self._opaque += role == "connection"
        if isinstance(value, io.IOBase) and not value.closed and not value.writable():
            self._strings.add(str(getattr(value, "name", "")))
        elif isinstance(value, sqlite3.Connection):
            with contextlib.suppress(sqlite3.Error):
                files = value.cursor(sqlite3.Cursor)
                files.row_factory = None
                self._strings.update(str(row[2]) for row in files.execute("PRAGMA database_list"))
        return role

    def _object(self, value: Any) -> object:
        kind = type(value)
        if home := functions.random_module_of(value) if callable(value) else None:
            return home, value.__name__
        with contextlib.suppress(Exception):
            np = sys.modules["numpy"]
            if hasattr(kind, "__dlpack__") and not isinstance(value, np.ndarray | np.generic):
                # The pickle of a tensor holds its address.
                plain = value.detach() if hasattr(value, "detach") else value
                return kind, np.from_dlpack(plain)
        try:
            reduced = canonical.reduced(value)
            if isinstance(reduced, str):
                self._opaque += " " in reduced  # no true name, as that from `np.frompyfunc`
                self._edges["module", str(getattr(value, "__module__", "")), (reduced,)] = None
                return kind, reduced
            return *reduced[:4], list(reduced[4]), *library_values.scanned_files(value)
        except RecursionError:
            raise
        except Exception:
            pass
        try:
            return kind, self._pickled(value)
        except Exception:
            self._opaque += 1
            names = [getattr(value, name, None) for name in ("filename", "_name")]
            self._strings.update(name for name in names if type(name) is str)
            is_users = references.is_users(kind.__module__)
            return kind, getattr(value, "__dict__", None) if is_users else None

    def _pickled(self, value: object) -> bytes:
        pickler = _EdgeFinder(file := io.BytesIO())
        pickler.edges = self._edges
        pickler.dump(value)
        return file.getvalue()


class _EdgeFinder(cloudpickle.Pickler):  # type: ignore[misc]
    edges: Edges

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, type) or (callable(thing) and functions.is_importable(thing)):
            self.edges |= references.of_name(thing)
            return str, (thing.__qualname__,)
        if isinstance(thing, FunctionType):
            self.edges |= references.of_code(thing)
        return super().reducer_override(thing)


@functools.lru_cache(maxsize=4096)
def _role(kind: Any) -> str:
    """Say whether a class's objects are "inert", a "connection", or else values."""
    if issubclass(kind, io.IOBase):
        return "" if issubclass(kind, io.StringIO | io.BytesIO) else "connection"
    if issubclass(kind, threading.local):
        return "connection"
    homes = {str(cls.__module__).partition(".")[0] for cls in kind.__mro__}
    if homes & _INERT or issubclass(kind, Future):
        return "inert"
    return "connection" if homes & _CONNECTIONS else ""


def _text(annotation: object) -> str:
    return annotation if isinstance(annotation, str) else ""


def _portable(text: str) -> object:
    """A path in the script's folder is the same path after that folder has moved."""
    if text.startswith(os.sep):
        for folder in ownership.script_folders():
            if (text + os.sep).startswith(folder):
                return ("in the script's folder", text[len(folder) :])
    return text
