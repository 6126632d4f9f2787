"""What an array has beside its shape and items: its memory order, and a dtype that may change."""

import itertools
from typing import Any

from pypilot._format import version


def is_fortran(array: Any) -> bool:
    """Return whether the first axis varies fastest, as in a Fortran array or a slice of one."""
    if array.flags.c_contiguous or version.is_first:
        return False
    steps = [abs(step) for step, side in zip(array.strides, array.shape, strict=True) if side > 1]
    return len(steps) > 1 and all(0 < step < later for step, later in itertools.pairwise(steps))


def is_simple(dtype: Any) -> bool:
    """Return whether the dtype may be shared, and may be the key of a cache.

    A program can rename a record's fields in place, and `==` ignores metadata.
    """
    return dtype.names is None and dtype.metadata is None


def unshared(dtype: Any) -> Any:
    # This changes no byte order, but copies the dtype and those of its fields.
    return dtype if is_simple(dtype) else dtype.newbyteorder("|")
