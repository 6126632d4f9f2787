"""Drives the public pool with a queue of its own, twice on the same workers."""

import threading
from collections import deque

import pypilot as pi
from pypilot.pool import Ending, Kind, Pool, Runner, Source, Task, Workers


class Doubler(Runner):
    def __init__(self, post, setup):
        self.post, self.factor, self.stopped = post, setup, threading.Event()

    def run(self, work):
        if work == "endless":
            self.post.send("begun")
            return self.stopped.wait() and "interrupted"
        return "bad" if work == 7 else work * self.factor

    def stop(self):
        self.stopped.set()
        return True


class Queue(Source):
    def __init__(self, works):
        self.tasks = deque(Task(Kind("double", retries=2), work) for work in works)
        self.heard = []

    def __len__(self):
        return len(self.tasks)

    def peek(self):
        return self.tasks[0].kind if self.tasks else None

    def recall(self):
        pass

    def take(self, most):
        return [self.tasks.popleft() for _ in range(min(most, len(self.tasks)))]

    def give_back(self, tasks):
        self.tasks.extendleft(reversed(tasks))

    def hear(self, member, message):
        self.heard.append(message)


def campaign(factor):
    queue = Queue([*range(500), "endless", *range(500, 1000)])
    pool, results = Pool(workers, queue, factor), {}
    pool.expect(len(queue))
    while queue or pool.is_busy or pool.has_retries:
        pool.assign()
        if report := pool.receive(0.1):
            outcomes = dict(zip(report.tasks, report.outcomes, strict=True))
            failed = {t: Ending("error", o) for t, o in outcomes.items() if isinstance(o, str)}
            results |= {t.work: (outcomes[t], t.failures) for t in pool.settle(report, failed)}
        if queue.heard and len(results) == 1000:
            [running] = pool.snapshot()["tasks"]
            assert not pool.stop_named("nobody") and pool.stop_named(running["name"])
            queue.heard.clear()
    expected = {n: (n * factor, 0) for n in range(1000)}
    assert results == expected | {7: ("bad", 3), "endless": ("interrupted", 1)}
    shown = pool.snapshot()
    assert shown["counts"] == {"done": 999, "error": 1, "stopped": 1}, shown
    assert (shown["total"], shown["failed"], shown["seconds_left"]) == (1001, 2, 0)
    pool.close()


def main():
    campaign(2)
    campaign(3)
    workers.close()
    print("the end")


pilot = pi.configure()
workers = Workers(pilot, Doubler, local=2)
pilot.run(main)
