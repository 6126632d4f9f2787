"""A format with its parameters filled in: all that is needed to encode or decode a message."""

from __future__ import annotations

import functools
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from pypilot._core import wire
from pypilot._core.errors import FormatError
from pypilot._core.fields import Field, Misfit, ObjectField, TextField, shown
from pypilot._core.grammar import STRUCT_CODES, Term, parse

if TYPE_CHECKING:
    from pypilot._core.fields import Part
    from pypilot._core.reduction import Fold


class Encoded(NamedTuple):
    parts: list[Part]
    size: int


class Signature(NamedTuple):
    """What a message says of its format. Only the canonical form is compared."""

    canonical: str
    text: str
    description: str

    def pack(self) -> bytes:
        return "\0".join(self).encode()

    @classmethod
    def unpack(cls, packed: bytes) -> Signature:
        return cls(*packed.decode().split("\0"))


class Plan:
    def __init__(self, text: str, fields: Sequence[Field], folds: Sequence[Fold]) -> None:
        self.text = text
        self.fields = fields
        self.folds = folds
        self.is_numeric = not any(isinstance(field, (TextField, ObjectField)) for field in fields)
        self.has_parameters = any(field.term.parameters for field in fields)
        self.signature = Signature(
            "".join(field.canonical for field in fields),
            text,
            ", ".join(field.describe() for field in fields),
        )
        self.packed_signature = self.signature.pack()

    @functools.cached_property
    def for_the_hub(self) -> Plan:
        """This plan, with the quickest folds for contributions that all come to the hub."""
        from pypilot._core.reduction import quick_fold_for

        pairs = zip(self.fields, self.folds, strict=True)
        return Plan(
            self.text, self.fields, [quick_fold_for(field) or fold for field, fold in pairs]
        )

    @functools.cached_property
    def numbers(self) -> struct.Struct | None:
        """The layout of a SMALL message's last bytes, if its terms are all plain numbers."""
        terms = [field.term for field in self.fields]
        if any(
            term.size or term.operator == "mop" or term.type not in STRUCT_CODES for term in terms
        ):
            return None
        layout = struct.Struct("=" + "".join(STRUCT_CODES[term.type] for term in terms))
        return layout if layout.size <= wire.SMALL_LIMIT else None

    def accepts(self, packed_signature: bytes) -> bool:
        return (
            packed_signature == self.packed_signature
            or Signature.unpack(packed_signature).canonical == self.signature.canonical
        )

    def encode(self, values: Sequence[Any]) -> Encoded:
        parts: list[Part] = []
        size = 0
        for field, value in zip(self.fields, values, strict=True):
            try:
                size += field.encode(value, parts)
            except Misfit as problem:
                raise self.misfit(field, "the value", problem) from problem.__cause__
        return Encoded(parts, size)

    def decode(self, parts: Sequence[Part]) -> list[Any]:
        remaining = iter(parts)
        return [field.decode(remaining) for field in self.fields]

    def lift(self, values: Sequence[Any], *, borrowed: bool) -> list[Any]:
        """Return a contribution to a reduce in its working form."""
        lifted = []
        for field, fold, value in zip(self.fields, self.folds, values, strict=True):
            try:
                lifted.append(fold.lift(value, borrowed=borrowed))
            except Misfit as problem:
                raise self.misfit(field, "the value", problem) from None
        return lifted

    def combine(self, left: Sequence[Any], right: Sequence[Any]) -> list[Any]:
        return [self.combine_term(term, left[term], right[term]) for term in range(len(left))]

    def combine_term(self, term: int, left: Any, right: Any) -> Any:
        try:
            return self.folds[term].combine(left, right)
        except Misfit as problem:
            raise self.misfit(self.fields[term], "what the function returned", problem) from None

    def misfit(self, field: Field, what: str, problem: Misfit) -> FormatError:
        where = f'"{self.text}"'
        if len(self.fields) > 1:
            where = f"term {self.fields.index(field) + 1} ({field.term}) of {where}"
        return FormatError(f"{what} does not fit {where}, which is {field.describe()}: {problem}.")


def one_or_tuple(values: Sequence[Any]) -> Any:
    return values[0] if len(values) == 1 else tuple(values)


def plan_to_write(
    text: str, arguments: tuple[Any, ...], reducing: bool, exact: bool
) -> tuple[Plan, Sequence[Any]]:
    """Return the plan, and the values that stood among its parameters."""
    roles = roles_of(text)
    if len(arguments) != len(roles):
        raise _wrong_count(text, roles, arguments)
    if roles.count("value") == len(roles):
        return _plan(text, reducing, exact), arguments
    given = list(zip(roles, arguments, strict=True))
    parameters = [argument for role, argument in given if role != "value"]
    values = [argument for role, argument in given if role == "value"]
    return plan_to_read(text, parameters, reducing, exact), values


def plan_to_read(text: str, parameters: Sequence[Any], reducing: bool, exact: bool) -> Plan:
    try:
        return _plan(text, reducing, exact, *parameters)
    except TypeError:
        # A parameter cannot be a key of the cache: a dtype written as a list, say.
        return _plan.__wrapped__(text, reducing, exact, *parameters)


def roles_of(text: str) -> tuple[str, ...]:
    """Return what each argument of a write is: a function, a length, a dtype or a value."""
    try:
        return _cached_roles(text)
    except TypeError:
        return _cached_roles.__wrapped__(text)


@functools.lru_cache(maxsize=1024)
def _cached_roles(text: str) -> tuple[str, ...]:
    return tuple(role for term in parse(text) for role in (*term.parameters, "value"))


@functools.lru_cache(maxsize=1024, typed=True)
def _plan(text: str, reducing: bool, exact: bool, *parameters: Any) -> Plan:
    terms = parse(text)
    roles = [role for term in terms for role in term.parameters]
    if len(parameters) != len(roles):
        raise _wrong_count(text, roles, parameters)
    remaining = iter(parameters)
    fields, folds = [], []
    for term in terms:
        try:
            _check_placement(term, reducing)
            fields.append(_field(term, {role: next(remaining) for role in term.parameters}, exact))
            if reducing:
                from pypilot._core.reduction import fold_for

                folds.append(fold_for(fields[-1]))
        except Misfit as problem:
            raise FormatError(f'{term} in "{text}" cannot be used: {problem}.') from None
    return Plan(text, fields, folds)


def _wrong_count(text: str, roles: Sequence[str], arguments: Sequence[Any]) -> FormatError:
    wanted = f"{len(roles)} argument{'s' * (len(roles) != 1)} ({', '.join(roles)})"
    hint = "" if "value" in roles else " What is read is returned, and a timeout is timeout=."
    return FormatError(
        f'"{text}" takes {wanted if roles else "no argument"} here, not {len(arguments)}.{hint}'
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
    from pypilot._core.arrays import array_field

    return array_field(term, parameters, exact)
