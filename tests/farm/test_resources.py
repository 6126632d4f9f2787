"""Needs, stopping, and teams."""

import pytest

import pypilot as pi
from tests.farm.conftest import PROGRAMS

DEVICES = {"CUDA_VISIBLE_DEVICES": "4,7"}


@pytest.mark.parametrize(
    ("ranks", "args"),
    [(3, []), *[pytest.param(None, a, marks=pytest.mark.long) for a in ([], ["local"])]],
)
def test_tasks_get_what_they_need_and_keep_to_their_limits(passes, ranks, args):
    passes(PROGRAMS / "needs.py", *args, ranks=ranks, env=DEVICES)


@pytest.mark.parametrize("args", [[], ["isolate"]], ids=["in place", "isolated"])
def test_a_stopped_task_ends_and_the_others_go_on(passes, ranks, args):
    assert passes(PROGRAMS / "stopping.py", *args, ranks=ranks).stderr == ""


def test_a_child_that_goes_down_in_a_batch_costs_one_task(passes):
    passes(PROGRAMS / "crash_in_batch.py")


@pytest.mark.parametrize(("ranks", "size"), [pytest.param(None, 1, marks=pytest.mark.long), (5, 2)])
def test_teams_outlive_their_tasks_failures(passes, ranks, size):
    outcome = passes(PROGRAMS / "team_tasks.py", str(size), ranks=ranks)
    lines = [line for line in outcome.stderr.splitlines() if "computed again" not in line]
    assert sorted(lines) == [f"WARNING:root:member {n}" for n in range(size)]


@pytest.mark.long
def test_a_failure_beside_a_wait_in_plain_mpi_ends_the_job(launch):
    outcome = launch(
        """
        import pypilot as pi
        def solve():
            comm = pi.task().team.communicator()
            return comm.allreduce(1 / comm.rank)
        with pi.Farm(ranks_per_task=2) as farm:
            farm.submit(solve).result()
        """,
        ranks=3,
    )
    assert outcome.status == 1
    assert "ZeroDivisionError" in outcome.stderr and "cannot be reached" in outcome.stderr


@pytest.mark.parametrize("option", ["isolate", "timeout", "max_tasks_per_child", "workers"])
def test_a_team_cannot_be_isolated(option):
    with pytest.raises(ValueError, match="no MPI"):
        pi.Farm(ranks_per_task=2, **{option: 1})
