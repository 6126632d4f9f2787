from types import SimpleNamespace

from pypilot._farm.schedule import Scheduler
from pypilot._farm.tasks import Task

OWNER = SimpleNamespace(holds_back=lambda task: False)


def queued(count, *, workers=2):
    scheduler, routine = Scheduler(workers), SimpleNamespace(name="f")
    tasks = [Task(OWNER, index, ()) for index in range(count)]
    for task in tasks:
        task.routine = routine
    scheduler.add(tasks)
    return scheduler


def test_batches_grow_while_tasks_are_short_and_shrink_at_once():
    scheduler, sizes = queued(10_000), []
    for each in [1e-6] * 5 + [1.0, 1.0]:
        sizes.append(len(scheduler.take(0, 1, 0)))
        scheduler.measured("f", sizes[-1], sizes[-1] * each)
    assert sizes == [1, 8, 64, 512, 2000, 2000, 1]


def test_the_last_tasks_are_shared_out():
    scheduler = queued(8, workers=4)
    scheduler.measured("f", 100, 0.1)
    assert len(scheduler.take(0, 4, 0)) == 2


def test_a_retry_waits_for_another_worker_but_not_for_ever():
    scheduler = queued(1)
    [task] = scheduler.take(0, 1, now=0)
    scheduler.retry(task, 0, now=0)
    assert scheduler.take(0, 1, now=100) == []
    scheduler.succeeded(0)
    assert scheduler.take(0, 1, now=1) == []
    assert scheduler.take(0, 1, now=100) == [task]
    scheduler.retry(task, 0, now=100)
    assert scheduler.take(1, 1, now=100) == [task]


def test_a_lone_worker_retries_at_once():
    scheduler = queued(1, workers=1)
    [task] = scheduler.take(0, 1, now=0)
    scheduler.retry(task, 0, now=0)
    assert scheduler.take(0, 1, now=0) == [task]
