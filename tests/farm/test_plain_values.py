"""Small values of Python's own types are copied, and must come out as a pickle would give them."""

import dataclasses
import fractions
import pickle
import random
import threading
from collections import OrderedDict

import numpy as np
import pytest

import pypilot as pi
from pypilot._shipping.plain import Copier


def generated(chance, made, depth=0):
    if depth > 3 or chance.random() < 0.5:
        atoms = [1, -0.0, True, None, 2j, "é", b"b", 10**30, "x" * 600, {1}, OrderedDict(), ()]
        return chance.choice(atoms + made[-2:])
    items = [generated(chance, made, depth + 1) for _ in range(chance.randrange(4))]
    made.append(chance.choice([items, tuple(items), dict(zip("cab", items, strict=False))]))
    return made[-1]


def changeable_parts(value):
    if type(value) in (list, dict):
        yield id(value)
    if type(value) in (list, tuple, dict):
        for item in value.values() if type(value) is dict else value:
            yield from changeable_parts(item)


def test_a_copy_is_what_a_pickle_would_give():
    chance, copier, copied = random.Random(1), Copier(), 0
    for _ in range(5000):
        value = generated(chance, [])
        copy = copier.copy(value)
        if copier.size():
            copied += 1
            expected = pickle.loads(pickle.dumps(value))
            assert repr(copy) == repr(expected)
            assert len({*changeable_parts(copy)}) == len({*changeable_parts(expected)})
            assert not {*changeable_parts(copy)} & {*changeable_parts(value)}
    assert 2000 < copied < 4500


def test_cycles_and_large_values_are_left_to_pickle():
    cycle, deep, copier = [], (), Copier()
    cycle.append(cycle)
    for _ in range(10_000):
        deep = (deep,)
    for value in (cycle, deep, [0] * 1000, "x" * 2000, 10**9000, {len: 1}):
        copier.copy(value)
        assert copier.size() == 0


def spoil(row, log=[]):  # noqa: B006
    row["seen"].append(row["n"])
    log[:] = row["seen"]
    if row["n"] == 250:
        raise ValueError
    return log


def one_dict_again_and_again():
    row = {"seen": []}
    for row["n"] in range(300):
        yield row


@pytest.mark.parametrize("workers", [1, 2])
def test_each_task_and_each_retry_has_a_copy_of_its_own(workers):
    with pi.Farm(workers=workers, retries=1) as farm:
        results = farm.map(spoil, one_dict_again_and_again())
        first = [next(results) for _ in range(250)]
        with pytest.raises(pi.TaskError) as caught:
            next(results)
        assert first + list(results) == [[n] for n in range(300) if n != 250]
    assert caught.value.input == ({"seen": [], "n": 250},)


@pytest.mark.parametrize("workers", [None, 2])
def test_many_small_objects_come_as_they_would_one_by_one(workers):
    @dataclasses.dataclass
    class Box:
        items: object

    def emptied(box):
        items, box.items = box.items, None
        return items + 1

    chance = random.Random(2)
    odd = [np.ones(500), fractions.Fraction(1, 3), "text", threading.Lock()]
    given = [chance.choice(odd) if chance.random() < 0.004 else n for n in range(4000)]
    boxes = [Box(items) for items in given]
    with pi.Farm(workers=workers) as farm:
        results = farm.map(emptied, boxes)
        for box, items in zip(boxes, given, strict=True):
            if items is odd[2] or items is odd[3]:
                with pytest.raises((TypeError, pi.TaskError)) as failed:
                    next(results)
                error = failed.value
                assert (error if type(error) is pi.TaskError else error.__cause__).input[0] is box
            else:
                assert np.array_equal(next(results), items + 1)
            assert box.items is items
    assert all(any(items is each for items in given) for each in odd)
