"""Prints what large data costs a farm: mpiexec -n 5 python farm_large_data.py"""

import json
import os
import statistics
import time
from functools import partial

import numpy as np
import psutil

import pypilot as pi

TASKS = 10_000
WIDTH = 6_250
OWN_ROWS = np.ones((2, WIDTH))


def pid(_):
    time.sleep(0.05)
    return os.getpid()


def memory(pids):
    """Shared pages count once. A page of a file in memory counts only once it is mapped."""
    return sum(psutil.Process(pid).memory_full_info().pss for pid in pids)


def read_item(handle, row):
    return float(OWN_ROWS[row % 2, 0] if handle is None else handle.value[row, 0])


def sum_row(handle, row):
    return float((OWN_ROWS[row % 2] if handle is None else handle.value[row]).sum())


def item_of(array, index):
    return float(array[index])


def timed(function, count, total):
    began = time.perf_counter()
    assert sum(farm.map(function, range(count))) == total
    return time.perf_counter() - began


with pi.Farm() as farm:
    pids = {os.getpid(), *farm.map(pid, range(12))}
    assert len(pids) == farm.workers + 1
    data = np.ones((TASKS, WIDTH))
    before = memory(pids)
    handle = farm.share(data)
    assert set(farm.map(lambda _: handle.value.sum(), range(8))) == {data.size}
    copies = (memory(pids) - before) / data.nbytes

    seconds = {}
    for name, task, each in ("read an item", read_item, 1), ("sum a row", sum_row, WIDTH):
        turns = [
            [timed(partial(task, given), TASKS, TASKS * each) for given in (handle, None)]
            for _ in range(5)
        ]
        seconds[name] = [statistics.median(column) for column in zip(*turns, strict=True)]
    holding = timed(partial(item_of, np.ones(2_500_000)), 5_000, 5_000)
    print(json.dumps({"copies": copies, "seconds": seconds, "partial": holding}))
