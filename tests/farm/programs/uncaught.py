from pathlib import Path

import pypilot as pi


def task(x):
    Path(f"{1 / x}.done").touch()


with pi.Farm() as farm:
    list(farm.map(task, (x for x in range(700))))
