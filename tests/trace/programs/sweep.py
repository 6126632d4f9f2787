"""A farm with a straggler, a task that always fails, and one that fails once."""

import sys
import time
from pathlib import Path

import pypilot as pi

HANGS = "hang" in sys.argv


def fit(sample):
    if sample == 13:
        raise ValueError(f"sample {sample} is singular")
    if sample == 5 and pi.task().attempt == 1:
        raise OSError("the disk was slow")
    if sample == 7 and HANGS:
        Path("hanging").touch()
        time.sleep(60)
    time.sleep(0.6 if sample == 7 else 0.01)
    return sample


with pi.Farm(retries=2, journal="sweep.db" if "journal" in sys.argv else None) as farm:
    futures = [farm.submit(fit, sample) for sample in range(20)]
    if "map" in sys.argv:
        list(farm.map(abs, range(3000)))
    print(sum(future.exception() is None for future in futures))
    if "raise" in sys.argv:
        raise KeyError("in the block")
