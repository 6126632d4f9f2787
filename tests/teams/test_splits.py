"""Teams that are made while the job runs."""

import sys

import pytest

import pypilot as pi
from pypilot import testing
from tests import support
from tests.teams import splits


@pytest.mark.parametrize("ranks", [None, 3])
def test_on_ranks(ranks):
    outcome = support.run([sys.executable, splits.__file__], ranks=ranks, deadline=60)
    assert (outcome.status, outcome.stderr) == (0, "")


def test_simulated():
    assert testing.run(splits.main, size=6, seed=5) == "all agree"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0.5,), "use //"),
        (([1],), "a colour is"),
        ((0, "a"), "key= orders"),
        ((0, float("nan")), "nan"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(pi.PilotError, match=message):
        pi.spmd(pi.Team.split, *arguments)
