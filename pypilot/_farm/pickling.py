"""What the picklers at both ends share, and the functions that their pickles call.

Journals hold pickles that name `lookup`, so it must keep its name and its module.
"""

import functools
import importlib
import marshal
import pickle
import threading
import types
from collections.abc import Callable
from typing import Any

import cloudpickle

from pypilot._farm.messages import Token

receiver = threading.local()
"""`receiver.side` is the `Packer` or the `Script` for which this thread unpickles."""

NUMBERS = frozenset({int, float, complex, bool, type(None)})
"""A lone input or result of these types is marshalled, in a quarter of a pickle's time."""

LOADERS: list[Callable[[bytes], Any]] = [
    pickle.loads if first == pickle.PROTO[0] else marshal.loads for first in range(256)
]
"""The function that reads an input or a result, by its first byte."""

_LARGE_MEMO_BYTES = 2048


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Makes one pickle after another, which is much faster than a new pickler for each."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []
        super().__init__(types.SimpleNamespace(write=self._pieces.append), protocol=5)
        self._by_name: dict[int, object] = {}
        self._dump = functools.partial(pickle.Pickler.dump, self)

    def reducer_override(self, thing: Any) -> Any:
        # Each array names a class and a function, and asking again whether they can be imported
        # would take longer than all the rest.
        if id(thing) in self._by_name:
            return NotImplemented
        reduced = self._reduce(thing)
        if reduced is NotImplemented and isinstance(thing, type | types.FunctionType):
            self._by_name[id(thing)] = thing
        return reduced

    def _reduce(self, thing: Any) -> Any:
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


def lookup(token: Token) -> Any:
    if side := getattr(receiver, "side", None):
        return side.resolve(token)
    return find(token[0], token[1])


def find(module: str, qualified_name: str) -> Any:
    return functools.reduce(getattr, qualified_name.split("."), importlib.import_module(module))


def define(token: Token, make: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return receiver.side.define(token, make, arguments)


def make_function(code: bytes, home: str | tuple[int, str, str | None]) -> types.FunctionType:
    """Make a function whose globals are a module's, or one of the script's namespaces."""
    if isinstance(home, str):
        namespace = vars(importlib.import_module(home))
    else:
        namespace = receiver.side.namespace(*home)
    body = marshal.loads(code)
    # Cells are filled later, since they may hold the function itself.
    return types.FunctionType(
        body, namespace, closure=tuple(types.CellType() for _ in body.co_freevars)
    )


def fill_function(function: Any, state: tuple[dict[str, Any], dict[int, Any]]) -> None:
    attributes, cells = state
    for name, value in attributes.items():
        setattr(function, name, value)
    for position, value in cells.items():
        function.__closure__[position].cell_contents = value


def make_cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


class Unsent:
    """Takes the place of a global that cannot be pickled."""

    def __init__(self, reason: str, *, predates_farm: bool) -> None:
        self.reason = reason
        self.predates_farm = predates_farm


class UnsentClass:
    """Unpickles as the worker's own version of a class that cannot be pickled."""

    def __init__(self, token: Token, reason: str) -> None:
        self._token, self._reason = token, reason

    def __reduce__(self) -> tuple[Any, ...]:
        return define, (self._token, _own_class, (self._token[1], self._reason))


def _own_class(name: str, reason: str) -> Any:
    try:
        return find("__main__", name)
    except AttributeError:
        raise pickle.UnpicklingError(
            f"the class {name} could not be sent from MAIN ({reason}); move it to a module"
        ) from None
