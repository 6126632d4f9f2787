"""Plain mpi4py programs under the watch, against the same programs unwatched.

WORK="calls heat" chooses by name.
"""

import functools
import json
import os
from collections import defaultdict

from benchmarks.bench_teams import PEERS, PROGRAMS, PYTHON
from benchmarks.harness import compare, print_ratios, run

WAYS = {"mpi4py": PYTHON, "watched": [*PYTHON, "-m", "pypilot.watch"]}


def main() -> None:
    chosen = os.environ.get("WORK", "").split() or ["calls", *PROGRAMS]
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(7 * ("calls" in chosen)):
        for way, python in WAYS.items():
            printed = run([*python, PEERS / "watched_calls.py"], ranks=2).answer
            for title, seconds in json.loads(str(printed)).items():
                times[title][way].append(seconds)
    for title, seconds in times.items():
        print_ratios(title, seconds)
    for name in filter(PROGRAMS.__contains__, chosen):
        words = [PEERS / f"{name}_mpi4py.py", *PROGRAMS[name]]
        contenders = {
            way: functools.partial(run, [*python, *words], ranks=2) for way, python in WAYS.items()
        }
        compare(f"{name}_mpi4py.py, whole, P = 2", contenders, repeats=5)
