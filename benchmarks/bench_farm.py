"""pi.Farm against mpi4py.futures and schwimmbad, each with MAIN and two workers."""

import io
import json
import statistics
import subprocess
import sys
import tarfile
from functools import partial
from pathlib import Path

from benchmarks import harness

PROGRAM = Path(__file__).parent / "peers" / "farm_pools.py"
LARGE_DATA = PROGRAM.with_name("farm_large_data.py")
RESUME = PROGRAM.with_name("farm_resume.py")
RELEASE = "84237ec"
FOLDER = harness.SCRATCH / "farm"
WORKERS = 2


def release() -> Path:
    """Return a folder that holds the last release, compiled."""
    folder = harness.SCRATCH / RELEASE
    if not folder.exists():
        root = Path(__file__).parent.parent
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=root)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        build = [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
        subprocess.run(build, cwd=folder, check=True, capture_output=True)
    return folder


def run(pool: str, workload: str, count: int, package: Path | None = None) -> tuple[float, float]:
    """Return the seconds that the tasks took in all, and the seconds spent inside them."""
    (FOLDER / "farm.db").unlink(missing_ok=True)
    runner = ["-m", "mpi4py.futures"] if pool.startswith("futures") else []
    command = [sys.executable, *runner, PROGRAM, pool, workload, count]
    if package:
        command = ["env", f"PYTHONPATH={package}", *command]
    output = harness.run(command, ranks=WORKERS + 1, cwd=FOLDER).answer
    seconds, right, working = json.loads(str(output))
    if not right:
        sys.exit(f"{pool} gave wrong results")
    return seconds, working


def per_task(pool: str, count: int, package: Path | None = None) -> harness.Sample:
    return harness.Sample(run(pool, "noop", count, package)[0] / count, "every result in order")


def rates(title: str, contenders: dict[str, tuple]) -> None:
    """Slower pools get fewer tasks, so that each runs for about a second."""
    samplers = {name: partial(per_task, *how) for name, how in contenders.items()}
    medians = harness.compare(f"{title}, time for each no-op task", samplers, repeats=5)
    print("  tasks a second: " + ", ".join(f"{1 / each:,.0f}" for each in medians.values()))


def large_data() -> None:
    output = harness.run([sys.executable, LARGE_DATA], ranks=5, cwd=FOLDER).answer
    found = json.loads(str(output))
    print("\nA shared array of 500 MB, and four workers on one host")
    print(f"  memory grows by {found['copies']:.2f} copies in all (target: under 2)")
    for task, (shared, plain) in found["seconds"].items():
        times = f"{harness.brief(shared)} with it and {harness.brief(plain)} without"
        print(f"  10,000 tasks that {task}: {times}, {shared / plain:.2f} times (target: under 2)")
    seconds = harness.brief(found["partial"])
    print(f"5,000 tasks of a partial that holds 20 MB take {seconds} (target: under 2 s)")


def resuming() -> None:
    """The second run is timed. The third follows a `touch`, after which the file must be read."""
    for path in FOLDER.glob("resume.db*"):
        path.unlink()
    data = FOLDER / "one-gigabyte.bin"
    with data.open("wb") as file:
        file.truncate(10**9)
    print("\n100,000 tasks that each read from one file of 1 GB (target: read once at most)")
    for title in "first run", "resumed", "resumed after a touch":
        if "touch" in title:
            data.touch()
        output = harness.run([sys.executable, RESUME, data], ranks=WORKERS + 1, cwd=FOLDER).answer
        seconds, read = json.loads(str(output))
        print(f"  {title:38}{harness.brief(seconds):>10}, and MAIN reads {read / 1e9:.2f} GB")
    data.unlink()


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    rates(
        "map (target: 0.5)",
        {
            "mpi4py.futures, chunksize=100": ("futures:chunks", 300_000),
            "pi.Farm": ("farm", 300_000),
            "mpi4py.futures": ("futures", 4_000),
            "schwimmbad": ("schwimmbad", 20_000),
            "pi.Farm, isolate": ("farm:isolate", 100_000),
            "pi.Farm, journal": ("farm:journal", 30_000),
        },
    )
    rates(
        "submit (target: 0.2)",
        {"mpi4py.futures": ("futures:submit", 4_000), "pi.Farm": ("farm:submit", 15_000)},
    )

    rates(
        "With a journal, against the last release (target: 1.2)",
        {RELEASE: ("farm:journal", 30_000, release()), "pi.Farm": ("farm:journal", 30_000)},
    )

    print("\nUneven tasks of 1 to 100 ms, share of the workers' time in tasks (target: 95%)")
    for name, pool in {"pi.Farm": "farm", "mpi4py.futures": "futures"}.items():
        runs = [run(pool, "uneven", 300) for _ in range(3)]
        busy = statistics.median(working / (WORKERS * seconds) for seconds, working in runs)
        print(f"  {name:38}{busy:10.1%}", flush=True)

    large_data()
    resuming()


if __name__ == "__main__":
    main()
