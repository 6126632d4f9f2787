"""An array that is split among the members of a team, each block with a halo."""

import functools
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pypilot._api.team_port import TeamPort
from pypilot._base.errors import FormatError, PilotError
from pypilot._base.quoting import shown
from pypilot._format.array_traits import Order, arranged, order_of, unshared
from pypilot._format.out_arrays import require_array
from pypilot._protocol.team import blocks, moves
from pypilot._protocol.team.member import Member
from pypilot._protocol.team.signature import Signature


class Grid:
    """One member's view of an array that its team has split into blocks. `Team.grid` makes it.

    Its calls are the team's. Members must agree on the grid, and on the dtype of their blocks, or
    it is a `FormatMismatch`. An array of the wrong shape is a `FormatError`.
    """

    def __init__(self, port: TeamPort, shape: Any, halo: Any, periodic: Any) -> None:
        self._port = port
        self._index = port.index("called grid() on")
        self._shape = shape = _checked_shape(shape)
        halo, periodic = _checked_halo(halo), _checked_periodic(periodic, len(shape))
        cuts = blocks.best_cuts(shape, len(port.ranks), halo)
        if (thinnest := blocks.thinnest_block(shape, cuts)) < halo:
            raise PilotError(
                f"a grid of shape {shape} is too small for {port.spec} of {len(port.ranks)}: its "
                f"thinnest block would be {thinnest} wide, which is thinner than the halo of "
                f"{halo}. Use fewer members, a larger grid or a narrower halo."
            )
        self._blocks = blocks.Blocks(shape, cuts, halo, periodic)
        self._region = functools.cache(self._blocks.region)
        self._slices = self._region(self._index)
        self._inner = tuple(slice(halo, halo + part.stop - part.start) for part in self._slices)
        self._shape_with_halo = tuple(part.stop + halo for part in self._inner)
        self._faces = self._blocks.faces(self._index)
        surrounding = self._blocks.surrounding(self._index)
        self._neighbours = tuple(sorted(port.ranks[index] for index in surrounding))
        wraps = periodic[0] if len(set(periodic)) == 1 else periodic
        self._terms = f"grid={shape}, halo={halo}{f', periodic={wraps}' if wraps else ''}"
        self._exchanges: dict[np.dtype[Any], tuple[Signature, blocks.Halo]] = {}

    def __repr__(self) -> str:
        return f"<{self._terms} on {self._port.spec}>"

    @property
    def slices(self) -> tuple[slice, ...]:
        """Where this member's block lies in the whole array."""
        return self._slices

    @property
    def inner(self) -> tuple[slice, ...]:
        """Where the block lies in the array that holds it and its halo."""
        return self._inner

    def scatter(self, whole: NDArray[Any] | None = None) -> NDArray[Any]:
        """Wait for all members, and return this one's block of member 0's `whole`.

        The block has a halo of zeros round it, which `exchange` fills.
        """
        if self._index == 0:
            _require_shape(whole, self._shape, "the whole array", "the grid's", to_fill=False)
        signature = _signature("scatter", self._terms, None)
        block: NDArray[Any] = self._port.call(self._scatter, signature, whole)
        return block

    def gather(self, u: NDArray[Any]) -> NDArray[Any] | None:
        """Wait for all members, and return the whole array on member 0, and None elsewhere.

        `u` is this member's block with its halo, which is left out.
        """
        self._require_block(u, to_fill=False)
        sign = _signature if u.dtype.isbuiltin == 1 else _signature.__wrapped__
        signature = sign("gather", self._terms, u.dtype)
        whole: NDArray[Any] | None = self._port.call(self._gather, signature, u)
        return whole

    def exchange(self, u: NDArray[Any]) -> None:
        """Fill the halo of `u` in place, corners too, from the neighbouring blocks.

        Halo beyond an edge that is not periodic is left alone. It waits only for the neighbours.
        A mismatch that involves it ends the job.
        """
        known = self._exchanges.get(u.dtype) if type(u) is np.ndarray else None
        if known is None or u.shape != self._shape_with_halo or not u.flags.writeable:
            self._require_block(u, to_fill=True)
            u = np.asarray(u)
            signature = Signature("exchange", self._terms, f"blocks of {u.dtype}", self._neighbours)
            known = self._exchanges[u.dtype] = signature, blocks.Halo(self._faces, u.dtype)
        self._port.call(moves.exchange, known[0], u, known[1])

    def _scatter(self, member: Member, signature: Signature, whole: Any) -> NDArray[Any]:
        others = range(1, member.size) if self._index == 0 else ()
        shares = {index: whole[self._region(index)] for index in others}
        order = order_of(whole) if self._index == 0 else ()
        if order:
            # A block of one row has no order of its own.
            shares = {index: (share, order) for index, share in shares.items()}
        arrived = moves.deliver(member, signature, shares)
        block = arrived[0] if arrived else whole[self._slices]
        if isinstance(block, tuple):
            block, order = block
        u = _zeros(self._shape_with_halo, block.dtype, order)
        u[self._inner] = block
        return u

    def _gather(self, member: Member, signature: Signature, u: Any) -> NDArray[Any] | None:
        if self._index:
            moves.deliver(member, signature, {0: u[self._inner]})
            return None
        arrived = moves.deliver(member, signature, {})
        whole = _zeros(self._shape, u.dtype, order_of(u))
        for index, block in enumerate([u[self._inner], *arrived]):
            whole[self._region(index)] = block
        return whole

    def _require_block(self, u: Any, to_fill: bool) -> None:
        wanted = "that of this member's block with its halo"
        _require_shape(u, self._shape_with_halo, "the block", wanted, to_fill=to_fill)


@functools.lru_cache(maxsize=256)
def _signature(name: str, terms: str, dtype: Any) -> Signature:
    return Signature(name, terms, "" if dtype is None else f"blocks of {dtype}", None)


def _zeros(shape: tuple[int, ...], dtype: Any, order: Order) -> NDArray[Any]:
    zeros = np.zeros(shape, unshared(dtype))
    return arranged(zeros, shape, order) if order else zeros


def _require_shape(
    array: Any, shape: tuple[int, ...], role: str, wanted: str, *, to_fill: bool
) -> None:
    require_array(array, role, to_fill=to_fill)
    if array.shape != shape:
        raise FormatError(f"{role} has the shape {array.shape}, but needs {wanted}, {shape}.")


def _checked_shape(shape: Any) -> tuple[int, ...]:
    try:
        lengths = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    except TypeError:
        lengths = ()
    if not 1 <= len(lengths) <= 3 or min(lengths) < 0:
        raise PilotError(
            f"a grid takes the shape of an array of 1 to 3 dimensions, not {shown(shape)}."
        )
    return lengths


def _checked_halo(halo: Any) -> int:
    if not isinstance(halo, int | np.integer) or halo < 0:
        raise PilotError(f"a grid's halo is a number of cells, 0 or more, not {shown(halo)}.")
    return int(halo)


def _checked_periodic(periodic: Any, dimensions: int) -> tuple[bool, ...]:
    flags = list(periodic) if isinstance(periodic, Iterable) else [periodic] * dimensions
    if len(flags) != dimensions or any(flag not in (True, False) for flag in flags):
        raise PilotError(
            f"periodic= takes True or False, or one of them for each of the grid's {dimensions} "
            f"axes; not {shown(periodic)}."
        )
    return tuple(map(bool, flags))
