"""Checks of `each=True` and of DLPack arrays, which need no library but NumPy."""

from collections import OrderedDict, UserList, deque, namedtuple

import numpy as np
import pytest

import pypilot as pi

LARGE = 9001
Layer = namedtuple("Layer", "weights bias")


class Tensor:
    """The least that a library needs: it shows its memory, and takes that of others."""

    def __init__(self, items, device=1):
        self.items, self.device = items, device

    def __dlpack__(self, **options):
        assert self.device == 1, "a device's memory was read"
        return self.items.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device, 0

    @classmethod
    def from_dlpack(cls, other):
        return cls(np.from_dlpack(other))


def described(nest):
    """Return what is equal only for equal containers, dtypes, orders and items."""
    if isinstance(nest, dict):
        return type(nest), [(key, described(value)) for key, value in nest.items()]
    if isinstance(nest, list | tuple):
        return type(nest), [described(item) for item in nest]
    if isinstance(nest, np.ndarray):
        return nest.dtype, nest.shape, nest.flags.f_contiguous, nest.tobytes()
    return type(nest), described(nest.items) if isinstance(nest, Tensor) else nest


def nests_times(factor, count, is_reversed):
    weights = np.arange(2.0 * count).reshape(2, -1).T * factor
    named = [("{b}", np.full(1, factor, "f4")), (3, np.full(count, factor))]
    return [
        [weights, np.full(3, 0.5 * factor)],
        Layer(Tensor(weights.copy("C")), None),
        OrderedDict(named[::-1] if is_reversed else named),
        {"loss": 0.25 * factor, "count": factor, "layers": (Layer(weights, np.float32(factor)),)},
        [[factor << 70] * 300, np.empty((0, 2)), np.array(factor), {}],
        [],
        factor,
    ]


def leaf_by_leaf(team):
    me, size = team.index, team.size
    for count in (2, LARGE):
        mine, before, totals, so_far = (
            nests_times(factor, count, me % 2)
            for factor in (me + 1, me + 1, size * (size + 1) // 2, (me + 1) * (me + 2) // 2)
        )
        for nest, total, part in zip(mine, totals, so_far, strict=True):
            assert described(team.allreduce(nest, each=True)) == described(total)
            assert described(team.scan(nest, each=True)) == described(part)
            on_last = team.reduce(nest, "+", size - 1, each=True)
            assert described(on_last) == described(total if me == size - 1 else None)
        assert described(mine) == described(before)
        for nest, total in zip(mine[:3], totals, strict=False):
            assert team.allreduce(nest, out=nest, each=True) is nest
            assert described(nest) == described(total)
    tied = np.ones(2 * LARGE)
    for twice in ([tied, tied], [tied[:-1], tied[1:], tied[:2]]):
        tied[:] = 1
        team.allreduce(twice, out=twice, each=True)
        assert (tied == size).all()
    first, second = np.ones(LARGE), np.full(LARGE, 2.0)
    team.allreduce([first, second], out=[second, first], each=True)
    assert (first[0], second[0]) == (2 * size, size)
    changing = {"a": np.ones(2), "b": [1, np.ones(LARGE)]}
    pending = team.begin_allreduce(changing, each=True)
    changing["a"][:] = changing.pop("b").pop()[:] = 0
    expected = {"a": np.full(2, float(size)), "b": [size, np.full(LARGE, float(size))]}
    assert described(pending.result()) == described(expected)
    joined = team.allreduce({"who": str(me), "n": [1]}, lambda a, b: a + b, each=True)
    assert joined == {"who": "".join(map(str, range(size))), "n": [size]}
    keys = [0, 10, 0.5, "a", (1, b"b"), 1]
    alike = [np.int64(0), 10.0, np.float32(0.5), np.str_("a"), (True, np.bytes_(b"b")), np.True_]
    by_key = team.allreduce({k: n for n, k in enumerate(alike if me else keys)}, each=True)
    assert by_key == {key: n * size for n, key in enumerate(keys)}
    for kind in (deque, UserList):
        assert team.allreduce(kind([1, 2]), each=True) == kind([size, 2 * size])
        for holder in (kind([np.ones(2)]), [kind([np.ones(2)])]):
            with pytest.raises(pi.FormatError, match="holds arrays item by item"):
                team.allreduce(holder)
    turns = team.allreduce([np.array([1j]), 2], "*", each=True)
    assert described(turns) == described([np.array([1j] * size).prod(keepdims=True), 2**size])
    if size > 1:
        with pytest.raises(pi.FormatError, match="int8 is outside"):
            team.allreduce([np.ones(2), np.full(2, 100, "i1")], each=True)
        many = {f"layer {n}": np.ones(1 + (n == 50 and me > 0)) for n in range(300)}
        with pytest.raises(pi.FormatMismatch, match=r"(?s)50': float64\[1\].*50': float64\[2\]"):
            team.allreduce(many, each=True)
        for odd in ({"b": np.ones(2)}, {"a": np.ones((2, 1))}, {"a": None}, [np.ones(2)]):
            with pytest.raises(pi.FormatMismatch, match=r"each of \{'a': float64\[2\]\}"):
                team.allreduce(odd if me else {"a": np.ones(2)}, each=True)


def dlpack_arrays(team):
    me, size = team.index, team.size
    for shape in ((), (3, 1), (LARGE,)):
        ones = np.ones(shape)
        total = Tensor(np.full(shape, float(size)))
        assert described(team.allreduce(Tensor(ones))) == described(total)
        # Each gets the kind that it gave.
        assert described(team.allreduce(ones if me else Tensor(ones))) == described(
            total.items if me else total
        )
        out = Tensor(np.zeros(shape))
        assert described(team.allreduce(ones, out=out)) == described(total)
        assert team.broadcast(ones, out=out) is out and (out.items == 1).all()
        assert described(team.shift(total)) == described(total)
    with pytest.raises(pi.FormatError, match="Tensor is on a GPU"):
        team.allreduce(Tensor(ones, device=2))
    if size > 1:
        with pytest.raises(pi.FormatMismatch, match=r"(?s)\(3, 1\).*\(3,\)"):
            team.allreduce(Tensor(np.ones(3 if me else (3, 1))))
        with pytest.raises(pi.FormatError, match="int8 is outside"):
            team.allreduce(Tensor(np.full(2, 100, "i1")), np.add)


def check_all(team):
    leaf_by_leaf(team)
    dlpack_arrays(team)
    return "all agree"


if __name__ == "__main__":
    print(pi.spmd(check_all))
