"""A farm that does 8 of 100 tasks with long inputs: stopped_sweep.py list|generator"""

import sys
import threading
from pathlib import Path

import pypilot as pi


def fit(settings):
    if settings["key 70"] == 8:
        Path("failing").touch()
        raise OSError("the disk was slow")


rows = [{f"key {k}": n if k == 70 else "same" * 9 for k in range(90)} for n in range(100)]
with pi.Farm(retries=10**9) as farm:
    results = farm.map(fit, rows if sys.argv[1] == "list" else iter(rows), buffersize=1)
    for _ in range(8):
        next(results)
    while not Path("failing").exists():
        threading.Event().wait(0.01)
    results.close()
