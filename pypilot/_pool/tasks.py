"""What a pool and its owner say to each other on MAIN."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

DONE, REUSED, STOPPED = "done", "reused", "stopped"


class Need(NamedTuple):
    """What a task holds while it runs. 0 reserves nothing."""

    cores: int = 0
    memory: int = 0
    gpus: int = 0
    assumed_cores: int = 0
    """These count in place of `cores`, but only while some task on the host states its cores."""


NO_NEED = Need()


@dataclass(frozen=True, slots=True)
class Kind:
    """What the tasks of one batch share."""

    name: str
    need: Need = NO_NEED
    retries: int = 0
    most_running: int = 0
    """How many tasks of this name may run at once. 0 sets no limit."""


class Task:
    """A piece of work. A subclass may add whatever its owner has to remember."""

    number: int | None = None
    """In a trace. The pool chooses one if there is none."""
    label = ""
    """For `pypilot stop`. By default it is the kind's name and the number."""
    failures = 0
    is_stopped = False
    calls = 1
    """More than one stands for a series of calls, which `Source.split` can take apart."""
    avoids: frozenset[int] = frozenset()
    """The workers on which it has failed."""
    retry_since = 0.0

    def __init__(self, kind: Kind, work: object) -> None:
        self.kind, self.work = kind, work

    def input(self) -> str:
        """Return what tells this task from others of its name, for people to read."""
        return ""


class Ending(NamedTuple):
    """What an attempt's outcome means."""

    outcome: str = DONE
    error: str = ""
    """Why it has failed, in one line. An attempt with no error has not failed."""
    details: str = ""
    started: float | None = None
    """Unix time on the worker's host."""
    seconds: float = 0.0
    again: bool | None = None
    """True if the source will offer the task again, and False to forbid a retry."""


class Report(NamedTuple):
    """Attempts that a worker has finished, in order."""

    worker: int
    tasks: list[Any]
    outcomes: list[Any]
    """One for each call. From a team, each is the list of its members' outcomes."""


class Source:
    """The tasks that could start, in the order that their owner prefers. Subclass it.

    The pool takes tasks only when a worker is free for them, so the order may change at any time.
    """

    def __len__(self) -> int:
        """Return how many calls could start."""
        raise NotImplementedError

    def peek(self) -> Kind | None:
        """Return the kind of the task that should start next."""
        raise NotImplementedError

    def pass_over(self) -> None:
        """Hide the kind that `peek` has just given, for which there is no room, until `recall`."""
        raise NotImplementedError

    def recall(self) -> None:
        """Show again all that was passed over."""
        raise NotImplementedError

    def take(self, most: int) -> list[Any]:
        """Take out up to `most` tasks of the kind that `peek` has given, or none for now."""
        raise NotImplementedError

    def give_back(self, tasks: list[Any]) -> None:
        """Take back tasks that a worker has not begun."""
        raise NotImplementedError

    def load(self, worker: int, tasks: list[Any]) -> tuple[list[Any], object]:
        """Return those of the tasks that shall start now, and the context for `Runner.prepare`.

        For a team, the context is a list with one for each member.
        """
        return tasks, None

    def works(self, tasks: list[Any]) -> Sequence[Any]:
        """Return what `Runner.run` gets for each call."""
        return [task.work for task in tasks]

    def split(self, series: Any) -> list[Any]:
        """Replace a series by a task for each call, since its outcomes do not come together."""
        raise NotImplementedError

    def setup_for(self, member: int, setup: Any) -> object:
        """Return what the runner of this rank or thread is made from."""
        return setup

    def hear(self, member: int, message: Any) -> None:
        """Take in what a runner has sent."""
