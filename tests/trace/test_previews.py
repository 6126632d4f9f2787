from collections import namedtuple

import numpy as np
import pytest

from pypilot._trace.previews import describe

Point = namedtuple("Point", "x y")
LOOP = []
LOOP.append(LOOP)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.arange(12, dtype=">i2").reshape(3, 4).T, "int16[4, 3] 0, 4, 8, …"),
        (np.array([np.nan, 1 / 3], np.longdouble), f"{np.dtype('g').name}[2] nan, 0.3333"),
        (np.zeros(0), "float64[0]"),
        (np.array(True), "bool[] 1"),
        (np.array([object()]), "object[1]"),
        (np.float32(0.5), "0.5"),
        ("x" * 10**6, repr("x" * 32)),
        (10**5000, "<huge int>"),
        (Point(1, b"a"), "Point(1, b'a')"),
        (list(range(10**5)), str(list(range(11)))),
        (LOOP, "[[[…]]]"),
        ({1}, "<set>"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_preview_is_short_whatever_the_value(value, text):
    assert describe(value) == text
