"""Farms out many kinds of call, with a journal. Each task that runs adds a line to computed.txt."""

import dataclasses
import enum
import functools
from typing import NamedTuple

import numpy as np

import pypilot as pi

SCALE = 3


class Phase(enum.Enum):
    SOLID = 1
    LIQUID = 2


class Point(NamedTuple):
    x: float
    y: float


@dataclasses.dataclass
class Sample:
    phase: Phase
    points: list[Point]

    class Label:
        def __repr__(self):
            return "a label"

    def total(self):
        return sum(point.x for point in self.points)


class Model:
    def __init__(self, slope):
        self.slope = slope

    def predict(self, x):
        return computed(self.slope * x)

    def __call__(self, x):
        return computed(self.slope + x)


def computed(result):
    with open("computed.txt", "a") as file:
        file.write("a task\n")
    return result


def measure(count, *, phase=Phase.SOLID):
    return computed(Sample(phase, [Point(SCALE * n, 0.5) for n in range(count)]))


def echo(value):
    return computed(value)


def size(value):
    return computed(len(value))


def adder(step):
    return lambda x: computed(x + step)


def prepare(unit):
    global UNIT
    UNIT = unit


VALUES = [
    *(None, True, 7, 7, 2**80, -0.5, 2j, "naïve", b"\0\xff", (1, [2]), {"b": 1, "a": {2}}),
    *(np.float32(1.5), np.arange(6).reshape(2, 3), Phase.LIQUID, Sample.Label(), Point(1, 2)),
]
LARGE = [np.arange(200_000.0), np.ones((300, 400), order="F"), b"x" * 10**6, list(range(10**4))]


def sweep(farm):
    print(list(farm.map(echo, VALUES)), list(farm.map(size, LARGE)))
    print(farm.submit(echo, LARGE[0]).result().sum())
    samples = [*farm.map(measure, range(3)), farm.submit(measure, 2, phase=Phase.LIQUID).result()]
    assert all(type(sample) is Sample and type(sample.phase) is Phase for sample in samples)
    print(samples, [sample.total() for sample in samples])
    for function in Model(2).predict, Model(3), adder(4), functools.partial(measure, phase=None):
        print(list(farm.map(function, [1, 2])))
    print(farm.submit(echo, samples[2]).result() == samples[2])
    print(farm.submit(lambda: computed(lambda: SCALE)).result()())


pi.Farm(journal="plain.db").run(sweep)
options = {"version": ("mesh", 2), "initializer": prepare, "initargs": ["mm"]}
farm = pi.Farm(journal="prepared.db", **options)
farm.run(lambda farm: print(list(farm.map(lambda n: computed(f"{n} {UNIT}"), range(3)))))
