"""The digests by which a seed and a journal know a value."""

import collections
import copy
import functools
import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pypilot._shipping import identity
from pypilot._shipping.survey import plain_digest, survey
from tests import support
from tests.farm.conftest import PROGRAMS

ATOMS = st.sampled_from([0, 1, 1.0, True, None, -0.0, 0.0, "", "a", b"a", 2**70])
PLAIN = st.recursive(
    ATOMS,
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(ATOMS, inner),
    max_leaves=6,
)


def for_a_journal(*values):
    return survey(values).digest


@pytest.fixture(params=[identity.of_values, for_a_journal])
def of_values(request):
    return request.param


def test_equal_values_are_alike_however_they_were_made(of_values):
    row = [1.5]
    square = np.arange(4).reshape(2, 2)
    assert of_values([row, row]) == of_values([[1.5], [1.5]])
    assert of_values({0, 8, 16}) == of_values({16, 8, 0})
    assert of_values(square) == of_values(np.asfortranarray(square))


def test_different_values_differ(of_values):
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


def test_like_nodes_of_a_linked_structure_differ(of_values):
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


def test_the_order_of_a_dict_counts_for_a_journal_and_not_for_a_seed():
    assert identity.of_values({"a": 1, "b": 2}) == identity.of_values({"b": 2, "a": 1})
    assert for_a_journal({"a": 1, "b": 2}) != for_a_journal({"b": 2, "a": 1})


@given(st.lists(PLAIN, min_size=2, max_size=2))
def test_the_quick_digest_tells_apart_just_what_repr_does(pair):
    strings = set()
    digests = [plain_digest((value,), strings) or survey(value).data for value in pair]
    assert (digests[0] == digests[1]) == (repr(pair[0]) == repr(pair[1]))
    assert plain_digest((copy.deepcopy(pair[0]),), set()) in (digests[0], None)
    assert strings == survey(pair).strings


def test_closures_count(of_values):
    def times(factor):
        return lambda x: x * factor

    assert of_values(times(2)) == of_values(times(2)) != of_values(times(3))


def test_it_counts_which_function_stands_where(of_values):
    one, two = (lambda: 1), (lambda: 2)
    orders = [one, two, one], [one, two, two], [two, one, one]
    assert len(set(map(of_values, orders))) == 3
