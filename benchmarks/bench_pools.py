"""The farm against the standard library's pool and mpi4py's, on several kinds of work.

WORK='dicts|words' chooses the work by a regular expression, and TURNS=1 takes one turn.
QUICK=1 leaves out mpi4py.futures, which takes most of the time.
"""

import json
import operator
import os
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks.harness import brief, run

PROGRAM = Path(__file__).parent / "peers" / "pool_work.py"
# The words that start each pool, and its ranks.
POOLS = {
    "processes": ([], None),
    "futures": (["-m", "mpi4py.futures"], 3),
    "farm": ([], 3),
    "workers": ([], None),
}
SINGLY, IN_BATCHES = "500 times submit, then result", "200 tasks of 10 ms"


def ratio(ours: list[float], theirs: list[float]) -> float:
    return statistics.median(map(operator.truediv, ours, theirs))


def main() -> None:
    pattern, turns = os.environ.get("WORK", ""), int(os.environ.get("TURNS", "3"))
    pools = [pool for pool in POOLS if pool != "futures" or not os.environ.get("QUICK")]
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    answers: dict[str, object] = {}
    for pool in pools * turns:
        runner, ranks = POOLS[pool]
        command = ["env", "OPENBLAS_NUM_THREADS=1", sys.executable, *runner, PROGRAM, pool, pattern]
        for line in str(run(command, ranks=ranks).answer).splitlines():
            title, seconds, cpu, answer = json.loads(line)
            times[title][pool].append(seconds)
            times[title][f"{pool} cpu"].append(cpu)
            if answers.setdefault(title, answer) != answer:
                sys.exit(f"{title}: {pool} answered {answer!r}, not {answers[title]!r}")
    print(f"\nTwo workers (medians of {turns} turns). Ratios are to ProcessPoolExecutor (PPE).")
    print(f"  {'':36}{'PPE':>9}{'mpi4py':>8}{'ranks':>8}{'workers=2':>11}{'CPU of MAIN':>13}")
    to_the_best = []
    for title, of in times.items():
        peer, futures = of["processes"], of["futures"] or of["processes"]
        to_the_best.append(ratio(of["farm"], list(map(min, peer, futures))))
        print(
            f"  {title:36}{brief(statistics.median(peer)):>9}"
            f"{ratio(futures, peer) if of['futures'] else float('nan'):8.2f}"
            f"{ratio(of['farm'], peer):8.2f}{ratio(of['workers'], peer):11.2f}"
            f"{brief(statistics.median(of['farm cpu'])):>13}"
        )
    mean = statistics.geometric_mean(to_the_best)
    print(f"  On ranks, the geometric mean against the quicker peer is {mean:.2f} (target: 0.7)")
    if of := times.get(SINGLY):
        each = statistics.median(of["farm cpu"]) / 500
        print(f"  A task that travels alone takes {brief(each)} of MAIN's processor time. So MAIN")
        print(f"  can feed {1 / each:,.0f} workers with tasks of 1 s.")
    if of := times.get(IN_BATCHES):
        each = statistics.median(of["farm cpu"]) / 200
        print(f"  One of 10 ms takes {brief(each)}, so with those it can feed {0.01 / each:,.0f}.")


if __name__ == "__main__":
    main()
