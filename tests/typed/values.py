"""Types, with values that fit them and values that do not."""

import enum
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any, NamedTuple, NewType, TypedDict

import numpy as np
from numpy.typing import NDArray


@dataclass
class Particle:
    name: str
    mass: float


@dataclass
class Heavy(Particle):
    pass


class Point(NamedTuple):
    x: int
    y: int


class Options(TypedDict):
    depth: int


class Colour(enum.IntEnum):
    RED = 1


GRID = np.arange(6000.0).reshape(60, 100)
RECORDS = np.zeros(900, [("id", "i4"), ("at", "f8")])
MASKED = np.ma.masked_equal([1.0, 2.0], 2)
EDGES = [sign * 2**bits + by for bits in (31, 63, 64, 71) for sign in (1, -1) for by in (-1, 0, 1)]

# A type, and values that arrive as they are.
UNCHANGED = [
    (int, [0, -7, *EDGES, -(7**20_000)]),
    (float, [0.1, -0.0, float("inf"), float("nan")]),
    (complex, [1 - 2j]),
    (bool, [True, False]),
    (str, ["", "grüß 🙂\0\udc80", "long" * 5000]),
    (bytes, [b"", b"\0\xff", bytes(9000)]),
    (NDArray[np.float64], [GRID, GRID.T, GRID[::9, ::7], np.zeros((0, 3)), np.array(2.0)]),
    (NDArray[np.uint8], [np.eye(3, dtype="u1")]),
    (NDArray[np.complex128], [np.array([1j, 2]), GRID * 1j]),
    (NDArray[np.bool_], [GRID > 7, np.array([True])]),
    (NDArray[np.floating[Any]], [GRID.astype("f4"), GRID[0]]),
    (NDArray[np.str_], [np.array(["a", "bcd"])]),
    (np.ndarray, [GRID.T, RECORDS, np.array([None, "a"]), np.array([1], ">i2"), MASKED]),
    (tuple[int, float, str], [(1, 2.5, "a"), (2**70, 0.0, "")]),
    (tuple[int, int], [(2**40_000, 2**120), (1, 2)]),
    (tuple[Particle, NDArray[np.float64], bool], [(Particle("e", 0.5), GRID, True)]),
    (tuple[int], [(1,)]),
    (tuple[()], [()]),
    (tuple[int, ...], [(), (1, 2, 3)]),
    (tuple[str, tuple[int, bytes]], [("a", (1, b"b"))]),
    (Particle, [Particle("p", 1.0), Heavy("n", 1.1), Particle("x" * 9000, 0.0)]),
    (Point, [Point(1, 2)]),
    (Options, [{"depth": 3}]),
    (list[int], [[1], ["only the list is checked"]]),
    (dict[str, int | None], [{"a": None}]),
    (NewType("Metres", float), [2.5]),
    (Annotated[int, "count"], [3]),
    (object, [None, GRID]),
    (Any, [{1}]),
]

# A type, a value, and what arrives.
CONVERTED = [
    (int, np.int64(5), 5),
    (int, True, 1),
    (int, Colour.RED, 1),
    (float, 3, 3.0),
    (float, np.float32(0.5), 0.5),
    (complex, 2, 2 + 0j),
    (complex, np.complex64(1j), 1j),
    (bool, np.True_, True),
    (bytes, bytearray(b"ab"), b"ab"),
    (NDArray[np.float64], np.arange(3), np.arange(3.0)),
    (NDArray[float], np.ones(2, "f4"), np.ones(2)),
    (NDArray[np.float32], np.array([2**24]), np.array([2**24], "f4")),
    (tuple[float, int], Point(1, 2), (1.0, 2)),
    (tuple[float, ...], (1, 2), (1.0, 2.0)),
]

# A type, a value that it refuses, and the type that the error names.
REFUSED = [
    (int, "7", "str"),
    (int, 2.0, "float"),
    (int, np.timedelta64(1, "ns"), "np.timedelta64"),
    (float, 10**400, "int"),
    (float, 1j, "complex"),
    (float, Fraction(1, 3), "Fraction"),
    (float, None, "object"),
    (complex, "1j", "str"),
    (bool, 1, "int"),
    (str, b"a", "bytes"),
    (bytes, "a", "str"),
    (NDArray[np.float64], np.array([1j]), "NDArray[np.complex128]"),
    (NDArray[np.float64], [1.0], "list"),
    (NDArray[np.float64], MASKED, "MaskedArray"),
    (NDArray[np.float32], GRID, "NDArray[np.float64]"),
    (NDArray[np.float32], np.array([2**24 + 1]), "NDArray[np.int64]"),
    (NDArray[np.complex64], np.array([0.1], object), "NDArray[np.object_]"),
    (NDArray[np.int32], GRID, "NDArray[np.float64]"),
    (NDArray[np.int8], np.array([300]), "NDArray[np.int64]"),
    (NDArray[np.integer[Any]], GRID, "NDArray[np.float64]"),
    (np.ndarray, 1.0, "float"),
    (tuple[int, str], (1, 2), "tuple[int, int]"),
    (tuple[int, str], (1, "a", 2.0), "tuple[int, str, float]"),
    (tuple[int, str], [1, "a"], "list"),
    (tuple[int, ...], (1, "a"), "tuple[int, str]"),
    (tuple[int, tuple[int, int]], (1, (2, "a")), "tuple[int, tuple[int, str]]"),
    (Heavy, Particle("p", 1.0), "Particle"),
    (Point, (1, 2), "tuple[int, int]"),
    (list[int], (1,), "tuple[int]"),
]


def assert_same(arrived, sent):
    assert type(arrived) is type(sent)
    if isinstance(sent, tuple):
        for pair in zip(arrived, sent, strict=True):
            assert_same(*pair)
    elif isinstance(sent, np.ndarray):
        assert (arrived.shape, arrived.dtype) == (sent.shape, sent.dtype)
        assert arrived.tolist() == sent.tolist() and arrived.flags.writeable
    else:
        np.testing.assert_equal(arrived, sent)
