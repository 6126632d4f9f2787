"""Copies of one generator give the same numbers, so a second task that draws from one fails."""

import random

import joblib
import library
import numpy as np

import pypilot as pi

rng, legacy, reseeded = np.random.default_rng(), np.random.RandomState(1), random.Random()


def closure(generator):
    return lambda _: generator.random()


def reseeds(seed):
    reseeded.seed(seed)
    return reseeded.random()


def start():
    global rng
    rng = np.random.default_rng()


def refusals(farm, function, inputs):
    futures = [farm.submit(function, value) for value in inputs]
    errors = [str(future.exception()) for future in futures if future.exception()]
    assert all("pi.task().rng" in error for error in errors), errors
    return len(errors)


def draw(generator):
    return generator.random()


with pi.Farm(retries=1) as farm:
    assert refusals(farm, draw, [np.random.default_rng()] * 3) == 2
    assert refusals(farm, lambda g: g.spawn(1)[0].random(), [np.random.default_rng()] * 3) == 2
    assert refusals(farm, closure(random.Random()), range(3)) == 2
    assert refusals(farm, lambda h: h.value.random(), [farm.share(random.Random())] * 3) == 2
    assert refusals(farm, lambda _: rng.random(), range(3)) == 2
    assert refusals(farm, lambda _: legacy.rand(), range(3)) == 2
    assert refusals(farm, lambda _: library.SEEDED.random(), range(3)) == 2

    assert refusals(farm, draw, np.random.default_rng().spawn(3)) == 0
    assert refusals(farm, type, [rng] * 3) == 0
    assert refusals(farm, reseeds, range(3)) == 0
    assert len(set(farm.map(lambda _: library.UNSEEDED.random(), range(6)))) == 6
    with joblib.parallel_config(backend="pypilot"):
        assert len(set(joblib.Parallel()([joblib.delayed(draw)(rng)] * 3))) == 1

with pi.Farm(initializer=start) as farm:
    assert len(set(farm.map(lambda _: rng.random(), range(6)))) == 6

with pi.Farm(ignore=["generators"]) as farm:
    assert len(set(farm.map(draw, [rng] * 3))) == 1
print("the end")
