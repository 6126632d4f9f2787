"""Rank argv[2] meets the fate argv[1], in as many launches as argv[3] says. The others wait."""

import ctypes
import os
import signal
import sys
import time

import pypilot as pi

FATES = {
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "crash": lambda: ctypes.string_at(0),
    "stop": lambda: os.kill(os.getpid(), signal.SIGSTOP),
    "kill-group": lambda: os.killpg(0, signal.SIGKILL),
    "c-exit": lambda: ctypes.CDLL(None).exit(0),
    "os-exit": lambda: os._exit(0),
    "raise": lambda: 1 / 0,
    "exit": lambda: sys.exit(85),
    # No Python runs meanwhile, in any thread.
    "long-c-call": lambda: ctypes.PyDLL(None).sleep(3),
    "wait": lambda: (print("waiting"), time.sleep(300)),
    "deadlock": lambda: forth[0].read("%d"),
}
fate, victim, launches = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
is_due = int(os.environ.get("PYPILOT_RESTART", 0)) < launches


def work(rank):
    if rank == victim and is_due:
        FATES[fate]()
    elif "busy" in sys.argv:
        ctypes.PyDLL(None).sleep(100)
    back[rank - 1].write("%d", rank)
    forth[rank - 1].read("%d")


is_victim = str(victim) in map(os.environ.get, ("PMI_RANK", "OMPI_COMM_WORLD_RANK"))
if fate == "absent" and is_victim:
    time.sleep(launches)
    sys.exit()
if fate in ("fails-first", "fails-last"):
    time.sleep(is_victim == (fate == "fails-last"))
    if is_victim:
        raise FileNotFoundError("no settings")
pilot = pi.configure()
workers = [pilot.process(work, rank, name=f"W{rank}") for rank in range(1, pilot.size)]
back = [pilot.channel(worker, pi.MAIN) for worker in workers]
forth = [pilot.channel(pi.MAIN, worker) for worker in workers]
with pilot.start():
    if victim == 0 and is_due:
        FATES[fate]()
    total = sum(channel.read("%d") for channel in back)
    for channel in forth:
        channel.write("%d", 0)
print("total", total)
