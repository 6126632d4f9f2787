import pytest

from pypilot.measure import parse_duration, parse_size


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
