"""Channels and bundles, with every check on, against plain mpi4py."""

import functools
import json
import sys
from pathlib import Path

from benchmarks.harness import CORES, Sample, compare, run

PROGRAM = Path(__file__).parent / "peers" / "messages.py"
CASES = [
    ("Round trip of one %d", "int", 2, "send/recv"),
    ("Round trip of 100 doubles", "doubles", 2, "send/recv"),
    ("Round trip of 1 MiB", "megabyte", 2, "Send/Recv"),
    ("Round trip of a small %o", "object", 2, "send/recv"),
    ("Round trip of %d %o", "pair", 2, "send/recv"),
    ("Broadcast and reduce of one double", "small collectives", 2, "bcast, reduce"),
    *(
        (f"{work.capitalize()} of 8 MiB, P = {ranks}", work, ranks, peer)
        for ranks in sorted({max(CORES, 2), 8})
        for work, peer in (("broadcast", "Bcast"), ("reduce", "Reduce"))
    ),
    ("Two ranks compute while six wait", "idle", 8, "blocking"),
]


def measure(library: str, work: str, ranks: int) -> Sample:
    printed = run([sys.executable, PROGRAM, library, work], ranks=ranks).answer
    return Sample(*json.loads(str(printed)))


def main() -> None:
    for title, work, ranks, peer in CASES:
        compare(
            title,
            {
                f"mpi4py {peer}": functools.partial(measure, "mpi4py", work, ranks),
                "pypilot": functools.partial(measure, "pypilot", work, ranks),
            },
        )
