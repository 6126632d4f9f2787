"""Sends, in every way, arrays whose padding is different in each run."""

import os

import numpy as np
from numpy.typing import NDArray

import pypilot as pi

INNER = np.dtype([("flag", "u1"), ("at", "f8")], align=True)
RECORD = np.dtype([("id", "i2"), ("pair", INNER, (2,)), ("far", np.longdouble)], align=True)
# A team pickles an array whose dtype has so long a description.
WORDY = np.dtype([("far", np.longdouble, ()), ("name" * 200, "u1", (0,))], align=True)
DTYPES = [np.dtype(np.longdouble), np.dtype(np.clongdouble), RECORD, WORDY]
LENGTHS = [4, 40_000]


def noisy(dtype, length):
    array = np.frombuffer(bytearray(os.urandom(length * dtype.itemsize)), dtype)
    # A result is written without its padding, which a copy would bring along.
    numbers = array["far"] if dtype.names else array
    np.add(np.arange(length, dtype=numbers.dtype), 1, out=numbers)
    if dtype == RECORD:
        array["id"], array["pair"]["flag"], array["pair"]["at"] = -1, 255, 0.1
    return array


def same(got, expected):
    assert got.dtype == expected.dtype and np.array_equal(got, expected)


def take_part():
    for length in LENGTHS:
        for dtype in DTYPES:
            array = noisy(dtype, length)
            same(team.broadcast(array), array)
            if not dtype.names:
                same(team.allreduce(array), 2 * array)
            block = noisy(dtype, 3 * length)
            team.grid(2 * length, halo=length, periodic=True).exchange(block)
            same(block[:length], block[length:-length])


def work():
    for length in LENGTHS:
        totals.write("%+/^Lf", noisy(DTYPES[0], length))
        same(formats.read("%^Lf"), noisy(DTYPES[0], length))
        same(typed.receive(), noisy(DTYPES[0], length))
        for dtype in DTYPES:
            same(formats.read("%^m", dtype), noisy(dtype, length))
            same(anything.receive(), noisy(dtype, length))
    take_part()


pilot = pi.configure()
worker = pilot.process(work)
formats = pilot.channel(pi.MAIN, worker)
typed = pilot.channel(pi.MAIN, worker, carries=NDArray[np.longdouble])
anything = pilot.channel(pi.MAIN, worker, carries=np.ndarray)
totals = pilot.reducer([worker], pi.MAIN)
team = pilot.team([pi.MAIN, worker])
with pilot.start():
    for length in LENGTHS:
        same(totals.reduce("%+/^Lf"), noisy(DTYPES[0], length))
        formats.write("%^Lf", noisy(DTYPES[0], length))
        typed.send(noisy(DTYPES[0], length))
        for dtype in DTYPES:
            formats.write("%^m", dtype, noisy(dtype, length))
            anything.send(noisy(dtype, length))
    take_part()
