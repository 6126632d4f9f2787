"""The rate of `check`, a simulation of 1,000 processes, and the cost of recording for a replay."""

import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil

from benchmarks.harness import BIN, SCRATCH, Sample, compare, run

FOLDER = SCRATCH / "simulation"
PEERS = Path(__file__).parent / "peers"
RUNS = 100


def measure_check() -> None:
    program = PEERS / "small_select.py"

    def checked() -> Sample:
        sample = run([BIN / "pypilot", "check", "-n", 4, program])
        return Sample(sample.seconds / RUNS, f"{RUNS} runs passed" in str(sample.answer))

    def launched() -> Sample:
        sample = run([sys.executable, program], ranks=4)
        return Sample(sample.seconds, sample.answer == "6\n")

    title = "One run of a four-process program with a select"
    compare(title, {"mpiexec": launched, f"check, {RUNS} runs": checked}, repeats=3)


def measure_a_thousand() -> None:
    readme = (Path(__file__).parent.parent / "README.md").read_text()
    [source] = re.findall(r"# file: total.py\n(.*?)```", readme, re.DOTALL)
    (FOLDER / "total.py").write_text(source)
    free_before = least_free = psutil.virtual_memory().available
    began = time.perf_counter()
    command = [BIN / "pypilot", "simulate", "-n", "1000", "total.py"]
    with subprocess.Popen(command, cwd=FOLDER, stdout=subprocess.PIPE, text=True) as job:
        while job.poll() is None:
            least_free = min(least_free, psutil.virtual_memory().available)
            time.sleep(0.05)
        printed = job.communicate()[0]
    if printed != f"{sum(n * n for n in range(1000))}\n":
        sys.exit(f"1,000 processes answered {printed!r}")
    print(
        f"\nThe README's example on 1,000 simulated processes: {time.perf_counter() - began:.1f} s,"
        f" and the machine's free memory fell by {(free_before - least_free) / 1e9:.1f} GB"
    )


def measure_recording() -> None:
    def contender(*words: object):
        def timed() -> Sample:
            command = [sys.executable, PEERS / "round_trips.py", *words]
            seconds, answer = str(run(command, ranks=2, cwd=FOLDER).answer).split()
            return Sample(float(seconds), answer)

        return timed

    for title, length, rounds in [
        ("one double", 1, 30_000),
        ("100 doubles", 100, 20_000),
        ("1 MiB", 2**17, 100),
    ]:
        options = {option: contender(length, rounds, option) for option in ("-pisvc=j", "-pisvc=r")}
        compare(f"A round trip of {title}", options, repeats=3)


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    measure_check()
    measure_a_thousand()
    measure_recording()
    shutil.rmtree(FOLDER)
