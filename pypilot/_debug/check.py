"""Runs a program in one order after another, until it fails."""

import contextlib
import os
import stat
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import IO, NoReturn

from pypilot._base import stderr
from pypilot._base.failure import INTERRUPT_STATUS
from pypilot._base.place import shortened
from pypilot._base.words import counted, listed, printable
from pypilot._debug.leftovers import clear_away
from pypilot._debug.order import FIRST_RACING_SEED
from pypilot._debug.preload import Preloader
from pypilot._debug.rank import Part, Simulated, become_rank
from pypilot._debug.scheduler import Outcome, Scheduler
from pypilot._job.advice import simulate_command
from pypilot._job.program import Program
from pypilot._job.settings import Settings

# If no call's answer depends on timing, a check may end after this many runs and seconds.
_FEWEST_RUNS = 5
_ENOUGH_SECONDS = 10.0
_LONGEST_LINE = 200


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
    passed = _Passed(program)
    enough_at = time.monotonic() + _ENOUGH_SECONDS
    with tempfile.TemporaryFile() as printed, tempfile.TemporaryFile() as errors:
        runs = explore(settings, lambda one: _run_unseen(one, run, printed, errors), preloader)
        for number, (one, outcome) in enumerate(runs, 1):
            if outcome.status:
                sys.stdout.buffer.write(_contents(printed))
                sys.stdout.flush()
                sys.stderr.buffer.write(_contents(errors))
                verb = "was interrupted" if outcome.status == INTERRUPT_STATUS else "failed"
                if passed.left:
                    stderr.say(f"this run found what an earlier one left: {passed.left}.")
                if outcome.cause:
                    stderr.say(outcome.cause)
                command = simulate_command(one, program, names_seed=True)
                stderr.say(f"run {number} of {settings.runs} {verb}. To repeat it:\n  {command}")
                return outcome.status
            if not outcome.has_job:
                stderr.say(
                    "the program ended without a job, so there is nothing to check. "
                    "Only one that calls pi.configure() or pi.spmd() can be checked."
                )
                return 1
            passed.add(one, outcome, _contents(printed), _contents(errors))
            is_enough = number >= _FEWEST_RUNS and time.monotonic() > enough_at
            if is_enough and settings.may_stop_early and not passed.depends_on_timing:
                break
            if number < settings.runs:
                left = [shortened(path) for path in clear_away(outcome.files)]
                passed.left = passed.left or printable(listed(left))
    print("\n".join(passed.summary(settings)))
    return 0


class _Passed:
    """What the runs that have passed show, and what they do not."""

    def __init__(self, program: Program) -> None:
        self.depends_on_timing = self._has_long_timeout = False
        # The files that a run has made and the next has found, in words.
        self.left = ""
        self._program = program
        self._runs = 0
        self._warnings: set[bytes] = set()
        self._first: tuple[Settings, list[bytes]]
        self._reordered = self._different = 0
        self._example: list[str] = []

    def add(self, run: Settings, outcome: Outcome, printed: bytes, errors: bytes) -> None:
        self._runs += 1
        self.depends_on_timing |= outcome.depends_on_timing
        self._has_long_timeout |= outcome.has_long_timeout
        for line in errors.splitlines():
            if line.startswith(stderr.WARNING.encode()) and line not in self._warnings:
                self._warnings.add(line)
                stderr.write(f"{line.decode(errors='replace')} (seed {run.seed})\n")
        lines = printed.splitlines()
        if self._runs == 1:
            self._first = run, lines
        elif lines != self._first[1]:
            self._compare(run, lines)

    def _compare(self, run: Settings, lines: list[bytes]) -> None:
        first, ours, theirs = self._first[0], Counter(self._first[1]), Counter(lines)
        if ours == theirs:
            self._reordered += 1
            return
        self._different += 1
        for one, only in ((first, ours - theirs), (run, theirs - ours)) * (self._different == 1):
            line = next(iter(only), None)
            text = "(no such line)" if line is None else line.decode(errors="replace")
            command = simulate_command(one, self._program, names_seed=True)
            self._example += [f"  {command}", f"    {printable(text[:_LONGEST_LINE])}"]

    def summary(self, settings: Settings) -> Iterator[str]:
        yield (
            f"pypilot: {counted(self._runs, 'run')} passed, each in an order of its own seed. "
            "Other orders, and a real run's speeds, were not tried."
        )
        if self._runs < settings.runs:
            yield "It stopped early, since the runs are slow. For more, use --runs."
        if self._has_long_timeout:
            yield (
                f"A timeout of {settings.race_timeouts:g} s or more never came before its message, "
                "however long the writer computed. To try that, raise --race-timeouts."
            )
        if self._different:
            yield (
                f"{counted(self._different, 'run')} printed different output from the first. "
                "If it should be the same, there is a race. For example:"
            )
            yield from self._example
        elif self._reordered:
            yield (
                f"{counted(self._reordered, 'run')} printed the same lines as the first, but the "
                "output was in a different order."
            )
        if self.left:
            yield f"Runs found what an earlier one left, which can hide a race: {self.left}."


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
        stderr.say(f"with seed {settings.seed}, {text}")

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
