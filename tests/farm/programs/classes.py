"""Gives a journal every kind of class and global: classes.py SLOPE. A task that runs says so."""

import cmath
import dataclasses
import enum
import functools
import math
import re
import sys
from random import random
from typing import Generic, NamedTuple, TypeVar

import attrs
import numpy as np
import pydantic
import settings

import pypilot as pi

T = TypeVar("T")
SLOPE = int(sys.argv[1])


@dataclasses.dataclass(frozen=True, slots=True, order=True)
class Frozen:
    n: int
    tags: frozenset[str] = frozenset("abc")


@dataclasses.dataclass
class Box(Generic[T]):
    n: T
    more: list["Box[T]"] = dataclasses.field(default_factory=list)

    def fill(self):
        self.first, self.second, self.third = 1, 2, 3


class Row(NamedTuple):
    n: int


class Mode(enum.Flag):
    A, B = 1, 2
    n = property(lambda self: self.value)


@attrs.frozen
class Hashed:
    n: int = attrs.field(converter=int, validator=attrs.validators.gt(0))


@attrs.define
class Defined:
    n: int
    tags: set = attrs.Factory(set)


class Inner(pydantic.BaseModel, frozen=True):
    size: int = pydantic.Field(3, gt=0)


class Checked(pydantic.BaseModel):
    n: int
    inner: Inner = Inner()

    @pydantic.field_validator("n")
    @classmethod
    def positive(cls, n):
        return abs(n)


@pydantic.dataclasses.dataclass
class Mixed:
    n: int


class Line:
    def __init__(self, slope):
        self.slope = slope

    def predict(self):
        return self.slope

    def indirect(self):
        return THROUGH_ARGUMENT


@functools.singledispatch
def kind(value):
    return value.n


kind.register(int, lambda value: value)

predict, pattern, matches = (
    Line(SLOPE).predict,
    re.compile("a" * SLOPE),
    re.compile("b" * SLOPE).match,
)
maths = (math, cmath)[SLOPE % 2]
THROUGH_ARGUMENT = THROUGH_TABLE = settings.GAIN = SLOPE
TABLE = {"read": lambda: THROUGH_TABLE}


def takes(value):
    print("computed", type(value).__name__)
    return kind(value), value


def reads(line):
    print("computed reads")
    values = predict(), pattern.pattern, matches(""), maths.pi, random() < 1, TABLE["read"]()
    return values, line.indirect()


def size(value):
    print("computed size")
    return len(getattr(value, "value", value))


with pi.Farm(journal="classes.db", isolate="isolate" in sys.argv) as farm:
    values = [Frozen(1), Box(1), Row(1), Mode.A, Hashed(1), Defined(1), Checked(n=1), Mixed(1), 1]
    assert list(farm.map(takes, values)) == [(1, value) for value in values]
    assert farm.submit(lambda: print("computed names") or Checked(n=-2).n).result() == 2
    farm.submit(reads, Line(0)).result()
    assert farm.submit(settings.amplify, 1).result() == SLOPE
    assert farm.submit(size, farm.share(np.ones(SLOPE))).result() == SLOPE
    assert farm.submit(size, farm.submit(bytes, SLOPE)).result() == SLOPE
    farm.submit(lambda _: print("computed global generator"), np.random.mtrand._rand).result()
    farm.submit(type, np.random.default_rng()).result()
print("the end")
