"""Holds every call of a team against NumPy. Each member works out alone what it should get.

As a program, it runs the checks on teams of the sizes on its command line.
"""

import functools
import itertools
import math
import operator
import sys
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

import pypilot as pi

# Items of 8 bytes that need a transfer of their own, and that are reduced in halves.
MEDIUM, LARGE = 700, 9001
RECORD = np.dtype([("when", "M8[s]"), ("name", "U3"), ("at", "f4", 2)])
UFUNCS = {
    "+": np.add, "*": np.multiply, "max": np.maximum, "min": np.minimum,
    "&": np.bitwise_and, "|": np.bitwise_or, "^": np.bitwise_xor,
    "&&": np.logical_and, "||": np.logical_or, "^^": np.logical_xor,
}  # fmt: skip


def values_of(index):
    """One value of each kind. Sizes differ among the members."""
    count = np.arange(LARGE * (index + 1.0)) + index
    return [
        None,
        index / 7,
        f"member {index}" * (1 + 900 * (index % 2)),
        np.empty((0, index)),
        np.array(index, "i2"),
        count[: 6 * (index + 1)].reshape(2, -1).T * 1j,
        count[::3],
        np.asfortranarray(count[: 2 * MEDIUM].reshape(2, -1)).astype(">f4"),
        np.full(index + 1, np.array((index, "abc", (1, 2)), RECORD)),
        {"large": count, "small": np.array([index, "text"], object), "more": count * 2},
        count if index == 1 else index,
    ]


def same(found, expected):
    assert type(found) is type(expected), (found, expected)
    if isinstance(expected, np.ndarray):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert found.flags.writeable and not np.shares_memory(found, expected)
        np.testing.assert_array_equal(found, expected)
    elif isinstance(expected, dict):
        same(list(found.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            same(*pair)
    else:
        assert found == expected


def moves(team):
    me, size = team.index, team.size
    team.barrier()
    for kind, row in enumerate(zip(*map(values_of, range(size)), strict=True)):
        root, by, row = kind % size, kind - 3, list(row)
        same(team.broadcast(row[me], root), row[root])
        same(team.scatter(row if me == root else lambda: "ignored", root), row[me])
        same(team.gather(row[me], root), row if me == root else None)
        same(team.allgather(row[me]), row)
        same(team.shift(row[me], by), row[(me - by) % size])
        shares = [(me, row[(me + to) % size]) for to in range(size)]
        same(team.alltoall(shares), [(giver, row[(me + giver) % size]) for giver in range(size)])
    table = np.arange(size * size * MEDIUM).reshape(size, size, MEDIUM)
    same(team.alltoall(table[me]), list(table[:, me]))


def every_root(team):
    for root, count in itertools.product(range(team.size), (3, LARGE)):
        whole = np.arange(2.0 * count).reshape(2, count) + root
        is_root = team.index == root
        out = whole.copy() if is_root else np.zeros_like(whole, order="CF"[team.index % 2])
        assert team.broadcast(out, root, out=out) is out
        same(out, whole)
        same(team.reduce(whole, "+", root), whole * team.size if is_root else None)
        joined = team.reduce([team.index], operator.add, root)
        same(joined, list(range(team.size)) if is_root else None)


def array_operators(team):
    cases = [(op, dtype) for op in UFUNCS for dtype in ("i2", "u8")]
    cases += [(op, "f4") for op in ("+", "*", "max", "min")]
    cases += [("+", "c16"), ("*", "c8"), ("+", ">f8"), ("||", "?"), ("^", "?"), ("+", "g")]
    shapes = itertools.cycle([(3, 2), (0, 4), (), (1,), (MEDIUM,), (3, 2), (8 * LARGE,)])
    for number, ((op, dtype), shape) in enumerate(zip(cases * 2, shapes, strict=False)):
        drawn = np.random.default_rng(number).integers(0, 3, (*shape, team.size))
        # The members come last, so each one's array is strided.
        table = (drawn * (1 + 1j if "c" in dtype else 1)).astype(dtype)
        mine, before = table[..., team.index], table.copy()
        totals = UFUNCS[op].accumulate(table, axis=-1).astype(dtype)
        same(team.allreduce(mine, op), totals[..., -1])
        same(team.scan(mine, op), totals[..., team.index])
        root = number % team.size
        same(team.reduce(mine, op, root), totals[..., -1] if team.index == root else None)
        same(table, before)


def filling_out(team):
    for count, dtype in itertools.product((4, LARGE), ("f8", "i4")):
        room = np.arange(2 * count + 1, dtype=dtype)
        for mine, out in [
            (room[:count], np.empty(count, dtype)),
            (room[:count], room[:count]),
            (room[:count], room[1 : count + 1]),
            (room[:count], room[1::2]),
        ]:
            room[:] = np.arange(len(room))
            expected = mine * team.size
            assert team.allreduce(mine, out=out) is out
            same(out, expected)


def numbers(team):
    me, size = team.index, team.size
    same(team.allreduce(2**70 + me), size * 2**70 + sum(range(size)))
    same(team.allreduce(7**20_000, "*"), 7 ** (20_000 * size))
    same(team.allreduce(me if me else 0.5), sum(range(size)) + 0.5)
    same(team.allreduce(np.float64(me), "max"), np.float64(size - 1))
    same(team.allreduce(np.int64(2**62)), 2**62 * size if size > 1 else np.int64(2**62))
    same(team.allreduce(np.float32(0.5)), np.float32(size / 2))
    assert team.allreduce(np.float64(1) if me else 0) == size - 1
    assert team.allreduce(np.True_) == size
    same(team.allreduce(me * 1j), sum(range(size)) * 1j)
    same(team.allreduce(Fraction(1, 3)), Fraction(size, 3))
    same(team.allreduce(5 + me, "&&"), True)
    same(team.allreduce(1 << me, "|"), 2**size - 1)
    same(team.scan(me + 1, "*"), math.factorial(me + 1))
    same(team.reduce(-me, "min"), None if me else 1 - size)
    for op, holder in itertools.product(("max", "min"), {0, size - 1}):
        value = math.nan if me == holder else 1.0
        assert math.isnan(team.allreduce(value, op))
        assert np.isnan(team.allreduce(np.full(LARGE, value), op)).all()


def other_values(team):
    me, everyone = team.index, list(range(team.size))

    def extend(left, right):
        left += right
        right.clear()
        return left

    def counting(left, right):
        nonlocal calls
        calls += 1
        return left + right

    calls = me
    same(team.allreduce(1, counting), team.size)
    mine = [me]
    same(team.allreduce(mine, extend), everyone)
    same(team.scan(mine, extend), everyone[: me + 1])
    assert mine == [me]
    same(team.allreduce(str(me) * 5000), "".join(str(index) * 5000 for index in everyone))
    same(team.allreduce((me % 2, me), "max"), max((index % 2, index) for index in everyone))
    same(team.allreduce(Counter(all=1)), Counter(all=team.size))
    matrices = [np.array([[1, index + 1], [index, 1]]) for index in everyone]
    same(team.allreduce(matrices[me], np.matmul), functools.reduce(np.matmul, matrices))
    added = team.scan(np.ones(LARGE), lambda left, right: np.add(left, right, out=left))
    same(added, np.full(LARGE, me + 1.0))
    masked = team.allreduce(np.ma.array([1, 2], mask=[me == 0, False]))
    assert masked.tolist() == [None, 2 * team.size]


def in_pairs(values):
    """The documented order: the first few pairs, down to a power of two, and then all pairs."""
    spare = len(values) - 2 ** int(math.log2(len(values)))
    values = [values[2 * i] + values[2 * i + 1] for i in range(spare)] + list(values[2 * spare :])
    while len(values) > 1:
        values = list(map(operator.add, values[::2], values[1::2]))
    return values[0]


def same_bits(team):
    random = np.random.default_rng(1)
    table = random.normal(size=(team.size, LARGE)) * 10.0 ** random.integers(-8, 8, (team.size, 1))
    mine, expected = table[team.index], in_pairs(table)
    same(team.allreduce(mine), expected)
    same(team.allreduce(mine[:50]), expected[:50])
    same(team.allreduce(mine[7]), expected[7])
    same(team.allreduce(mine, np.add), expected)
    assert len(set(team.allgather(team.allreduce(0, lambda a, b: (a, b, team.index))))) == 1


def too_large(team, call, value, *op):
    """Where there is anything to add, the call must raise."""
    if team.size > 1:
        with pytest.raises(pi.FormatError, match=f"does not fit .* {value.dtype}.* is outside"):
            call(value, *op)


def overflow(team):
    me, size = team.index, team.size
    for dtype in ("i1", "u8"):
        most = np.iinfo(dtype).max
        for op in "+*":
            too_large(team, team.allreduce, np.ma.array([most, 1], dtype, mask=[0, 1]), op)
        too_large(team, team.allreduce, np.ma.array(most, dtype))
        hidden = team.allreduce(np.ma.array([most, 1], dtype, mask=[me == size - 1, 0]))
        assert (hidden.tolist(), hidden.dtype) == ([None, size], dtype)
    too_large(team, team.allreduce, np.uint64(2**63))
    for count in (3, LARGE):
        wide = np.zeros(count, "i8")
        wide[-1] = 2**63 - 1
        too_large(team, team.allreduce, wide)
        too_large(team, team.allreduce, wide, "*")
        too_large(team, team.allreduce, wide, np.add)
        too_large(team, team.scan, wide) if me else same(team.scan(wide), wide)
        too_large(team, team.reduce, wide) if not me and size > 1 else team.reduce(wide)
        same(team.allreduce(wide * (me == size - 1), out=wide.copy()), wide)
        sign = [1, 1, -1, 0][min(me, 3)] if size >= 3 else int(me == 0)
        same(team.allreduce(wide * sign), wide)
        assert team.allreduce(np.ma.array(wide * sign))[-1] == wide[-1]
        # The total fits, though the sums on the way do not.
        swing = [100, 100, -100, -100, 0][min(team.index, 4)] if team.size >= 4 else 0
        same(team.allreduce(np.full(count, swing, "i1")), np.zeros(count, "i1"))
        narrow = np.zeros(count, "i4")
        narrow[-1] = 2**31 - 1
        if team.size > 1:
            with pytest.raises(pi.FormatError, match="outside -2147483648 to 2147483647"):
                team.allreduce(narrow, out=narrow)
            assert narrow[-1] == 2**31 - 1
    with np.errstate(all="raise"):
        assert np.isinf(team.allreduce(np.full(2, 1e308))).all() == (team.size > 1)


def memory_order(team):
    for rows in (2, LARGE):
        table = np.arange(rows * 40.0 if rows == 2 else rows * 2.0).reshape(-1, rows).T
        grid = team.grid(table.shape, halo=1)
        block = grid.scatter(table)
        assert block.flags.f_contiguous
        for found, expected in [
            (team.broadcast(table), table),
            (team.shift(table[:, 1:]), table[:, 1:]),
            (team.allgather(table[::-1])[-1], table[::-1]),
            (team.allreduce(table), table * team.size),
            (team.scan(table, np.maximum), table),
            (team.broadcast(table, out=np.empty_like(table)), table),
            (team.broadcast(grid.gather(block)), table),
        ]:
            same(found, expected)
            assert found.flags.f_contiguous
        same(team.broadcast(table, out=np.empty(table.shape)), table)
        mixed = table if team.index % 2 else table.copy("C")
        same(team.allreduce(mixed), table * team.size)
    turned = np.arange(720.0).reshape(8, 9, 10).transpose(1, 2, 0)
    grid = team.grid(turned.shape)
    whole = team.broadcast(grid.gather(grid.scatter(turned)))
    for found in (whole, team.shift(turned), team.allreduce(turned, "max")):
        same(found, turned)
        assert found.strides == turned.strides


def dtypes_of_their_own(team):
    for count in (1, LARGE):
        records = np.zeros(count, [("x", "i4"), ("y", [("z", "i4")])])
        for result in (team.broadcast(records), *team.allgather(records), team.shift(records)):
            assert result.dtype == records.dtype == [("x", "i4"), ("y", [("z", "i4")])]
            result.dtype["y"].names, result.dtype.names = ["w"], ["y", "x"]
        for unit in ("m", "km"):
            lengths = np.ones(count, np.dtype("f8", metadata={"unit": unit}))
            for result in (team.broadcast(lengths), team.allreduce(lengths)):
                assert result.dtype.metadata == {"unit": unit}


GRIDS = [
    ((31,), 2, True),
    ((19, 23), 1, False),
    ((21, 20), 2, (False, True)),
    ((9, 10, 11), 1, (True, False, True)),
    ((9, 10, 11), 1, False),
    ((900, 1100), 1, True),
    ((2, 3), 0, False),
]


def grids(team):
    for shape, halo, periodic in GRIDS:
        grid = team.grid(shape, halo, periodic)
        whole = np.arange(1.0, 1 + math.prod(shape)).reshape(shape)
        u = grid.scatter(whole if team.index == 0 else None)
        same(u, np.pad(whole[grid.slices], halo))

        # Each member marks its halo, and the marks beyond an edge must stay its own.
        mark, padded = -1 - team.index, whole
        u[u == 0] = mark
        for axis, wraps in enumerate(np.broadcast_to(periodic, len(shape))):
            widths = [(halo, halo) if other == axis else (0, 0) for other in range(len(shape))]
            how = {"mode": "wrap"} if wraps else {"constant_values": mark}
            padded = np.pad(padded, widths, **how)
        grid.exchange(u)
        same(u, padded[tuple(slice(part.start, part.stop + 2 * halo) for part in grid.slices)])
        same(grid.gather(u), None if team.index else whole)
        for sides in zip(*team.allgather(u[grid.inner].shape), strict=True):
            assert max(sides) - min(sides) <= 1


def using(function):
    return lambda left, right: function(left, right)


def modulo(number):
    return eval("lambda left, right: (left + right) % M", {"M": number})


def rounding(digits):
    return functools.partial(lambda left, right, to: round(left + right, to), to=digits)


def disagreements(team):
    """Each is raised on all the members, in the same words, and the team works afterwards."""
    small, large = np.ones(3), np.ones(LARGE)
    pairs = [
        (team.barrier, lambda: team.allgather(large), "barrier()", "allgather()"),
        (lambda: team.broadcast(large), lambda: team.broadcast(large, 1), "root=0", "root=1"),
        (lambda: team.allreduce(1), lambda: team.allreduce(1, "max"), '("+")', '("max")'),
        (lambda: team.allreduce(large), lambda: team.allreduce(small), "(9001,)", "(3,)"),
        (lambda: team.scan(large), lambda: team.scan(large.astype(int)), "float64", "int64"),
        (lambda: team.reduce(small), lambda: team.reduce(1.0), "an array", "a number"),
        (lambda: team.allreduce(1, max), lambda: team.allreduce(1, min), "(max)", "(min)"),
        (lambda: team.scan(1, lambda a, b: a), lambda: team.scan(1, lambda a, b: b), "#", "#"),
        (lambda: team.scan(1, using(max)), lambda: team.scan(1, using(min)), "has captured"),
        (lambda: team.scan(1, rounding(1)), lambda: team.scan(1, rounding(2)), "has captured"),
        (lambda: team.scan(1, modulo(7)), lambda: team.scan(1, modulo(8)), "its globals"),
    ]
    for number, (usual, odd, *words) in enumerate(pairs if team.size > 1 else ()):
        is_odd = team.index == number % team.size if number % 2 else team.index >= team.size // 2
        with pytest.raises(pi.FormatMismatch) as raised:
            (odd if is_odd else usual)()
        [text] = set(team.allgather(str(raised.value)))
        assert all(word in text for word in words) and text.count("checks.py:") == 2, text
    if team.index == 1:
        with pytest.raises(pi.FormatMismatch, match=r"(?s)\(9001,\), at .*out=.*\(3,\), at"):
            team.broadcast(None, out=small)
    else:
        same(team.broadcast(large), large)


CHECKS = [
    moves,
    every_root,
    array_operators,
    filling_out,
    numbers,
    other_values,
    same_bits,
    overflow,
    memory_order,
    dtypes_of_their_own,
    grids,
    disagreements,
]


def check_teams(*sizes):
    """Each team has its members in an order of its own, and some leave MAIN out."""

    def work(rank):
        for team, ranks in teams:
            if rank in ranks:
                assert (team.index, team.size) == (ranks.index(rank), len(ranks))
                for check in CHECKS:
                    check(team)
            else:
                with pytest.raises(pi.PilotError, match=r"called barrier\(\) on .* is no member"):
                    team.barrier()
        return "all agree"

    pilot = pi.configure()
    processes = [pi.MAIN, *(pilot.process(work, rank) for rank in range(1, pilot.size))]
    chosen = [np.random.default_rng(n).permutation(pilot.size)[:n].tolist() for n in sizes]
    teams = [(pilot.team(processes[rank] for rank in ranks), ranks) for ranks in chosen]
    return pilot.run(work, 0)


if __name__ == "__main__" and (verdict := check_teams(*map(int, sys.argv[1:]))):
    print(verdict)
