"""Fills a journal with many kinds of argument and result: table.py SCALE"""

import dataclasses
import enum
import functools
import sys
from typing import NamedTuple

import numpy as np

import pypilot as pi

SCALE = int(sys.argv[1])


class Mode(enum.Enum):
    FAST = 1


class Point(NamedTuple):
    x: int
    y: int


@dataclasses.dataclass(frozen=True, slots=True)
class Config:
    seed: int
    mode: Mode = Mode.FAST


def fit(label, config, *more, state=None):
    return {"loss": SCALE / config.seed, "curve": np.arange(2000), "at": Point(1, 2)}


with pi.Farm(journal="table.db") as farm:
    labelled = functools.partial(fit, "=1+1")
    farm.submit(labelled, Config(2), "x" * 5000, np.zeros(2**18), state=lambda: 0).result()
    farm.submit(labelled, Config(0)).exception()
    farm.submit(pow, 2, 3).result()
