import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pypilot.measure import parse_duration, parse_size
from pypilot.progress import format_duration, format_size


@pytest.mark.parametrize(
    ("text", "size"),
    [(100, 100), ("100", 100), ("2G", 2**31), ("1.5 MiB", 3 * 2**19), ("4kb", 4096), ("7B", 7)],
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize(
    ("text", "seconds"),
    [(0.5, 0.5), ("90", 90), ("250ms", 0.25), ("1h 30m", 5400), ("1-02:00:03", 93603)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("parse", [parse_size, parse_duration])
@pytest.mark.parametrize("value", ["", "lots", "1,5", "10:30", "-1", 0, True, float("nan"), [1]])
def test_anything_else_is_refused(parse, value):
    with pytest.raises(ValueError, match="is not a"):
        parse(value)


def test_sizes_are_printed_in_the_units_of_limits():
    sizes = [0, 999, 1023, 1536, 2**20 - 1, 200 * 2**20, -2048, 2**51]
    texts = ["0 B", "999 B", "1023 B", "1.5 KiB", "1 MiB", "200 MiB", "-2 KiB", "2048 TiB"]
    assert list(map(format_size, sizes)) == texts


def test_durations_are_printed_to_three_digits():
    times = [0, 4e-8, 2.5e-4, 0.99999, 12.345, 90, 5400, 3 * 86400, math.inf]
    texts = ["0 s", "40 ns", "250 µs", "1 s", "12.3 s", "1.5 min", "1.5 h", "3 d", "inf s"]
    assert list(map(format_duration, times)) == texts


@given(st.integers(1, 2**60), st.floats(1e-9, 1e9))
def test_what_is_printed_can_be_parsed(size, seconds):
    assert parse_size(format_size(size)) == pytest.approx(size, rel=0.006)
    assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, rel=0.006)
