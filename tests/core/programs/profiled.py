"""Prints how many sends the preloaded `profiler.c` has seen in 20 writes."""

import ctypes
import os

from mpi4py import MPI

import pypilot as pi

profiler = ctypes.CDLL(None)
(ctypes.c_char * 4096).in_dll(profiler, "module").value = os.fsencode(MPI.__file__)
sends = ctypes.c_int.in_dll(profiler, "sends")

pilot = pi.configure()
channel = pilot.channel(pi.MAIN, pilot.process(lambda: list(channel)), carries=int)
with pilot.start():
    before = sends.value
    for number in range(20):
        channel.send(number)
    print(sends.value - before)
    channel.close()
