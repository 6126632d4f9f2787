import itertools
import sqlite3
from pathlib import Path

from checking import raised

import pypilot as pi


def broken_input():
    yield 1
    raise KeyError("input")


def log(x):
    with open("log", "a") as file:
        print(x, file=file)


with pi.Farm() as farm:
    counter = itertools.count()
    endless = farm.map(abs, counter)
    assert list(itertools.islice(endless, 50_000)) == list(range(50_000))
    assert next(counter) < 90_000
    endless.close()

    counter = itertools.count()
    limited = farm.map(abs, counter, buffersize=4)
    assert next(limited) == 0 and next(counter) <= 8
    limited.close()

    rows = sqlite3.connect(":memory:").execute("VALUES (1), (2)")
    assert list(farm.map(str, farm.map(sum, rows))) == ["1", "2"]

    results = farm.map(abs, broken_input())
    assert next(results) == 1
    raised(KeyError, next, results)

    results = farm.map(lambda x: 1 // x, [1, 0, -1])
    assert next(results) == 1
    raised(pi.TaskError, next, results)
    assert list(results) == [-1]

    farm.map(log, (x for x in range(2000)))
    late = farm.map(abs, (x for x in range(3000)))
    assert next(late) == 0
assert list(late) == list(range(1, 3000))
assert sorted(map(int, Path("log").read_text().split())) == list(range(2000))
print("the end")
