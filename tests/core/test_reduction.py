import functools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from pypilot._format.fields import Misfit
from pypilot._format.grammar import OPERATORS
from pypilot._format.lookup import codec_to_read
from pypilot._format.reduction import Reduction
from tests.core.test_encoding import DTYPES

FORMATS = [
    (name, letters)
    for name in OPERATORS[:-1]
    for letters in DTYPES
    if "f" not in letters or name in ("+", "*", "max", "min")
]


def folds(name, letters):
    """Return the fold that a hub uses alone, and the one that the members of a meeting use."""
    codec = codec_to_read(f"%{name}/{letters}", (), True, False)
    return [Reduction(codec, at_hub_only).folds[0] for at_hub_only in (True, False)]


def result(fold, values):
    lifted = [fold.lift(value, borrowed=True) for value in values]
    try:
        return fold.lower(functools.reduce(fold.combine, lifted), borrowed=False)
    except Misfit:
        return "too large"


@given(st.data(), st.sampled_from(FORMATS))
def test_numbers_reduce_alike_in_python_and_in_numpy(data, term):
    values = data.draw(arrays.arrays(DTYPES[term[1]], st.integers(1, 5))).tolist()
    quick, general = (result(fold, values) for fold in folds(*term))
    assert type(quick) is type(general)
    assert quick == general or (np.isnan(quick) and np.isnan(general))


@given(st.sampled_from(FORMATS), st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False))
def test_numpy_scalars_are_judged_alike_at_the_hub(term, integer, real):
    def judged(fold, value):
        try:
            return repr(result(fold, [value]))
        except Misfit:
            return "refused"

    quick, general = folds(*term)
    for value in (np.int64(integer), np.float64(real)):
        assert judged(quick, value) == judged(general, value)


@pytest.mark.parametrize(
    ("name", "letters", "values", "is_too_large"),
    [
        ("+", "ld", [2**63 - 2, 1], False),
        ("+", "ld", [2**63 - 1, 1], True),
        ("+", "ld", [-(2**63) + 1, -1], False),
        ("+", "ld", [-(2**63), -1], True),
        ("+", "ld", [-(2**63), 2**63 - 1], False),
        ("+", "lu", [2**64 - 2, 1], False),
        ("+", "lu", [2**64 - 1, 1], True),
        ("*", "ld", [2**32, -(2**31)], False),
        ("*", "ld", [2**32, 2**31], True),
        ("*", "lu", [2**32 + 1, 2**32 - 1], False),
        ("*", "lu", [2**63, 2**63], True),
        ("+", "ld", [2**63 - 1, 2**63 - 1, -(2**63)], False),
        ("+", "lu", [2**63] * 4, True),
        ("*", "ld", [2**62] * 20 + [0], False),
        ("*", "ld", [2**62] * 20, True),
        ("*", "ld", [2**62, 2, -1], False),
        ("+", "d", [2**31 - 1, 1], True),
    ],
)
def test_a_result_is_exact_or_refused(name, letters, values, is_too_large):
    exact = sum(values) if name == "+" else math.prod(values)
    for fold in folds(name, letters):
        assert result(fold, values) == ("too large" if is_too_large else exact)
