import ctypes
import os
import signal
import sys
import time
from pathlib import Path

import pypilot as pi

kind, phase, culprit = sys.argv[1:4]
rank = "0"


def commit_fault():
    if kind == "exception":
        raise ValueError("bad luck")
    if kind == "exit":
        sys.exit(3)
    if kind == "exit 256":
        sys.exit(256)
    if kind == "exit text":
        sys.exit("bad luck")
    if kind == "abort":
        pilot.abort("bad luck", 7)
    if kind == "abort 0":
        pilot.abort("bad luck", 0)
    if kind == "crash":
        ctypes.string_at(0)
    os.kill(os.getpid(), getattr(signal, kind))
    time.sleep(30)


def reach(now):
    if now != phase:
        return
    print("earlier output of", rank)
    Path(f"reached {rank}").touch()
    if rank == culprit:
        while len(list(Path().glob("reached*"))) < pilot.size:
            time.sleep(0.01)
        Path("time").write_text(str(time.time()))
        commit_fault()
    elif rank == "2":
        time.sleep(30)


def work():
    reach("running")
    if phase == "running":
        (channel if rank == "1" else other).read("%d")


pilot = pi.configure()
if pilot.size == 1:
    pilot.run(reach, "running")
rank = str(pilot._context.rank)
worker, busy = pilot.process(work, name="worker"), pilot.process(work, name="busy")
channel, other = pilot.channel(busy, worker), pilot.channel(worker, busy)
reach("configuration")
pilot.run(reach, "running")
reach("between jobs")
pi.configure().run(int)
