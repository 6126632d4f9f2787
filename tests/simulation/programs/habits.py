"""Small programs, each of which leans on one rule of the simulation: `habits.py NAME`."""

import os
import random
import sys
import time
from pathlib import Path

import numpy as np

import pypilot as pi

SEEN = []


def pair(work):
    pilot = pi.configure()
    worker = pilot.process(work, name="worker")
    return pilot, pilot.channel(pi.MAIN, worker), pilot.channel(worker, pi.MAIN)


def times_out(channel, seconds):
    try:
        channel.read("%d", timeout=seconds)
    except TimeoutError:
        return True
    return False


def race():
    def work(index):
        for step in range(3):
            print(index, step)
            channels[index].write("%d", index)
            sides[index].has_data()

    pilot = pi.configure()
    workers = [pilot.process(work, index) for index in range(pilot.size - 1)]
    channels = [pilot.channel(worker, pi.MAIN) for worker in workers]
    sides = [pilot.channel(pi.MAIN, worker) for worker in workers]
    ready = pilot.selector(channels)
    order = pilot.run(lambda: tuple(ready[ready.select()].read("%d") for _ in workers * 3))
    print(order, {"a", "b", "c", "d"})
    return order


def shares_nothing():
    def look(team):
        SEEN.append(team.index)
        return team.gather((SEEN, os.getpid(), random.random(), np.random.random()))

    rows = pi.spmd(look)
    return rows, "mpi4py" in sys.modules


def waits_of_hours():
    def work():
        while not out.has_data():
            pass
        out.read("%d")
        while not out.has_data():
            time.sleep(0.01)
        out.read("%d")
        # A guard does not expire for this.
        for _ in range(1000):
            out.has_data()
        back.write("%d", 7)

    def main():
        for seconds in (3600, 20):
            assert times_out(back, seconds)
            out.write("%d", 0)
        return back.read("%d", timeout=2), pilot.elapsed() >= 3620

    pilot, out, back = pair(work)
    return pilot.run(main)


def chatter_starves_no_timeout():
    def echo():
        for number in out.messages("%d"):
            back.write("%d", number)

    def main():
        while not bell.has_data():
            out.write("%d", 0)
            back.read("%d")
        out.close()
        return bell.read("%d")

    pilot, out, back = pair(echo)
    ringer = pilot.process(lambda: bell.write("%d", times_out(silent, 0.002)))
    bell, silent = pilot.channel(ringer, pi.MAIN), pilot.channel(pi.MAIN, ringer)
    return pilot.run(main)


def sleep_lets_others_run():
    def main():
        began = time.monotonic()
        time.sleep(0.05)
        return back.has_data(), back.read("%d"), time.monotonic() - began >= 0.05

    pilot, _, back = pair(lambda: back.write("%d", 1))
    return pilot.run(main)


def waits_through_a_file():
    pilot, _, _ = pair(Path("flag").touch)
    with pilot.start():
        while not Path("flag").exists():
            pass
        print("found")


def large_data():
    def work(index):
        total.write("%+/*lf", 20_000, out.read("%^lf") * index)

    def main():
        out.broadcast("%^lf", np.arange(20_000.0))
        return total.reduce("%+/*lf", 20_000)

    pilot = pi.configure()
    workers = [pilot.process(work, index) for index in range(1, pilot.size)]
    out, total = pilot.broadcaster(pi.MAIN, workers), pilot.reducer(workers, pi.MAIN)
    return pilot.run(main)


def computes_for_ever():
    def work():
        Path("ready").touch()
        while True:
            pass

    pilot, _, back = pair(work)
    pilot.run(back.read, "%d")


def stops():
    def work():
        secret = out.read("%d") * 2
        breakpoint()
        back.write("%d", secret)

    pilot, out, back = pair(work)
    with pilot.start():
        out.write("%d", 21)
        print("answer", back.read("%d"))


def raises():
    def work():
        secret = out.read("%d") * 2
        raise ValueError(f"not {secret + 1}")

    pilot, out, back = pair(work)
    with pilot.start():
        out.write("%d", 21)
        back.read("%d")


def deadlocks():
    def work():
        secret = out.read("%d") * 2
        out.read("%d")
        return secret

    def main():
        secret = 42
        out.write("%d", secret // 2)
        back.read("%d")

    pilot, out, back = pair(work)
    pilot.run(main)


def several_jobs():
    print("top", flush=True)
    os.chdir("/")
    for count in (0, 1, 3, 2):
        pilot = pi.configure()
        rows = []
        workers = [pilot.process(_tell_history, rows, count) for _ in range(count)]
        rows.append(pilot.gatherer(workers, pi.MAIN))
        result = pilot.run(rows[0].gather, "%o")
        if pilot.is_main:
            print(pilot.size, result)


def _tell_history(rows, count):
    SEEN.append(count)
    rows[0].write("%o", SEEN)


def real_timeout():
    pilot, _, back = pair(int)
    with pilot.start():
        began = time.monotonic()
        print(times_out(back, 0.3), time.monotonic() - began >= 0.3, os.getpid())


def uses_a_farm():
    with pi.Farm():
        pass


def lends_a_communicator():
    pi.spmd(lambda team: team.communicator())


def reads_a_file_too_early():
    def work(team):
        team.barrier()
        if team.index == 0:
            Path("shared").touch()
        Path("shared").read_text()

    pi.spmd(work)


def saves_in_a_new_folder():
    def work(team):
        if team.index == 0:
            os.mkdir("out")
            Path("out/draft").write_text("result")
            os.rename("out/draft", "out/result")

    pi.spmd(work)


def takes_its_input(by_a_child=False):
    def work(team):
        if team.index == 0 and os.path.exists("input"):
            Path("taken").touch()
            os.system("mv input taken") if by_a_child else os.rename("input", "taken")

    pi.spmd(work)


def lets_a_child_take_its_input():
    takes_its_input(by_a_child=True)


def prints_how_often_it_ran():
    def work(team):
        if team.index == 0:
            with open("runs.txt", "a") as file:
                file.write("x")
                print("run", file.tell())

    pi.spmd(work)


def receives_without_room():
    """Return what two receives gave, the first of them with too little memory for the array."""
    import resource

    import psutil

    def work():
        limits = resource.getrlimit(resource.RLIMIT_AS)
        room = psutil.Process().memory_info().vms + 2**24
        resource.setrlimit(resource.RLIMIT_AS, (room, limits[1]))
        back.write("%d", 0)
        try:
            refused = out.read("%^lf") is None
        except MemoryError:
            refused = True
        resource.setrlimit(resource.RLIMIT_AS, limits)
        back.write("%d %d", refused, np.array_equal(out.read("%^lf"), np.arange(5e6)))

    def main():
        back.read("%d")
        out.write("%^lf", np.arange(5e6))
        return back.read("%d %d")

    pilot, out, back = pair(work)
    return pilot.run(main)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
