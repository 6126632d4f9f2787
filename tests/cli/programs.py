"""Small programs for the tools to run, and a check that they have gone."""

import contextlib

import psutil

SLEEPER = """
import os, time
print("pid", os.getpid(), flush=True)
for _ in range(3000):  # Python can miss a signal that comes just before one long sleep.
    time.sleep(0.1)
"""

WAITER = """
import time
import pypilot as pi

def work():
    news.read("%d")
    print("ready", flush=True)
    news.read("%d")

pilot = pi.configure()
news = pilot.channel(pi.MAIN, pilot.process(work), name="news")
with pilot.start():
    news.write("%d", 1)
    time.sleep(300)
"""

SUM = """
import pypilot as pi

def work(index):
    total.write("%+/d", index)

pilot = pi.configure()
total = pilot.reducer([pilot.process(work, i) for i in range(1, pilot.size)], pi.MAIN)
with pilot.start():
    print("sum", total.reduce("%+/d", own=0), "of", pilot.size)
"""


def assert_gone(pids):
    assert pids
    for pid in pids:
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            for _ in range(50):
                if process.status() == psutil.STATUS_ZOMBIE:
                    break
                psutil.wait_procs([process], timeout=0.2)
            else:
                process.kill()
                raise AssertionError(f"process {pid} was left running")
