"""Adds and bounds the items of arrays in one pass. `sums.pyx` is the compiled twin.

This form adds nothing, and so leaves every sum to NumPy.
"""

from typing import Any


def adder_for(dtype: Any) -> int:
    """Return what `add` needs to know of a dtype, or 0 if it cannot add such items."""
    return 0


def add(adder: int, left: Any, right: Any, total: Any) -> bool:
    """Add two contiguous buffers into a third, which may be `right`.

    Return False, with both as they were, if the adder is 0 or an integer would wrap round.
    """
    return False


def added(adder: int, left: bytes, right: bytes) -> bytes | None:
    """As `add`, into new bytes."""
    return None


def magnitude_bound(items: Any) -> int:
    """Return a number that no item's magnitude exceeds. The twin's is looser, but quicker."""
    return max(-int(items.min(initial=0)), int(items.max(initial=0)))
