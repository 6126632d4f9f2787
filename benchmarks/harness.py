"""Runs contenders in turn, checks that they agree, and prints medians, spreads and ratios."""

import operator
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

BIN = Path(sys.executable).parent
CORES = os.cpu_count() or 1
SCRATCH = Path(__file__).resolve().parent.parent / "build" / "bench"
# Open MPI otherwise refuses root, as in a container, and more ranks than cores.
OPEN_MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


@dataclass(frozen=True)
class Sample:
    seconds: float
    answer: object


def run(command: Sequence[object], *, ranks: int | None = None, cwd: Path | None = None) -> Sample:
    """Time a whole command, start-up included. Its answer is what it printed."""
    launcher = [BIN / "mpiexec", "-n", ranks] if ranks else []
    # Users' programs run with cached bytecode and buffered output.
    dropped = ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED")
    environment = {name: value for name, value in os.environ.items() if name not in dropped}
    environment |= OPEN_MPI_SETTINGS
    words = [str(word) for word in [*launcher, *command]]
    began = time.perf_counter()
    done = subprocess.run(
        words, capture_output=True, text=True, cwd=cwd, env=environment, timeout=900
    )
    seconds = time.perf_counter() - began
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed with status {done.returncode}:\n{done.stderr}")
    return Sample(seconds, done.stdout)


def compare(
    title: str, contenders: Mapping[str, Callable[[], Sample]], *, repeats: int = 9
) -> dict[str, float]:
    """Print each contender's time as a ratio to the first one's, and return the medians."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    answers = []
    for _ in range(repeats):
        # Taking turns spreads the machine's drift over all contenders alike.
        for name, contender in contenders.items():
            sample = contender()
            times[name].append(sample.seconds)
            answers.append(sample.answer)
            if sample.answer != answers[0]:
                sys.exit(f"{title}: {name} answered {sample.answer!r}, not {answers[0]!r}")
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    first = next(iter(times.values()))
    print(f"\n{title} (median of {repeats}, range, median ratio to the first)")
    for name, seconds in times.items():
        spread = f"{brief(min(seconds))} to {brief(max(seconds))}"
        # Runs of one turn saw much the same machine, so their ratio is steadier than the times.
        ratio = statistics.median(map(operator.truediv, seconds, first))
        print(f"  {name:38}{brief(medians[name]):>10}{spread:>24}{ratio:9.2f}", flush=True)
    return medians


def print_ratios(title: str, times: dict[str, list[float]]) -> None:
    """Print the times that contenders took in the turns of one job, as ratios to their peer's."""
    peer = times.pop(first := "mpi4py" if "mpi4py" in times else next(iter(times)))
    print(f"\n{title} (median of {len(peer)} turns; ratio, and its quartiles)")
    print(f"  {first:10}{brief(statistics.median(peer)):>10}")
    for name, seconds in times.items():
        ratios = [ours / theirs for ours, theirs in zip(seconds, peer, strict=True)]
        low, middle, high = statistics.quantiles(ratios, n=4)
        time = brief(statistics.median(seconds))
        print(f"  {name:10}{time:>10}{middle:8.2f}   {low:.2f} to {high:.2f}", flush=True)


def brief(seconds: float) -> str:
    for unit, scale in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds / 1e-6:.3g} µs"
