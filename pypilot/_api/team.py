"""Processes that work as equals, and make their calls together."""

import functools
import numbers
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from pypilot._api.peers import Peers, checked_receivers
from pypilot._api.pending import Pending
from pypilot._api.team_port import TeamPort
from pypilot._base import lending
from pypilot._base.errors import PilotError
from pypilot._base.quoting import shown
from pypilot._format.combiner_choice import combiner_for
from pypilot._format.out_arrays import require_array
from pypilot._protocol.team import moves, reductions
from pypilot._protocol.team.background import Reduction
from pypilot._protocol.team.member import Member
from pypilot._protocol.team.signature import Signature

if TYPE_CHECKING:
    from pypilot._api.grid import Grid

T = TypeVar("T")
Operator = str | Callable[[Any, Any], Any]


class Team(Peers):
    """Processes that make the same calls in the same order. `spmd` and `Pilot.team` make it.

    No member returns from a call before all have begun it, and one that stays away is a deadlock.
    If members disagree on the call, its root or its operator, all raise `FormatMismatch`. A value
    that cannot be pickled is a `FormatError`, and a call by an outsider a `PilotError`. What a call
    returns shares no memory with what it was given, except for `out`.
    """

    def __init__(self, port: TeamPort) -> None:
        Peers.__init__(self, port)
        self._size = len(port.ranks)
        self._communicator: Any = None

    def __repr__(self) -> str:
        return f"<{self._port.spec} of {self._size}>"

    @property
    def name(self) -> str:
        """Its name in errors, reports and traces."""
        return self._port.spec.name

    @property
    def size(self) -> int:
        """The number of members."""
        return self._size

    @property
    def index(self) -> int:
        """The caller's place among the members, from 0. Raises `PilotError` for an outsider."""
        return self._port.index("asked for its index in")

    def barrier(self) -> None:
        """Wait until all members have called it."""
        self._port.call(moves.barrier, _signature("barrier"))

    def broadcast(self, x: Any = None, root: int = 0, *, out: Any = None) -> Any:
        """Wait for all members, and return the root's `x` on each.

        `out` is an array to fill and return. If its shape or dtype is not that of the root's
        array, its member raises `FormatMismatch`.
        """
        root = self._port.root(root)
        if out is not None:
            require_array(out, "out=", True)
        given = x if self._port.index("called broadcast() on") == root else None
        return self._port.call(moves.broadcast, _signature("broadcast", root), given, root, out)

    def scatter(self, shares: Iterable[T] | None = None, root: int = 0) -> T:
        """Wait for all members, and return to each its own of the root's `shares`.

        Raises `FormatError` on the root unless there is one share for each member.
        """
        root = self._port.root(root)
        is_root = self._port.index("called scatter() on") == root
        given = self._port.one_share_each(shares, "scatter") if is_root else []
        share: T = self._port.call(moves.scatter, _signature("scatter", root), given)
        return share

    def gather(self, x: T, root: int = 0) -> list[T] | None:
        """Wait for all members, and return the list of their `x` on the root; elsewhere None."""
        root = self._port.root(root)
        values: list[T] | None = self._port.call(moves.gather, _signature("gather", root), x, root)
        return values

    def allgather(self, x: T) -> list[T]:
        """Wait for all members, and return the list of their `x` on each."""
        values: list[T] = self._port.call(moves.allgather, _signature("allgather"), x)
        return values

    def alltoall(self, shares: Iterable[T]) -> list[T]:
        """Wait for all members, give share i to member i, and return the share from each.

        Raises `FormatError` unless there is one share for each member.
        """
        given = self._port.one_share_each(shares, "alltoall")
        values: list[T] = self._port.call(moves.alltoall, _signature("alltoall"), given)
        return values

    def allreduce(self, x: Any, op: Operator = "+", *, out: Any = None, each: bool = False) -> Any:
        """Wait for all members, and return the combination of their `x`, the same bits on each.

        `op` is one of + * max min & | ^ && || ^^, or an associative function of two values, and is
        applied in member order. Arrays must agree in shape and dtype, or all raise
        `FormatMismatch`. `out` is an array like `x`, or `x` itself, to fill and return. Raises
        `FormatError` if `op` does not suit `x`, or if a sum or product of integers does not fit
        the array's dtype. With `each`, a nest of lists, tuples and dicts is combined leaf by leaf.
        """
        combiner = combiner_for(x, op, each)
        if out is not None:
            combiner.require_out(out, x)
        signature = _signature("allreduce", None, combiner.operator, combiner.operand)
        return self._port.call(reductions.allreduce, signature, x, combiner, out)

    def reduce(self, x: Any, op: Operator = "+", root: int = 0, *, each: bool = False) -> Any:
        """Wait, combine and raise as `allreduce` does, but return None except on the root."""
        combiner, root = combiner_for(x, op, each), self._port.root(root)
        signature = _signature("reduce", root, combiner.operator, combiner.operand)
        return self._port.call(reductions.reduce, signature, x, combiner, root)

    def scan(self, x: Any, op: Operator = "+", *, each: bool = False) -> Any:
        """Wait and raise as `allreduce` does, but combine only members 0 to the caller."""
        combiner = combiner_for(x, op, each)
        signature = _signature("scan", None, combiner.operator, combiner.operand)
        return self._port.call(reductions.scan, signature, x, combiner)

    def shift(self, x: T, by: int = 1) -> T:
        """Send `x` to member `index + by`, round a ring, and return that of member `index - by`.

        It waits only for those two. A mismatch that involves it ends the job.
        """
        signature, by = self._port.shift_by(by)
        arrived: T = self._port.call(moves.shift, signature, x, by)
        return arrived

    def deliver(self, values: Mapping[int, T]) -> dict[int, T]:
        """Wait for all members, and give each value to the member whose index is its key.

        Return what any member, the caller too, had for the caller, by that member's index.
        """
        given = checked_receivers(self._port.member_for("deliver"), values)
        came: dict[int, T] = self._port.deliver(_signature("deliver"), given)
        return came

    def begin_barrier(self) -> Pending:
        """Begin a barrier without waiting. It is done once all members have begun it."""
        return self._port.begin(_signature("begin_barrier"), Reduction(None, None), None)

    def begin_allreduce(self, x: Any, op: Operator = "+", *, each: bool = False) -> Pending:
        """Begin an `allreduce` of a copy of `x` without waiting. `result()` gives the same bits.

        A function as `op` may be called from another thread. A mismatch ends the job.
        """
        combiner = combiner_for(x, op, each)
        signature = _signature("begin_allreduce", None, combiner.operator, combiner.operand)
        total = combiner.lift(x)
        task = Reduction(combiner, total)
        return self._port.begin(signature, task, task.lowered, x, combiner.size_of(total))

    def split(self, color: Any, key: float = 0) -> "Team | None":
        """Wait for all members, and return a new team of those that gave the caller's `color`.

        They are ordered by `key`, and then by index. A colour is an integer, a string or a tuple
        of those, and None gives None. The team is freed when the program lets go of it.
        """
        if color is not None and type(color) is not int:
            color = _checked_color(color)
        if type(key) is not int:
            key = _checked_key(key)
        port = self._port.call(self._port.part, _signature("split"), color, key)
        return port and Team(port)

    def split_by_host(self) -> "Team":
        """Wait for all members, and return a new team of those on the caller's host."""
        color = f"host of rank {self._port.context.transport.host}"
        return Team(self._port.call(self._port.part, _signature("split_by_host"), color, 0))

    def grid(
        self,
        shape: int | Sequence[int],
        halo: int | Sequence[int] = 1,
        periodic: bool | Sequence[bool] = False,
        *,
        parts: int | Sequence[int | None] | None = None,
    ) -> "Grid":
        """Split an array of 1 to 3 dimensions into near-equal blocks, one for each member.

        `halo` is the width of the border that a block shares with its neighbours, and `periodic`
        whether the axes wrap round. Both may be given for each axis. `parts` has each axis's number
        of blocks, or None where pypilot chooses. It never waits. Raises `PilotError` if a block
        would be thinner than its halo.
        """
        from pypilot._api.grid import Grid

        return Grid(self._port, Team, shape, halo, periodic, parts)

    def save(self, path: str | os.PathLike[str], state: Any) -> None:
        """Wait for all members, and store each one's `state` in the folder `path`.

        A kill at any moment leaves the old checkpoint or the new one. If any member cannot pickle
        or write its state, or the old one is another team's, all raise `PilotError` and it stays.
        """
        from pypilot._api import checkpoint

        folder = checkpoint.checked_path(path)
        signature = _signature("save", None, "", folder)
        self._port.call(checkpoint.save, signature, folder, state, self._port.context.graph)

    def load(self, path: str | os.PathLike[str], default: Any = None) -> Any:
        """Wait for all members, and return the state that each saved, or `default` if none has.

        All raise `PilotError` if the checkpoint is damaged, or is another team's.
        """
        from pypilot._api import checkpoint

        folder = checkpoint.checked_path(path)
        signature = _signature("load", None, "", folder)
        return self._port.call(
            checkpoint.load, signature, folder, default, self._port.context.graph
        )

    def communicator(self) -> Any:
        """Wait for all members, and return an mpi4py communicator of them, in their order.

        It is for other libraries. It lasts while the job runs and you hold it or the team.
        Raises `PilotError` in a simulation, or if there is no MPI library.
        """
        return self._port.call(self._lend_communicator, _signature("communicator"))

    def _lend_communicator(self, member: Member, signature: Signature) -> Any:
        member.node.transport.free_unheld()
        moves.barrier(member, signature)
        # One that the program has freed is false.
        if not self._communicator:
            self._communicator = member.node.transport.communicator(tuple(member.ranks))
            for listener in lending.listeners:
                listener(self._communicator, f"{self.name}.communicator()")
        return self._communicator


def port_of(team: Team) -> TeamPort:
    return team._port


@functools.lru_cache(maxsize=1024)
def _signature(name: str, root: int | None = None, op: str = "", operand: str = "") -> Signature:
    terms = [op, "" if root is None else f"root={root}"]
    return Signature(name, ", ".join(filter(None, terms)), operand, None)


def _checked_color(color: Any) -> Any:
    if isinstance(color, str):
        return str(color)
    if isinstance(color, tuple):
        return tuple(map(_checked_color, color))
    if isinstance(color, numbers.Integral) or type(color).__name__ in ("bool", "bool_"):
        return int(color)
    raise PilotError(
        f"a colour is an integer, a string, a tuple of those, or None; not {shown(color)}. "
        "To divide an index, use //."
    )


def _checked_key(key: Any) -> float:
    if not isinstance(key, numbers.Real) or key != key:
        raise PilotError(f"key= orders the members, so it takes a number, not {shown(key)}.")
    return int(key) if isinstance(key, numbers.Integral) else float(key)
