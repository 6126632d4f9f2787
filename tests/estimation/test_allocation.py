import pytest
from hypothesis import given
from hypothesis import strategies as st

from pypilot_apps.steward.estimation.allocation import MemoryAllocator

MIB = 2**20


def allocation(records, limit):
    allocator = MemoryAllocator(limit)
    for peak, seconds in records:
        allocator.learn(peak, seconds)
        allocator.allocation()
    return allocator.allocation()


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        pytest.param([], 1000, id="no record"),
        pytest.param([(0, 1)], 1000, id="a peak that was not seen"),
        pytest.param([(100, 1)] * 9 + [(900, 1)], 100, id="a rare large task runs twice"),
        pytest.param([(100, 1)] * 9 + [(900, 100)], 900, id="unless it takes most of the time"),
        pytest.param([(5000, 1)], 1000, id="never above the limit"),
        pytest.param([(100, 1), (600, 1)], 600, id="a tie avoids the second try"),
    ],
)
def test_allocation(records, expected):
    assert allocation(records, limit=1000) == expected


def test_close_peaks_all_fit():
    assert allocation([(100 * MIB + page * 4096, 1) for page in range(9)], 2**33) == (
        100 * MIB + 8 * 4096
    )


@given(st.lists(st.tuples(st.integers(1, 2**32), st.integers(1, 1000)), min_size=1, max_size=15))
def test_no_observed_peak_wastes_a_percent_less(records):
    limit = 2**32

    def held(first):
        return sum(seconds * (first + limit * (peak > first)) for peak, seconds in records)

    chosen = allocation(records, limit)
    assert chosen in dict(records)
    assert held(chosen) <= 1.01 * min(held(peak) for peak, _ in records)
