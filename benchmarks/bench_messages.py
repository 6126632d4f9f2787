"""Channels and bundles, with every check on, against plain mpi4py in the same job."""

import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import BIN, CORES, SCRATCH, print_ratios, run

PEERS = Path(__file__).parent / "peers"
PLAIN = ["env", "PYPILOT_PLAIN=1"]
# A title, the work, the ranks and the turns.
CASES = [
    ("%d against send, recv", "int", 2, 101),
    ("%d %lf %s against send, recv", "terms", 2, 101),
    ("A small %o against send, recv", "object", 2, 101),
    ("100 doubles of changing length against Send, Recv", "doubles", 2, 101),
    ("1 MiB against Send, Recv", "megabyte", 2, 101),
    ("Broadcast and reduce of a double against bcast, reduce", "iterate", 2, 101),
    *(
        (f"{work.capitalize()} of 8 MiB against {peer}, P = {ranks}", work, ranks, 9)
        for ranks in sorted({max(CORES, 2), 8})
        for work, peer in (("broadcast", "Bcast"), ("reduce", "Reduce"))
    ),
    ("carries=int against %d", "typed-int", 2, 51),
    ("carries=tuple[int, float, str] against %d %lf %s", "typed-tuple", 2, 51),
    ("carries=NDArray[np.float64], 100 items, against %^lf", "typed-array", 2, 51),
    ("A dataclass against %o", "typed-object", 2, 21),
    ("A dataclass against send, recv", "dataclass", 2, 21),
    *(
        (f"An item of a queue against a master on ANY_SOURCE, P = {ranks}", "queue", ranks, turns)
        for ranks, turns in {4: 9, max(CORES, 2): 51}.items()
    ),
    ("Two ranks compute while six wait, against blocking calls", "idle", 8, 5),
]


def report(title: str, work: str, ranks: int, turns: int, *, before=(), after=()) -> None:
    command = [*before, sys.executable, PEERS / "messages.py", work, turns, *after]
    print_ratios(title, json.loads(str(run(command, ranks=ranks, cwd=SCRATCH).answer)))


def build_bare_loop() -> Path:
    library = SCRATCH / "bare_loop.so"
    compiler = BIN / "mpicc" if (BIN / "mpicc").exists() else "mpicc"
    options = ["-O2", "-shared", "-fPIC", "-o", library]
    subprocess.run([compiler, *options, PEERS / "bare_loop.c"], check=True)
    return library


def main() -> None:
    SCRATCH.mkdir(parents=True, exist_ok=True)
    chosen = os.environ.get("WORK", "").split()
    for case in CASES:
        title, work, *counts = case
        if chosen and work not in chosen:
            continue
        report(*case, before=["env", f"BARE_LOOP={build_bare_loop()}"] if work == "int" else [])
        if work in ("int", "object", "doubles"):
            report(f"{title}, with -pisvc=j", work, 2, 41, after=["-pisvc=j"])
            report(f"{title}, with nothing compiled", work, *counts, before=PLAIN)
