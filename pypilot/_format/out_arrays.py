"""The arrays and tensors that a team's call fills in place, as with `out=`."""

from typing import Any

from pypilot._base.errors import FormatError
from pypilot._base.quoting import shown
from pypilot._format import tensors
from pypilot._format.parcels import is_plain_array
from pypilot._format.tensors import is_tensor


def require_array(value: Any, role: str, to_fill: bool) -> Any:
    """Return the NumPy array of its items. Raises `FormatError` if it has none, or is read-only."""
    items = value
    if is_tensor(value):
        try:
            items = tensors.buffer_in(value) if to_fill else tensors.items_of(value)
        except tensors.Unreadable as problem:
            raise FormatError(f"{role} cannot be used: {problem}.") from None
    elif not is_plain_array(value):
        kind = "" if type(value).__name__ == "ndarray" else f" (a {type(value).__name__})"
        raise FormatError(
            f"{role} must be a plain NumPy array that holds no objects, or a tensor, not "
            f"{shown(value)}{kind}."
        )
    if to_fill and not items.flags.writeable:
        raise FormatError(f"{role} is filled in place, but is read-only. Give it a copy.")
    return items


def are_alike(first: Any, second: Any) -> bool:
    """Return whether both are arrays or tensors, of one dtype and shape."""
    if is_tensor(first) or is_tensor(second):
        if not (is_tensor(first) or is_plain_array(first)):
            return False
        try:
            is_array = is_tensor(second) or is_plain_array(second)
            return is_array and tensors.outline_of(first) == tensors.outline_of(second)
        except tensors.Unreadable:
            return False
    if not (is_plain_array(first) and is_plain_array(second)):
        return False
    return bool(first.shape == second.shape and first.dtype == second.dtype)


def require_like(out: Any, value: Any) -> Any:
    """Return the NumPy array of the items of `out`, if that can hold the value."""
    buffer = require_array(out, "out=", True)
    if out is not value and not are_alike(out, value):
        require_array(value, "with out=, the value", False)
        raise FormatError(
            f"out= is {shown(out)}, but the value is {shown(value)}. Give them one shape and dtype."
        )
    return buffer


def fill(out: Any, value: Any) -> bool:
    """Copy the value into `out`, or return False if the two are not alike."""
    if not are_alike(out, value):
        return False
    buffer, items = require_array(out, "out=", True), require_array(value, "the value", False)
    # PyTorch's bfloat16 comes as integers, and that of JAX does not.
    buffer[...] = items if items.dtype == buffer.dtype else items.view(buffer.dtype)
    return True
