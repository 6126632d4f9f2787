"""A module of the user's, with each kind of state that a module may hold."""

import functools
import os
import random
import sqlite3
import threading
import types

STATE = None
SCALE = 1
OPTIONS = {"gain": 1}
UNSET = object()
SCRATCH = f"scratch-{os.getpid()}"
DATABASE = sqlite3.connect(":memory:")
SEEDED = random.Random(1)
UNSEEDED = random.Random()
_TABLE = {}


class Model:
    rate = 1

    def __init__(self):
        self.lock, self.size = threading.Lock(), 1


class Store:
    def __init__(self):
        self.connection, self.limit = sqlite3.connect(":memory:"), 1


MODEL, STORE = Model(), Store()


def start():
    global STATE
    STATE = "started"
    _TABLE["by"] = "the initializer"


def reader():
    return lambda: (STATE, _TABLE.get("by"))


def configure(scale):
    global SCALE
    SCALE = scale


def shape(x):
    return x


def scaled(x, offset=0):
    return shape(x) * SCALE * OPTIONS["gain"] * Model.rate * MODEL.size + offset


@functools.cache
def is_unset(value=UNSET):
    return value is UNSET


@functools.cache
def get_settings():
    return types.SimpleNamespace(steps=1)


def own_things():
    return f"scratch-{os.getpid()}" == SCRATCH, DATABASE.execute("SELECT 7").fetchone()
