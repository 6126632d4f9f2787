"""Describes values in a few characters, at a cost that does not grow with their size.

None of the program's code is run, not even `__repr__`: it might be slow, or raise, or make a call.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pypilot._trace.format import ARRAY, ARRAY_MARK, PREVIEW_SIZE

_ITEMS = 3
_DEEPEST = 2
_PLAIN_DTYPES = {
    (dtype.kind.encode(), dtype.itemsize): dtype.newbyteorder("<")
    for dtype in map(np.dtype, "?bBhHiIqQefd")
}
_LARGEST_COPIED_WHOLE = 4096


def preview_of(values: Sequence[Any]) -> bytes:
    """Return a record's preview, perhaps with more than fits. One array is left to the reader."""
    if len(values) != 1:
        return describe_all(values).encode("utf-8", "replace")
    value = values[0]
    if type(value) is np.ndarray and (head := _array_head(value.dtype, value.shape)):
        start = value if value.nbytes <= _LARGEST_COPIED_WHOLE else value.flat[:PREVIEW_SIZE]
        return head + start.tobytes()
    return describe(value).encode("utf-8", "replace")


@functools.lru_cache(maxsize=256)
def _array_head(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    plain = dtype.kind in "biuf" and dtype.itemsize <= 8 and dtype.str[0] in "<|"
    if not plain or len(shape) > 2 or max(shape, default=0) >= 2**32:
        return b""
    return ARRAY.pack(
        ARRAY_MARK, dtype.kind.encode(), dtype.itemsize, len(shape), *(*shape, 0, 0)[:2]
    )


def text_of(preview: bytes) -> str:
    """Return what a record's preview says."""
    if not preview.startswith(ARRAY_MARK):
        return preview.rstrip(b"\0").decode("utf-8", "ignore") + ("…" if preview[-1] else "")
    _, kind, width, dimensions, *lengths = ARRAY.unpack_from(preview)
    if (dtype := _PLAIN_DTYPES.get((kind, width))) is None:
        return "?"
    room = (PREVIEW_SIZE - ARRAY.size) // width
    template, count = _array_template(dtype, tuple(lengths[:dimensions]), min(room, _ITEMS))
    return template % tuple(np.frombuffer(preview, dtype, count, ARRAY.size).tolist())


def describe_all(values: Iterable[Any], depth: int = 0) -> str:
    return _first_of(describe(value, depth) for value in values)


def _first_of(texts: Iterable[str]) -> str:
    """Join texts until they fill a preview, and show whether any is left out."""
    joined = ""
    for text in texts:
        if len(joined) >= PREVIEW_SIZE:
            return f"{joined}, …"
        joined = f"{joined}, {text}" if joined else text
    return joined


def describe(value: Any, depth: int = 0) -> str:
    kind = type(value)
    if kind is np.ndarray:
        template, count = _array_template(value.dtype, value.shape, _ITEMS)
        return template % tuple(map(value.item, range(count)))
    if kind is str or kind is bytes:
        return repr(value) if len(value) <= PREVIEW_SIZE else f"{value[:PREVIEW_SIZE]!r}…"
    if kind is int:
        return repr(value) if value.bit_length() < 128 else "<huge int>"
    if kind in (float, bool, complex) or value is None:
        return repr(value)
    if kind is range:
        return f"range({describe_all((value.start, value.stop, value.step))})"
    if depth > _DEEPEST:
        return "…"
    if kind is dict:
        texts = (f"{describe(k, depth + 1)}: {describe(v, depth + 1)}" for k, v in value.items())
        return f"{{{_first_of(texts)}}}"
    if kind is list:
        return f"[{describe_all(value, depth + 1)}]"
    if issubclass(kind, tuple):
        name = "" if kind is tuple else kind.__name__
        return f"{name}({describe_all(tuple.__iter__(value), depth + 1)})"
    if issubclass(kind, (np.number, np.bool_)) and kind.__module__ == "numpy":
        return str(value)
    return f"<{kind.__name__}>"


@functools.lru_cache(maxsize=256)
def _array_template(dtype: np.dtype[Any], shape: tuple[int, ...], most: int) -> tuple[str, int]:
    size = math.prod(shape)
    count = min(size, most) if dtype.kind in "biuf" else 0
    items = ["%.4g" if dtype.kind == "f" else "%d"] * count + ["…"] * (0 < count < size)
    return f"{dtype.name}{list(shape)} {', '.join(items)}".strip(), count
