"""Runs a program in one order after another, until it fails."""

import contextlib
import os
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, NoReturn

from pypilot._base.words import counted
from pypilot._debug.advice import simulate_command
from pypilot._debug.order import FIRST_RACING_SEED
from pypilot._debug.preload import Preloader
from pypilot._debug.program import Program
from pypilot._debug.rank import Part, Simulated, become_rank
from pypilot._debug.scheduler import Outcome, Scheduler
from pypilot._debug.settings import Settings
from pypilot._runtime.failure import INTERRUPT_STATUS


def explore(
    settings: Settings, run_once: Callable[[Settings], Outcome], preloader: Preloader
) -> Iterator[tuple[Settings, Outcome]]:
    """Yield each run. Once a short timeout has been seen, every other run lets such ones race."""
    has_short_timeout = False
    for number in range(settings.runs):
        is_racing = has_short_timeout and number % 2
        run = settings._replace(seed=settings.seed + number + is_racing * FIRST_RACING_SEED)
        outcome = run_once(run)
        has_short_timeout |= outcome.has_short_timeout
        yield run, outcome
        if number + 1 < settings.runs:
            preloader.load(sorted(outcome.imported))


def check(
    settings: Settings, program: Program, run: Program | Callable[[], object], preloader: Preloader
) -> int:
    with tempfile.TemporaryFile() as printed, tempfile.TemporaryFile() as errors:
        warnings: set[bytes] = set()
        runs = explore(settings, lambda one: _run_unseen(one, run, printed, errors), preloader)
        for number, (one, outcome) in enumerate(runs, 1):
            if outcome.status:
                sys.stdout.buffer.write(_contents(printed))
                sys.stdout.flush()
                sys.stderr.buffer.write(_contents(errors))
                verb = "was interrupted" if outcome.status == INTERRUPT_STATUS else "failed"
                _say(
                    f"{outcome.report}\npypilot: run {number} of {settings.runs} {verb}. To repeat "
                    f"it:\n  {simulate_command(one, program, names_seed=True)}".lstrip()
                )
                return outcome.status
            for line in _contents(errors).splitlines():
                if line.startswith(b"pypilot: warning") and line not in warnings:
                    warnings.add(line)
                    _say(f"{line.decode(errors='replace')} (seed {one.seed})")
            if number == 1 and not outcome.depends_on_timing:
                print(
                    "pypilot: the run passed. No call's answer depended on timing, so this one "
                    "run stands for all orders."
                )
                return 0
    print(f"pypilot: {counted(settings.runs, 'run')} passed, each in an order of its own seed.")
    return 0


def _run_unseen(
    settings: Settings, run: Program | Callable[[], object], printed: IO[bytes], errors: IO[bytes]
) -> Outcome:
    for file in (printed, errors):
        os.ftruncate(file.fileno(), 0)
        os.lseek(file.fileno(), 0, os.SEEK_SET)

    def begin(rank: int, line: int) -> NoReturn:
        os.dup2(printed.fileno(), 1)
        os.dup2(errors.fileno(), 2)
        if rank == 0:
            _rewind_input()
        become_rank(Simulated(Part(settings, rank, line, None)), run)

    def note(text: str) -> None:
        _say(f"pypilot: with seed {settings.seed}, {text}")

    return Scheduler(settings, begin, note).run()


def _rewind_input() -> None:
    """Only a file can give every run the same input."""
    with contextlib.suppress(OSError):
        if stat.S_ISREG(os.fstat(0).st_mode):
            os.lseek(0, 0, os.SEEK_SET)
            return
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)


def _contents(file: IO[bytes]) -> bytes:
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0)


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
