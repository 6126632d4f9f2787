import functools
import math
import operator

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from pypilot import FormatError
from pypilot._format.combiner_choice import combiner_for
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


def operands(name, letters):
    """Return the operand that a hub uses alone, and the one that the members of a meeting use."""
    codec = codec_to_read(f"%{name}/{letters}", (), True, False)
    return [Reduction(codec, at_hub_only).operands[0] for at_hub_only in (True, False)]


def result(operand, values):
    lifted = [operand.lift(value, True) for value in values]
    try:
        return operand.lower(functools.reduce(operand.combiner.combine, lifted), True)
    except Misfit:
        return "too large"


@given(st.data(), st.sampled_from(FORMATS))
def test_numbers_reduce_alike_in_python_and_in_numpy(data, term):
    values = data.draw(arrays.arrays(DTYPES[term[1]], st.integers(1, 5))).tolist()
    quick, general = (result(operand, values) for operand in operands(*term))
    assert type(quick) is type(general)
    assert quick == general or (np.isnan(quick) and np.isnan(general))


@given(st.sampled_from(FORMATS), st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False))
def test_numpy_scalars_are_judged_alike_at_the_hub(term, integer, real):
    def judged(operand, value):
        try:
            return repr(result(operand, [value]))
        except Misfit:
            return "refused"

    quick, general = operands(*term)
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
    for operand in operands(name, letters):
        assert result(operand, values) == ("too large" if is_too_large else exact)
    for function in {"+": (np.add, operator.add), "*": (np.multiply, operator.mul)}[name]:
        for term, lift in ((letters, int), ("o", np.dtype(DTYPES[letters]).type)):
            [operand] = Reduction(
                codec_to_read(f"%mop/{term}", (function,), True, False), True
            ).operands
            assert result(operand, map(lift, values)) == ("too large" if is_too_large else exact)


def in_a_team(values, op):
    combiner = combiner_for(values[0], op)
    return combiner.lower(functools.reduce(combiner.combine, map(combiner.lift, values)))


@pytest.mark.parametrize("op", ["+", np.add, operator.add])
@pytest.mark.parametrize("dtype", ["int8", "int64", "Int64", "UInt8"])
def test_a_tables_integers_do_not_wrap(op, dtype):
    most = int(np.iinfo(dtype.lower()).max)

    def table(*counts):
        return pd.DataFrame({"size": 1e30, "count": pd.array(counts, dtype), "name": "x"})

    # The rows and the columns are paired by their labels.
    found = in_a_team([table(most, 0), table(0, most).iloc[::-1, ::-1]], op)
    assert found.to_dict("list") == {"count": [most] * 2, "size": [2e30] * 2, "name": ["xx"] * 2}
    for value in (table(0, most), table(0, most)["count"]):
        with pytest.raises(FormatError, match=r"an item.* is outside"):
            in_a_team([value] * 3, op)


def test_missing_integers_stay_missing():
    table = pd.DataFrame({"count": pd.array([1, None], "Int64")})
    assert in_a_team([table] * 2, "+").equals(table * 2)
    assert in_a_team([table["count"]] * 2, "+").equals(table["count"] * 2)


def test_only_a_function_of_ones_own_wraps():
    def add(left, right):
        return left + right

    assert in_a_team([np.array([100], "i1")] * 2, add) == -56
    assert in_a_team([[1], [2]], operator.add) == [1, 2]
    for value in (2**62, [2**62]):
        with pytest.raises(FormatError, match="does not fit"):
            in_a_team([value] * 2, np.add)
