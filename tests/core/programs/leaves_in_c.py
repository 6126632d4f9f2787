"""A process ends through the C library, as a Fortran STOP does: `WHO FUNCTION STATUS`."""

import ctypes
import sys

import pypilot as pi

who, function, status = sys.argv[1:]


def leave_if(name):
    if who == name:
        print("last words")
        getattr(ctypes.CDLL(None), function)(int(status))


def solve():
    leave_if("solver")
    answers.write("%d", 42)


pilot = pi.configure()
answers = pilot.channel(pilot.process(solve, name="solver"), pi.MAIN)
with pilot.start():
    leave_if("MAIN")
    answers.read("%d")
