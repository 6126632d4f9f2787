"""A callback exits while other tasks run or wait: exiting_callback.py STATUS"""

import sys
import time
from pathlib import Path

from checking import wait_for

import pypilot as pi

with pi.Farm() as farm:
    futures = [farm.submit(wait_for, "go"), *(farm.submit(time.sleep, 0.2) for _ in range(500))]
    for future in futures:
        future.add_done_callback(lambda _: sys.exit(int(sys.argv[1])))
    Path("go").touch()
    futures[-1].result()
print("went on")
