"""The text of small programs for the tools to run, and a check that they have gone."""

import contextlib
from pathlib import Path

import psutil

PROGRAMS = Path(__file__).parent / "programs"
SLEEPER = (PROGRAMS / "sleeper.py").read_text()
WAITER = (PROGRAMS / "waiter.py").read_text()
SUM = (PROGRAMS / "sum.py").read_text()


def assert_gone(pids):
    assert pids
    for pid in pids:
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            for _ in range(50):
                if process.status() == psutil.STATUS_ZOMBIE:
                    break
                psutil.wait_procs([process], timeout=0.2)
            else:
                process.kill()
                raise AssertionError(f"process {pid} was left running")
