import ctypes
import json
import os
import resource
import sys
import time

from checking import raised

import pypilot as pi


def strike(fault):
    if fault == "raise":
        raise ValueError("struck")
    if fault == "exit":
        sys.exit(3)
    if fault == "hard exit":
        os._exit(0)
    if fault == "segfault":
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ctypes.string_at(0)
    if fault == "hang":
        time.sleep(600)
    if fault == "memory":
        b"x" * (300 * 2**20)


class Trap:
    def __init__(self, fault, when):
        self.fault, self.when = fault, when

    def __reduce__(self):
        if self.when == "pickle":
            strike(self.fault)
        return strike, (self.fault,)


def task(number, fault=None, stage=None, trap=None):
    if stage == "run":
        strike(fault)
    if stage and stage.endswith("result"):
        return Trap(fault, stage.split()[0])
    return number


options, cells = json.loads(sys.argv[1])
with pi.Farm(**options) as farm:
    calls = []
    for fault, stage in cells:
        calls += [(len(calls) + i, None, None, None) for i in range(50)]
        trap = Trap(fault, stage.split()[0]) if stage.endswith("task") else None
        calls.append((len(calls), fault, stage, trap))
    calls.append((len(calls), None, None, None))
    results = farm.map(task, *zip(*calls, strict=True))
    for number, fault, _, _ in calls:
        if fault is None:
            assert next(results) == number
        else:
            error = raised(pi.TaskError, next, results)
            assert error.input[0] == number and f"task({number}, " in str(error)
            print(json.dumps([error.outcome, type(error.__cause__).__name__, str(error)]))
print("the end")
