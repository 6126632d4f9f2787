"""Names the format, or the type, that would carry a value which another has refused."""

import sys
from typing import Any

from pypilot._base.quoting import clipped
from pypilot._format.grammar import Term

_LETTERS = {
    "uint8": "hhu",
    "int16": "hd",
    "uint16": "hu",
    "int32": "d",
    "uint32": "u",
    "int64": "ld",
    "uint64": "lu",
    "float32": "f",
    "float64": "lf",
}
_INTEGER_RANGES = {"d": (-(2**31), 2**31), "ld": (-(2**63), 2**63), "lu": (0, 2**64)}
_LONGEST_NAMED_TUPLE = 8


def term_for(value: Any) -> tuple[Term, str]:
    """Return a term that carries the value unchanged, and for `m` its dtype."""
    if isinstance(value, str):
        return Term(None, None, "s"), ""
    if isinstance(value, (bytes, bytearray)):
        return Term(None, "^", "b"), ""
    if _is_numpys(value) and not value.dtype.hasobject and value.dtype.itemsize:
        letters = _LETTERS.get(value.dtype.name, "m")
        dtype = clipped(value.dtype) if letters == "m" else ""
        return Term(None, "^" if type(value).__name__ == "ndarray" else None, letters), dtype
    is_many = type(value) in (list, tuple)
    letters = _letters_for(value if is_many else [value])
    size = "^" if is_many and letters != "o" else None
    return Term(None, size, letters), "complex128" * (letters == "m")  # type: ignore[arg-type]


def _letters_for(items: Any) -> str:
    kinds = set(map(type, items))
    if kinds <= {int, bool}:
        least, most = min(items, default=0), max(items, default=0)
        fitting = (t for t, (low, high) in _INTEGER_RANGES.items() if low <= least and most < high)
        return next(fitting, "o")
    if not kinds <= {int, float, complex} or any(type(x) is int and abs(x) > 2**53 for x in items):
        return "o"
    return "m" if complex in kinds else "lf"


def _is_numpys(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return bool(numpy and (type(value) is numpy.ndarray or isinstance(value, numpy.generic)))


def format_advice(value: Any, refusing: Term) -> str:
    """Return a sentence, with a space before it, or nothing if the same term would be named."""
    term, dtype = term_for(value)
    if refusing.operator:
        is_number = term.type not in ("s", "o")
        term = term._replace(operator=refusing.operator) if is_number else Term("mop", None, "o")
    if term == refusing and not dtype:
        return ""
    if term.type == "o":
        return f' "{term}" carries any value that can be pickled.'
    before = f", with the dtype {dtype} before the value" if dtype else ""
    return f' It would fit "{term}"{before}.'


def type_for(value: Any, depth: int = 0) -> str:
    """Return what to write after `carries=` for a value."""
    kind = type(value)
    if kind is tuple and 0 < len(value) <= _LONGEST_NAMED_TUPLE and depth < 2:
        return f"tuple[{', '.join(type_for(item, depth + 1) for item in value)}]"
    if _is_numpys(value):
        scalar = f"np.{value.dtype.type.__name__}"
        return f"NDArray[{scalar}]" if kind.__name__ == "ndarray" else scalar
    return "object" if value is None else kind.__qualname__
