"""Isolated children are replaced when they should be, and hear a scheduler's early warning."""

import collections
import os
import signal
import time
from pathlib import Path

from checking import until, wait_for

import pypilot as pi

kept = []


def leak(megabytes):
    kept.append(b"x" * (megabytes << 20))
    return pi.task().attempt


def checkpoint(number):
    heard = []
    signal.signal(number, lambda *_: heard.append(number))
    Path(f"listening {number}").touch()
    until(lambda: heard)
    return heard


def deaf():
    Path("deaf").touch()
    wait_for("warned")
    return "undisturbed"


def warn_every_rank(number):
    for pid in {os.getpid(), rank}:
        os.kill(pid, number)


with pi.Farm() as farm:
    rank = farm.submit(os.getpid).result()

with pi.Farm(memory="150M") as farm:
    future = farm.submit(deaf)
    wait_for("deaf")
    warn_every_rank(signal.SIGUSR2)
    time.sleep(0.05)
    Path("warned").touch()
    assert future.result() == "undisturbed"
    for number in int(signal.SIGUSR1), int(signal.SIGUSR2):
        future = farm.submit(checkpoint, number)
        wait_for(f"listening {number}")
        warn_every_rank(number)
        assert future.result() == [number]
    assert list(farm.map(leak, [50] * 4)) == [1] * 4
    error = farm.submit(leak, 200).exception()
    assert (error.outcome, error.attempts) == ("memory", 1)
assert signal.getsignal(signal.SIGUSR1) == signal.SIG_DFL

with pi.Farm(max_tasks_per_child=2) as farm:
    pids = collections.Counter(farm.map(lambda _: os.getpid(), range(3)))
    assert list(pids.values()) == [2, 1] and rank not in pids
print("the end")
