"""Reads a journal's pickles in a program that does not have the script's classes."""

import collections
import contextlib
import io
import pickle
from typing import Any

# Where the functions that a farm's pickles call have lived.
_HELPERS = ("pypilot._farm.pickling", "pypilot._shipping.pickling")


class _StandInClass(type):
    def __getattr__(cls, name: str) -> str:
        if not (name.isupper() or name in vars(cls)["_shape"].get("members", {}).values()):
            raise AttributeError(name)
        return f"{cls.__name__}.{name}"  # as a member of an enumeration may be pickled

    def __repr__(cls) -> str:
        return cls.__name__


class StandIn(metaclass=_StandInClass):
    """Holds the data of an object whose class is not here."""

    _shape: dict[str, Any] = {}  # noqa: RUF012
    fields: dict[Any, Any]
    _items: list[Any]

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        if "members" in cls._shape and repr(arguments[0]) in cls._shape["members"]:
            return f"{cls.__name__}.{cls._shape['members'][repr(arguments[0])]}"
        self = super().__new__(cls)
        self.fields, self._items = dict(keywords), list(arguments)
        return self

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, list) and "fields" in self._shape:  # a frozen dataclass with slots
            state = dict(zip(self._shape["fields"], state, strict=False))
        for part in state if type(state) is tuple else [state]:
            if isinstance(part, dict):
                self.fields.update(part.get("__dict__", part))  # which is where pydantic has them
            elif part is not None:
                self._items.append(part)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.fields[key] = value

    def extend(self, items: list[Any]) -> None:
        self._items += items

    def append(self, item: Any) -> None:
        self._items.append(item)

    def __repr__(self) -> str:
        words = [*map(repr, self._items), *(f"{k}={v!r}" for k, v in self.fields.items())]
        return f"{type(self).__name__}({', '.join(words)})"


class _Function:
    name = "a function"

    def fill(self, state: Any) -> None:
        self.name = state[0]["__qualname__"]

    def __repr__(self) -> str:
        return self.name

    def __call__(self) -> None:
        """A partial function may hold it."""


class _Unpickler(pickle.Unpickler):
    classes: dict[str, Any]

    def find_class(self, module: str, name: str) -> Any:
        if module in _HELPERS and name in ("lookup", "find"):
            return lambda *place: self.find_class(*(place[0] if name == "lookup" else place)[:2])
        if module in _HELPERS and name in ("make_function", "fill_function"):
            return _Function.fill if name == "fill_function" else lambda *_: _Function()
        with contextlib.suppress(Exception):
            return super().find_class(module, name)
        shape, short = self.classes.get(f"{module}.{name}", {}), name.rpartition(".")[2]
        if "items" in shape:
            return collections.namedtuple(short, shape["items"], rename=True)
        return _StandInClass(short, (StandIn,), {"_shape": shape})


def load(data: bytes, classes: dict[str, Any]) -> Any:
    """Unpickle. `classes` has the fields or members of the user's classes, by their names."""
    unpickler = _Unpickler(io.BytesIO(data))
    unpickler.classes = classes
    try:
        return unpickler.load()
    except Exception as error:
        return f"<cannot be read here: {type(error).__name__}: {error}>"
