import os
import time

import pypilot as pi

if "1" in (os.environ.get("PMI_RANK"), os.environ.get("OMPI_COMM_WORLD_RANK")):
    system, _, *rest = os.uname()
    os.uname = lambda: os.uname_result((system, "elsewhere", *rest))
    time.perf_counter_ns = lambda: time.monotonic_ns() + 3600 * 10**9


def work():
    up.write("%d", down.read("%d"))


pilot = pi.configure()
worker = pilot.process(work, name="W")
down, up = pilot.channel(pi.MAIN, worker, "down"), pilot.channel(worker, pi.MAIN, "up")
with pilot.start():
    down.write("%d", 1)
    up.read("%d")
