"""Memory for a team's large values, which is used again once the program has let go of it.

The allocator gives large blocks back to the system, and the page faults of a new one take longer
than the transfer that fills it.
"""

import sys
from typing import Any, ClassVar

from pypilot._format.layout import Part, new_buffer

_SMALLEST = 256 * 1024
_HUGE_PAGE = 2 * 1024 * 1024
MOST_KEPT = 64 * 1024 * 1024


class _Lease:
    """The base of every array that lies in a block, so it goes only when the last of them has."""

    # Blocks that nothing uses, the oldest first. Any thread may add one at any time.
    idle: ClassVar[dict[int, Any]] = {}

    def __init__(self, block: Any) -> None:
        self._block = block
        self.__array_struct__ = block.__array_struct__

    def __del__(self) -> None:
        self.idle[id(self._block)] = self._block
        kept = 0
        for key, block in reversed(self.idle.copy().items()):
            kept += len(block)
            if kept > MOST_KEPT:
                self.idle.pop(key, None)


def reused_buffer(length: int) -> Part:
    """Return that many bytes, which hold anything."""
    if not _SMALLEST <= length <= MOST_KEPT or (numpy := sys.modules.get("numpy")) is None:
        return new_buffer(length)
    # Lengths within an eighth of one another share blocks.
    step = 1 << length.bit_length() - 4
    capacity = -(-length // step) * step
    for key, block in reversed(_Lease.idle.copy().items()):
        if len(block) == capacity and _Lease.idle.pop(key, None) is not None:
            break
    else:
        block = _new_block(numpy, capacity)
    return numpy.asarray(_Lease(block))[:length]


def _new_block(numpy: Any, capacity: int) -> Any:
    # NumPy asks for huge pages, but gets them only where a whole one fits. The slack is never used.
    slack = _HUGE_PAGE if capacity >= _HUGE_PAGE else 0
    memory = numpy.empty(capacity + slack, "u1")
    start = -memory.ctypes.data % _HUGE_PAGE if slack else 0
    return memory[start : start + capacity]
