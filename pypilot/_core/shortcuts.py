"""Fast ways to write and read a message like the last one of its format.

The envelope of a message that took the general path is the model for the next, and comparing the
bytes that cannot differ compares channel and format exactly. Whatever a shortcut does not
recognise goes the general way.

Those here take any SMALL message of a format without parameters. `numeric_shortcuts` has quicker
ones for messages that keep their size.
"""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from pypilot._core import wire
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
    plan: Plan, envelope: bytes, arguments: Sequence[Any], meter: Meter, *, again: bool
) -> tuple[Packer, int | None] | None:
    """Return a packer, and the length of its envelopes if they all have one.

    `again` says that this format has a shortcut already, which has declined.
    """
    if _suits_fixed_size(plan, envelope, again):
        from pypilot._core.numeric_shortcuts import numeric_packer

        if packer := numeric_packer(plan, envelope, arguments):
            return packer, len(envelope)
    if envelope[0] != wire.SMALL or plan.has_parameters:
        return None
    encode, seal = plan.encode, wire.Outline(envelope).seal

    def pack(*values: Any) -> bytes | Encoded:
        parts, meter._last_bytes = encoded = encode(values)
        return seal(parts) if encoded[1] <= wire.SMALL_LIMIT else encoded

    return pack, None


def unpacker_for(
    plan: Plan,
    envelope: bytes,
    arguments: tuple[Any, ...],
    values: Sequence[Any],
    meter: Meter,
    *,
    again: bool,
) -> Unpacker | None:
    if _suits_fixed_size(plan, envelope, again):
        from pypilot._core.numeric_shortcuts import numeric_unpacker

        if unpacker := numeric_unpacker(plan, envelope, arguments, values):
            return unpacker
    if envelope[0] != wire.SMALL or plan.has_parameters:
        return None
    outline, decoders = wire.Outline(envelope), [field.decode for field in plan.fields]
    only = decoders[0] if len(decoders) == 1 else None

    def decode(parts: list[Any]) -> Any:
        meter._last_bytes = sum(map(len, parts))
        remaining = iter(parts)
        return only(remaining) if only else tuple([decoder(remaining) for decoder in decoders])

    return outline.address, arguments, outline.parts_of, decode


def _suits_fixed_size(plan: Plan, envelope: bytes, again: bool) -> bool:
    """A small array whose shape has changed once will do so again."""
    may_vary = plan.fields[0].term.size == "^" and not plan.has_parameters
    return plan.is_numeric and not (again and may_vary and envelope[0] == wire.SMALL)
