"""Reads or gives up failures in every way that counts, and leaves six unread: unread.py ENDING"""

import atexit
import concurrent.futures as cf
import ctypes
import sys
from pathlib import Path

from checking import raised, until, wait_for

import pypilot as pi


def fail(label, after=None):
    if after:
        wait_for(after)
    raise ValueError(label)


ending = sys.argv[1]
atexit.register(Path("handled").touch)
with pi.Farm() as farm:
    raised(pi.TaskError, farm.submit(fail, "read").result)
    assert farm.submit(str, farm.submit(fail, "read")).exception()
    raised(pi.TaskError, list, farm.map(fail, ["read"] * 3))
    closed = farm.map(fail, ["read"] * 3)
    cf.wait([read_later := farm.submit(fail, "read")])
    closed.close()
    running = farm.submit(fail, "read", after="cancelled")
    until(running.running)
    assert not running.cancel()
    Path("cancelled").touch()
    farm.submit(str, given_up := cf.Future())
    given_up.cancel()

    if ending != "clean":
        impatient = farm.submit(fail, "lost future", after="timed out")
        raised(TimeoutError, impatient.result, 0)
        Path("timed out").touch()
        farm.submit(str, farm.submit(fail, "lost link"))
        farm.map(fail, ["lost map"] * 2)
        kept = farm.map(fail, ["lost kept"] * 2)
assert read_later.exception()

unflushed = open("from python", "w")  # noqa: SIM115
unflushed.write("saved")
ctypes.CDLL(None).printf(b"from C")
if ending.isdigit():
    sys.exit(int(ending))
