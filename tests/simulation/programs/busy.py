"""Every kind of call, with answers that depend on timing: `busy.py ENDING`.

Each process prints all that it was told, so a replay must print the same line.
"""

import os
import signal
import sys
import time
import zlib

import numpy as np

import pypilot as pi

ENDING = sys.argv[1]
SIZE = 20_000


def digest(array):
    return zlib.crc32(array.tobytes())


def note_together(log):
    grid = team.grid((300, 300))
    block = grid.scatter(np.arange(90_000.0).reshape(300, 300))
    grid.exchange(block)
    log += [digest(block), team.allreduce(len(log)), digest(team.allreduce(np.full(SIZE, 0.1)))]
    log.append(team.allgather(team.index))


def work(index):
    log, polls = [], 0
    while not orders.has_data():
        polls += 1
    spread = orders.read("%^lf")
    log += [polls, digest(spread)]
    total.write("%+/*lf", SIZE, spread * index)
    for step in range(5):
        time.sleep(0.001 * index)
        results[index - 1].write("%d %^lf", step, spread[: 1000 * step])
    results[index - 1].close()
    log.append([(len(item), items.has_data()) for item in items])
    note_together(log)
    print(f"worker{index}", log, flush=True)
    team.barrier()
    if index == 1:
        if ENDING == "raises":
            raise ValueError(f"after {polls} polls")
        if ENDING == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
    orders.read("%d")


def main():
    log = []
    time.sleep(0.01)
    orders.broadcast("%^lf", np.arange(SIZE) / 7)
    log.append(digest(total.reduce("%+/*lf", SIZE)))
    while True:
        try:
            index = ready.try_select()
            index = ready.select(timeout=0.0005) if index is None else index
            step, array = ready[index].read("%d %^lf")
            log.append((index, step, digest(array)))
        except TimeoutError:
            log.append("late")
        except pi.ChannelClosed:
            break
    for length in range(0, 12_000, 1000):
        items.send(bytes(length))
    items.close()
    note_together(log)
    print("MAIN", log, pilot.elapsed(), flush=True)
    team.barrier()
    if ENDING == "ends":
        orders.broadcast("%d", 0)
    else:
        never.read("%d")


# A first job, which a replay has to pass too.
first = pi.spmd(lambda team: team.allreduce(team.index))
pilot = pi.configure()
workers = [pilot.process(work, index, name=f"worker{index}") for index in range(1, pilot.size)]
results = [pilot.channel(worker, pi.MAIN) for worker in workers]
ready, never = pilot.selector(results), pilot.channel(workers[0], pi.MAIN)
orders, total = pilot.broadcaster(pi.MAIN, workers), pilot.reducer(workers, pi.MAIN)
items = pilot.queue(pi.MAIN, workers, carries=bytes)
team = pilot.team([pi.MAIN, *workers])
pilot.run(main)
