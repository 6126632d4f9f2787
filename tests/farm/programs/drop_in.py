"""The farm's calls and options. It prints what a seed gives, which no pool may change."""

import concurrent.futures as cf
import functools
import heapq
import itertools
import os
import random
import sys
import time
from pathlib import Path

import numpy as np
import threadpoolctl
from checking import on_each_worker, raised, wait_for

import pypilot as pi
from pypilot._shipping import buffers


def draws(_):
    return random.random(), np.random.random(), pi.task().rng.random()


def draws_twice():
    if pi.task().attempt == 1:
        Path("first try").write_text(repr(draws(0)))
        raise OSError
    return repr(draws(0)) == Path("first try").read_text()


def throw(error):
    raise error


def check_maps(farm):
    assert farm.size == farm.workers == int(sys.argv[1])
    seats = on_each_worker(farm, lambda: (pi.task().worker, pi.task().local_worker))
    assert sorted(seats) == [(n, n) for n in range(farm.workers)]
    assert list(farm.starmap(pow, [(2, 3), [3, 2], iter((1, 1))])) == [8, 9, 1]
    late = farm.map(lambda x: x or wait_for("seen"), range(3), unordered=True)
    assert {next(late), next(late)} == {1, 2}
    Path("seen").touch()
    assert list(late) == [None]
    assert sorted(farm.map(abs, range(5000), unordered=True)) == list(range(5000))
    results = farm.map(lambda x: 1 // (x - 4500), range(5000))
    assert set(itertools.islice(results, 4500)) == {-1}
    assert raised(pi.TaskError, next, results).input == (4500,)
    assert list(results) == [1] + [0] * 498
    share = max(1, len(os.sched_getaffinity(0)) // farm.workers)
    pools = on_each_worker(farm, lambda: np.ones(1).sum() and threadpoolctl.threadpool_info())
    assert {pool["num_threads"] for found in pools for pool in found} == {share}


def check_futures(farm):
    first = farm.submit(lambda: wait_for("go") or [1])
    second, given = farm.submit(lambda a, b: a + b["x"], first, b={"x": first}), [5]
    both = farm.submit(lambda a, b, c: a + b + c, first, foreign := cf.Future(), given)
    given.clear()
    Path("go").touch()
    first.result().append("too late")
    foreign.set_result([3])
    assert (second.result(), both.result()) == ([1, 1], [1, 3, 5])
    chain = functools.reduce(lambda f, _: farm.submit(lambda x: x + 1, f), range(50), 0)
    assert list(farm.map(abs, [chain, -1])) == [50, 1]
    failed = farm.submit(throw, KeyError("first"))
    assert farm.submit(abs, farm.submit(abs, failed)).exception() is failed.exception()
    never = farm.submit(abs, cf.Future())
    after = farm.submit(abs, never)
    assert never.cancel()
    raised(cf.CancelledError, after.result)
    assert "only be an argument" in str(farm.submit(functools.partial(abs, chain)).exception())


def check_large_data(farm):
    data = np.arange(100_000.0)
    array, mixed = farm.share(data), farm.share({"data": data, "notes": []})
    table = farm.share(list(range(50_000)))
    data[:] = 0
    assert list(farm.map(lambda h, n: h.value[n], [array] * 50, range(50))) == list(range(50))
    assert array.value[7] == 7 and farm.submit(lambda: array).result() is array
    notes = farm.map(lambda _: mixed.value["notes"].append(1) or mixed.value["notes"], range(9))
    assert list(notes) == [[1]] * 9
    for spoil in lambda: array.value.fill(1), lambda: mixed.value["data"].fill(1):
        assert "read-only" in str(farm.submit(spoil).exception())
    assert list(farm.map(lambda _: heapq.heappop(table.value), range(4))) == [0] * 4
    assert "cannot be shared" in str(raised(pi.PilotError, farm.share, (n for n in ())))

    np.save("grid.npy", np.arange(60_000).reshape(-1, 3))
    grid = np.load("grid.npy", mmap_mode="r")
    look = functools.partial(farm.submit, lambda part: (part.filename, part.tolist()))
    for part in grid[5:9], grid[::-7000, 1]:
        assert look(part).result() == (os.path.abspath("grid.npy"), part.tolist())
    np.save("other.npy", np.zeros((20_000, 3), int))
    os.replace("other.npy", "grid.npy")
    assert look(grid[:1]).result() == (None, [[0, 1, 2]])

    out = np.memmap("out.bin", "f8", "w+", shape=4)
    list(farm.map(lambda part, n: part.fill(n), [out[:2], out[2:]], [1, 2]))
    assert out.tolist() == [1, 1, 2, 2]
    os.remove("out.bin")
    assert "does not see" in str(farm.submit(len, out).exception())


def as_on_another_host():
    """Only the first worker to ask gets a buffer's contents; the rest open that one's file."""
    plain, main = buffers._opened, os.environ["MAIN_PID"]
    buffers._opened = lambda address: None if f"/{main}/" in address.path else plain(address)


with pi.Farm(workers=3) as farm:
    check_maps(farm)
    check_futures(farm)
    check_large_data(farm)
    assert "configure" not in str(raised(pi.PilotError, pi.Farm().__enter__))

os.environ["MAIN_PID"] = str(os.getpid())
options = {"initializer": as_on_another_host, "retries": 1, "own_errors": True}
with pi.Farm(workers=2, seed=7, **options) as farm:
    far = farm.share(np.ones(3_000_000))
    assert set(on_each_worker(farm, lambda: far.value.sum())) == {3_000_000}
    slow, quick = farm.submit(time.sleep, 0.05), farm.submit(time.sleep, 0)
    dependent = [farm.submit(draws, slow), farm.submit(draws, quick)]
    drawn = [*farm.map(draws, [1, 1, 2] * 20), *(future.result() for future in dependent)]
    assert len({number for numbers in drawn for number in numbers}) == 3 * len(drawn)
    assert farm.submit(draws_twice).result()
    error = raised(KeyError, list, farm.map(throw, [KeyError("own")]))
    assert isinstance(error.__cause__, pi.TaskError) and "in throw" in error.__cause__.traceback
    for disguised in StopIteration(), SystemExit(0):
        raised(pi.TaskError, list, farm.map(throw, [disguised]))
print(drawn)
print("the end")
