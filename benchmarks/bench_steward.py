"""steward against GNU parallel on trivial commands, and the start of a million-task plan."""

import json
import shutil
import sys
import time
from pathlib import Path

from benchmarks import harness
from pypilot.measure import Limits, Supervisor

FOLDER = harness.SCRATCH / "steward"
STEWARD = harness.BIN / "steward"
COMMANDS = 2000
WORKERS = 2
SIDE = 1000

MILLION = """
[[task]]
name = "simulate"
sweep = {sweep}
command = ["touch", "started", "out/{{a}}/{{b}}.dat"]
outputs = ["out/{{a}}/{{b}}.dat"]

[[task]]
name = "merge"
sweep = {{ a = {values} }}
command = ["true"]
inputs = ["out/{{a}}/*.dat"]
"""


def fresh_folder() -> Path:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    return FOLDER


def with_steward(*options: str, ranks: int | None = None) -> harness.Sample:
    plan = fresh_folder() / "true.toml"
    sweep = f"{{ i = {list(range(COMMANDS))} }}"
    plan.write_text(f'[[task]]\nname = "true"\nsweep = {sweep}\ncommand = ["true", "{{i}}"]\n')
    seconds = harness.run([STEWARD, "run", plan, *options], ranks=ranks).seconds
    status = json.loads(harness.run([STEWARD, "status", plan, "--json"]).answer)
    return harness.Sample(seconds, status["done"])


def with_parallel() -> harness.Sample:
    # Its status is the number of failed jobs, so a run that returns has done them all.
    command = ["parallel", "--will-cite", f"-j{WORKERS}", "true", ":::", *range(COMMANDS)]
    return harness.Sample(harness.run(command).seconds, COMMANDS)


def start_a_million(label: str, sweep: str) -> None:
    plan = FOLDER / "million.toml"
    plan.write_text(MILLION.format(sweep=sweep, values=list(range(SIDE))))
    with Supervisor() as supervisor:
        began = time.perf_counter()
        supervisor.start([STEWARD, "run", plan], limits=Limits(time=120), keep_stderr=True)
        while not (FOLDER / "started").exists():
            if usage := supervisor.wait(0.02):
                sys.exit(f"steward {usage.ending} before any task started:\n{usage.stderr_tail}")
        seconds = time.perf_counter() - began
        peak = (supervisor.wait(3) or supervisor.kill()).peak_memory_bytes
    print(f"  {label:38}{seconds:8.1f} s{peak / 2**20:10,.0f} MiB", flush=True)


def main() -> None:
    contenders = {
        f"steward -j{WORKERS}": lambda: with_steward(f"-j{WORKERS}"),
        "steward under a launcher": lambda: with_steward(ranks=WORKERS + 1),
    }
    if shutil.which("parallel"):
        contenders = {f"GNU parallel -j{WORKERS}": with_parallel} | contenders
    else:
        print("\nGNU parallel is not installed, so steward runs without a peer.")
    title = f"{COMMANDS:,} runs of `true` on {WORKERS} workers, start-up included"
    for name, seconds in harness.compare(title, contenders, repeats=3).items():
        print(f"  {name:38}{COMMANDS / seconds:10,.0f} a second")

    print(f"\n{SIDE**2:,} tasks and {SIDE:,} merges (time to the first task, peak memory)")
    values = list(range(SIDE))
    fresh_folder()
    start_a_million("all combinations", f"{{ a = {values}, b = {values} }}")
    rows = "".join(f"{a},{b}\n" for a in values for b in values)
    (fresh_folder() / "sweep.csv").write_text("a,b\n" + rows)
    start_a_million("rows of a CSV file", '"sweep.csv"')
    shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main()
