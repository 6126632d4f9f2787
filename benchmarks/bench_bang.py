"""bang against Polars and DuckDB on 5.25 million records, and against itself on ten times that.

The larger input takes 3.3 GB of disk and as much page cache while the benchmark runs.
"""

import os
import shutil
import sys
from pathlib import Path

from benchmarks import harness
from pypilot_apps.bang.sample import write_sample

RECORDS = 5_250_000
PEERS = Path(__file__).parent / "peers"
# A child's peak starts from its parent's size, so the parent must be a small process.
PEAK_OF_CHILD = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def bang(path):
    return [harness.BIN / "bang", path, 1, 2, 3, 4, 5]


def peer(name, path):
    return [sys.executable, PEERS / f"bang_{name}.py", path]


def timed(command, ranks=None):
    def contender():
        sample = harness.run(command, ranks=ranks)
        lines = [line for line in sample.answer.splitlines() if not line.startswith("$T")]
        return harness.Sample(sample.seconds, lines)

    return contender


def peak_mib(command):
    peak = int(harness.run([sys.executable, "-c", PEAK_OF_CHILD, *command]).answer)
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def write_repeated(source, target, times):
    with target.open("wb") as out:
        for copy in range(times):
            with source.open("rb") as file:
                if copy:
                    file.readline()
                shutil.copyfileobj(file, out)


def write_quoted(source, target):
    """Put every cell in quotes, as many exporters do."""
    with source.open("rb") as file, target.open("wb") as out:
        while lines := file.read(1 << 20) + file.readline():
            out.write(b'"' + lines.replace(b",", b'","').replace(b"\r\n", b'"\r\n"')[:-1])


def measure(original, today, quoted, tenfold):
    every_core = f"bang, P = {harness.CORES}"
    small = harness.compare(
        "bang, original layout (target: 0.14 on all cores)",
        {
            "Polars, all cores": timed(peer("polars", original)),
            "bang, serial": timed(bang(original)),
            every_core: timed(bang(original), harness.CORES),
            "DuckDB, all cores": timed(peer("duckdb", original)),
        },
        repeats=5,
    )
    harness.compare(
        "bang, today's layout (targets: 0.20 on all cores, and at most twice that when quoted)",
        {
            "Polars, all cores": timed(peer("polars", today)),
            every_core: timed(bang(today), harness.CORES),
            "bang, serial": timed(bang(today)),
            f"{every_core}, every cell quoted": timed(bang(quoted), harness.CORES),
        },
        repeats=7,
    )
    large = harness.compare(
        "bang, original layout, ten times the size",
        {"bang, serial": timed(bang(tenfold)), "bang, P = 2": timed(bang(tenfold), 2)},
        repeats=3,
    )
    peaks = {
        "bang, original layout": peak_mib(bang(original)),
        "bang, today's layout": peak_mib(bang(today)),
        "bang, ten times the size": peak_mib(bang(tenfold)),
        "Polars, original layout": peak_mib(peer("polars", original)),
    }
    print("\nPeak resident memory of one process")
    for name, peak in peaks.items():
        print(f"  {name:38}{peak:6.0f} MiB")
    time_growth = large["bang, serial"] / small["bang, serial"]
    memory_growth = peaks["bang, ten times the size"] / peaks["bang, original layout"]
    print(
        f"\nTen times the records: {time_growth:.1f} x the time, {memory_growth:.1f} x the memory"
    )


def main():
    folder = harness.SCRATCH / "bang"
    folder.mkdir(parents=True, exist_ok=True)
    names = "original", "today", "quoted", "tenfold"
    original, today, quoted, tenfold = (folder / f"{name}.csv" for name in names)
    try:
        write_sample(original, RECORDS, 0)
        write_sample(today, RECORDS, 0, with_case=True)
        write_quoted(today, quoted)
        write_repeated(original, tenfold, 10)
        # Otherwise the kernel writes these files out while the contenders run.
        os.sync()
        measure(original, today, quoted, tenfold)
    finally:
        shutil.rmtree(folder)
