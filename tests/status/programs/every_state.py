"""A process in each state, until a byte comes through the named pipe."""

import ctypes
import os
import sys
import time
from pathlib import Path

import pypilot as pi


def hold_the_gil():
    # A signal would end this read early, with -1.
    descriptor, room = os.open("pipe", os.O_RDWR), ctypes.create_string_buffer(1)
    Path("holding").touch()
    print("read", ctypes.PyDLL(None).read(descriptor, room, 1))
    result.send(1)


def spin():
    while not orders[0].has_data():
        pass
    orders[0].receive()


def doze():
    while not orders[1].is_closed():
        time.sleep(0.01)


def work():
    while not orders[2].is_closed():
        sum(range(20_000))


pilot = pi.configure()
holder = pilot.process(hold_the_gil, name="holder")
result = pilot.channel(holder, pi.MAIN, "result", carries=int)
others = [pilot.process(function, name=function.__name__) for function in (spin, doze, work)]
orders = [pilot.channel(pi.MAIN, process, process.name, carries=int) for process in others]
pilot.process(sys.exit, name="idle")
with pilot.start():
    orders[0].send(result.receive())
    for channel in orders:
        channel.close()
