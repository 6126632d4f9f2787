"""Shortcuts for plain numbers, or one array that keeps its shape: only the last bytes differ.

The items of a LARGE array travel apart. Its packer gives the same envelope again, and its unpacker
an empty array to receive into.
"""

import functools
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from pypilot._core import wire
from pypilot._core.arrays import ArrayField
from pypilot._core.plan import Plan
from pypilot._core.shortcuts import Buffer, Packer, Unpacker, first_item

# struct would also take a complex number, a long double or a Decimal, and lose part of it.
_PLAIN_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64, np.int32})


def numeric_packer(plan: Plan, envelope: bytes, arguments: Sequence[Any]) -> Packer | None:
    if plan.numbers:
        prefix, codes = envelope[: -plan.numbers.size], plan.numbers.format[1:]
        pack = struct.Struct(f"={len(prefix)}s{codes}").pack
        if "f" not in codes and "d" not in codes:
            return functools.partial(pack, prefix)
        all_plain = _PLAIN_NUMBERS.issuperset
        return lambda *values: pack(prefix, *values) if all_plain(map(type, values)) else None

    field = _lone_array(plan)
    *parameters, model = arguments
    if field is None or type(model) is not np.ndarray or model.dtype != field.dtype:
        return None
    is_small = envelope[0] == wire.SMALL
    prefix = envelope[: len(envelope) - model.nbytes] if is_small else envelope
    dtype, shape, types = field.dtype, model.shape, list(map(type, parameters))

    def pack_array(*given: Any) -> bytes | None:
        array = given[-1]
        if type(array) is not np.ndarray or array.shape != shape or array.dtype != dtype:
            return None
        if parameters or len(given) > 1:
            leading = list(given[:-1])
            if list(map(type, leading)) != types or leading != parameters:
                return None
        if is_small:
            return prefix + array.tobytes()
        return prefix if array.flags.c_contiguous else None

    return pack_array


def numeric_unpacker(
    plan: Plan, envelope: bytes, arguments: tuple[Any, ...], values: Sequence[Any]
) -> Unpacker | None:
    if plan.numbers:
        start, codes = len(envelope) - plan.numbers.size, plan.numbers.format[1:]
        unpack = struct.Struct(f"={start}x{codes}").unpack_from
        return (
            envelope[:start],
            arguments,
            unpack,
            first_item if len(codes) == 1 else None,
        )

    field = _lone_array(plan)
    if field is None:
        return None
    dtype, shape = field.dtype, values[0].shape
    if envelope[0] != wire.SMALL:
        return envelope, arguments, lambda _: np.empty(shape, dtype), None
    start = len(envelope) - values[0].nbytes

    def unpack_array(buffer: Buffer) -> Any:
        return np.ndarray(shape, dtype, buffer, start).copy()

    return envelope[:start], arguments, unpack_array, None


def _lone_array(plan: Plan) -> ArrayField | None:
    field = plan.fields[0]
    if len(plan.fields) > 1 or not isinstance(field, ArrayField):
        return None
    return None if field.is_scalar or field.is_bytes or field.term.type == "m" else field
