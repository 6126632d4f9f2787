"""Nests, tensors and grids, on real ranks and in simulation."""

import sys

import pytest

import pypilot as pi
from pypilot import testing
from tests import support
from tests.teams import nests


def run_module(module, ranks):
    command = [sys.executable, "-m", f"tests.teams.{module}"]
    outcome = support.run(command, ranks=ranks, cwd=support.ROOT, deadline=120)
    assert (outcome.status, outcome.stderr) == (0, ""), outcome.stderr
    assert outcome.stdout.count("all agree") == (ranks or 1)


@pytest.mark.parametrize("ranks", [None, 3])
def test_nests_and_dlpack_arrays(ranks):
    run_module("nests", ranks)


def test_nests_and_dlpack_arrays_in_simulation():
    assert testing.run(pi.spmd, nests.check_all, size=6) == "all agree"
