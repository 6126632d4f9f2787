from pathlib import Path

import numpy as np
from checking import wait_for

import pypilot as pi


class Config:
    step = 0


class Model:
    def __init__(self):
        self.weights, self.rate = bytes(10**6), 0


def sweep(change):
    futures = []
    for step in range(3):
        futures += [farm.submit(change(step)) for _ in range(5)]
    return futures


def on_class(step):
    Config.step = step
    return lambda: Config.step


def on_object(step):
    model.rate = step
    return lambda: model.rate


def on_array(step):
    field[7] = step
    return lambda: field[7]


def on_dict(step):
    state["step"] = step
    return lambda: state["step"]


model, field, state = Model(), np.zeros(10**5), {"data": [0.5] * 10**5}
with pi.Farm() as farm:
    farm.submit(wait_for, "go")
    sweeps = [sweep(change) for change in (on_class, on_object, on_array, on_dict)]
    Path("go").touch()
    for futures in sweeps:
        assert [future.result() for future in futures] == sorted([0, 1, 2] * 5)
print("the end")
