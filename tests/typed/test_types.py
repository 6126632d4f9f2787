"""The codecs of types, and the advice in errors. No ranks are needed."""

import contextlib
import random
import re
import typing

import numpy as np
import pytest
from numpy.typing import NDArray

from pypilot import FormatError
from pypilot._api.port import values_of
from pypilot._format import layout
from pypilot._format.lookup import codec_to_read, codec_to_write
from pypilot._format.type_lookup import codec_for_type
from tests.core import codec_cases
from tests.typed.values import CONVERTED, REFUSED, UNCHANGED, assert_same


def there_and_back(kind, value):
    codec = codec_for_type(kind, False)
    content, separate, _ = codec.encode(values_of(codec, value))
    buffers = layout.buffers_for(content)
    for buffer, part in zip(buffers, separate, strict=True):
        buffer[:] = np.frombuffer(part, "u1")
    return codec.decode(content, buffers)


@pytest.mark.parametrize(("kind", "values"), UNCHANGED, ids=range(len(UNCHANGED)))
def test_values_arrive_unchanged(kind, values):
    for value in values:
        assert_same(there_and_back(kind, value), value)


@pytest.mark.parametrize(("kind", "value", "arrives"), CONVERTED)
def test_values_arrive_as_the_type(kind, value, arrives):
    assert_same(there_and_back(kind, value), arrives)


@pytest.mark.parametrize(("kind", "value", "better"), REFUSED, ids=range(len(REFUSED)))
def test_a_refusal_names_a_type_that_would_do(kind, value, better):
    with pytest.raises(FormatError, match=re.escape(f"It would fit carries={better}.")):
        there_and_back(kind, value)


@pytest.mark.parametrize("kind", [object, bytes])
def test_no_type_is_named_for_a_value_that_none_could_carry(kind):
    with pytest.raises(FormatError, match="does not fit") as caught:
        there_and_back(kind, memoryview(b"a"))
    assert "It would fit" not in str(caught.value)


class Shaped(typing.Protocol):
    def area(self): ...


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        (int | str, "no union"),
        (typing.Optional[int], "no union"),  # noqa: UP045
        (tuple[int, str | None], "no union"),
        (NDArray[np.float32 | np.float64], "no union"),
        ("%d", "takes formats"),
        (np.zeros(3), "takes a type"),
        ([int], "takes a type"),
        (typing.Literal[1], "takes a type"),
        (Shaped, "cannot be checked"),
    ],
)
def test_what_cannot_be_carried(kind, words):
    with pytest.raises(FormatError, match=words):
        codec_for_type(kind, False)


def test_the_compiled_codec_treats_types_as_the_plain_one_does():
    chance, plain_class, fitted = random.Random(16), codec_cases.plain_codec_class(), 0
    cases = [(kind, values) for kind, values in UNCHANGED if kind is not np.ndarray]
    for _ in range(600):
        chosen = chance.choices(cases, k=chance.choice([1, 2, 4]))
        kind = tuple[*(kind for kind, _ in chosen)] if chosen[1:] else chosen[0][0]
        codec = codec_for_type(kind, False)
        given = [chance.choice(v if chance.random() < 0.9 else codec_cases.ODD) for _, v in chosen]
        with contextlib.suppress(FormatError):
            values = values_of(codec, tuple(given) if given[1:] else given[0])
            expected = codec_cases.outcome(plain_class(codec.fields, codec.note), values)
            assert codec_cases.outcome(codec, values) == expected, kind
            fitted += not isinstance(expected, str)
    assert 300 < fitted < 600


@pytest.mark.parametrize(
    ("fmt", "value", "better"),
    [
        ("%^lf", np.array([1j]), "%^m"),
        ("%lf", 1j, "%m"),
        ("%^lf", [1, 2j], "%^m"),
        ("%d", "hello", "%s"),
        ("%d", 2.5, "%lf"),
        ("%d", 2**40, "%ld"),
        ("%ld", 2**63, "%lu"),
        ("%ld", 2**64, "%o"),
        ("%s", b"ab", "%^b"),
        ("%s", 5, "%d"),
        ("%d", [1, 2], "%^d"),
        ("%^d", np.array([0.5]), "%^lf"),
        ("%3lf", np.ones(4), "%^lf"),
        ("%^lf", 1.5, "%lf"),
        ("%^lf", np.ma.masked_equal([1.0, 2.0], 2), "%o"),
        ("%lf", {"a": 1}, "%o"),
        ("%+/d", 0.5, "%+/lf"),
    ],
)
def test_a_refusal_names_a_format_that_would_do(fmt, value, better):
    reducing = "/" in fmt
    with pytest.raises(FormatError, match=re.escape(f'"{better}"')) as caught:
        codec_to_read(fmt, (), reducing, False).encode((value,))
    dtype = re.findall(r"with the dtype (\w+)", str(caught.value))
    codec, values = codec_to_write(better, (*dtype, value), reducing, False)
    assert np.all(codec.decode(*codec.encode(values)[:2]) == value)
