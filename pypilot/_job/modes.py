"""The ways in which a process can take part in its jobs: launched, simulated or replayed.

A process has one mode. It gives each job's transport, and is told of the job's start.
"""

from collections.abc import Callable
from typing import Any

from pypilot._base.errors import PilotError
from pypilot._base.failure import Failure
from pypilot._job.program import starting_folder
from pypilot._runtime.job import Job
from pypilot._runtime.output import print_last_words
from pypilot._transport.interface import Transport

# Through this a rank of a simulation learns its part, if it is a command that was started afresh.
PART_VARIABLE = "_PYPILOT_SIMULATED"


class Mode:
    # Whether the options may write a trace or a log.
    may_record = True
    # What it says of a thing that needs real ranks, or "" if it has them.
    refusal = ""

    def __init__(self) -> None:
        self.jobs_started = 0
        self.folder = starting_folder()

    def connect(self, comm: Any) -> Transport:
        raise NotImplementedError

    def before_start(self, job: Job) -> None:
        """The graph is complete, and the ranks are about to meet."""

    def after_start(self, job: Job) -> None:
        """The ranks have met, and their processes are about to run."""

    def report(self, job: Job | None, failure: Failure) -> None:
        """Tell the user of the failure that is ending the job."""
        print_last_words(failure.report)

    def on_uncaught(self, error: BaseException) -> None:
        """An exception has left a program that pypilot started, and no job has ended for it."""


class _Chosen:
    mode: Mode | None = None
    make: Callable[[], Mode | None] | None = None


def choose(mode: Mode) -> None:
    _Chosen.mode = mode


def choose_later(make: Callable[[], Mode | None]) -> None:
    """Leave the choice to a function, which is called if the program begins a job."""
    _Chosen.make = make


def chosen() -> Mode | None:
    if _Chosen.mode is None and (make := _Chosen.make):
        _Chosen.mode = make()
    return _Chosen.mode


def refuse_simulation(what: str, advice: str) -> None:
    """Raise `PilotError` in a rank that is simulated or replayed, once it is configured."""
    if _Chosen.mode and _Chosen.mode.refusal:
        raise PilotError(f"{what} {_Chosen.mode.refusal}. {advice}")
