from collections import namedtuple

import numpy as np
import pytest

from pypilot._trace.previews import describe, preview_of, text_of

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
        ("x" * 10**6, repr("x" * 32) + "…"),
        (10**5000, "<huge int>"),
        (Point(1, b"a"), "Point(1, b'a')"),
        (list(range(10**5)), "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, …]"),
        (LOOP, "[[[…]]]"),
        ({1}, "<set>"),
        (range(10**5000), "range(0, <huge int>, 1)"),
        ({key: list(range(20)) for key in "ab"}, "{'a': [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, …], …}"),
        (type("Own", (np.float64,), {"__str__": None})(1), "<Own>"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_preview_is_short_whatever_the_value(value, text):
    assert describe(value) == text


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ([np.arange(9000, dtype="i4").reshape(3, -1).T], "int32[3000, 3] 0, 3000, 6000, …"),
        ([np.array([0.5, -1.0])], "float64[2] 0.5, -1"),
        ([np.array([1, 2], ">u2")], "uint16[2] 1, 2"),
        ([np.ones((1, 1, 2), bool)], "bool[1, 1, 2] 1, 1"),
        ([np.zeros((0, 4), "f2")], "float16[0, 4]"),
        (["é" * 40], "'" + "é" * 15 + "…"),
        ([3, "a"], "3, 'a'"),
    ],
)
def test_a_preview_survives_its_record(values, text):
    assert text_of(preview_of(values)[:32].ljust(32, b"\0")) == text


@pytest.mark.parametrize("letter", "xé名")
def test_a_preview_that_lacks_a_field_never_looks_complete(letter):
    for length in range(40):
        text = text_of(preview_of([letter * length, 77, 88])[:32].ljust(32, b"\0"))
        assert text == f"'{letter * length}', 77, 88" or text.endswith("…")
