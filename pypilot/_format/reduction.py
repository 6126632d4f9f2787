"""Combines the contributions to a reduce, term by term."""

import functools
import sys
from typing import Any

from pypilot._format.array_traits import order_of
from pypilot._format.codec import Codec
from pypilot._format.fields import Field, Misfit, Outline
from pypilot._format.folds import Fold, NumberFold, ObjectFold
from pypilot._format.function_names import arithmetic_of
from pypilot._format.layout import enclosed_parts
from pypilot._format.numbers import NumberField

# The outline of each `^` term, by its place in the format.
Shapes = tuple[tuple[int, Outline], ...]


def check_operator(field: Field) -> None:
    name = field.term.operator
    if name == "mop":
        return
    if name in ("+", "*"):
        kinds, wanted = "iufc", "numbers"
    elif name in ("max", "min"):
        kinds, wanted = "iuf", "real numbers"
    else:
        kinds, wanted = "biu", "integers"
    suits = field.kind in kinds
    if field.term.type == "c" or (field.term.type == "b" and name not in ("&", "|", "^")):
        suits = False
    if not suits:
        raise Misfit(f"{name} works on {wanted}, not on {field.describe()}; mop takes any type")


def has_shapes(codec: Codec) -> bool:
    return any(field.term.size == "^" for field in codec.fields)


def shapes_in(codec: Codec, content: bytes) -> Shapes:
    """Return the shapes in a message, whose separate parts need not have come."""
    parts = enclosed_parts(content)
    shapes = []
    for term, field in enumerate(codec.fields):
        if (outline := field.outline(parts)) and field.term.size == "^":
            shapes.append((term, outline))
    return tuple(shapes)


def with_shapes(codec: Codec, own: Any) -> tuple[Any, Shapes]:
    """Return the hub's contribution with an array for each `^` term, and their shapes."""
    values = [own] if codec.count == 1 else list(own)
    fields: tuple[Any, ...] = codec.fields
    shaped = [term for term, field in enumerate(fields) if field.term.size == "^"]
    for term in shaped:
        try:
            values[term] = fields[term].fit(values[term])
        except Misfit as problem:
            raise fields[term].misfit(problem, tuple(values), term) from None
    arrays = [(term, values[term]) for term in shaped]
    shapes = tuple((term, Outline(it.shape, it.dtype, order_of(it))) for term, it in arrays)
    return values[0] if codec.count == 1 else values, shapes


def _fold_for(field: Field, at_hub_only: bool) -> Fold:
    arithmetic = field.function and arithmetic_of(field.function)
    if field.form == "object" and not (arithmetic and "numpy" in sys.modules):
        return ObjectFold(field)
    if at_hub_only and isinstance(field, NumberField) and field.form != "f" and not field.function:
        return NumberFold(field)
    from pypilot._format.array_folds import BuiltInFold, CheckedObjectFold, FunctionFold

    if field.form == "object":
        return CheckedObjectFold(field, str(arithmetic))
    array: Any = field.as_array if isinstance(field, NumberField) else field
    if arithmetic and field.kind in "iu" and field.term.type not in ("b", "c"):
        return BuiltInFold(array, arithmetic)
    return FunctionFold(array) if field.function else BuiltInFold(array, str(field.term.operator))


class Reduction:
    """Combines the contributions to all the terms of a format."""

    def __init__(self, codec: Codec, at_hub_only: bool, shapes: Shapes = ()) -> None:
        """Where other members combine too, the working forms are arrays, which can travel."""
        self._fields = codec.fields
        fields: list[Any] = list(codec.fields)
        for term, outline in shapes:
            fields[term] = fields[term].of_shape(outline)
        self.folds = [_fold_for(field, at_hub_only) for field in fields]

    def lift(self, value: Any, *, borrowed: bool) -> list[Any]:
        """Return a contribution, which is a tuple for several terms, in its working form."""
        values = (value,) if len(self.folds) == 1 else value
        lifted = []
        for term, fold in enumerate(self.folds):
            try:
                lifted.append(fold.lift(values[term], borrowed=borrowed))
            except Misfit as problem:
                raise self._fields[term].misfit(problem, tuple(values), term) from None
        return lifted

    def add(self, totals: list[Any] | None, received: Any) -> list[Any]:
        lifted = self.lift(received, borrowed=False)
        if totals is not None:
            for term, total in enumerate(totals):
                lifted[term] = self.combine(term, total, lifted[term])
        return lifted

    def combine(self, term: int, left: Any, right: Any) -> Any:
        try:
            return self.folds[term].combine(left, right)
        except Misfit as problem:
            raise self._fields[term].error(problem, "what the function returned") from None

    def lower(self, totals: list[Any], of: object, *, borrowed: bool) -> Any:
        """Return the result, as a read would. `of` names the reducer in an error."""
        results = []
        for term, fold in enumerate(self.folds):
            try:
                results.append(fold.lower(totals[term], borrowed=borrowed))
            except Misfit as problem:
                raise self._fields[term].error(problem, f"the result of {of}") from None
        return results[0] if len(results) == 1 else tuple(results)


@functools.lru_cache(maxsize=256)
def reduction_of(codec: Codec, shapes: Shapes) -> Reduction:
    """Return one whose working forms can travel. It keeps nothing from one use to the next."""
    return Reduction(codec, False, shapes)
