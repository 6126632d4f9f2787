"""Combines the contributions to a reducer, with a combiner for each term of the format."""

import functools
import sys
from typing import Any

from pypilot._base.quoting import shown
from pypilot._format.array_traits import is_simple, order_of
from pypilot._format.codec import Codec
from pypilot._format.combiners import Combiner, NumberCombiner, operands_of, suits
from pypilot._format.fields import Field, Misfit, Outline
from pypilot._format.function_names import arithmetic_of
from pypilot._format.layout import enclosed_parts, first_part_end
from pypilot._format.numbers import NumberField

# The outline of each `^` term, by its place in the format.
Shapes = tuple[tuple[int, Outline], ...]


def check_operator(field: Field) -> None:
    name, letters = str(field.term.operator), field.term.type
    is_bytes = letters == "c" or (letters == "b" and name not in ("&", "|", "^"))
    if name != "mop" and (is_bytes or not suits(name, field.kind)):
        raise Misfit(
            f"{name} works on {operands_of(name)}, not on {field.describe()}; mop takes any type"
        )


class Operand:
    """Brings the values of one term to its combiner, and back. This base is for objects."""

    def __init__(self, field: Any, combiner: Combiner) -> None:
        self.field = field
        self.combiner = combiner

    def lift(self, value: Any, borrowed: bool) -> Any:
        """Return the working form. A borrowed value is the caller's: unchecked, not to change."""
        return value

    def lower(self, total: Any, borrowed: bool) -> Any:
        try:
            return self.combiner.finish(total)
        except Misfit as problem:
            raise Misfit(f"{problem}; reduce floats, or Python's own integers") from None


class NumberOperand(Operand):
    """One integer or double, in plain Python, which is several times as quick as in NumPy."""

    def __init__(self, field: NumberField) -> None:
        kind: Any = field.python_type
        Operand.__init__(self, field, NumberCombiner(str(field.term.operator), kind, kind))
        self._kind = kind
        self._lowest = -(2 ** (field.bits - 1)) if field.kind == "i" else 0
        self._highest = self._lowest + 2**field.bits - 1

    def lift(self, value: Any, borrowed: bool) -> Any:
        if borrowed and not (type(value) is self._kind and self._fits(value)):
            value = self.field.number(value)
        return self.combiner.lift(value)

    def _fits(self, number: Any) -> bool:
        return type(number) is float or self._lowest <= number <= self._highest

    def lower(self, total: Any, borrowed: bool) -> Any:
        if self._fits(total):
            return int(total) if type(total) is bool else total
        advice = _use_a_wider_type(self.field, self.field.bits)
        raise Misfit(f"{shown(total)} is outside {self._lowest} to {self._highest}; {advice}")


class ArrayOperand(Operand):
    """The working form is flat, and can travel between the members of a meeting."""

    def __init__(self, field: Any, name: str | None, shape: tuple[int, ...]) -> None:
        """With no name, the operator is the term's function."""
        from pypilot._format.array_combiner import ArrayCombiner

        if name:
            combiner: Any = ArrayCombiner(name, field.dtype, (field.count,), False, ())
        else:
            combiner = Combiner(functools.partial(_applied, field), "", "")
        Operand.__init__(self, field, combiner)
        self.working = combiner.working if name else field.dtype
        self._is_changed = not name
        self._ndarray, self._dtype = sys.modules["numpy"].ndarray, field.dtype
        self._shape = shape if field.is_array else None
        is_array = field.is_array and not field.is_bytes
        self._comes_flat = is_array and len(shape) == 1 and is_simple(field.dtype)

    def lift(self, value: Any, borrowed: bool) -> Any:
        is_exact = type(value) is self._ndarray and value.dtype is self._dtype
        if self._is_changed or not (is_exact and value.shape == self._shape):
            value = self.field.fit(value)
        return self.combiner.lift(value.copy() if borrowed and self._is_changed else value)

    def lower(self, total: Any, borrowed: bool) -> Any:
        try:
            items = self.combiner.finish(total)
        except Misfit as problem:
            advice = _use_a_wider_type(self.field, 8 * self._dtype.itemsize)
            raise Misfit(f"{problem}; {advice}") from None
        if borrowed:
            items = items.copy()
        return items if self._comes_flat else self.field.present(items)


def _applied(field: Any, left: Any, right: Any) -> Any:
    return field.fit(field.function(field.present(left), field.present(right)))


def _use_a_wider_type(field: Field, bits: int) -> str:
    if bits == 64:
        return "reduce floats, or Python's own integers with %mop/o"
    return f"use a wider type, such as {field.term._replace(type='ld')}"


def _operand_for(field: Any, outline: Outline | None, at_hub_only: bool) -> Operand:
    arithmetic = field.function and arithmetic_of(field.function)
    if field.form == "object":
        if not (arithmetic and "numpy" in sys.modules):
            return Operand(field, Combiner(field.function, "", ""))
        from pypilot._format.array_combiner import CheckedCombiner

        return Operand(field, CheckedCombiner(arithmetic, field.function, "", ""))
    if isinstance(field, NumberField):
        if at_hub_only and field.form != "f" and not field.function:
            return NumberOperand(field)
        field = field.as_array
    name = None if field.function else field.term.operator
    if arithmetic and field.kind in "iu" and not field.is_bytes:
        name = arithmetic
    if outline:
        return ArrayOperand(field.of_shape(outline), name, outline.shape)
    return ArrayOperand(field, name, (field.count,))


class Reduction:
    """Combines the contributions to all the terms. It keeps nothing from one use to the next."""

    def __init__(self, codec: Codec, at_hub_only: bool, shapes: Shapes = ()) -> None:
        """Where other members combine too, the working forms are arrays, which can travel."""
        self._fields = codec.fields
        # What all contributions must agree on.
        self.sides = [outline.shape for _, outline in shapes]
        self.operands = [
            _operand_for(field, dict(shapes).get(term), at_hub_only)
            for term, field in enumerate(codec.fields)
        ]

    def lift(self, value: Any, borrowed: bool) -> list[Any]:
        """Return a contribution, which is a tuple for several terms, in its working form."""
        values = (value,) if len(self.operands) == 1 else value
        lifted = []
        for term, operand in enumerate(self.operands):
            try:
                lifted.append(operand.lift(values[term], borrowed))
            except Misfit as problem:
                raise self._fields[term].misfit(problem, tuple(values), term) from None
        return lifted

    def add(self, totals: list[Any] | None, received: Any) -> list[Any]:
        lifted = self.lift(received, False)
        if totals is not None:
            for term in range(len(totals)):
                lifted[term] = self.combine(term, totals[term], lifted[term])
        return lifted

    def combine(self, term: int, left: Any, right: Any) -> Any:
        """Return left ∘ right. `right` was received, so it may be overwritten."""
        operand = self.operands[term]
        try:
            return operand.combiner.absorb(left, right)
        except Misfit as problem:
            raise self._fields[term].error(problem, "what the function returned") from None

    def lower(self, totals: list[Any], of: object, borrowed: bool) -> Any:
        """Return the result, as a read would. `of` names the reducer in an error."""
        results = []
        for term, operand in enumerate(self.operands):
            try:
                results.append(operand.lower(totals[term], borrowed))
            except Misfit as problem:
                raise self._fields[term].error(problem, f"the result of {of}") from None
        return results[0] if len(results) == 1 else tuple(results)


class Reductions:
    """Finds a format's reduction, which depends on the shapes of its `^` terms."""

    def __init__(self, codec: Codec, is_unbuffered: bool) -> None:
        self.codec = codec
        self._shaped = [term for term, field in enumerate(codec.fields) if field.term.size == "^"]
        # Plain numbers are too few for a meeting, unless every message counts as large.
        at_hub_only = all(field.python_type for field in codec.fields) and not is_unbuffered
        self._fixed = None if self._shaped else Reduction(codec, at_hub_only)
        # Most reduces have the shapes of the one before. These are for a lone `^` term.
        self._last_message: tuple[bytes, Reduction] | None = None
        self._last_own: tuple[Any, Any, tuple[int, ...], Reduction] | None = None

    def for_message(self, content: bytes) -> Reduction:
        """The message's separate parts need not have come."""
        if self._fixed is not None:
            return self._fixed
        if self._last_message is not None and content.startswith(self._last_message[0]):
            return self._last_message[1]
        parts = enclosed_parts(content)
        outlines = [field.outline(parts) for field in self.codec.fields]
        reduction = _shaped(self.codec, tuple([(term, outlines[term]) for term in self._shaped]))
        if self.codec.count == 1:
            self._last_message = content[: first_part_end(content)], reduction
        return reduction

    def for_own(self, own: Any) -> tuple[Reduction, list[Any]]:
        """Return the reduction for the hub's contribution, and that in its working form."""
        reduction, last = self._fixed, self._last_own
        is_alike = last is not None and type(own) is last[0] and own.dtype is last[1]
        if last is not None and is_alike and own.shape == last[2] and own.flags.c_contiguous:
            reduction = last[3]
        elif reduction is None:
            reduction, own = self._for_new_shapes(own)
        return reduction, reduction.lift(own, True)

    def _for_new_shapes(self, own: Any) -> tuple[Reduction, Any]:
        values = [own] if self.codec.count == 1 else list(own)
        fields: tuple[Any, ...] = self.codec.fields
        shapes = []
        for term in self._shaped:
            try:
                array = values[term] = fields[term].fit(values[term])
            except Misfit as problem:
                raise fields[term].misfit(problem, tuple(values), term) from None
            shapes.append((term, Outline(array.shape, array.dtype, order_of(array))))
        reduction = _shaped(self.codec, tuple(shapes))
        if self.codec.count > 1:
            return reduction, values
        if array.flags.c_contiguous:
            self._last_own = type(array), array.dtype, array.shape, reduction
        return reduction, array


@functools.lru_cache(maxsize=256)
def _shaped(codec: Codec, shapes: Shapes) -> Reduction:
    return Reduction(codec, False, shapes)


reductions_of = functools.lru_cache(maxsize=1024)(Reductions)
