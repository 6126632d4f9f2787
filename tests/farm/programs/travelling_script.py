import abc
import collections
import dataclasses
import enum
import functools
import sys
import typing
import xml.dom.minidom
from random import random

import pypilot as pi

MODEL, CACHE, SCALE, MISSING = None, {}, 2, object()
Pair = collections.namedtuple("Pair", "a b")


class Colour(enum.Enum):
    RED = 1


class Shape(abc.ABC):
    @abc.abstractmethod
    def size(self): ...


@dataclasses.dataclass(frozen=True)
class Square(Shape):
    side: int

    def size(self):
        return self.side * SCALE, MODEL

    def grown(self):
        return Square(self.side + 1)


@dataclasses.dataclass(slots=True)
class Point:
    x: int = 0


class Base:
    def __init_subclass__(cls):
        Base.latest = cls


class Row(typing.NamedTuple):
    a: int


class Derived(Base):
    @functools.cached_property
    def row(self):
        return Row(SCALE)

    def parent(self):
        return super().__init_subclass__ is not None


@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def start(model):
    global MODEL
    MODEL = model
    CACHE["model"] = model


def absent(value=MISSING):
    return value is MISSING


def countdown():
    def step(n):
        return n and step(n - 1)

    return step


with pi.Farm(initializer=start, initargs=["loaded"], isolate=sys.argv[1] == "True") as farm:

    def call(function, *args):
        return farm.submit(function, *args).result()

    assert call(lambda: (MODEL, CACHE)) == ("loaded", {"model": "loaded"})
    assert call(Square.size, Square(3)) == (6, "loaded")
    SCALE, MODEL = 5, "MAIN's own"
    assert list(farm.map(Square.size, [Square(3)])) == [(15, "loaded")]
    assert call(Square(1).grown) == Square(2)
    assert Square(1).size() == (5, "MAIN's own") and not CACHE
    assert call(lambda c: Pair(c is Colour.RED, c), Colour.RED) == Pair(True, Colour.RED)
    assert call(Derived.parent, Derived()) and call(lambda: Base.latest) is Derived
    assert call(lambda point: Point(point.x + 1), Point()) == Point(1)
    assert repr(call(lambda: Derived().row)) == "Row(a=5)"
    assert call(fibonacci, 60) == 1548008755920
    assert call(absent) and call(absent, MISSING) and call(lambda: MISSING) is MISSING
    assert call(countdown(), 5) == 0 and call(countdown)(5) == 0
    assert call(lambda: xml.dom.minidom.parseString("<a/>").firstChild.tagName) == "a"
    assert len({call(lambda k=k: random()) for k in range(4)} | {random()}) == 5

    def scaled(x):
        return x * k

    futures = []
    for k in range(20):  # noqa: B007
        futures += [farm.submit(scaled, 2), farm.submit(scaled, 3)]
    assert sum(future.result() for future in futures) == 5 * sum(range(20))

    futures, buffer = [], []
    for k in range(20):
        buffer[:] = [k]
        futures.append(farm.submit(lambda given: (k, buffer, given), buffer))  # noqa: B023
    assert [future.result() for future in futures] == [(k, [k], [k]) for k in range(20)]
print("the end")
