"""All ranks write to all others at once, and overfill their rings. Usage: flood.py ROUNDS [WAY]

With "refused", the system seems to forbid copies to rank 1. With "killed", rank 1 dies mid-stream.
"""

import contextlib
import ctypes
import os
import signal
import sys
import threading

import numpy as np

import pypilot as pi

ROUNDS, WAY = int(sys.argv[1]), sys.argv[2:]
LANES, BURST = 3, 60
SIZES = [4097, 40 * 1024, 40 * 1024 + 1, 300_001, 1_500_000]

if WAY == ["refused"] and os.environ.get("PMI_RANK", os.environ.get("OMPI_COMM_WORLD_RANK")) == "1":
    from pypilot._transport import host

    host.rings().can_copy = lambda *_: False


def data(size, *seed):
    return np.random.default_rng(seed).bytes(size)


def flood(me):
    others = [rank for rank in range(pilot.size) if rank != me]
    if WAY == ["killed"] and me == 1:
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGKILL)).start()
    for turn in range(ROUNDS):
        if turn % pilot.size == me:
            # This holds the interpreter, so that no helper thread empties the ring.
            ctypes.PyDLL(None).usleep(150_000)
        burst = [(lane, step) for step in range(BURST) for lane in range(LANES)]
        text = data(4096, me, turn)
        for lane, step in burst:
            for to in others:
                channels[me, to, lane].write("%^b", text[step + lane :])
        for source in others:
            text = data(4096, source, turn)
            for lane, step in burst:
                assert channels[source, me, lane].read("%^b") == text[step + lane :]
        for size in SIZES:
            with contextlib.ExitStack() as writes:
                for lane in range(LANES):
                    for to in others:
                        sent = data(size, me, to, lane, turn)
                        writes.enter_context(channels[me, to, lane].writing("%^b", sent))
                for lane in reversed(range(LANES)):
                    for source in others:
                        expected = data(size, source, me, lane, turn)
                        assert channels[source, me, lane].read("%^b") == expected


pilot = pi.configure()
ranks = [pi.MAIN, *(pilot.process(flood, rank) for rank in range(1, pilot.size))]
channels = {
    (source, to, lane): pilot.channel(ranks[source], ranks[to])
    for source in range(pilot.size)
    for to in range(pilot.size)
    for lane in range(LANES)
    if source != to
}
with pilot.start():
    flood(0)
    print(pilot._job.transport.path)
