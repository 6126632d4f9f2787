"""Tasks that use files in many ways. Each says when it is computed, and MAIN prints the results."""

import ctypes
import functools
import importlib
import os
import pickle
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np

import pypilot as pi

PARAMETERS = "parameters.dat"
tables = {}


def by_c(path):
    """Read a file where no audit hook sees it."""
    libc, text = ctypes.CDLL(None), ctypes.create_string_buffer(16)
    libc.read(file := libc.open(os.fsencode(path), os.O_RDONLY), text, 15)
    libc.close(file)
    return text.value.decode()


def argument(path):
    return by_c(path)


def named_by_a_global():
    return by_c(PARAMETERS)


def table():
    if not tables:
        tables["t"] = Path("table").with_suffix(".txt").read_text()
    return tables["t"]


def cached_and_own(number):
    return table() + Path(f"own-{number}.txt").read_text()


def absent():
    try:
        return Path("extra").with_suffix(".txt").read_text()
    except FileNotFoundError:
        return "none"


def listing():
    return sorted(os.listdir("folder"))


def pattern():
    return sorted(path.name for path in Path("folder").glob("*.in"))


def database():
    return sqlite3.connect("rows" + os.extsep + "db").execute("PRAGMA user_version").fetchone()[0]


def shell():
    subprocess.run("cat shell-input > made-by-child", shell=True, check=True)
    return Path("made-by-child").read_text()


def output(number):
    Path(f"{number}.out").write_text(os.environ["CONTENT"])
    return {"file": f"{number}.out"}


def shared_log(number):
    if number:
        with open("log.txt", "a") as log:
            print(number, file=log)


def plugin(name):
    return importlib.import_module(f"plugin_{name}").VALUE


def pickled_model():
    return pickle.loads(Path("model.pickle").read_bytes()).predict()


def mapped(array):
    return int(array.sum())


def initialized():
    return START


def start():
    global START
    START = Path("start").with_suffix(".txt").read_text()


def announced(function, *args):
    print("computed", function.__name__, *[a for a in args if type(a) is int], flush=True)
    return function(*args)


CALLS = [
    *((argument, Path("argument.dat")), (named_by_a_global,), (absent,), (listing,), (pattern,)),
    *((cached_and_own, 0), (cached_and_own, 1), (cached_and_own, 2), (database,), (shell,)),
    *((output, 1), (shared_log, 0), (shared_log, 1), (plugin, "a"), (pickled_model,)),
    (mapped, np.memmap("array.bin", "u1", "r")),
]
options = {"journal": "j.db", "ignore": sys.argv[1:]}
with pi.Farm(**options) as farm:
    assert farm.submit(lambda: table() / 0).exception()  # It has filled the cache.
    results = [farm.submit(functools.partial(announced, f), *a).result() for f, *a in CALLS]
with pi.Farm(initializer=start, **options) as farm:
    results.append(farm.submit(announced, initialized).result())
print(results)
