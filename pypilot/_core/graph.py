"""The processes, channels and bundles that a program declares."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from pypilot._core.errors import PilotError

if TYPE_CHECKING:
    from pypilot._core.bundle import Bundle
    from pypilot._core.channel import Channel


class Process:
    """One rank's part in the program. `Pilot.process` makes it."""

    def __init__(
        self, rank: int, name: str, function: Callable[..., object] | None, args: tuple[Any, ...]
    ) -> None:
        self._rank = rank
        self._name = name
        self._function = function
        self._args = args

    @property
    def rank(self) -> int:
        return self._rank

    @property
    def name(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"<process {self._name!r}, rank {self._rank}>"


MAIN = Process(0, "MAIN", None, ())


class Graph:
    """Each object's number is its place in its list. A process's is also its rank."""

    def __init__(self) -> None:
        self.processes: list[Process] = [MAIN]
        self.channels: list[Channel] = []
        self.bundles: list[Bundle] = []

    def member(self, process: object, role: str) -> Process:
        if not isinstance(process, Process):
            raise PilotError(
                f"the {role} must be pi.MAIN or come from pilot.process(), but is {process!r}."
            )
        if self.processes[process.rank : process.rank + 1] != [process]:
            raise PilotError(f"the {role}, {process!r}, belongs to an earlier configure().")
        return process

    def name_of(self, rank: int) -> str:
        return self.processes[rank].name if rank < len(self.processes) else f"spare rank {rank}"

    def outline(self) -> list[str]:
        """Return lines that are equal on two ranks if they built the same graph."""
        return [
            *(f"{process!r} running {_function_name(process)}" for process in self.processes[1:]),
            *(
                f"{channel!r} from rank {channel.writer.rank} to rank {channel.reader.rank}"
                for channel in self.channels
            ),
            *(
                f"{bundle!r} over channels {[channel._number + 1 for channel in bundle]}"
                for bundle in self.bundles
            ),
        ]


def _function_name(process: Process) -> str:
    return getattr(process._function, "__qualname__", type(process._function).__qualname__)


def chosen_name(name: str | None, default: str) -> str:
    if name is not None and not isinstance(name, str):
        raise PilotError(f"a name must be a str, not {name!r}.")
    return name or default


def as_list(items: Iterable[Any], role: str) -> list[Any]:
    if not isinstance(items, Iterable):
        raise PilotError(
            f"the {role} must be a list, but is {items!r}. Check the order of the arguments: "
            "writers come first."
        )
    return list(items)
