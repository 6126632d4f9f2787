"""Finds the codec for a call's format and arguments. Each is made once, and then kept."""

import functools
import pickle
from collections.abc import Sequence
from typing import Any

from pypilot._base.errors import FormatError
from pypilot._base.quoting import clipped, shown
from pypilot._format import version
from pypilot._format.array_traits import is_simple
from pypilot._format.codec import Codec
from pypilot._format.fields import Field, Misfit, ObjectField, TextField
from pypilot._format.function_names import name_of
from pypilot._format.grammar import STRUCT_CODES, Term, parse
from pypilot._format.layout import Note
from pypilot._format.numbers import NumberField
from pypilot._format.reduction import check_operator


def codec_to_write(
    text: str, arguments: tuple[Any, ...], reducing: bool, exact: bool
) -> tuple[Codec, tuple[Any, ...]]:
    """Return the codec, and the values that stood among its parameters."""
    roles = roles_of(text)
    if len(arguments) != len(roles):
        raise _wrong_count(text, roles, arguments)
    parameters: list[Any] = []
    values: list[Any] = []
    for index, role in enumerate(roles):
        (values if role == "value" else parameters).append(arguments[index])
    return codec_to_read(text, parameters, reducing, exact), tuple(values)


def codec_to_read(text: str, parameters: Sequence[Any], reducing: bool, exact: bool) -> Codec:
    try:
        states: tuple[object, ...] = ()
        for parameter in parameters:
            if type(parameter) is not int:
                states += (_state(parameter),)
        return _codec(text, reducing, exact, states, *parameters)
    except (TypeError, AttributeError, pickle.PickleError):
        # A parameter cannot be a key of the cache: a dtype written as a list, say.
        return _codec.__wrapped__(text, reducing, exact, (), *parameters)


def _state(parameter: Any) -> object:
    """Return what may differ between equal parameters, or change in one between two calls."""
    if callable(parameter):
        return None if isinstance(parameter, type) else name_of(parameter)
    is_dtype = hasattr(parameter, "isbuiltin")
    return pickle.dumps(parameter) if is_dtype and not is_simple(parameter) else None


def roles_of(text: str) -> tuple[str, ...]:
    """Return what each argument of a write is: a function, a length, a dtype or a value."""
    return _roles(text) if isinstance(text, str) else _roles.__wrapped__(text)


@functools.lru_cache(maxsize=1024)
def _roles(text: str) -> tuple[str, ...]:
    return tuple(role for term in parse(text) for role in (*term.parameters, "value"))


@functools.lru_cache(maxsize=1024, typed=True)
def _codec(text: str, reducing: bool, exact: bool, states: object, *parameters: Any) -> Codec:
    """`states` is only a part of the cache's key."""
    terms = parse(text)
    roles = [role for term in terms for role in term.parameters]
    if len(parameters) != len(roles):
        raise _wrong_count(text, roles, parameters)
    remaining = iter(parameters)
    quoted = f'"{clipped(text)}"'
    fields, descriptions = [], []
    for number, term in enumerate(terms, 1):
        try:
            _check_placement(term, reducing)
            field = _field(term, {role: next(remaining) for role in term.parameters}, exact)
            if reducing:
                check_operator(field)
        except Misfit as problem:
            raise FormatError(f"{term} in {quoted} cannot be used: {problem}.") from None
        field.place_in_format = f"term {number} ({term}) of {quoted}" if terms[1:] else quoted
        fields.append(field)
        descriptions.append(field.describe())
        if field.function and not version.is_first:
            name = ascii(name_of(field.function))[1:-1]
            field.canonical += f"({name})"
            descriptions[-1] = f"{name} of {descriptions[-1]}"
    return Codec(fields, Note(clipped(text), clipped(", ".join(descriptions))))


def _wrong_count(text: str, roles: Sequence[str], arguments: Sequence[Any]) -> FormatError:
    wanted = f"{len(roles)} argument{'s' * (len(roles) != 1)} ({clipped(', '.join(roles))})"
    hint = "" if "value" in roles else " What is read is returned, and a timeout is timeout=."
    return FormatError(
        f'"{clipped(text)}" takes {wanted if roles else "no argument"} here, '
        f"not {len(arguments)}.{hint}"
    )


def _check_placement(term: Term, reducing: bool) -> None:
    if term.operator and not reducing:
        raise Misfit("only a reducer takes an operator")
    if reducing and not term.operator:
        raise Misfit("in a reducer every term needs an operator, as in %+/d")


def _field(term: Term, parameters: dict[str, Any], exact: bool) -> Field:
    function = parameters.get("function")
    if "function" in parameters and not callable(function):
        raise Misfit(f"mop takes a function of two values, not {shown(function)}")
    if term.type == "s":
        return TextField(term, function)
    if term.type == "o":
        return ObjectField(term, function)
    if term.size is None and term.type in STRUCT_CODES:
        return NumberField(term, function, exact)
    from pypilot._format.arrays import array_field

    return array_field(term, parameters, exact)
