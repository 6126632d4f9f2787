"""The last rank stays in a C call that holds the GIL, and the others wait for it."""

import ctypes
from pathlib import Path

import pypilot as pi


def work(team):
    if team.index == team.size - 1:
        Path("holding").touch()
        ctypes.PyDLL(None).sleep(600)
    team.barrier()


pi.spmd(work)
