"""The check for which all ranks meet, between configuration and running.

Each rank comes either to start, with the outline of its graph, or to say that it is exiting.
So a rank that leaves early hangs nobody, and ranks with different graphs never begin.
"""

import itertools
import zlib
from collections.abc import Callable
from typing import NamedTuple

from pypilot._base.errors import PilotError
from pypilot._base.mismatch import side_by_side
from pypilot._base.quoting import clipped
from pypilot._transport.interface import Transport


class Verdict(NamedTuple):
    someone_starts: bool
    graphs_differ: bool
    leaver: int | None
    leaver_status: int


class StartCheck:
    def __init__(
        self, transport: Transport, outline: list[str] | None, exit_status: int = 0
    ) -> None:
        """Join the check: to start, or with no outline to exit. Then poll `is_complete`."""
        if outline is None:
            # The status comes first, so that the maximum picks a rank that failed, if one did.
            mine = [0, 0, -(2**62), exit_status << 32 | transport.rank + 1]
        else:
            text = "\n".join(outline).encode(errors="replace")
            digest = zlib.crc32(text) << 24 ^ zlib.adler32(text)
            mine = [1, digest, -digest, 0]
        self.is_complete: Callable[[], bool]
        self.is_complete, self._maxima = transport.start_maximum(mine)

    def verdict(self) -> Verdict:
        starts, highest, negated_lowest, leaver = self._maxima
        rank = leaver % 2**32 - 1 if leaver else None
        return Verdict(bool(starts), highest != -negated_lowest, rank, leaver >> 32)


def first_difference(transport: Transport, outline: list[str]) -> PilotError:
    """Return the same error on every rank. All must call this."""
    mains = transport.share(outline, 0)
    pairs = itertools.zip_longest(mains, outline, fillvalue="nothing")
    differences = transport.allgather(next(((a, b) for a, b in pairs if a != b), None))
    rank, (expected, found) = next((rank, pair) for rank, pair in enumerate(differences) if pair)
    return PilotError(
        side_by_side(
            "the ranks built different graphs of processes and channels",
            [[f"rank 0 has {clipped(expected)}"], [f"rank {rank} has {clipped(found)}"]],
            "Every rank must make the same calls before the job starts. Look for one that "
            "depends on is_main, the host, a file, a random number or the order of a set.",
        )
    )
