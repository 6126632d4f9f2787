import collections
import functools
import sys
from fractions import Fraction

import numpy as np
import pytest

from pypilot._shipping.identity import changed_globals, of_function, of_values
from tests import support
from tests.farm.conftest import PROGRAMS

SCRIPT = """
SCALE = 2
def helper(x):
    return x + 1
class Model:
    def size(self):
        return 10
def task(x, power=2):
    return helper(x) ** power * SCALE + Model().size() + sum(y for y in (3, 4))
"""


def fingerprint(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return of_function(namespace["task"])


def test_equal_values_are_alike_however_they_were_made():
    row = [1.5]
    square = np.arange(4).reshape(2, 2)
    assert of_values([row, row]) == of_values([[1.5], [1.5]])
    assert of_values({"a": 1, "b": 2}) == of_values({"b": 2, "a": 1})
    assert of_values({0, 8, 16}) == of_values({16, 8, 0})
    assert of_values(square) == of_values(np.asfortranarray(square))


def test_different_values_differ():
    loop = []
    loop.append(loop)
    deep = functools.reduce(lambda inner, _: [inner], range(400), [])
    values = [
        *(1, 1.0, True, "1", b"1", 1j, None, 0.0, -0.0, 10**5000, Fraction(1), "\udc80"),
        *([1], (1,), {1}, frozenset({1}), {1: 1}, [[1], 2], [[1, 2]], ["a", "b"], ["ab"]),
        *(np.zeros(2), np.zeros((1, 2)), np.zeros(2, int), np.float32(1), np.array([{1}])),
        *(np.ma.array([1], mask=[True]), np.ma.array([1], mask=[False]), np.sin, np.cos, len),
        *(collections.OrderedDict(a=1, b=2), collections.OrderedDict(b=2, a=1), loop, deep),
        *(functools.partial(pow, 2), functools.partial(pow, 3), [1].count, [2].count, int, str),
    ]
    assert len({of_values(value) for value in values}) == len(values)


def test_like_nodes_of_a_linked_structure_differ():
    def tree(name):
        root = {"name": name}
        root["leaves"] = [{"parent": root}, {"parent": root}]
        return root

    def calls():
        forest = [tree("oak"), tree("elm")]
        return [of_values(forest, leaf) for root in forest for leaf in root["leaves"]]

    assert calls() == calls() and len(set(calls())) == 4


def test_fingerprints_do_not_depend_on_the_run():
    source = PROGRAMS / "fingerprints.py"
    runs = [support.run([sys.executable, source], env={"PYTHONHASHSEED": s}) for s in "123"]
    assert runs[0].stdout == runs[1].stdout == runs[2].stdout != ""


@pytest.mark.parametrize(
    ("old", "new"),
    [("x + 1", "x + 2"), ("return 10", "return 11"), ("power=2", "power=3"), ("(3, 4)", "(3, 5)")],
)
def test_edits_to_code_are_noticed(old, new):
    assert fingerprint(SCRIPT)[0] != fingerprint(SCRIPT.replace(old, new))[0]


def test_moved_code_is_the_same_code():
    assert fingerprint(SCRIPT) == fingerprint(f"# a comment\n\ndef other(): pass\n{SCRIPT}")


@pytest.mark.parametrize(
    "value", ["{}", "argparse.Namespace(n={})", "datetime.timedelta({})", "range({})"]
)
def test_a_changed_global_shows_in_the_stamp(value):
    script = "import argparse, datetime" + SCRIPT.replace("SCALE = 2", f"SCALE = {value}")
    before, same, after = (fingerprint(script.format(number)) for number in (2, 2, 3))
    assert before == same and before[0] == after[0]
    assert changed_globals(before[1], after[1]) == ["SCALE"]


@pytest.mark.parametrize(
    "helper",
    [
        "class Model:\n    def __call__(self, x): return x + 1\nhelper = Model()",
        "import numpy\n@numpy.vectorize\ndef helper(x): return x + 1",
        "import functools\n@functools.cache\ndef helper(x): return x + 1",
    ],
)
def test_edits_behind_an_object_are_noticed(helper):
    source = f"{helper}\ndef task(x): return helper(x)"
    assert fingerprint(source) == fingerprint(source)
    assert fingerprint(source)[0] != fingerprint(source.replace("+ 1", "+ 2"))[0]


def test_closures_count():
    def times(factor):
        return lambda x: x * factor

    assert of_function(times(2)) == of_function(times(2)) != of_function(times(3))
