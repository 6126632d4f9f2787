"""Stops tasks that run, wait or have finished. With "isolate", they run in children."""

import contextlib
import os
import sys
import time

import pypilot as pi
from pypilot._runtime import open_pool


def run_away(name, catches=False):
    open(f"{name}.{pi.task().attempt}", "x").close()
    for _ in range(2):
        with contextlib.suppress(BaseException if catches else Exception):
            while True:
                time.sleep(0.01)
    return "half made"


def quick_but_one(number):
    return run_away("in a map") if number == 700 else number


def wait_for(name):
    while not os.path.exists(f"{name}.1"):
        time.sleep(0.01)


with pi.Farm(isolate="isolate" in sys.argv, retries=3) as farm:
    running = [farm.submit(run_away, n, catches=n == 1) for n in range(farm.workers)]
    waiting = farm.submit(run_away, "never")
    dependent, other = farm.submit(abs, running[0]), farm.submit(abs, -1)
    for number in range(farm.workers):
        wait_for(number)
    assert waiting.stop() and waiting.exception().outcome == "stopped"
    for future in running:
        assert not future.cancel() and future.stop()
        error = future.exception()
        assert (error.outcome, error.attempts) == ("stopped", 1), error
    assert "run_away" in running[0].exception().traceback
    assert dependent.exception().outcome == "stopped"
    assert other.result() == 1 and not other.stop()

    results = farm.map(quick_but_one, range(1000))
    assert [next(results) for _ in range(700)] == list(range(700))
    wait_for("in a map")
    while not (tasks := [t for t in open_pool.current.snapshot()["tasks"] if t["input"] == "700"]):
        time.sleep(0.01)
    assert open_pool.current.stop_named(tasks[0]["name"])
    try:
        raise SystemExit(next(results))
    except pi.TaskError as error:
        assert (error.outcome, error.input) == ("stopped", (700,))
    assert list(results) == list(range(701, 1000))

    unread = farm.submit(run_away, "unread")
    wait_for("unread")
    unread.stop()
assert not [name for name in os.listdir() if name.endswith(".2") or name.startswith("never")]
print("the end")
