import itertools
import pickle
from collections import deque
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from pypilot import FormatError
from pypilot._format.layout import buffers_for, split
from pypilot._format.lookup import codec_to_read, codec_to_write

DTYPES = {
    "hhu": "u1", "hd": "i2", "hu": "u2", "d": "i4", "u": "u4", "ld": "i8", "lu": "u8",
    "f": "f4", "lf": "f8",
}  # fmt: skip
PARTICLE = np.dtype([("id", "i4"), ("at", "f8", (2,)), ("tag", "U3")])


def seal(fmt, *arguments, exact=False):
    codec, values = codec_to_write(fmt, arguments, False, exact)
    return codec, *codec.encode(values)[:2]


def received(content, separate):
    """Return the separate parts as a reader gets them."""
    buffers = buffers_for(content)
    for buffer, part in zip(buffers, separate, strict=True):
        buffer[:] = np.frombuffer(part, "u1")
    return buffers


def carry(fmt, *arguments, exact=False):
    codec, content, separate = seal(fmt, *arguments, exact=exact)
    assert codec.accepts(content)
    return codec.decode(content, received(content, separate))


@st.composite
def scalars(draw):
    letters = draw(st.sampled_from(list(DTYPES)))
    return letters, draw(arrays.from_dtype(np.dtype(DTYPES[letters]))).item()


@given(st.lists(scalars(), min_size=2, max_size=6), st.text())
def test_scalars_and_text_come_back_as_python_values(terms, text):
    values = (*(value for _, value in terms), text)
    arrived = carry("".join(f"%{letters}" for letters, _ in terms) + "%s", *values)
    assert repr(arrived) == repr(values)


@given(st.data(), st.sampled_from(list(DTYPES)), st.sampled_from("<>"), st.booleans())
def test_arrays_keep_values_and_shape_whatever_their_layout(data, letters, order, strided):
    shapes = arrays.array_shapes(min_dims=0, min_side=0, max_side=14)
    sent = data.draw(arrays.arrays(order + DTYPES[letters], shapes))
    if strided and sent.ndim:
        sent = sent.T[::-2]
    arrived = carry(f"%^{letters}", sent)
    np.testing.assert_array_equal(arrived, sent.astype(DTYPES[letters]), strict=True)
    assert arrived.flags.writeable and arrived.flags.aligned
    assert not np.shares_memory(arrived, sent)


@given(st.sampled_from([*DTYPES, "b"]), st.integers() | st.floats() | st.floats(3.4e38, 3.41e38))
def test_a_scalar_is_judged_and_encoded_as_an_arrays_item_is(letters, number):
    def content(fmt, value):
        try:
            return bytes(split(*seal(fmt, value)[1:])[-1])
        except FormatError:
            return None

    items = "%^lf" if letters == "f" else f"%^{letters}"
    assert content(f"%{letters}", number) == content(items, np.array([number], object))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("%c", "x"), "x"),
        (("%b", 255), 255),
        (("%3c", "abc"), b"abc"),
        (("%^b", b""), b""),
        (("%^b", bytearray(b"\0\xff") * 4000), b"\0\xff" * 4000),
        (("%2b", [1, 2]), b"\1\2"),
        (("%s", "é\0\udc80🙂" * 999), "é\0\udc80🙂" * 999),
        (("%d", np.True_), 1),
        (("%lf", Fraction(1, 4)), 0.25),
        (("%lf", Decimal("0.5")), 0.5),
        (("%f", float("inf")), float("inf")),
        (("%Lf", np.longdouble(1) / 3), np.longdouble(1) / 3),
        (("%Lf", Fraction(1, 3)), np.longdouble(1) / 3),
        (("%Lf", Decimal("0.1")), np.longdouble("0.1")),
        (("%m", "c16", 1 + 2j), 1 + 2j),
        (("%m", bool, True), True),
        (("%o", {"a": (1, None)}), {"a": (1, None)}),
    ],
)
def test_values(arguments, expected):
    arrived = carry(*arguments)
    assert arrived == expected and type(arrived) is type(expected)


def test_fixed_arrays_are_flat_in_c_order():
    assert carry("%6d", np.arange(6).reshape(2, 3).T).tolist() == [0, 3, 1, 4, 2, 5]
    assert carry("%*lu", 2, [2**64 - 1, 1]).tolist() == [2**64 - 1, 1]


def test_records():
    arrived = carry("%^m", PARTICLE, [(1, (0.5, 2), "abc"), (2, (3, 4), "d")])
    assert arrived.dtype == PARTICLE
    assert arrived["at"].tolist() == [[0.5, 2], [3, 4]]
    assert carry("%m", PARTICLE.descr, arrived[1])["tag"] == "d"
    reordered = arrived[["tag", "id"]]
    assert carry("%2m", reordered.dtype, reordered).tolist() == [("abc", 1), ("d", 2)]
    swapped = arrived.astype(PARTICLE.newbyteorder(">"))
    assert carry("%2m", swapped.dtype, swapped).tobytes() == arrived.tobytes()


def test_large_arrays_in_an_object_are_not_copied():
    array = np.arange(100_000.0)
    _, _, separate = seal("%o", {"x": array})
    assert any(np.shares_memory(np.frombuffer(part, "u1"), array) for part in separate)
    assert sum(map(len, separate)) < len(pickle.dumps(array)) + 1000
    arrived = carry("%o", {"x": array})["x"]
    assert arrived.flags.writeable and (arrived == array).all()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("%d", 2.0), "2.0 is not an integer"),
        (("%d", 2**31), "outside -2147483648 to 2147483647"),
        (("%u", -1), "outside 0 to"),
        (("%^f", [1e300]), "too large for float32"),
        (("%lf", 10**400), "too large"),
        (("%lf", np.longdouble("1e4000")), "too large"),
        (("%lf", 1j), "not a real number"),
        (("%lf", "1.5"), "not a real number"),
        (("%d", [1]), "not one number"),
        (("%25d", range(24)), "takes 25 items, not 24"),
        (("%2d", [1, 2.0]), "2.0 is not an integer"),
        (("%2d", np.zeros(2)), "does not hold integers"),
        (("%2hd", np.array([0, 40000])), "40000 is outside"),
        (("%2f", np.array([0, 1e300])), "too large"),
        (("%2lf", np.array([0, 1j])), "does not hold real numbers"),
        (("%2lf", [1, None]), "None is not a real number"),
        (("%^d", [[1], [2, 3]]), "regular array"),
        (("%^d", 5), "not an array"),
        (("%^lf", np.ma.array([1.0], mask=[True])), "mask"),
        (("%^lf", [np.ma.array([1.0], mask=[True])]), "mask"),
        (("%c", "é"), "ASCII"),
        (("%s", b"x"), "not a str"),
        (("%o", lambda: 0), "cannot be pickled"),
        (("%m", PARTICLE, (1.5, (0, 0), "a")), "field 'id'"),
        (("%m", PARTICLE, (1, (0, 0), "abcd")), "field 'tag'"),
        (("%m", object, 1), "%o carries them"),
        (("%m", "nonsense", 1), "takes a NumPy dtype"),
        (("%*d", 0, []), "1 or more"),
        (("%*d", [1, 2], 2), "integer length before the value"),
        (("%d %d", 1), "takes 2 arguments"),
        (("%d %lf", 1, "x"), "term 2 (%lf)"),
        (("%+/d", 1), "only a reducer"),
    ],
)
def test_a_misfit_is_explained(arguments, words):
    with pytest.raises(FormatError) as caught:
        seal(*arguments)
    assert words in str(caught.value)


def test_check_level_three_refuses_other_dtypes():
    assert carry("%2d", np.array([1, 2], "i4"), exact=True).tolist() == [1, 2]
    with pytest.raises(FormatError, match="holds int64, and -picheck=3 takes only int32"):
        seal("%2d", np.array([1, 2]), exact=True)


@pytest.mark.parametrize(
    ("one", "other", "match"),
    [
        (("%d",), ("%i",), True),
        (("%ld %f",), ("%lld%f",), True),
        (("%*d", 25), ("%25d",), True),
        (("%m", ">f8"), ("%m", "<f8"), True),
        (("%d%d",), ("%2d",), False),
        (("%^d",), ("%5d",), False),
        (("%*d", 24), ("%25d",), False),
        (("%d",), ("%u",), False),
        (("%b",), ("%hhu",), False),
        (("%s",), ("%^c",), False),
        (("%d%f",), ("%ld%c",), False),
        (("%m", "i4"), ("%d",), False),
        (("%m", [("a", "i4")]), ("%m", [("b", "i4")]), False),
    ],
)
def test_which_formats_are_equal(one, other, match):
    reader, writer = (codec_to_read(fmt, rest, False, False) for fmt, *rest in (one, other))
    assert reader.accepts(writer.encode(tuple(map(blank, writer.fields)))[0]) is match


def blank(field):
    if hasattr(field, "dtype") and not (field.is_scalar and field.is_bytes):
        return np.zeros(() if field.is_scalar else field.count or 0, field.dtype)
    return "x" if field.term.type in "sc" else 0


class Wrapper:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


MASKED = np.ma.masked_equal([1, -999], -999)


@pytest.mark.parametrize(
    ("fmt", "good", "bad"),
    [
        (("%d",), 1, np.ma.masked_equal(-999, -999)),
        (("%lf",), 1.0, np.ma.masked),
        (("%m", "c16"), 1j, np.ma.masked_equal(-999, -999)),
        (("%2d",), [1, 2], MASKED),
        (("%2lf",), [1, 2], [1.0, np.ma.masked]),
        (("%^ld",), MASKED.data, MASKED),
        (("%^ld",), [[1, 2]], deque([MASKED])),
        (("%^ld",), [[[1, 2]]], ([MASKED],)),
        (("%^ld",), Wrapper(MASKED.data), Wrapper(MASKED)),
        (("%^ld",), [Wrapper(MASKED.data)], [Wrapper(MASKED)]),
        (("%^lf",), np.array([1.0], object), np.fromiter([np.ma.masked], object)),
        (("%m", [("a", "i4")]), (1,), (np.ma.masked,)),
        (("%^m", [("a", "i4")]), [(1,)], np.ma.array([(1,)], dtype=[("a", "i4")], mask=[(True,)])),
    ],
)
def test_a_masked_item_is_refused_however_it_is_wrapped(fmt, good, bad):
    for _ in range(2):
        with pytest.raises(FormatError, match="mask"):
            seal(*fmt, bad)
        seal(*fmt, good)


def test_a_masked_array_with_nothing_masked_is_an_array():
    assert carry("%^ld", np.ma.masked_equal([1, 2], -999)).tolist() == [1, 2]


def test_one_float_keeps_its_digits_and_an_array_has_32_bits(capsys):
    for number in (1766680000.5, 0.1, 1e300, 5e-324, np.float64(np.pi), 2**24 + 1, np.float32(0.1)):
        assert carry("%f", number) == number and carry("%s %f", "", number)[1] == number
    for arguments in (["%^f"], ["%*f", 1]):
        np.testing.assert_array_equal(carry(*arguments, [np.pi]), np.float32([np.pi]), strict=True)
    assert not codec_to_read("%*f", (1,), False, False).accepts(seal("%f", 0.5)[1])
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("rows", [3, 3000])
def test_a_shaped_term_keeps_the_memory_order(rows):
    table = np.arange(rows * 8.0).reshape(rows, 2, 4)
    fortran, records = np.asfortranarray(table), np.zeros(table.shape, PARTICLE, "F")
    for *term, sent, order in [
        ("%^lf", table, "C"),
        ("%^lf", table[::2, :, ::-1], "C"),
        ("%^lf", np.broadcast_to(table[0, 0], table.shape), "C"),
        ("%^lf", fortran, "F"),
        ("%^lf", fortran[1:, :1], "F"),
        ("%^f", fortran, "F"),
        ("%^d", fortran.astype(int).astype(object), "F"),
        ("%^m", "c16", fortran, "F"),
        ("%^m", PARTICLE, records, "F"),
    ]:
        arrived = carry(*term, sent)
        assert arrived.flags[order] and arrived.flags.writeable and (arrived == sent).all()
    for axes in itertools.permutations(range(3)):
        arrived = carry("%^lf", sent := table.transpose(axes))
        assert arrived.strides == sent.strides and (arrived == sent).all()
    assert carry("%^b", np.uint8([[1, 2], [3, 4]]).T) == bytes([1, 3, 2, 4])


def test_each_result_has_a_dtype_of_its_own():
    given = np.dtype([("id", "i4"), ("at", [("x", "f4"), ("y", "f4")])])
    first = carry("%^m", given, np.zeros(2, given))
    first.dtype["at"].names = "y", "x"
    assert carry("%^m", given, np.zeros(2, given)).dtype["at"].names == ("x", "y")
    given["at"].names = "u", "v"
    assert carry("%m", given, np.zeros((), given)).dtype["at"].names == ("u", "v")
    for unit in ("m", "km"):
        tagged = np.dtype("f8", metadata={"unit": unit})
        assert carry("%2m", tagged, [1, 2]).dtype.metadata == {"unit": unit}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("%d" * 4097, *[1] * 4097), "4,097 terms"),
        (("%d" + " " * 10**7, 1), "the limit is 65,536"),
        (("%" + "9" * 5000 + "d", 1), "no size"),
        (("%" + "x" * 5000 + "/d", 1), "no operator"),
        (("%d", "x" * 10**7), "not an integer"),
        (("%d", 10**100_000), "outside"),
        (("%s", [[list(range(999))] * 999] * 999), "not a str"),
        (("%m", "x" * 10**6, 1), "takes a NumPy dtype"),
        (("%d" * 4096, *[1] * 4095, "x"), "term 4096"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_stays_short_whatever_it_quotes(arguments, words):
    with pytest.raises(FormatError, match=words) as caught:
        seal(*arguments)
    assert len(str(caught.value)) < 800
