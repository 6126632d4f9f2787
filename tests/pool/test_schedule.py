"""The scheduler on seeded events, with no processes and no clock."""

import heapq
import random
from collections import Counter

import pytest

from pypilot._pool.hosts import Home, hosts_of, seats_of, teams_of
from pypilot._pool.placement import Placement
from pypilot._pool.schedule import Scheduler
from pypilot.pool import Host, Kind, Need, Source, Task


class Queue(Source):
    def __init__(self, tasks=()):
        self.tasks, self.hidden = list(tasks), set()

    def __len__(self):
        return len(self.tasks)

    def peek(self):
        return next((task.kind for task in self.tasks if task.kind not in self.hidden), None)

    def pass_over(self):
        self.hidden.add(self.peek())

    def recall(self):
        self.hidden.clear()

    def take(self, most):
        kind = self.peek()
        taken = [task for task in self.tasks if task.kind == kind][:most]
        self.tasks = [task for task in self.tasks if task not in taken]
        return taken


class Bench:
    def __init__(self, hosts, tasks=(), team_size=1):
        self.hosts = {host.name: host for host in hosts}
        line = [host.name for host in hosts for _ in range(host.workers)]
        self.sites = [line[n : n + team_size] for n in range(0, len(line), team_size)]
        self.queue, self.placement = Queue(tasks), Placement(hosts, self.sites)
        self.running = {}
        self.scheduler = Scheduler(self.queue, self.placement, len(self.sites), self.start)
        for worker in reversed(range(len(self.sites))):
            self.placement.release(worker)

    def start(self, worker, kind, tasks, context, grant):
        assert worker not in self.running
        self.running[worker] = kind, tasks, grant

    def assign(self, now=0):
        before = set(self.running)
        self.scheduler.assign(now)
        return {worker: self.running[worker][1] for worker in set(self.running) - before}

    def end(self, worker):
        self.scheduler.release(worker)
        return self.running.pop(worker)[1]

    def check(self):
        for name, host in self.hosts.items():
            here = [
                (kind.need, grant)
                for worker, (kind, _, grant) in self.running.items()
                for _ in range(self.sites[worker].count(name))
            ]
            if any(need.cores for need, _ in here):
                assert sum(need.cores or need.assumed_cores for need, _ in here) <= host.cores
            assert sum(need.memory for need, _ in here) <= host.memory
            devices = [device for _, grant in here for device in grant.devices]
            assert len(set(devices)) == len(devices) and set(devices) <= set(host.devices)
            assert all(len(grant.devices) == need.gpus for need, grant in here)
        counts = Counter(kind for kind, _, _ in self.running.values())
        assert all(n <= (kind.most_running or n) for kind, n in counts.items())


def one_host(workers, cores=4):
    return [Host("a", cores, 100, ("0", "1"), workers)]


def tasks_of(count, kind=Kind("f")):  # noqa: B008
    return [Task(kind, n) for n in range(count)]


@pytest.mark.parametrize("seed", range(40))
def test_hosts_are_never_overfull_and_no_task_is_starved(seed):
    """New tasks never stop coming, and each must start once those before it could have ended."""
    rng = random.Random(seed)
    team_size = rng.choice([1, 1, 1, 2])
    gpus = 3 if team_size == 1 else 0
    hosts = [
        Host(
            f"h{n}", rng.randint(2, 8), rng.choice([8, 32]), tuple("012"[: rng.randint(0, gpus)]), 4
        )
        for n in range(rng.randint(1, 3))
    ]
    bench = Bench(hosts, team_size=team_size)
    small = [Need(), Need(1), Need(memory=1), Need(assumed_cores=1), Need(gpus=1)]
    large = [Need(rng.randint(0, 8), rng.randint(0, 32), rng.randint(0, gpus)) for _ in range(30)]
    small, large = (
        [
            Kind(f"{size}{n}", need, most_running=rng.choice([0, 0, 2]))
            for n, need in enumerate(needs)
            if not bench.placement.refusal(need)
        ]
        for size, needs in (("small", small), ("large", large))
    )
    now, ends, oldest, since = 0.0, [], None, 0.0
    for _ in range(400):
        while sum(task.kind in small for task in bench.queue.tasks) < 12:
            kinds = large if large and rng.random() < 0.05 else small
            bench.queue.tasks.append(Task(rng.choice(kinds), None))
        for worker in bench.assign(now):
            heapq.heappush(ends, (now + rng.uniform(0.1, 1), worker))
        bench.check()
        if bench.queue.tasks and bench.queue.tasks[0] is not oldest:
            oldest, since = bench.queue.tasks[0], now
        assert now - since <= 2, oldest.kind
        now, worker = heapq.heappop(ends)
        bench.end(worker)


def test_tasks_pass_a_waiting_one_only_with_what_it_does_not_need():
    kinds = [Kind("a", Need(1)), Kind("b", Need(4)), Kind("c", Need(1)), Kind("d", Need(gpus=1))]
    bench = Bench(one_host(4), [Task(kind, None) for kind in [*kinds, Kind("e")]])
    assert sorted(task.kind.name for [task] in bench.assign().values()) == ["a", "d", "e"]
    bench.end(0)
    assert [task.kind.name for [task] in bench.assign().values()] == ["b"]


def test_a_worker_keeps_its_devices():
    bench = Bench(one_host(2), tasks_of(20, Kind("f", Need(gpus=1))))
    seen = set()
    for _ in range(10):
        bench.assign()
        seen |= {(worker, grant.devices) for worker, (_, _, grant) in bench.running.items()}
        bench.end(1), bench.end(0)
    assert seen == {(0, ("0",)), (1, ("1",))}


def test_a_need_that_fits_no_host_is_refused():
    placement = Bench([Host("a", 2, 2**30, (), 1), Host("b", 8, 2**20, (), 1)]).placement
    assert not placement.refusal(Need(8)) and not placement.refusal(Need(2, 2**30))
    assert "needs 8 cores and 1" in placement.refusal(Need(8, 2**30))
    assert "no host lists a GPU in its CUDA_VISIBLE_DEVICES" in placement.refusal(Need(gpus=1))


def test_batches_grow_while_tasks_are_short_and_shrink_at_once():
    scheduler, sizes = Bench(one_host(2)).scheduler, []
    for each in [1e-6] * 5 + [1.0, 1.0]:
        sizes.append(scheduler.batch_size("f"))
        scheduler.measured("f", sizes[-1], sizes[-1] * each)
    assert sizes == [1, 8, 64, 512, 2000, 2000, 1]
    scheduler.measured("g", 1000, 0.001, result_bytes=2**23)
    assert scheduler.batch_size("g") == 125


def test_the_last_tasks_are_shared_out():
    bench = Bench(one_host(4), tasks_of(8))
    bench.scheduler.measured("f", 100, 0.1)
    assert [len(tasks) for tasks in bench.assign().values()] == [2, 2, 2, 2]


def test_a_retry_waits_for_another_worker_but_not_for_ever():
    bench = Bench(one_host(2), tasks_of(2))
    bench.assign()
    [task] = bench.end(0)
    bench.scheduler.retry(task, 0, now=0)
    assert bench.assign(now=100) == {}
    bench.scheduler.succeeded(0)
    assert bench.assign(now=1) == {}
    assert bench.assign(now=100) == {0: [task]}
    bench.end(1), bench.end(0)
    bench.scheduler.retry(task, 0, now=100)
    assert bench.assign(now=100) == {1: [task]}


def test_the_only_worker_that_could_hold_a_task_retries_it_even_if_it_is_retired():
    hosts = [Host("a", 4, 1, (), 1), Host("b", 1, 1, (), 1)]
    bench = Bench(hosts, tasks_of(1, Kind("f", Need(4))))
    [task] = bench.assign()[0]
    for _ in range(2):
        bench.scheduler.retry(*bench.end(0), 0, now=0)
        assert bench.assign() == {0: [task]}
        if not bench.placement.retired:
            bench.placement.retire(0)


def test_teams_are_on_one_host_where_they_can_be():
    homes = [Home(name, frozenset(range(8)), 1) for name in "ababaccb"]
    teams = teams_of(homes, 2)
    assert teams == [(0, 2), (1, 3), (5, 6), (4, 7)]
    assert teams_of(homes, 3) == [(0, 2, 4), (1, 3, 7)]
    assert seats_of(homes, teams)[7] == (3, 2, 2, 1)


def test_a_host_has_what_its_bound_ranks_have_together():
    homes = [Home("a", frozenset({n}), 5 + n, (str(n),)) for n in range(3)]
    assert hosts_of(homes) == [Host("a", 3, 5, ("0", "1", "2"), 3)]
