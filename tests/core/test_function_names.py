"""Which functions of a reduction count as the same."""

import functools
import textwrap
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from pypilot._format.function_names import name_of
from pypilot._format.lookup import codec_to_read


def as_global(body, value):
    names = {"np": np, "M": value}
    exec(f"def op(a, b):\n{textwrap.indent(body, ' ')}", names)
    return names["op"]


def as_captured(body, value):
    names, body = {"np": np}, textwrap.indent(body.replace("global", "nonlocal"), "  ")
    exec(f"def make(M):\n def op(a, b):\n{body}\n return op", names)
    return names["make"](value)


def as_attribute(body, value):
    names, body = {"np": np}, body.replace("global M\n", "").replace("M", "self.M")
    exec(f"class Op:\n def __call__(self, a, b):\n{textwrap.indent(body, '  ')}", names)
    op = names["Op"]()
    op.M = value
    return op


def as_cached(body, value):
    return functools.cache(as_global(body, value))


HOLDERS = [as_global, as_captured, as_attribute, as_cached]
TABLE = np.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("body", ["return a % M", "a[M] = 0", "return [x % M for x in a]"])
def test_the_numbers_strings_and_arrays_that_it_reads_count(holder, body):
    values = [7, 8, 7.5, 1j, 2j, Fraction(1, 3), Decimal("0.1"), np.float32(2), np.True_, "a", b"a"]
    values += [np.array(7), np.array(8), TABLE, TABLE.T, TABLE + 1, TABLE.astype("M8[s]")]
    assert len({name_of(holder(body, value)) for value in values}) == len(values)


@pytest.mark.parametrize("holder", HOLDERS)
def test_equal_values_agree_and_other_objects_do_not_count(holder):
    for one, other in [
        (7, np.int32(7)),
        (TABLE, np.asfortranarray(TABLE)),
        (np.ma.array([1, 2], mask=[0, 1]), np.ma.array([1, 3], mask=[0, 1])),
        ([1], [2]),
        ({"calls": 1}, {"calls": 2}),
        (object(), object()),
        (np.array([object()]), np.array([object()])),
    ]:
        assert name_of(holder("return M", one)) == name_of(holder("return M", other))


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(
    "body",
    [
        "global M\nM += 1",
        "M[0] += 1",
        "M[:] = a\nreturn M",
        "M[1:, 0] = a",
        "return np.add(a, b, out=M).copy()",
        "return np.add(a, b, out=M, where=True)",
        "M.fill(0)\nreturn M + a",
        "np.copyto(M, a)\nreturn M + b",
        "np.add.at(M, a, b)\nreturn M.copy()",
    ],
)
def test_what_it_assigns_does_not_count(holder, body):
    assert name_of(holder(body, TABLE)) == name_of(holder(body, TABLE + 1))


@pytest.mark.parametrize(
    ("helper", "counts"),
    [
        ("return x % M", True),
        ("return helper(x - M) if x > M else x", True),
        ("if x > M: return 1", True),
        ("print(M, x)", False),
        ("global M; M += 1; return x", False),
    ],
)
def test_a_helpers_globals_count_if_it_returns_a_value(helper, counts):
    ops = [as_global("return helper(a + b)", value) for value in (7, 8)]
    for op in ops:
        exec(f"def helper(x):\n {helper}", op.__globals__)
    assert (name_of(ops[0]) != name_of(ops[1])) == counts


def test_what_a_helper_assigns_does_not_count():
    ops = [as_global("count()\nreturn a + b if M else a", calls) for calls in (7, 8)]
    for op in ops:
        exec("def count():\n global M\n M += 1", op.__globals__)
    assert name_of(ops[0]) == name_of(ops[1])


def test_a_reducer_sees_a_global_change_between_two_calls():
    op = as_global("return (a + b) % M", 7)
    before = codec_to_read("%mop/d", (op,), True, False)
    content = before.encode((1,))[0]
    assert codec_to_read("%mop/d", (op,), True, False).accepts(content)
    op.__globals__["M"] = 8
    assert not codec_to_read("%mop/d", (op,), True, False).accepts(content)
