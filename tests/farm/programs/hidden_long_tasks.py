from pathlib import Path

from checking import wait_for

import pypilot as pi


def meet(x):
    if x in (5000, 5001):
        Path(f"at {x}").touch()
        wait_for(f"at {10001 - x}")
    return x


def stall(x):
    if x == 5000:
        wait_for("earlier results seen")
    return x


with pi.Farm() as farm:
    assert list(farm.map(meet, range(10_000))) == list(range(10_000))
    for x in farm.map(stall, range(10_000)):
        if x == 4999:
            Path("earlier results seen").touch()
print("the end")
