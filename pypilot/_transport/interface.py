"""What the layers below ask of a transport, and the transport of a rank that is alone.

Nothing below this layer reads a clock or sleeps in order to wait. So a transport that keeps its
own time, or lets ranks run in turns, can carry the same protocol.
"""

import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from pypilot._base.errors import PilotError
from pypilot._transport.mailbox import Mailbox
from pypilot._transport.waiting import wait_until

T = TypeVar("T")
# Data on its way. Calling it moves the data on, and returns whether all has arrived.
Transfer = Callable[[], bool]
# The channel of all teams' bulk data. One will do, since a rank is in one team's call at a time.
TEAM_TRAFFIC = -1


class Transport:
    """One rank's connection to the others. Buffers are flat, and hold bytes."""

    rank = 0
    size = 1
    # Whether a thread other than the first may use it, and whether one may do so at any time,
    # beside the program's own use of MPI.
    allows_threads = True
    allows_helper_thread = False
    # Whether `reduce` moves less over a network than a tree of `send_bulk` would.
    has_own_reduce = False
    # Whether the same ranks meet again for the program's next job, or else to exit.
    is_lasting = False
    # Bulk data is told apart by its channel's number modulo this.
    bulk_lanes = 2**63
    # Whether no other rank runs while this one does, and there is no MPI: simulated, or replayed.
    is_simulated = False
    # The first rank of this rank's host.
    host = 0
    # How messages travel between the ranks of this host, in words.
    path = ""

    def __init__(self, mailbox: Mailbox) -> None:
        self.mailbox = mailbox
        # The communicators that the program has been given, which `close` frees.
        self.lent: list[Any] = []

    def require_ranks(self, count: int) -> None:
        """Raise `PilotError` unless the job can hold this many processes."""
        if count > self.size:
            raise PilotError(
                f"too few ranks: the job has {self.size}, and with MAIN this is process number "
                f"{count}. Start it with `mpiexec -n N`, where N counts MAIN and every other "
                "process, or make only pilot.size - 1 processes."
            )

    def introduce(self, name: str, chores: Callable[[], object]) -> None:
        """Learn the rank's name, and what a helper thread would do while the program sleeps."""

    def now(self) -> float:
        """Return the seconds on the clock by which deadlines pass."""
        return time.monotonic()

    def deadline_after(self, seconds: float) -> float:
        """Return the deadline for a timeout that the program has given."""
        return time.monotonic() + seconds

    def elapsed_since(self, began: float) -> float:
        """Return the seconds that the program is told have passed since `perf_counter` read so."""
        return time.perf_counter() - began

    def processor_time(self) -> float:
        return time.thread_time()

    def wait(
        self,
        done: Callable[[], object],
        deadline: float | None = None,
        on_idle: Callable[[float], object] | None = None,
        is_moving: Callable[[float], bool] | None = None,
    ) -> bool:
        """Wait until `done` is true, or return False at the deadline. See `wait_until`."""
        return wait_until(done, deadline, on_idle, is_moving)

    def send_confirmed(self, rank: int, label: int, content: bytes) -> None:
        """Send an envelope from any thread. `is_sending` stays true until it has arrived."""
        raise NotImplementedError

    def is_sending(self) -> bool:
        """Move on the envelopes that have not left this rank, and return whether any remain."""
        return False

    def send_bulk(self, buffers: Sequence[Any], rank: int, channel: int) -> list[Transfer]:
        """Start sending to a rank that calls `receive_bulk` with buffers of the same lengths."""
        raise NotImplementedError

    def receive_bulk(self, buffers: Sequence[Any], rank: int, channel: int) -> list[Transfer]:
        raise NotImplementedError

    def broadcast(self, buffers: Sequence[Any], members: tuple[int, ...]) -> list[Transfer]:
        """Start a broadcast from the first member. All members must be about to call this."""
        raise NotImplementedError

    def reduce(
        self, contribution: Any, result: Any, operator: str, members: tuple[int, ...]
    ) -> list[Transfer]:
        """Start to reduce arrays into the first member's `result`, like `broadcast`."""
        raise NotImplementedError

    def communicator(self, members: tuple[int, ...]) -> Any:
        """Return one for the program's own use until `close`. All members must be calling this."""
        raise PilotError(
            "team.communicator() is not simulated, since what goes through it needs a real MPI. "
            "Start the program with `pypilot run -n N`."
        )

    def free_unheld(self) -> None:
        """Free the lent communicators that the program has let go of. MPICH has only 2,000."""
        # What only the list holds has as many references as this object.
        self.lent.append(object())
        *counts, unheld = map(sys.getrefcount, self.lent)
        self.lent.pop()
        for place in reversed(range(len(counts))):
            # One that the program has freed is false.
            if counts[place] == unheld and (communicator := self.lent.pop(place)):
                communicator.Free()

    def start_maximum(self, numbers: Sequence[int]) -> tuple[Transfer, Sequence[int]]:
        """Start finding each number's maximum over all ranks, which is then in the sequence."""
        raise NotImplementedError

    def allgather(self, value: T) -> list[T]:
        """May not sleep, so it is for moments when all ranks are known to be here."""
        raise NotImplementedError

    def share(self, value: T, source: int) -> T:
        """Return the value of `source` on every rank. It waits as `allgather` does."""
        raise NotImplementedError

    def clock_offset(self, clock: Callable[[], int]) -> int:
        """Return what to add to this host's clock to get rank 0's. All ranks must call it."""
        return 0

    def before_shutdown(self, callback: Callable[[], None]) -> None:
        """Run `callback`, in place of any earlier one, if the program itself ends MPI."""

    def is_usable(self) -> bool:
        return True

    def close(self) -> None:
        self.mailbox.is_open = False

    def abort(self, status: int) -> NoReturn:
        """End every rank of the job."""
        os._exit(status)


class SerialTransport(Transport):
    """A job of one rank. It has no channels, so nothing is ever sent."""

    def __init__(self) -> None:
        super().__init__(Mailbox())

    def start_maximum(self, numbers: Sequence[int]) -> tuple[Transfer, Sequence[int]]:
        return lambda: True, numbers

    def allgather(self, value: T) -> list[T]:
        return [value]

    def share(self, value: T, source: int) -> T:
        return value
