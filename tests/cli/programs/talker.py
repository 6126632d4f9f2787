"""Prints many lines in pieces, on both streams, and some that no pipe can hold."""

import os
import sys

name = str(os.getpid())
for number in range(1500):
    filling = name * (20_000 if number % 500 == 0 else 10)
    for stream in (sys.stdout, sys.stderr):
        print(name, number, filling, "end", file=stream)
