"""Describes values in a few characters, at a cost that does not grow with their size.

None of the program's code is run, not even `__repr__`: it might be slow, or raise, or make a call.
"""

import functools
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from pypilot._trace.format import PREVIEW_SIZE

_ITEMS = 3
_DEEPEST = 2


def describe_all(values: Iterable[Any], depth: int = 0) -> str:
    parts = []
    length = 0
    for value in values:
        if length > PREVIEW_SIZE:
            break
        parts.append(describe(value, depth))
        length += len(parts[-1]) + 2
    return ", ".join(parts)


def describe(value: Any, depth: int = 0) -> str:
    kind = type(value)
    if kind is np.ndarray:
        template, count = _array_template(value.dtype, value.shape)
        return template % tuple(map(value.item, range(count)))
    if kind is str or kind is bytes:
        return repr(value[:PREVIEW_SIZE])
    if kind is int:
        return repr(value) if value.bit_length() < 128 else "<huge int>"
    if kind in (float, bool, complex, range) or value is None:
        return repr(value)
    if depth > _DEEPEST:
        return "…"
    if kind is dict:
        pairs = itertools.islice(value.items(), PREVIEW_SIZE // 5)
        texts = [f"{describe(key, depth + 1)}: {describe(item, depth + 1)}" for key, item in pairs]
        return f"{{{', '.join(texts)}}}"
    if kind is list:
        return f"[{describe_all(value, depth + 1)}]"
    if issubclass(kind, tuple):
        name = "" if kind is tuple else kind.__name__
        return f"{name}({describe_all(tuple.__iter__(value), depth + 1)})"
    if issubclass(kind, (np.number, np.bool_)):
        return str(value)
    return f"<{kind.__name__}>"


@functools.lru_cache(maxsize=256)
def _array_template(dtype: np.dtype[Any], shape: tuple[int, ...]) -> tuple[str, int]:
    size = int(np.prod(shape))
    count = min(size, _ITEMS) if dtype.kind in "biuf" else 0
    items = ["%.4g" if dtype.kind == "f" else "%d"] * count + ["…"] * (0 < count < size)
    return f"{dtype.name}{list(shape)} {', '.join(items)}".strip(), count
