"""Fast ways to write and read a message like the last one of its format.

The envelope of a message that took the general path is the model for the next, and comparing the
bytes that cannot differ compares channel and format exactly. A shortcut never judges: whatever it
does not recognise goes the general way.

Those for one string or object are here. The rest need NumPy, and are in `numeric_shortcuts`.
"""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, cast

from pypilot._core import wire
from pypilot._core.fields import ObjectField, TextField
from pypilot._core.plan import Encoded, Plan

if TYPE_CHECKING:
    from pypilot._core.fields import Part

Buffer = bytes | bytearray
# Takes a write's arguments and returns the envelope. It declines by raising, by returning None, or
# by returning what it has encoded, so that nothing is pickled twice.
Packer = Callable[..., bytes | Encoded | None]
# The prefix; the read's arguments; what copies the content out of an envelope with that prefix, or
# declines with None; and what makes the result from the content, unless they are the same.
Unpacker = tuple[bytes, tuple[Any, ...], Callable[[Buffer], Any], Callable[[Any], Any] | None]

first_item = operator.itemgetter(0)

_LENGTH = struct.Struct("<I")
_PART_SIZE = struct.Struct("<Q")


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
    address, middle, tail, overhead = _fixed_bytes(envelope)
    pack_head = struct.Struct(f"<{len(address)}sI{len(middle)}sQ{len(tail)}s").pack
    encode = plan.fields[0].encode

    def pack(value: Any) -> bytes | Encoded:
        parts: list[Part] = []
        meter._last_bytes = size = encode(value, parts)
        if size > wire.SMALL_LIMIT:
            return Encoded(parts, size)
        return pack_head(address, overhead + size, middle, size, tail) + parts[-1]  # type: ignore[return-value]

    return pack


def unpacker_for(
    plan: Plan, envelope: bytes, arguments: tuple[Any, ...], values: Sequence[Any], meter: Meter
) -> Unpacker | None:
    if plan.is_numeric:
        from pypilot._core.numeric_shortcuts import numeric_unpacker

        return numeric_unpacker(plan, envelope, arguments, values)
    if envelope[0] != wire.SMALL:
        return None
    address, middle, _, overhead = _fixed_bytes(envelope)
    length_at, middle_at = len(address), len(address) + _LENGTH.size
    read_length = _LENGTH.unpack_from

    def unpack(buffer: Buffer) -> Buffer | None:
        if not buffer.startswith(middle, middle_at):
            return None
        (length,) = read_length(buffer, length_at)
        meter._last_bytes = length - overhead
        return buffer[overhead:length]

    return address, arguments, unpack, cast(TextField | ObjectField, plan.fields[0]).load


def _fixed_bytes(envelope: bytes) -> tuple[bytes, bytes, bytes, int]:
    """Cut a SMALL envelope around its length, its last part's size and that part.

    Return the three runs of bytes that remain, and the offset of the last part.
    """
    *earlier, last = map(len, wire.unseal(envelope)[0])
    overhead = len(envelope) - last
    tail_at = overhead - sum(earlier)
    middle = envelope[wire.ADDRESS_SIZE + _LENGTH.size : tail_at - _PART_SIZE.size]
    return envelope[: wire.ADDRESS_SIZE], middle, envelope[tail_at:overhead], overhead
