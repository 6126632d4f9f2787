"""Checks of grids with a halo and parts for each axis, against NumPy's padding."""

import math

import numpy as np
import pytest

import pypilot as pi
from tests.teams.nests import Tensor

# The shape, the halo, what is periodic, the further axes, and the memory order.
GRIDS = [
    ((31,), (2,), (True,), (3,), "C"),
    ((19, 23), (1, 2), (False, False), (), "C"),
    ((21, 20), (0, 2), (True, True), (2, 2), "F"),
    ((12, 13, 14), (2, 1, 1), (True, False, True), (2,), "C"),
    ((12, 13, 14), (1, 0, 2), (True, True, True), (), "C"),
    ((700, 900), (2, 1), (True, True), (), "C"),
    ((24, 20), (1, 1), (False, True), (300,), "C"),
]


def halos(team):
    for number, (shape, halo, periodic, further, order) in enumerate(GRIDS * 2):
        parts = None if number < len(GRIDS) else (1,) * (len(shape) - 1) + (None,)
        grid = team.grid(shape, halo, periodic, parts=parts)
        whole = np.arange(1.0, 1 + math.prod(shape + further)).reshape(shape + further, order=order)
        u = grid.scatter(whole if team.index == 0 else None)
        padded = whole
        for axis, wraps in enumerate(periodic):
            widths = [(halo[axis],) * 2 if other == axis else (0, 0) for other in range(whole.ndim)]
            padded = np.pad(padded, widths, "wrap" if wraps else "constant")
        sides = zip(grid.slices, halo, strict=True)
        expected = padded[tuple(slice(part.start, part.stop + 2 * width) for part, width in sides)]
        before, later = u.copy(), u.copy(order)
        pending = grid.begin_exchange(later)
        # What is sent is as it was at the beginning, and the halo waits for the end.
        later[grid.inner] = before[grid.inner] = -1
        grid.exchange(u)
        assert np.array_equal(u, expected) and np.array_equal(later, before)
        assert pending.result() is None
        later[grid.inner] = u[grid.inner]
        assert np.array_equal(later, expected)
        assert np.array_equal(team.broadcast(grid.gather(u)), whole)


def lines(team):
    rows = 2 if team.size % 2 == 0 else 1
    columns = team.size // rows
    grid = team.grid((50, 8), halo=0, parts=(rows, None))
    assert grid.coords == divmod(team.index, columns)
    members = np.arange(team.size).reshape(rows, columns)
    for axis, line in enumerate([members[:, grid.coords[1]], members[grid.coords[0]]]):
        assert grid.along(axis).index == grid.coords[axis]
        assert grid.along(axis).allgather(team.index) == line.tolist()
    assert grid.along(-1) is grid.along(1) and grid.along(1).name == f"all/[{grid.coords[0]}, :]"


def tensors(team):
    grid, whole = team.grid(12, periodic=True), np.arange(12)
    u = grid.scatter(Tensor(whole))
    grid.exchange(u)
    assert u.items.tolist() == [
        n % 12 for n in range(grid.slices[0].start - 1, grid.slices[0].stop + 1)
    ]
    assert team.broadcast(grid.gather(u)).items.tolist() == whole.tolist()


def disagreements(team):
    grid = team.grid((12, 12), parts=(1, None) if team.index else (None, 1))
    with pytest.raises(pi.FormatMismatch, match="parts="):
        grid.scatter(np.ones((12, 12)))
    grid = team.grid(12, halo=0)
    with pytest.raises(pi.FormatMismatch, match=r"with the further axes \(2,\)"):
        grid.gather(np.ones((12, 2 if team.index else 1))[grid.slices])


def check_all(team):
    for check in (halos, lines, tensors, *[disagreements] * (team.size > 1)):
        check(team)
    return "all agree"


if __name__ == "__main__":
    print(pi.spmd(check_all))
