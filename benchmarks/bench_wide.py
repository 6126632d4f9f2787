"""Every call that moves data, from 8 bytes to 16 MiB, against mpi4py: the mean and the worst rows.

QUICK=1 takes fewer and shorter turns, and PYPILOT_SHARED_MEMORY=0 times MPI's path alone. RANKS=8
sets the ranks. ROWS='^allreduce float64' chooses rows by a regular expression, and prints them all.
"""

import json
import operator
import os
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import brief, run

PROGRAM = Path(__file__).parent / "peers" / "wide.py"
LARGE = 256 * 1024


class Row(NamedTuple):
    ratio: float
    title: str
    size: int
    theirs: float
    ours: float


def row_of(title: str, size: int, theirs: list[float], ours: list[float]) -> Row:
    ratio = statistics.median(map(operator.truediv, ours, theirs))
    return Row(ratio, title, size, statistics.median(theirs), statistics.median(ours))


def show(heading: str, rows: list[Row]) -> None:
    print(f"\n{heading:42}{'mpi4py':>10}{'pypilot':>10}{'ratio':>8}")
    for row in rows:
        print(f"  {row.title:40}{brief(row.theirs):>10}{brief(row.ours):>10}{row.ratio:8.2f}")


def show_mean(title: str, rows: list[Row]) -> None:
    if rows:
        mean = statistics.geometric_mean(row.ratio for row in rows)
        print(f"  {title:30}{len(rows):4} rows{mean:8.2f}")


def main() -> None:
    turns, seconds = (5, 0.005) if os.environ.get("QUICK") else (11, 0.015)
    pattern, ranks = os.environ.get("ROWS", ""), int(os.environ.get("RANKS", "2"))
    command = ["env", "OPENBLAS_NUM_THREADS=1", sys.executable, PROGRAM, turns, seconds, pattern]
    lines = str(run(command, ranks=ranks).answer).splitlines()
    rows = [row_of(*json.loads(line)) for line in lines]
    if pattern:
        show("Call, value and bytes", rows)
    print(f"\nGeometric mean of the time over mpi4py's, P = {ranks} (medians of {turns} turns)")
    for call in dict.fromkeys(row.title.split()[0] for row in rows):
        show_mean(call, [row for row in rows if row.title.split()[0] == call])
    show_mean("From 256 KiB", [row for row in rows if row.size >= LARGE])
    show_mean("All", rows)
    if not pattern:
        show("Round trips of an int", [row for row in rows if "round_trip int " in row.title])
    show("The ten worst rows", sorted(rows, reverse=True)[:10])
