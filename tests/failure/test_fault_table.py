"""Every kind of fault, in every phase, on MAIN and on a worker."""

import time

import pytest

from tests import support

PROGRAM = """import ctypes, os, signal, sys, time
from pathlib import Path
import pypilot as pi

kind, phase, culprit = sys.argv[1:4]
rank = "0"

def commit_fault():
    if kind == "exception": raise ValueError("bad luck")
    if kind == "exit": sys.exit(3)
    if kind == "exit 256": sys.exit(256)
    if kind == "exit text": sys.exit("bad luck")
    if kind == "abort": pilot.abort("bad luck", 7)
    if kind == "abort 0": pilot.abort("bad luck", 0)
    if kind == "crash": ctypes.string_at(0)
    os.kill(os.getpid(), getattr(signal, kind))
    time.sleep(30)

def reach(now):
    if now != phase:
        return
    print("earlier output of", rank)
    Path(f"reached {rank}").touch()
    if rank == culprit:
        while len(list(Path().glob("reached*"))) < pilot.size:
            time.sleep(0.01)
        Path("time").write_text(str(time.time()))
        commit_fault()
    elif rank == "2":
        time.sleep(30)

def work():
    reach("running")
    if phase == "running":
        (channel if rank == "1" else other).read("%d")

pilot = pi.configure()
rank = str(pilot._context.rank)
worker, busy = pilot.process(work, name="worker"), pilot.process(work, name="busy")
channel, other = pilot.channel(busy, worker), pilot.channel(worker, busy)
reach("configuration")
pilot.run(reach, "running")
reach("between jobs")
pi.configure().run(int)
"""
# The status, where pypilot and not the launcher chooses it, and words of the report.
FAULTS = {
    "exception": (1, "ValueError: bad luck"),
    "exit": (3, "sys.exit(3) at program.py:10"),
    "exit 256": (1, "called sys.exit("),
    "exit text": (1, "bad luck"),
    "abort": (7, "program.py:13: bad luck"),
    "abort 0": (1, "bad luck"),
    "crash": (None, "line 15 in commit_fault"),
    "SIGINT": (130, "was interrupted"),
    "SIGTERM": (None, "in commit_fault"),
}


def cases():
    for kind in FAULTS:
        for phase in ("configuration", "running", "between jobs"):
            for culprit in "01":
                is_quick = culprit == "1" and (phase == "running" or kind in ("exception", "exit"))
                yield pytest.param(kind, phase, culprit, marks=[] if is_quick else pytest.mark.long)


@pytest.mark.parametrize(("kind", "phase", "culprit"), list(cases()))
def test_one_fault_ends_the_job(launch_either, tmp_path, kind, phase, culprit):
    outcome = launch_either(PROGRAM, kind, phase, culprit, tmp_path, ranks=3, deadline=25)
    seconds = time.time() - float((tmp_path / "time").read_text())
    status, words = FAULTS[kind]
    assert outcome.status == status if status else outcome.status != 0
    assert words in outcome.stderr
    assert f"process {['MAIN', 'worker'][int(culprit)]!r} (rank {culprit})" in outcome.stderr
    assert all(f"earlier output of {rank}\n" in outcome.stdout for rank in range(3))
    assert seconds < 2
    assert support.eventually(lambda: not support.processes_naming(tmp_path))


@pytest.mark.parametrize("kind", ["exception", "exit", "abort", "crash", "SIGINT", "SIGTERM"])
def test_one_fault_ends_a_serial_run(launch, kind):
    source = PROGRAM.split("def work")[0] + "pilot = pi.configure()\npilot.run(reach, 'running')"
    outcome = launch(source, kind, "running", "0")
    status, words = FAULTS[kind]
    assert outcome.status != 0 and outcome.stdout == "earlier output of 0\n"
    assert outcome.status == status or kind in ("crash", "SIGINT", "SIGTERM")
    assert words in outcome.stderr or kind == "exit"
