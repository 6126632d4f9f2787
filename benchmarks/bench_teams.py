"""A team's calls against mpi4py's in the same job, and the examples against their twins.

WORK="number heat" chooses by name, and RANKS=2 by the number of ranks.
"""

import functools
import json
import os
import sys
from pathlib import Path

from benchmarks.harness import compare, print_ratios, run

PEERS = Path(__file__).parent / "peers"
EXAMPLES = Path(__file__).parent.parent / "examples"
# Each rank's BLAS would otherwise start a thread for every core.
PYTHON = ["env", "OPENBLAS_NUM_THREADS=1", sys.executable]
# A title, and the turns on two ranks and on eight.
CALLS = {
    "number": ("allreduce of a float against allreduce", 61, 9),
    "allreduce": ("allreduce of 8 MiB against Allreduce", 21, 5),
    "broadcast": ("broadcast of 8 MiB against Bcast", 41, 5),
    "alltoall": ("alltoall of 8 MiB against Alltoall", 41, 5),
    "small_heat": ("A step of heat on blocks of 100 by 100", 61, 9),
    "large_heat": ("A step of heat on blocks of 2,000 by 2,000", 21, 5),
}
# Arguments with which each runs for about 3 s on two ranks.
PROGRAMS = {
    "heat": [600, 3600],
    "conjugate_gradient": [720],
    "kmeans": [1_000_000, 60],
    "sample_sort": [40_000_000],
    "matrix_product": [600, 500],
    "training": [512, 400],
    "work_stealing": [13],
    "mesh": [20_000, 15_000],
}


def main() -> None:
    chosen = os.environ.get("WORK", "").split() or [*CALLS, *PROGRAMS]
    for ranks in map(int, os.environ.get("RANKS", "2 8").split()):
        for work in filter(CALLS.__contains__, chosen):
            title, *turns = CALLS[work]
            printed = run([*PYTHON, PEERS / "teams.py", work, turns[ranks > 2]], ranks=ranks).answer
            print_ratios(f"{title}, P = {ranks}", json.loads(str(printed)))
        for name in filter(PROGRAMS.__contains__, chosen):
            scripts = {"mpi4py": PEERS / f"{name}_mpi4py.py", "pypilot": EXAMPLES / f"{name}.py"}
            contenders = {
                who: functools.partial(run, [*PYTHON, script, *PROGRAMS[name]], ranks=ranks)
                for who, script in scripts.items()
            }
            compare(f"{name}.py, whole, P = {ranks}", contenders, repeats=5 if ranks == 2 else 1)
