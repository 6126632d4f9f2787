"""Makes the codec for the type that a channel or queue carries."""

import functools
import sys
import types
import typing
from typing import Any

from pypilot._base.errors import FormatError
from pypilot._base.quoting import clipped, shown
from pypilot._format import carried
from pypilot._format.carried import Carried, Instance, Tuple
from pypilot._format.codec import Codec
from pypilot._format.fields import Misfit
from pypilot._format.layout import Note

_PLAIN: dict[type, type[Carried]] = {
    int: carried.Integer,
    float: carried.Real,
    complex: carried.Complex,
    bool: carried.Truth,
    str: carried.Text,
    bytes: carried.Bytes,
}
_DEEPEST = 32
# Each item of a tuple has an entry in a message's content, whose size is limited.
_MOST_SPREAD = 32


def codec_for_type(kind: object, exact: bool) -> Codec:
    """The codec has a field for each item of a tuple of several, and otherwise one field."""
    is_plain = type(kind) is type and kind in _PLAIN
    return (_shared_codec if is_plain else _new_codec)(kind, exact)


def _new_codec(kind: Any, exact: bool) -> Codec:
    try:
        whole = _field(kind, exact, 0)
    except Misfit as problem:
        raise FormatError(f"carries={shown(kind)} cannot be used: {problem}.") from None
    name = clipped(whole.canonical)
    fields = [whole]
    if isinstance(whole, Tuple) and not whole.is_repeated and 1 < len(whole.items) <= _MOST_SPREAD:
        fields = list(whole.items)
    for field in fields:
        field.place_in_format = f"carries={name}"
        field.canonical = clipped(field.canonical)
    return Codec(fields, Note(name, ""))


# Every rank declares every channel. Other types may have no hash, or fields that warn only once.
_shared_codec = functools.cache(_new_codec)


def not_the_tuple(codec: Codec, value: Any) -> FormatError:
    problem = f"{shown(value)} is no tuple of {codec.count} items"
    return carried.type_error(f"carries={codec.note.text}", problem, value)


def _field(kind: Any, exact: bool, depth: int) -> Carried:
    if depth > _DEEPEST:
        raise Misfit(f"it is nested more than {_DEEPEST} deep")
    if (meant := _meaning_of(kind)) is not kind:
        return _field(meant, exact, depth + 1)
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if typing.get_origin(kind) in (typing.Union, types.UnionType):
        raise Misfit(
            "a channel carries one type, and no union. Make a channel for each type, or give a "
            "class that they share, such as object"
        )
    if not isinstance(origin, type):
        is_format = isinstance(kind, str) and "%" in kind
        hint = "; a channel without carries= takes formats" if is_format else ""
        raise Misfit(f"it takes a type, such as int, tuple[int, str] or a class{hint}")
    if origin in _PLAIN:
        return _PLAIN[origin](origin.__name__)
    if origin is tuple and hasattr(kind, "__args__"):
        is_repeated = arguments[1:] == (...,)
        items = [_field(item, exact, depth + 1) for item in arguments[: 1 if is_repeated else None]]
        names = [item.canonical for item in items] + ["..."] * is_repeated
        return Tuple(f"tuple[{', '.join(names) or '()'}]", items, is_repeated)
    if origin is getattr(sys.modules.get("numpy"), "ndarray", None):
        from pypilot._format.carried_arrays import carried_array

        return carried_array(arguments, exact)
    return Instance(origin.__qualname__, _checkable(origin))


def _meaning_of(kind: Any) -> Any:
    """Return the type behind an alias, or the argument itself if it is none."""
    origin = typing.get_origin(kind)
    if kind is Any:
        return object
    if kind is None:
        return types.NoneType
    if origin is typing.Annotated:
        return kind.__origin__
    if isinstance(kind, typing.NewType):
        return kind.__supertype__
    if type(origin or kind).__name__ == "TypeAliasType":
        return origin.__value__[typing.get_args(kind)] if origin else kind.__value__
    return kind


def _checkable(kind: type) -> type:
    if issubclass(kind, dict) and hasattr(kind, "__total__"):
        # The values of a TypedDict are plain dicts.
        return dict
    try:
        isinstance(None, kind)
    except TypeError as problem:
        raise Misfit(f"its values cannot be checked ({clipped(problem)})") from None
    return kind
