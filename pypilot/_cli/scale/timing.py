"""Times a command at several sizes, for `pypilot scale` and `%%pilot`."""

import time
from collections.abc import Iterator, Sequence

import click

from pypilot._base.units import format_duration
from pypilot._cli.scale.phases import reported_seconds
from pypilot._cli.scale.study import WALL, Run
from pypilot._launch.attempt import Launch, capture
from pypilot._launch.launcher import choose_launcher
from pypilot._launch.output import Sink

REPEATS = 3
# bang's `$T` lines have one decimal, which is too coarse for a speedup, unless this asks for more.
_PRECISE = {"PYPILOT_TIME_DECIMALS": "6"}


class RunFailed(click.ClickException):
    def __init__(self, processes: int, status: int) -> None:
        super().__init__(f"the command failed at -n {processes}, with status {status}.")
        self.processes = processes
        self.exit_code = status  # type: ignore[misc]


def parse_counts(text: str) -> list[int]:
    """Return the sizes in "4,1,2" in rising order, or raise ValueError."""
    words = text.replace(",", " ").split()
    if not words or not all(word.isdecimal() and int(word) > 0 for word in words):
        raise ValueError(f"{text!r} is not a list of process counts, such as 1,2,4,8.")
    return sorted({int(word) for word in words})


def timed_runs(
    command: Sequence[str],
    counts: Sequence[int],
    repeat: int,
    stdout: Sink,
    stderr: Sink,
    *,
    shown_runs: int = 0,
    trust_phases: bool = False,
) -> Iterator[Run]:
    """Yield each run as it ends. `stdout` gets the first `shown_runs`, and one that fails."""
    launcher = choose_launcher(max(counts))

    def timed(processes: int, is_shown: bool) -> Run:
        printed: list[str] = []

        def keep(text: str) -> None:
            printed.append(text)
            if is_shown:
                stdout(text)

        began = time.perf_counter()
        status = capture(Launch(launcher, processes, command, _PRECISE), keep, stderr)
        seconds = time.perf_counter() - began
        if status:
            if not is_shown:
                stdout("".join(printed))
            raise RunFailed(processes, status)
        phases = reported_seconds("".join(printed), None if trust_phases else processes)
        return Run(processes, {WALL: seconds} | phases)

    # Taking turns spreads the machine's drift over all counts alike.
    schedule = list(counts) * repeat
    for number, processes in enumerate(schedule, 1):
        run = timed(processes, number <= shown_runs)
        took = format_duration(run.seconds[WALL])
        stderr(f"Run {number} of {len(schedule)}, -n {processes}: {took}\n")
        yield run
