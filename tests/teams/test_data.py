"""Nests, tensors and grids, on real ranks and in simulation."""

import importlib.util
import sys
from pathlib import Path

import pytest

import pypilot as pi
from pypilot import testing
from tests import support
from tests.teams import grids, nests


def run_module(module, ranks):
    command = [sys.executable, "-m", f"tests.teams.{module}"]
    outcome = support.run(command, ranks=ranks, cwd=support.ROOT, deadline=120)
    assert (outcome.status, outcome.stderr) == (0, ""), outcome.stderr
    assert outcome.stdout.count("all agree") == (ranks or 1)


@pytest.mark.parametrize("ranks", [None, 3])
def test_nests_and_dlpack_arrays(ranks):
    run_module("nests", ranks)


@pytest.mark.long
def test_nests_and_dlpack_arrays_in_simulation():
    assert testing.run(pi.spmd, nests.check_all, size=6) == "all agree"


@pytest.mark.parametrize("ranks", [None, 4])
def test_grids(ranks):
    run_module("grids", ranks)


@pytest.mark.long
def test_grids_in_simulation():
    assert testing.run(pi.spmd, grids.check_all, size=6) == "all agree"


@pytest.mark.long
@pytest.mark.uses_mpi
def test_with_pytorch():
    if not importlib.util.find_spec("torch") and support.OPEN_MPI:
        pytest.skip("PyTorch is large, so only the environment of the first MPI has it")
    support.need(importlib.util.find_spec("torch"), "PyTorch is not installed")
    program = [sys.executable, Path(__file__).with_name("with_torch.py")]
    outcome = support.run(program, ranks=3, deadline=180)
    assert (outcome.status, outcome.stdout) == (0, "all agree\n"), outcome.stderr
