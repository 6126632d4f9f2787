import pytest

from pypilot_apps.steward.hosts import Host, Need, Placement, this_host
from tests.steward.conftest import script


def workers(name, count, cores, memory=100):
    return [Host(name, frozenset(range(cores)), memory)] * count


def start(placement, *tasks):
    """Offer tasks in turn, and return the worker of each, or None where it has to wait."""
    placement.begin_round()
    found = []
    for name, need in tasks:
        found.append(worker := placement.find(name, need))
        if worker is not None:
            placement.take(worker, name, need)
    return found


def test_a_task_goes_to_the_host_that_has_room():
    placement = Placement(workers("small", 2, 2) + workers("large", 2, 8, 400))
    assert start(placement, ("a", Need(4, 300)), ("a", Need(4, 300))) == [2, None]
    assert start(placement, *[("b", Need(2, 50))] * 3) == [0, 3, None]
    placement.release(2)
    assert start(placement, ("a", Need(4, 300))) == [2]


def test_tasks_that_name_no_cores_take_every_worker():
    assert start(Placement(workers("h", 3, 1)), *[("a", Need())] * 3) == [0, 1, 2]


def test_bound_ranks_add_up_their_cores():
    assert Placement([Host("h", frozenset([cpu]), 1) for cpu in (0, 1, 1)]).most_cores == 2


def test_a_memory_limit_above_any_hosts_gets_a_whole_host():
    assert start(Placement(workers("h", 2, 2)), *[("a", Need(0, 999))] * 2) == [0, None]


def test_small_tasks_pass_a_waiting_one_but_leave_room_for_it():
    placement = Placement(workers("h", 8, 8))
    large, small = ("large", Need(6)), ("small", Need())
    assert start(placement, large, large, small, small, small) == [0, None, 1, 2, None]
    placement.release(0)
    assert start(placement, *[small] * 3) == [0, 3, 4]
    placement.release(0)
    assert start(placement, large, small) == [None, None]


ALONE = "mkdir busy && sleep 0.1 && rmdir busy"


@pytest.mark.parametrize("ranks", [None, 4])
def test_tasks_that_fill_the_host_run_one_at_a_time(folder, ranks):
    host = this_host()
    sweep = "sweep.i.range = [0, 2]\n"
    plan = script("wide", ALONE, f"{sweep}cores = {len(host.cpus)}")
    plan += script("large", ALONE, f"{sweep}limits.memory = {host.memory * 2 // 3}")
    outcome = folder.write(plan).run(*[] if ranks else ["-j", "3"], ranks=ranks)
    assert "workers wait, as each task 'large' may use" in outcome.stderr


def test_more_cores_than_any_host_has_are_refused(folder, capsys):
    assert folder.write(script("a", "true", "cores = 99999")).run_here(status=1) == []
    assert "line 4: task 'a': it needs 99999 cores" in capsys.readouterr().err
