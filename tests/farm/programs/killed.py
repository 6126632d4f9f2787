import os
import sys
import time

import pypilot as pi


def note(name, x):
    file = os.open(name, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(file, f"{x} {time.time()}\n".encode())
    os.close(file)


def task(x):
    time.sleep(0.5 if x % 400 == 150 else 0.002)
    note("computed", x)
    return x * x


with pi.Farm(journal="job.db", isolate=sys.argv[1] == "True") as farm:
    print("started", flush=True)
    total = 0
    for x, square in enumerate(farm.map(task, range(int(sys.argv[2])))):
        note("handed", x)
        total += square
    print(total)
