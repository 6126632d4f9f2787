"""Random programs run through the real protocol, and must end as the documented rules say."""

import math
import re

import pytest

import pypilot as pi
from pypilot._debug.caller import call
from pypilot._job.settings import Settings
from tests.simulation.programs import random_programs, random_teams

LONG = pytest.mark.long
BOTH_KINDS = pytest.mark.parametrize(
    "kind", [random_programs, random_teams], ids=["bundles", "teams"]
)


def accused(report):
    names = re.findall(r"MAIN|P\d+", " ".join(re.findall(r"^  (\S.*?) in ", report, re.MULTILINE)))
    return {0 if name == "MAIN" else int(name[1:]) for name in names}


@pytest.mark.long
@BOTH_KINDS
@pytest.mark.parametrize(
    ("size", "count"), [(4, 30), pytest.param(3, 100, marks=LONG), pytest.param(8, 80, marks=LONG)]
)
def test_simulated(kind, size, count):
    program = kind.run_that_of_the_orders_seed
    deadlocks = 0
    for answer in call(program, (), Settings("call", size), seeds=range(count)):
        stuck, failure = kind.truly_stuck(answer.seed, size), answer.failure()
        if stuck:
            assert isinstance(failure, pi.Deadlock), f"missed with seed {answer.seed}"
            assert set() < accused(str(failure)) <= stuck, f"false alarm with seed {answer.seed}"
            deadlocks += 1
        else:
            assert failure is None, answer.seed
    assert 0.2 * count < deadlocks < 0.8 * count


@BOTH_KINDS
def test_the_correct_ones_on_real_ranks(either_path, python, kind):
    seeds = [seed for seed in range(60) if not kind.truly_stuck(seed, 4)]
    outcome = python(kind.__file__, *seeds, ranks=4)
    assert outcome.status == 0 and len(seeds) > 20, outcome.stderr


@LONG
@BOTH_KINDS
@pytest.mark.parametrize("which", range(3))
def test_the_deadlocks_on_real_ranks(either_path, python, kind, which):
    seed = [seed for seed in range(60) if kind.truly_stuck(seed, 4)][which]
    outcome = python(kind.__file__, seed, ranks=4)
    assert outcome.status == 24 and accused(outcome.stderr) == kind.truly_stuck(seed, 4)


@pytest.mark.parametrize("size", [10, pytest.param(100, marks=LONG)])
@pytest.mark.parametrize("shape", ["ring", "star"])
def test_what_a_deadlock_costs(shape, size):
    [answer] = call(random_programs.all_wait, [shape], Settings("call", size))
    print(f"{shape} of {size}: {answer.posts} messages")
    assert f"{size} processes wait" in str(answer.failure())
    search = 2 * size * math.log2(size) if shape == "ring" else 3 * (size - 1)
    assert answer.posts <= search + 2 * (size - 1)
