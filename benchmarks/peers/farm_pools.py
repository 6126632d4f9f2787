"""Runs one workload on one pool, and prints the seconds, the answer and the tasks' own time.

    mpiexec -n 3 python farm_pools.py POOL WORKLOAD COUNT

For mpi4py.futures, run it with `python -m mpi4py.futures`, which uses the launched ranks.
"""

import contextlib
import json
import random
import sys
import time


def noop(x):
    return x


def spin(seconds):
    began = time.perf_counter()
    while (spent := time.perf_counter() - began) < seconds:
        pass
    return spent


def measure(run, workload, count):
    # Every worker has started and run a task before the clock does.
    run(spin, [0.02] * 8)
    if workload == "noop":
        function, inputs = noop, list(range(count))
    else:
        # Evenly spread over the logarithm, so that most tasks are short: the harder case.
        chance = random.Random(1)
        function, inputs = spin, [10 ** chance.uniform(-3, -1) for _ in range(count)]
    began = time.perf_counter()
    results = run(function, inputs)
    seconds = time.perf_counter() - began
    if workload == "noop":
        print(json.dumps([seconds, results == inputs, 0.0]))
    else:
        right = all(spent >= asked for spent, asked in zip(results, inputs, strict=True))
        print(json.dumps([seconds, right, sum(results)]))


def mapping(pool, **options):
    return lambda function, inputs: list(pool.map(function, inputs, **options))


def submitting(pool):
    def run(function, inputs):
        futures = [pool.submit(function, x) for x in inputs]
        return [future.result() for future in futures]

    return run


def main(name, workload, count):
    library, _, style = name.partition(":")
    if library == "farm":
        import pypilot as pi

        options = {"isolate": {"isolate": True}, "journal": {"journal": "farm.db"}}
        context = pi.Farm(**options.get(style, {}))
    elif library == "futures":
        from mpi4py.futures import MPIPoolExecutor

        context = MPIPoolExecutor()
    else:
        from schwimmbad import MPIPool

        # It closes itself at exit. Closing it twice writes to ranks that may have ended.
        context = contextlib.nullcontext(MPIPool())
    with context as pool:
        options = {"chunksize": 100} if style == "chunks" else {}
        measure(
            submitting(pool) if style == "submit" else mapping(pool, **options), workload, count
        )


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
