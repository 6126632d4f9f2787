"""Quotes a program's values and texts in a message, at a length that a person can read."""

import reprlib
from typing import Any

_LONGEST_QUOTE = 200
_brief = reprlib.Repr()
_brief.maxlevel = 3
_brief.maxother = _LONGEST_QUOTE


def clipped(text: object) -> str:
    whole = str(text)
    if len(whole) <= _LONGEST_QUOTE:
        return whole
    return f"{whole[: _LONGEST_QUOTE - 40]} ... {whole[-35:]}"


def shown(value: Any) -> str:
    if hasattr(value, "dtype") and isinstance(getattr(value, "shape", 0), tuple) and value.shape:
        return clipped(f"an array of {value.dtype} with shape {tuple(value.shape)}")
    if isinstance(value, int) and value.bit_length() > 128:
        return f"an integer of {value.bit_length()} bits"
    try:
        return clipped(_brief.repr(value))
    except ValueError:
        # Python refuses to print an integer of thousands of digits, also inside a list.
        return f"a {type(value).__name__}"
