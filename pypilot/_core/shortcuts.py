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
# Takes a write's arguments and returns the envelope, or declines with None. To save pickling twice,
# it may also return what it has encoded, or raise the write's FormatError itself.
Packer = Callable[..., bytes | Encoded | None]
# The prefix; the read's arguments; what copies the content out of an envelope with that prefix, or
# declines with None; and what makes the result from the content, unless they are the same.
Unpacker = tuple[bytes, tuple[Any, ...], Callable[[Buffer], Any], Callable[[Any], Any] | None]

# What `struct` and NumPy raise at odd arguments. The general path then says what is wrong.
DECLINED = (TypeError, ValueError, ArithmeticError, LookupError, Warning, struct.error)

_STAND_IN_CALLS = 100

first_item = operator.itemgetter(0)


class Meter(Protocol):
    """Is told the size of a message where the trace cannot see that from its value."""

    _last_bytes: int


class _StandIn:
    """Serves an array whose shape has changed, then declines in case the shape has settled."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._calls = 0

    def __call__(self, *arguments: Any) -> Any:
        self._calls += 1
        return self._function(*arguments) if self._calls <= _STAND_IN_CALLS else None


def packer_for(
    plan: Plan, envelope: bytes, arguments: Sequence[Any], meter: Meter, previous: Packer | None
) -> tuple[Packer, int | None] | None:
    """Return a packer to follow `previous`, and the length of its envelopes if they have one."""
    if plan.is_numeric and not _needs_stand_in(plan, envelope, previous):
        from pypilot._core.numeric_shortcuts import numeric_packer

        if packer := numeric_packer(plan, envelope, arguments):
            return packer, len(envelope)
    if envelope[0] != wire.SMALL or plan.has_parameters:
        return None
    count, encode, seal = len(plan.fields), plan.encode, wire.Outline(envelope).seal

    def pack(*values: Any) -> bytes | Encoded | None:
        if len(values) != count:
            return None
        parts, meter._last_bytes = encoded = encode(values)
        return (encoded.size <= wire.SMALL_LIMIT and seal(parts)) or encoded

    return _StandIn(pack) if _is_one_shaped_array(plan) else pack, None


def unpacker_for(
    plan: Plan,
    envelope: bytes,
    arguments: tuple[Any, ...],
    values: Sequence[Any],
    meter: Meter,
    previous: Callable[[Buffer], Any] | None,
) -> Unpacker | None:
    if plan.is_numeric and not _needs_stand_in(plan, envelope, previous):
        from pypilot._core.numeric_shortcuts import numeric_unpacker

        if unpacker := numeric_unpacker(plan, envelope, arguments, values):
            return unpacker
    if envelope[0] != wire.SMALL or plan.has_parameters:
        return None
    outline = wire.Outline(envelope)
    only = plan.fields[0].decode if len(plan.fields) == 1 else None

    def decode(parts: list[Any]) -> Any:
        meter._last_bytes = sum(map(len, parts))
        return only(iter(parts)) if only else tuple(plan.decode(parts))

    unpack = _StandIn(outline.parts_of) if _is_one_shaped_array(plan) else outline.parts_of
    return outline.address, arguments, unpack, decode


def _is_one_shaped_array(plan: Plan) -> bool:
    return len(plan.fields) == 1 and plan.fields[0].term.size == "^" and not plan.has_parameters


def _needs_stand_in(plan: Plan, envelope: bytes, previous: object) -> bool:
    had_fixed_shape = previous is not None and not isinstance(previous, _StandIn)
    return had_fixed_shape and envelope[0] == wire.SMALL and _is_one_shaped_array(plan)
