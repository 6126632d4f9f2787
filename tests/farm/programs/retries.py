import os
import time
from pathlib import Path

from checking import wait_for

import pypilot as pi


def task(x, bad):
    assert os.getpid() != bad
    time.sleep(0.002)
    return x


with pi.Farm(retries=1) as farm:

    def meet(x):
        Path(str(x)).touch()
        wait_for(str(1 - x))
        return os.getpid()

    bad, _ = farm.map(meet, [0, 1])
    assert list(farm.map(task, range(50), [bad] * 50)) == list(range(50))
print("the end")
