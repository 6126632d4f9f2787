import pickle
import types
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from pypilot import FormatError
from pypilot._core import wire
from pypilot._core.numeric_shortcuts import numeric_packer, numeric_unpacker
from pypilot._core.plan import Encoded, one_or_tuple, plan_to_read, plan_to_write
from pypilot._core.shortcuts import packer_for, unpacker_for

DTYPES = {
    "hhu": "u1", "hd": "i2", "hu": "u2", "d": "i4", "u": "u4", "ld": "i8", "lu": "u8",
    "f": "f4", "lf": "f8",
}  # fmt: skip
PARTICLE = np.dtype([("id", "i4"), ("at", "f8", (2,)), ("tag", "U3")])
METER = types.SimpleNamespace()
EARLIER = object()  # a shortcut that has declined


def seal(fmt, *arguments, exact=False):
    plan, values = plan_to_write(fmt, arguments, False, exact)
    parts, size = plan.encode(values)
    kind = wire.SMALL if size <= wire.SMALL_LIMIT else wire.LARGE
    return plan, *wire.seal(kind, 3, plan.packed_signature, parts)


def carry(fmt, *arguments, exact=False):
    plan, envelope, separate = seal(fmt, *arguments, exact=exact)
    parts, unfilled = wire.unseal(envelope)
    for room, part in zip(unfilled, separate, strict=True):
        room[:] = np.frombuffer(part, "u1")
    return one_or_tuple(plan.decode(parts))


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


anything = st.one_of(
    st.integers(), st.floats(), st.booleans(), st.none(), st.text(max_size=2), st.decimals(),
    st.complex_numbers().map(np.complex128), st.floats(width=32).map(np.float32),
    st.sampled_from([np.longdouble("1e4000"), np.array([1]), np.array(2.5)]),
    st.just(np.timedelta64(1, "s")),
)  # fmt: skip


@given(scalars(), anything)
def test_a_shortcut_sends_only_what_the_general_path_would(model, value):
    fmt = f"%{model[0]}"
    plan, envelope, _ = seal(fmt, model[1])
    try:
        quick = numeric_packer(plan, envelope, model[1:])(value)
    except Exception:
        quick = None
    if quick is not None:
        assert quick == seal(fmt, value)[1]
        prefix, _, unpack, _ = numeric_unpacker(plan, envelope, (), model[1:])
        assert quick.startswith(prefix)
        assert repr(unpack(quick)[0]) == repr(carry(fmt, value))


TEXTS = st.builds(lambda text, more: text + "x" * more, st.text(), st.sampled_from([0, 9, 4090]))
VALUES = {
    "%s": TEXTS,
    " %o": st.none() | st.lists(TEXTS, max_size=2),
    "%d": st.integers(-(2**31), 2**31 - 1),
    "%^b": st.binary(),
    "%^lf": arrays.arrays("f8", arrays.array_shapes(min_side=0, max_side=9)),
}


@given(st.data(), st.lists(st.sampled_from(list(VALUES)), min_size=1, max_size=3))
def test_a_shortcut_for_any_size_does_what_the_general_path_would(data, terms):
    fmt = "".join(terms)
    model, values = ([data.draw(VALUES[term]) for term in terms] for _ in range(2))
    plan, envelope, _ = seal(fmt, *model)
    assume(envelope[0] == wire.SMALL and not plan.numbers)
    pack, length = packer_for(plan, envelope, model, METER, EARLIER)
    quick, (_, general, _) = pack(*values), seal(fmt, *values)
    assert length is None
    if general[0] != wire.SMALL:
        assert wire.seal(wire.LARGE, 3, plan.packed_signature, quick.parts)[0] == general
        expected = plan.encode(values)
        assert quick.size == expected.size
        assert list(map(bytes, quick.parts)) == list(map(bytes, expected.parts))
        return
    assert quick == general
    prefix, _, unpack, finish = unpacker_for(plan, envelope, (), model, METER, EARLIER)
    assert quick.startswith(prefix)
    arrived = finish(unpack(bytearray(quick + b"what the inbox held before")))
    np.testing.assert_equal(arrived, one_or_tuple(values))
    assert repr(arrived) == repr(carry(fmt, *values))
    assert unpack(seal(fmt + "%s", *values, "")[1]) is None
    other_last_term = "%o" if terms[-1] == "%s" else "%s"
    assert unpack(seal("".join(terms[:-1]) + other_last_term, *values[:-1], "")[1]) is None


@given(st.sampled_from([*DTYPES, "b"]), st.integers() | st.floats() | st.floats(3.4e38, 3.41e38))
def test_a_scalar_is_judged_and_encoded_as_an_arrays_item_is(letters, number):
    def content(fmt, value):
        try:
            return bytes(plan_to_read(fmt, (), False, False).encode([value]).parts[-1])
        except FormatError:
            return None

    assert content(f"%{letters}", number) == content(f"%^{letters}", np.array([number], object))


def test_an_array_whose_shape_has_settled_gets_the_quickest_shortcut_back():
    pack, lengths = None, []
    for array in [np.zeros(0), *[np.ones(3)] * 300]:
        if pack is None or pack(array) is None:
            plan, envelope, _ = seal("%^lf", array)
            pack, length = packer_for(plan, envelope, [array], METER, pack)
            lengths.append(length)
    assert lengths == [len(envelope) - 24, None, len(envelope)]


def test_a_shortcut_leaves_a_wrong_count_or_a_huge_envelope_to_the_general_path():
    model = [np.ones(1, "i4")] * 200
    plan, envelope, _ = seal("%^d" * 200, *model)
    pack, _ = packer_for(plan, envelope, model, METER, None)
    assert pack(*model) == envelope
    assert pack("no array") is None
    assert isinstance(pack(*[np.ones((1,) * 60, "i4")] * 200), Encoded)


def test_an_array_shortcut_declines_any_other_array():
    model = np.zeros(6)
    plan, envelope, _ = seal("%*lf", 6, model)
    pack = numeric_packer(plan, envelope, (6, model))
    assert pack(6, model + 1) == seal("%*lf", 6, model + 1)[1]
    others = [(5, model), (6.0, model), (6, model[:5]), (6, model.astype(">f8")), (model,)]
    assert [pack(*other) for other in others] == [None] * len(others)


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
        (("%f", 1e300), "too large for float32"),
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
    reader, writer = (plan_to_read(fmt, rest, False, False) for fmt, *rest in (one, other))
    assert reader.accepts(writer.packed_signature) is match
