"""A task's surroundings, its logs and its forks are the same wherever it runs: exact.py MODE"""

import ctypes
import decimal
import functools
import logging
import os
import random
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
from checking import on_each_worker, raised, wait_for

import pypilot as pi

ISOLATE = sys.argv[1] == "isolate"
np.random.seed(42)
random.seed(42)
log = logging.getLogger("sim")
guarded = {"lock": threading.Lock(), "scale": 1}


class Doubt(UserWarning):
    pass


class Collector(logging.Handler):
    def __init__(self):
        super().__init__()
        self.records = []

    def emit(self, record):
        self.records.append(record)


@functools.singledispatch
def kind(value):
    return "other"


kind.register(int, lambda value: "int")


def forks(x):
    fork = ctypes.PyDLL(None).fork if x == 5 else os.fork
    if x in (1, 2, 3, 5) and (child := fork()) == 0:
        return sys.exit(7) if x == 1 else 1 / (x - 2)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) if x in (1, 2, 3, 5) else x


def chatter(index):
    log.debug("unwanted")
    log.info("task %d", index, extra={"place": [index]})
    warnings.warn("doubtful", Doubt, stacklevel=1)


def draws():
    return random.random(), np.random.random(), pi.task().rng.random()


def check_surroundings(farm):
    top, futures = os.getcwd(), []
    gates = [farm.submit(wait_for, f"{top}/go") for _ in range(farm.workers)]
    for name in "ab":
        Path(top, name).mkdir()
        os.chdir(Path(top, name))
        futures.append(farm.submit(os.getcwd))
    os.chdir(top)
    Path("go").touch()
    assert [future.result() for future in futures] == [f"{top}/a", f"{top}/b"] and gates
    wander = farm.map(lambda _: (os.getcwd(), os.chdir("a"))[0], range(50))
    assert set(wander) == {top} == {os.getcwd()}

    futures = []
    for name in "abc":
        os.environ["CASE"] = name
        futures.append(farm.submit(lambda: wait_for("all set") or os.environ["CASE"]))
    Path("all set").touch()
    assert [future.result() for future in futures] == ["a", "b", "c"]
    del os.environ["CASE"]
    assert set(on_each_worker(farm, lambda: os.getenv("CASE"))) == {None}
    Path("b/late.py").write_text("ANSWER = 42")
    sys.path.append(f"{top}/b")
    assert farm.submit(lambda: __import__("late").ANSWER).result() == 42


def check_arithmetic(farm):
    def look():
        return decimal.getcontext().prec, np.geterr()["divide"]

    with decimal.localcontext(prec=50), np.errstate(divide="raise"):
        inside = farm.submit(look)
    assert (inside.result(), farm.submit(look).result()) == ((50, "raise"), (28, "warn"))


def check_logs(farm):
    log.addHandler(collector := Collector())
    log.setLevel(logging.INFO)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always", Doubt)
        list(farm.map(chatter, range(20)))
        assert [str(warning.message) for warning in seen] == ["doubtful"] * 20
        assert sorted(record.place for record in collector.records) == [[n] for n in range(20)]
        warnings.simplefilter("default", Doubt)
        on_each_worker(farm, lambda: chatter(0))
        assert len(seen) == 21
        warnings.simplefilter("error", Doubt)
        assert type(farm.submit(chatter, 0).exception().__cause__) is Doubt


warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
with pi.Farm(isolate=ISOLATE) as farm:
    ends = [farm.submit(forks, x).result() for x in range(5)]
    assert ends == [0, 7, 1, 0, 4], ends
    assert list(farm.map(forks, [0, 3, 4] * 5)) == [0, 0, 4] * 5
    if ISOLATE:
        assert [farm.submit(forks, x).result() for x in (5, 6)] == [0, 6]
    assert list(farm.map(kind, [1, "a"])) == ["int", "other"]
    first = on_each_worker(farm, draws)
    inherited = functools.partial(np.random.RandomState.random_sample, np.random.mtrand._rand)
    assert len({farm.submit(inherited).result() for _ in range(3)}) == 3
    check_surroundings(farm)
    check_logs(farm)
    assert "outside a task" in str(raised(pi.PilotError, pi.task))
    guarded["scale"] = 2
    assert farm.submit(lambda: guarded["lock"].acquire() and guarded["scale"]).result() == 2
    check_arithmetic(farm)
    os.environ["CASE"] = "between"


def initialize():
    np.random.seed(1)
    os.environ["OWN"] = "the initializer's"


with pi.Farm(isolate=ISOLATE, initializer=initialize) as farm:
    second = on_each_worker(farm, draws)
    assert {drawn[1] for drawn in second} == {np.random.RandomState(1).random_sample()}
    numbers = [n for drawn in first for n in drawn] + [n for drawn in second for n in drawn[::2]]
    assert len(set(numbers)) == len(numbers)
    assert farm.submit(os.getenv, "CASE").result() == "between"
    os.environ["OWN"] = "MAIN's"
    assert farm.submit(os.getenv, "OWN").result() == "the initializer's"
print("the end")
