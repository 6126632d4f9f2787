"""The job ends well, and the program then ends in the way that the argument names."""

import ctypes
import os
import signal
import sys

import pypilot as pi

pilot = pi.configure()
how = sys.argv[1]
with pilot.start():
    pass
if how == "crash":
    ctypes.string_at(0)
if how == "killed":
    os.kill(os.getpid(), signal.SIGKILL)
if how == "unseen":
    raise SystemExit(3)
try:
    int("x")
except ValueError:
    if how == "exit":
        sys.exit(2)
sys.exit(0)
