"""Fast ways to write and read a message like the last one of its format.

The envelope of a message that took the general path is the model for the next, and comparing the
bytes that cannot differ compares channel and format exactly. Whatever a shortcut does not
recognise goes the general way.

Those for one string or object are here. The rest need NumPy, and are in `numeric_shortcuts`.
"""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any, Protocol, cast

from pypilot._core import wire
from pypilot._core.fields import Misfit, ObjectField, TextField
from pypilot._core.plan import Encoded, Plan

Buffer = bytes | bytearray
# Takes a write's arguments and returns the envelope. It declines by returning None, or by raising
# one of DECLINED. Nothing may be pickled twice, so it can also return what it has encoded, or raise
# the write's FormatError itself.
Packer = Callable[..., bytes | Encoded | None]
DECLINED = (TypeError, ValueError, ArithmeticError, LookupError, Warning, struct.error)
# The prefix; the read's arguments; what copies the content out of an envelope with that prefix, or
# declines with None; and what makes the result from the content, unless they are the same.
Unpacker = tuple[bytes, tuple[Any, ...], Callable[[Buffer], Any], Callable[[Any], Any] | None]

first_item = operator.itemgetter(0)


class Meter(Protocol):
    """Is told the size of a message where the trace cannot see that from its value."""

    _last_bytes: int


def packer_for(
    plan: Plan, envelope: bytes, arguments: Sequence[Any], meter: Meter
) -> Packer | None:
    if plan.is_numeric:
        from pypilot._core.numeric_shortcuts import numeric_packer

        return numeric_packer(plan, envelope, arguments)
    if envelope[0] != wire.SMALL:
        return None
    field, seal = plan.fields[0], wire.Outline(envelope).seal

    def pack(value: Any) -> bytes | Encoded:
        parts: list[Any] = []
        try:
            meter._last_bytes = size = field.encode(value, parts)
        except Misfit as problem:
            raise plan.misfit(field, "the value", problem) from problem.__cause__
        return seal(parts[-1]) if size <= wire.SMALL_LIMIT else Encoded(parts, size)

    return pack


def unpacker_for(
    plan: Plan, envelope: bytes, arguments: tuple[Any, ...], values: Sequence[Any], meter: Meter
) -> Unpacker | None:
    if plan.is_numeric:
        from pypilot._core.numeric_shortcuts import numeric_unpacker

        return numeric_unpacker(plan, envelope, arguments, values)
    if envelope[0] != wire.SMALL:
        return None
    field, outline = cast(TextField | ObjectField, plan.fields[0]), wire.Outline(envelope)

    def load(content: bytes) -> Any:
        meter._last_bytes = len(content)
        return field.load(content)

    return outline.address, arguments, outline.content_of, load
