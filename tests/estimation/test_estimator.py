import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pypilot_apps.steward.analysis.baseline import Baseline
from pypilot_apps.steward.estimation.curve import Curve
from pypilot_apps.steward.estimation.estimator import Estimator
from pypilot_apps.steward.estimation.usage import Usage


def taught(records):
    estimator = Estimator()
    for size, seconds in records:
        estimator.learn("sim", size, Usage(seconds))
    return estimator


def test_nothing_is_invented_without_records():
    estimator = Estimator()
    assert estimator.estimate("sim", 10) == Usage(None, None, None)
    assert estimator.expected_seconds("sim") is None


def test_one_record_is_repeated_at_any_size():
    estimator = Estimator()
    estimator.learn("sim", 1000, Usage(2.0, 0, None))
    assert estimator.estimate("sim", 10**9) == Usage(2.0, 0, None)


def test_an_unseen_kind_is_expected_to_take_the_mean_of_all_tasks():
    estimator = taught([(0, 1.0), (0, 2.0)])
    estimator.learn("merge", 0, Usage(9.0))
    assert estimator.expected_seconds("sim") == 1.5
    assert estimator.expected_seconds("plot", 100) == 4.0


@pytest.mark.parametrize("exponent", [0, 0.5, 1, 2])
@pytest.mark.parametrize("size", [3e4, 4e7])
def test_a_power_law_is_followed_between_and_beyond_the_records(exponent, size):
    estimator = taught((10**power, 10.0 ** (power * exponent)) for power in range(3, 8))
    assert estimator.estimate("sim", size).runtime == pytest.approx(size**exponent, rel=0.03)
    assert estimator.expected_seconds("sim", size) == pytest.approx(size**exponent, rel=0.03)


def test_a_fixed_cost_plus_a_cost_per_byte_is_followed_at_both_ends():
    rng = random.Random(1)
    sizes = [10 ** rng.uniform(3, 9) for _ in range(2000)]
    estimator = taught((size, 5 + size / 1e6) for size in sizes)
    assert estimator.estimate("sim", 1e4).runtime == pytest.approx(5, rel=0.1)
    assert estimator.estimate("sim", 2e8).runtime == pytest.approx(205, rel=0.1)


def test_sizes_that_barely_differ_make_no_trend():
    boundary = 2**20.125
    estimator = taught([(boundary - 100, 1.0), (boundary + 100, 1.5)])
    assert estimator.estimate("sim", boundary * 100).runtime < 1.6


def test_stragglers_count_in_the_sum_but_not_in_the_typical_task():
    estimator = taught([(0, 101.0)] + [(0, 1.0)] * 9)
    assert estimator.estimate("sim", 0).runtime == 1
    assert estimator.expected_seconds("sim", 0) == 11


def test_a_rare_empty_output_does_not_become_the_estimate():
    estimator = Estimator()
    for written in (0, 500, 500):
        estimator.learn("sim", 0, Usage(1.0, written))
    assert estimator.estimate("sim", 0).written == 500


def test_the_current_run_outvotes_a_long_history():
    estimator = taught([(100, 10.0)] * 1000)
    estimator.start_run()
    assert estimator.estimate("sim", 100).runtime == 10
    estimator.learn("sim", 100, Usage(20.0))
    assert estimator.estimate("sim", 100).runtime == 20


def test_fits_grow_rare_as_records_pile_up(monkeypatch):
    fits = []
    fit = Curve._fit
    monkeypatch.setattr(Curve, "_fit", lambda *args: fits.append(1) or fit(*args))
    estimator = Estimator()
    for task in range(20_000):
        estimator.learn("sim", 100, Usage(1.0 if task < 15_000 else 3.0))
        latest = estimator.estimate("sim", 100).runtime
    assert latest == 3
    assert len(fits) < 200


@given(
    st.lists(st.tuples(st.integers(0, 2**50), st.just(0) | st.floats(1e-6, 1e9)), min_size=1),
    st.integers(0, 2**50),
)
def test_estimates_are_finite_and_never_negative(records, size):
    estimator = taught(records)
    assert 0 <= estimator.estimate("sim", size).runtime < float("inf")
    assert 0 <= estimator.expected_seconds("sim", size) < float("inf")


def test_the_baseline_is_a_ratio_where_correlated_and_else_a_mean():
    records = [(10, Usage(1, 20, None)), (20, Usage(4, 40, None)), (30, Usage(1, 60, None))]
    baseline = Baseline(("sim", size, usage) for size, usage in records)
    assert baseline.estimate("sim", 100) == Usage(2, 200, None)
    assert baseline.estimate("merge", 100) == Usage()
