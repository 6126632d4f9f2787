import math
import random

import pytest

from tests.deadlock.simulation import Run, ring, simulate, star


def count_deadlocks(runs):
    deadlocks = 0
    for seed, run in runs:
        stuck = run.truly_stuck()
        assert run.accused <= stuck, f"false alarm with seed {seed}"
        assert bool(run.accused) == bool(stuck), f"missed with seed {seed}"
        deadlocks += bool(stuck)
    return deadlocks


@pytest.mark.parametrize("networks", [1000, pytest.param(20_000, marks=pytest.mark.long)])
def test_random_networks(networks):
    deadlocks = count_deadlocks((seed, simulate(seed)) for seed in range(networks))
    assert 0.2 * networks < deadlocks < 0.8 * networks


@pytest.mark.long
def test_random_networks_of_a_thousand_processes():
    assert 0 < count_deadlocks((seed, simulate(seed, 1000)) for seed in range(12)) < 12


@pytest.mark.parametrize("size", [10, 100, 1000])
def test_a_ring_costs_n_log_n_messages_and_few_rounds(size):
    run = Run(ring(size), random.Random(0))
    rounds = run.settle()
    print(f"ring of {size}: {run.control_messages} messages, verdict in round {rounds}")
    assert len(run.accused) == size
    assert run.control_messages <= 2 * size * math.log2(size)
    assert rounds <= 5 * math.log2(size)


@pytest.mark.parametrize("size", [10, 1000])
def test_a_star_costs_three_messages_a_worker(size):
    run = Run(star(size), random.Random(0))
    assert run.settle() == 3
    assert len(run.accused) == size and run.control_messages == 3 * (size - 1)
