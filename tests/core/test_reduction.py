import functools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from pypilot._core.fields import Misfit
from pypilot._core.grammar import OPERATORS
from pypilot._core.plan import plan_to_read
from tests.core.test_encoding import DTYPES

FORMATS = [
    (name, letters)
    for name in OPERATORS[:-1]
    for letters in DTYPES
    if "f" not in letters or name in ("+", "*", "max", "min")
]


def result(plan, values):
    [fold] = plan.folds
    lifted = [fold.lift(value, borrowed=False) for value in values]
    try:
        return fold.lower(functools.reduce(fold.combine, lifted), borrowed=False)
    except Misfit:
        return "too large"


@given(st.data(), st.sampled_from(FORMATS))
def test_numbers_reduce_alike_in_python_and_in_numpy(data, term):
    plan = plan_to_read(f"%{term[0]}/{term[1]}", (), True, False)
    values = data.draw(arrays.arrays(DTYPES[term[1]], st.integers(1, 5))).tolist()
    quick, general = result(plan.for_the_hub, values), result(plan, values)
    assert type(quick) is type(general)
    assert quick == general or (np.isnan(quick) and np.isnan(general))


@given(st.sampled_from(FORMATS), st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False))
def test_numpy_scalars_are_judged_alike_at_the_hub(term, integer, real):
    def judged(plan, value):
        try:
            return repr(result(plan, [value]))
        except Misfit:
            return "refused"

    plan = plan_to_read(f"%{term[0]}/{term[1]}", (), True, False)
    for value in (np.int64(integer), np.float64(real)):
        assert judged(plan.for_the_hub, value) == judged(plan, value)


def test_only_64_bits_wrap():
    for letters, expected in (("d", "too large"), ("ld", -(2**63)), ("lu", 0)):
        plan = plan_to_read(f"%+/{letters}", (), True, False)
        values = [int(np.iinfo(DTYPES[letters]).max), 1]
        assert result(plan, values) == result(plan.for_the_hub, values) == expected
