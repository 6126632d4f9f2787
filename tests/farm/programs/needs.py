"""Tasks with needs and limits of their own. Run it with CUDA_VISIBLE_DEVICES=4,7."""

import itertools
import os
import sys
import time

import numpy
import pytest
import threadpoolctl

import pypilot as pi

CORES = len(os.sched_getaffinity(0))


def hold(seconds):
    began = time.monotonic()
    time.sleep(seconds)
    return began, time.monotonic(), os.environ["CUDA_VISIBLE_DEVICES"], os.getpid()


def overlapping(spans):
    return [(a, b) for a, b in itertools.combinations(spans, 2) if a[0] < b[1] and b[0] < a[1]]


def threads():
    numpy.ones((2, 2)) @ numpy.ones(2)
    [blas] = threadpoolctl.threadpool_info()
    return blas["num_threads"]


def fail():
    raise ValueError(pi.task().attempt)


with pi.Farm(workers=2 if "local" in sys.argv else None) as farm:
    whole = farm.options(cores=CORES)
    assert not overlapping(list(whole.map(hold, [0.05] * 3)))
    usual = farm.submit(threads).result()
    assert whole.submit(threads).result() == CORES
    assert whole.options(cores=1).submit(threads).result() == 1
    assert farm.submit(threads).result() == usual

    spans = list(farm.options(gpus=1).map(hold, [0.1] * 4))
    assert {span[2] for span in spans} <= {"4", "7"}
    assert all(a[2] != b[2] for a, b in overlapping(spans))
    none = farm.options(gpus=0).options(retries=1)
    assert none.submit(hold, 0).result()[2] == ""
    both = none.options(gpus=2).submit(hold, 0).result()
    assert sorted(both[2].split(",")) == ["4", "7"] and both[3] not in {span[3] for span in spans}

    for need, words in [
        ({"gpus": 3}, "needs 3 GPUs, but no host gives this job more than 2 GPUs"),
        ({"cores": CORES + 1}, f"needs {CORES + 1} cores"),
        ({"memory": "900T"}, "of memory, but no host"),
    ]:
        with pytest.raises(pi.PilotError, match=words):
            farm.options(**need)
    with pytest.raises(ValueError, match="cores must be at least 1"):
        farm.options(cores=0)

    retried, once = farm.options(retries=2).submit(fail), farm.submit(fail)
    assert (retried.exception().attempts, once.exception().attempts) == (3, 1)
    assert farm.options(timeout=0.1).submit(time.sleep, 60).exception().outcome == "timeout"
    large = farm.options(memory="200M").submit(lambda: len(b"x" * 300_000_000))
    assert large.exception().outcome == "memory"
    assert farm.submit(hold, 0.15).result()[2] == "4,7"
print("the end")
