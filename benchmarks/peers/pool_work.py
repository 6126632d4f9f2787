"""Runs several kinds of work on one pool of two workers, and prints the seconds of each.

    mpiexec -n 3 python pool_work.py farm
    mpiexec -n 3 python -m mpi4py.futures pool_work.py futures
    python pool_work.py workers
    python pool_work.py processes

A second argument is a regular expression that chooses the work. A peer runs each map with several
values of `chunksize`, and its best time counts.
"""

import dataclasses
import json
import re
import sys
import time

import numpy as np

WORKERS = 2


@dataclasses.dataclass
class Settings:
    rate: float
    steps: int


def same(x):
    return x


def spin(seconds):
    until = time.perf_counter() + seconds
    while time.perf_counter() < until:
        pass
    return seconds


def spectrum(number):
    return np.full(1000, float(number))


def last(array):
    return float(array[-1])


def renamed(row):
    return {"id": row["id"], "name": row["name"].upper(), "value": 2 * row["value"]}


def growth(settings):
    return settings.rate * settings.steps


def one_by_one(pool, options):
    return [pool.submit(same, number).result() for number in range(500)]


def all_at_once(pool, options):
    futures = [pool.submit(same, number) for number in range(2000)]
    return [future.result() for future in futures]


def small_maps(pool, options):
    return [sum(pool.map(spin, [0.0002] * 32, **options)) for _ in range(100)]


def mapping(function, make, summary=repr):
    inputs = []

    def work(pool, options):
        return summary(list(pool.map(function, inputs, **options)))

    work.prepare = lambda: inputs or inputs.extend(make())
    return work


def ends(results):
    return len(results), repr(results[0]), repr(results[-1])


# Each has the work, and the values of `chunksize` that a peer tries.
WORK = {
    "500 times submit, then result": (one_by_one, [1]),
    "2,000 submits, then their results": (all_at_once, [1]),
    "100 maps of 32 tasks of 0.2 ms": (small_maps, [4, 16]),
    "200 tasks of 10 ms": (mapping(spin, lambda: [0.01] * 200, ends), [4]),
    "10,000 results of 8 kB": (mapping(spectrum, lambda: range(10_000), ends), [20, 200]),
    "200 inputs of 1 MiB": (
        mapping(last, lambda: [np.full(2**17, float(n)) for n in range(200)]),
        [1, 8],
    ),
    "50,000 small dicts, there and back": (
        mapping(
            renamed,
            lambda: [{"id": n, "name": f"row {n}", "value": n / 2} for n in range(50_000)],
            ends,
        ),
        [200, 2000],
    ),
    "50,000 words": (
        mapping(str.upper, lambda: map("word {}".format, range(50_000)), ends),
        [2000],
    ),
    "20,000 dataclasses": (
        mapping(growth, lambda: [Settings(n / 7, n) for n in range(20_000)], ends),
        [200, 2000],
    ),
    "300,000 numbers": (mapping(same, lambda: range(300_000), ends), [1000, 10_000]),
}


def open_pool(name):
    if name == "processes":
        from concurrent.futures import ProcessPoolExecutor

        return ProcessPoolExecutor(WORKERS)
    if name == "futures":
        from mpi4py.futures import MPIPoolExecutor

        return MPIPoolExecutor()
    import pypilot as pi

    return pi.Farm(workers=WORKERS) if name == "workers" else pi.Farm()


def main(name, pattern=""):
    is_peer = name in ("processes", "futures")
    with open_pool(name) as pool:
        # Every worker has started and run a task before the clock does.
        list(pool.map(spin, [0.02] * 8))
        for title, (work, chunk_sizes) in WORK.items():
            if not re.search(pattern, title):
                continue
            getattr(work, "prepare", list)()
            times = []
            for size in chunk_sizes if is_peer else chunk_sizes[:1]:
                began, cpu = time.perf_counter(), time.process_time()
                answer = work(pool, {"chunksize": size} if is_peer else {})
                times.append((time.perf_counter() - began, time.process_time() - cpu))
            print(json.dumps([title, *min(times), answer]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
