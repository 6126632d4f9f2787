"""Teams in simulation: every call, every report, and the counts of messages."""

import math
import sys

import pytest

import pypilot as pi
from pypilot import testing
from tests import support
from tests.teams import checks, counting, faults
from tests.teams.test_on_ranks import REPORTS, with_lines
from tests.traffic import results_of_all


@pytest.mark.long
@pytest.mark.parametrize("sizes", [[6], [2, 9]], ids=str)
def test_every_call_against_numpy(sizes):
    assert testing.run(checks.check_teams, *sizes, size=max(sizes), seed=3) == "all agree"


@pytest.mark.long
@pytest.mark.parametrize("name", [name for name in REPORTS if "computes" not in name])
def test_report(name):
    status, *passages = REPORTS[name]
    with pytest.raises(
        {24: pi.Deadlock, 32: pi.FormatMismatch, 1: ZeroDivisionError}[status]
    ) as end:
        testing.run(faults.main, name, size=5)
    for passage in passages:
        assert passage in with_lines(end.exconly() + "\n")


@pytest.mark.parametrize(
    "size", [16, 21, *(pytest.param(size, marks=pytest.mark.long) for size in (128, 1024))]
)
def test_small_calls_cost_each_member_log_p_messages(size):
    only = ["broadcast", "allreduce", "scan"] if size > 128 else []
    links, counts = zip(*results_of_all(counting.small_calls, *only, size=size), strict=True)
    rounds = int(math.log2(size))
    has_guests = size != 2**rounds
    assert max(links) == rounds + has_guests
    most = {name: max(count[name].messages for count in counts) for name in counts[0]}
    steps = rounds + 2 * has_guests
    assert most == {
        name: {"with a function": 2 * steps, "shift": 2}.get(name, steps) for name in most
    }
    assert not any(sent.signals for count in counts for sent in count.values())


@pytest.mark.parametrize("size", [16, pytest.param(128, marks=pytest.mark.long)])
def test_split_and_deliver_cost_log_p_messages_and_keep_little(size):
    costs, rounds = counting.most_of_growing_calls(size), math.log2(size)
    assert costs["split"][0] == costs["deliver"][0] == rounds
    assert costs["deliver"][1] < 4000 * rounds


def test_large_calls_move_the_least_data():
    size = 16
    counts = results_of_all(counting.large_calls, size=size)
    copies = {
        name: [c[name].bulk_bytes / (8 * counting.ITEMS) for c in counts] for name in counts[0]
    }
    most = {name: max(count[name].messages for count in counts) for name in counts[0]}
    assert sum(copies["broadcast"]) == size - 1 and max(copies["broadcast"]) < 2
    assert set(copies["allreduce"]) == {2 * (size - 1) / size}
    assert max(copies["reduce"]) < 1.5
    assert most == dict.fromkeys(most, math.log2(size)) | {"exchange": 4}


@pytest.mark.long
def test_the_command_that_counts_for_the_manual():
    outcome = support.run([sys.executable, "-m", "tests.teams.counting", 4], cwd=support.ROOT)
    assert "small allreduce: 2 messages" in outcome.stdout, outcome.stderr


def test_a_communicator_is_not_simulated():
    with pytest.raises(pi.PilotError, match=r"team.communicator\(\) is not simulated"):
        testing.run(pi.spmd, pi.Team.communicator, size=2)
