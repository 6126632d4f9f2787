"""Bounds the items of an integer array. `magnitudes.pyx` is the compiled twin."""

from typing import Any


def largest_magnitude(items: Any) -> int:
    return max(-int(items.min(initial=0)), int(items.max(initial=0)))


def magnitude_bound(items: Any) -> int:
    """Return a number that no item's magnitude exceeds. The twin's is looser, but quicker."""
    return largest_magnitude(items)
