"""An array that is split among the members of a team, each block with a halo."""

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from pypilot._api.pending import Pending
from pypilot._api.team_port import TeamPort
from pypilot._base.errors import FormatError, PilotError
from pypilot._base.quoting import shown
from pypilot._format import tensors
from pypilot._format.array_traits import Order, arranged, is_simple, order_of, unshared
from pypilot._format.out_arrays import require_array
from pypilot._format.reused import reused_buffer
from pypilot._protocol.team import blocks, halos, moves
from pypilot._protocol.team.member import Member
from pypilot._protocol.team.signature import Signature

if TYPE_CHECKING:
    from pypilot._api.team import Team

T = TypeVar("T")


class Grid:
    """One member's view of an array that its team has split into blocks. `Team.grid` makes it.

    Its calls are the team's. Arrays may have further axes after the grid's, which are not split.
    Members must agree on the grid, and on the dtype and the further axes of their blocks, or it is
    a `FormatMismatch`. An array of the wrong shape is a `FormatError`.
    """

    def __init__(
        self,
        port: TeamPort,
        make_team: Callable[[TeamPort], "Team"],
        shape: Any,
        halo: Any,
        periodic: Any,
        parts: Any,
    ) -> None:
        self._port, self._make_team = port, make_team
        self._index = port.index("called grid() on")
        self._shape = shape = _checked_shape(shape)
        widths = _for_each_axis(halo, shape, "halo= takes a number of cells, 0 or more", _width)
        wraps = _for_each_axis(periodic, shape, "periodic= takes True or False", _truth)
        cuts = _cuts(port, shape, widths, parts)
        self._blocks = blocks.Blocks(shape, cuts, widths, wraps)
        self._slices = self._blocks.region(self._index)
        self._has_halo = any(widths)
        sides = list(zip(widths, self._slices, strict=True))
        self._inner = tuple(slice(width, width + it.stop - it.start) for width, it in sides)
        self._shape_with_halo = tuple(it.stop - it.start + 2 * width for width, it in sides)
        self._faces = self._blocks.faces(self._index)
        surrounding = self._blocks.surrounding(self._index)
        self._neighbours = tuple(sorted(port.ranks[index] for index in surrounding))
        self._terms = f"grid={shape}, halo={_briefly(widths)}"
        if any(wraps):
            self._terms += f", periodic={_briefly(wraps)}"
        if cuts != blocks.best_cuts(shape, len(port.ranks), widths, (None,) * len(shape)):
            self._terms += f", parts={cuts}"
        # By a block's dtype and shape: the halo, and the signatures of the two calls.
        self._exchanges: dict[tuple[Any, Any], tuple[halos.Halo, Signature, Signature]] = {}
        self._gathers: dict[tuple[Any, Any], Signature] = {}
        self._scattering = Signature("scatter", self._terms, "", None)
        self._lines: dict[int, Team] = {}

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

    @property
    def coords(self) -> tuple[int, ...]:
        """The place of this member's block among the blocks of each axis, from 0."""
        return self._blocks.coords(self._index)

    def along(self, axis: int) -> "Team":
        """Return the team of the members whose `coords` differ from the caller's only on that axis.

        A member's index in it is `coords[axis]`. The first call for an axis waits for all members.
        """
        count = len(self._shape)
        if not isinstance(axis, int | np.integer) or not -count <= axis < count:
            raise PilotError(f"the grid has the axes 0 to {count - 1}, and no axis {shown(axis)}.")
        axis = int(axis) % count
        if axis not in self._lines:
            # This names the team as NumPy would its blocks: "all/[2, :]".
            places = [":" if at == axis else str(place) for at, place in enumerate(self.coords)]
            signature = Signature("along", f"{self._terms}, axis={axis}", "", None)
            port = self._port.call(self._port.part, signature, f"[{', '.join(places)}]", 0)
            self._lines[axis] = self._make_team(port)
        return self._lines[axis]

    def scatter(self, whole: Any = None) -> Any:
        """Wait for all members, and return this one's block of member 0's `whole`.

        The block has a halo of zeros round it, which `exchange` fills.
        """
        if self._index:
            return self._port.call(self._take_block, self._scattering, None)
        items = _items_of(whole, self._shape, "the whole array", "the grid's", False)
        example = None if items is whole else tensors.like(np.zeros(1, items.dtype), whole)
        return self._port.call(self._give_blocks, self._scattering, items, example)

    def gather(self, u: Any) -> Any:
        """Wait for all members, and return the whole array on member 0, and None elsewhere.

        `u` is this member's block with its halo, which is left out.
        """
        items = u
        signature = self._gathers.get((u.dtype, u.shape)) if type(u) is np.ndarray else None
        if signature is None:
            items = self._block_in(u, False)
            signature = Signature("gather", self._terms, self._operand(u, items), None)
            if items is u and u.dtype.isbuiltin == 1:
                self._gathers[u.dtype, u.shape] = signature
        whole = self._port.call(self._gather, signature, items)
        return whole if whole is None or items is u else tensors.like(whole, u)

    def exchange(self, u: Any) -> None:
        """Fill the halo of `u` in place, corners too, from the neighbouring blocks.

        Halo beyond an edge that is not periodic is left alone. It waits only for the neighbours.
        A mismatch that involves it ends the job.
        """
        known = self._exchanges.get((u.dtype, u.shape)) if type(u) is np.ndarray else None
        if known is None or not u.flags.writeable:
            u, known = self._prepared(u)
        self._port.call(halos.exchange, known[1], u, known[0])

    def begin_exchange(self, u: Any) -> Pending:
        """Begin an `exchange` of the values that `u` has now, and return a `Pending`. Never waits.

        The halo stays as it is until that is finished. Meanwhile the program may use all of `u`.
        """
        known = self._exchanges.get((u.dtype, u.shape)) if type(u) is np.ndarray else None
        items = u
        if known is None or not u.flags.writeable:
            items, known = self._prepared(u)
        halo, _, signature = known

        def finish(arrived: list[tuple[blocks.Region, Any]]) -> None:
            buffer = u if items is u else self._block_in(u, True)
            for region, face in arrived:
                buffer[region] = face

        rounds = halos.rounds_of_exchange(self._index, items, halo)
        return self._port.begin(signature, rounds, finish, items, halo.size)

    def _prepared(self, u: Any) -> tuple[Any, tuple[halos.Halo, Signature, Signature]]:
        items = np.asarray(self._block_in(u, True))
        key = u.dtype if tensors.is_tensor(u) and hasattr(u, "dtype") else items.dtype, items.shape
        if key not in self._exchanges:
            said = self._terms, self._operand(u, items), self._neighbours
            halo = halos.Halo(self._faces, items.dtype, items.shape[len(self._shape) :])
            self._exchanges[key] = (
                halo,
                Signature("exchange", *said),
                Signature("begin_exchange", *said),
            )
        return items, self._exchanges[key]

    def _operand(self, u: Any, items: Any) -> str:
        name = tensors.outline_of(u)[0] if tensors.is_tensor(u) else str(items.dtype)
        further = items.shape[len(self._shape) :]
        return (
            f"blocks of {name} with the further axes {further}" if further else f"blocks of {name}"
        )

    @functools.cached_property
    def _regions(self) -> list[tuple[int, blocks.Region]]:
        return [(index, self._blocks.region(index)) for index in range(len(self._port.ranks))]

    def _give_blocks(self, member: Member, signature: Signature, whole: Any, example: Any) -> Any:
        order, shares = order_of(whole), {}
        for index, region in self._regions:
            # A block of one row has no order of its own.
            is_bare = index == 0 or (not order and example is None)
            shares[index] = whole[region] if is_bare else (whole[region], order, example)
        u = self._array_for(shares[0], order)
        moves.deliver_into(member, signature, shares, {0: u[self._inner]})
        return u if example is None else tensors.like(u, example)

    def _take_block(self, member: Member, signature: Signature, _: None) -> Any:
        block, order, example = moves.deliver(member, signature, {})[0], (), None
        if isinstance(block, tuple):
            block, order, example = block
        elif not self._has_halo:
            return block
        u = self._array_for(block, order)
        u[self._inner] = block
        return u if example is None else tensors.like(u, example)

    def _array_for(self, block: Any, order: Order) -> Any:
        shape = self._shape_with_halo + block.shape[len(self._shape) :]
        return _new_array(shape, block.dtype, order, self._has_halo)

    def _gather(self, member: Member, signature: Signature, u: Any) -> Any:
        whole, targets = None, {}
        if self._index == 0:
            shape = self._shape + u.shape[len(self._shape) :]
            whole = _new_array(shape, u.dtype, order_of(u), False)
            for index, region in self._regions:
                targets[index] = whole[region]
        moves.deliver_into(member, signature, {0: u[self._inner]}, targets)
        return whole

    def _block_in(self, u: Any, to_fill: bool) -> Any:
        wanted = "that of this member's block with its halo"
        return _items_of(u, self._shape_with_halo, "the block", wanted, to_fill)


def _new_array(shape: tuple[int, ...], dtype: Any, order: Order, is_zeroed: bool) -> Any:
    if is_zeroed or not is_simple(dtype):
        array = np.zeros(shape, unshared(dtype))
    else:
        array = np.ndarray(shape, dtype, reused_buffer(math.prod(shape) * dtype.itemsize))
    return arranged(array, shape, order) if order else array


def _items_of(array: Any, shape: tuple[int, ...], role: str, wanted: str, to_fill: bool) -> Any:
    items = require_array(array, role, to_fill)
    if items.shape[: len(shape)] != shape:
        raise FormatError(f"{role} has the shape {items.shape}, but needs {wanted}, {shape}.")
    return items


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


def _for_each_axis(
    given: Any, shape: tuple[int, ...], rule: str, convert: Callable[[Any], T]
) -> tuple[T, ...]:
    try:
        values = tuple(map(convert, given if np.iterable(given) else [given] * len(shape)))
    except (TypeError, ValueError):
        values = ()
    if len(values) != len(shape):
        raise PilotError(
            f"{rule}, or one for each of the grid's {len(shape)} axes; not {shown(given)}."
        )
    return values


def _width(given: Any) -> int:
    if operator.index(given) < 0:
        raise ValueError
    return int(given)


def _truth(given: Any) -> bool:
    return bool((False, True).index(given))


def _count(given: Any) -> int | None:
    return None if given is None else 1 + _width(given - 1)


def _briefly(values: tuple[Any, ...]) -> object:
    return values[0] if len(set(values)) == 1 else values


def _cuts(port: TeamPort, shape: tuple[int, ...], halo: tuple[int, ...], parts: Any) -> Any:
    size, rule = len(port.ranks), "parts= takes a number of blocks, 1 or more, or None"
    cuts = blocks.best_cuts(shape, size, halo, _for_each_axis(parts, shape, rule, _count))
    if cuts is None:
        raise PilotError(
            f"parts={shown(parts)} cannot make one block for each member of {port.spec} of {size}. "
            f"Give numbers whose product is {size}, with None for an axis that takes the rest."
        )
    for length, count, width in zip(shape, cuts, halo, strict=True):
        if length // count < width:
            raise PilotError(
                f"a grid of shape {shape} is too small for {port.spec} of {size}: its thinnest "
                f"block would be {length // count} wide, which is thinner than the halo of "
                f"{width}. Use fewer members, a larger grid or a narrower halo."
            )
    return cuts
