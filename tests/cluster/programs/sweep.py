"""A farm with a journal. Its last task waits for the file `enough`; with `killer`, one is fatal."""

import os
import signal
import socket
import sys
import time
from pathlib import Path

import pypilot as pi

COUNT = int(sys.argv[1])


def square(number):
    if "killer" in sys.argv and number == COUNT // 2:
        os.kill(os.getpid(), signal.SIGKILL)
    Path(f"ran-on-{socket.gethostname()}").touch()
    time.sleep(0.002)
    while number == COUNT - 1 and not Path("enough").exists():
        time.sleep(0.02)
    return number**2


with pi.Farm(journal="sweep.db") as farm:
    futures = [farm.submit(square, number) for number in range(COUNT)]
    failed = {
        n: future.exception().outcome for n, future in enumerate(futures) if future.exception()
    }
    print("sum", sum(f.result() for f in futures if not f.exception()), "failed", failed)
