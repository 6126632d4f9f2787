"""What a recorder is given, and what it is told.

When an option asks for a trace or a log, every rank makes one recorder as the job starts.
It wraps the public calls of the graph's channels and bundles, so they cost no more without it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from pypilot._core.graph import Graph
from pypilot._core.options import Options
from pypilot._deadlock.analysis import Snapshot


@dataclass(frozen=True)
class Session:
    graph: Graph
    rank: int
    size: int
    options: Options
    # These two are collective, and may be called only while the recorder is being made.
    allgather: Callable[[Any], list[Any]]
    # Given a clock, returns what to add to it here to get MAIN's.
    clock_offset: Callable[[Callable[[], int]], int]


class Observer(Protocol):
    def note(self, text: str) -> None:
        """The program called `pilot.log`."""

    def failed(self, report: str) -> None:
        """This process is ending the job. Any thread may say so."""

    def deadlocked(self, stuck: Mapping[int, Snapshot], report: str) -> None:
        """This process found a deadlock, and is the one that reports it."""

    def finished(self) -> None:
        """This process's function has returned, or MAIN has left its block."""

    def close(self) -> None:
        """All processes have finished."""
