"""Processes show one another how far they are through files, which pypilot knows nothing of."""

import os
import time
from pathlib import Path


def mark(name):
    Path(name).touch()


def compute_until(name):
    deadline = time.monotonic() + 20
    while not os.path.exists(name):
        assert time.monotonic() < deadline, f"never saw {name}"
        time.sleep(0.001)


def stays_unseen(name):
    time.sleep(0.3)
    assert not os.path.exists(name), f"saw {name} too soon"
