"""What a program has declared, as plain data that the layers below may read."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pypilot._base.errors import PilotError
from pypilot._base.quoting import shown
from pypilot._base.subject import CHANNEL, COMMUNICATOR, QUEUE, TEAM, Subject


class Process:
    """One rank's part in the program. `Pilot.process` makes it."""

    def __init__(self, rank: int, name: str) -> None:
        self._rank = rank
        self._name = name

    @property
    def rank(self) -> int:
        """The rank that runs it: 0 for MAIN, and then in the order of declaration."""
        return self._rank

    @property
    def name(self) -> str:
        """Its name in errors, reports and traces."""
        return self._name

    def __repr__(self) -> str:
        return f"<process {self._name!r}, rank {self._rank}>"


MAIN = Process(0, "MAIN")


class _Spec:
    def as_subject(self) -> Subject:
        raise NotImplementedError

    def __str__(self) -> str:
        return str(self.as_subject())

    @functools.cached_property
    def site_key(self) -> object:
        """A recorder keeps one site for all the calls of one line that agree in this."""
        return self


class ChannelSpec(_Spec):
    kind = CHANNEL

    def __init__(self, number: int, name: str, writer: Process, reader: Process) -> None:
        self.number = number
        self.name = name
        self.writer = writer
        self.reader = reader
        self.bundle: BundleSpec | None = None
        # The name of its type, if it has one.
        self.carries = ""

    def as_subject(self) -> Subject:
        return Subject(CHANNEL, self.name, (self.writer._name, self.reader._name))


class BundleSpec(_Spec):
    def __init__(
        self, number: int, name: str, kind: str, hub: Process | None, channels: list[ChannelSpec]
    ) -> None:
        self.number = number
        self.name = name
        self.kind = kind
        # Only a selector of no channels has no hub.
        self.hub = hub
        self.channels = channels
        self.hub_writes, self.hub_call = BUNDLE_KINDS[kind]
        self.rim = [channel.reader if self.hub_writes else channel.writer for channel in channels]
        # Of a team, which has these in place of channels.
        self.members: list[Process] = []

    def as_subject(self) -> Subject:
        return Subject(self.kind, self.name)


class QueueSpec(BundleSpec):
    """Its hub is the writer. Its own channels are hidden, so it has readers in their place."""

    def __init__(
        self,
        number: int,
        name: str,
        writer: Process,
        readers: list[Process],
        carries: str,
        capacity: int | None,
        first_channel: int,
    ) -> None:
        super().__init__(number, name, QUEUE, writer, [])
        self.writer = writer
        self.readers = readers
        self.carries = carries
        self.capacity = capacity
        # The first of the two channels that lead to each reader.
        self.links = range(first_channel, first_channel + 2 * len(readers), 2)


class SubteamSpec(BundleSpec):
    """A team that is made while the job runs, and so is in no graph.

    All its members give it one `number`, which tells it from others of the same name and ranks.
    """

    def __init__(self, number: int, name: str, ranks: Sequence[int], kind: str = TEAM) -> None:
        super().__init__(number, name, kind, None, [])
        self.ranks = ranks

    @functools.cached_property
    def site_key(self) -> object:
        # The teams that a loop makes share their sites, and no recorder keeps one of them alive.
        return f"{self} of {self.ranks}"


# Whether the hub writes, and its call.
BUNDLE_KINDS = {
    "broadcaster": (True, "broadcast"),
    "scatterer": (True, "scatter"),
    "gatherer": (False, "gather"),
    "reducer": (False, "reduce"),
    "selector": (False, "select"),
    QUEUE: (True, "send"),
    TEAM: (False, ""),
    COMMUNICATOR: (False, ""),
}


class Graph:
    """Each object's number is its place in its list. A process's is also its rank."""

    def __init__(self) -> None:
        self.processes: list[Process] = [MAIN]
        # Each worker's function and arguments, by rank.
        self.work: dict[int, tuple[Callable[..., object], tuple[Any, ...]]] = {}
        self.channels: list[ChannelSpec] = []
        self.bundles: list[BundleSpec] = []
        # These are among the bundles too.
        self.queues: list[QueueSpec] = []
        # In a farm's task, what tells it from other tasks, and the ranks of its team.
        self.task: tuple[str, Sequence[int]] | None = None

    def member(self, process: object, role: str) -> Process:
        if not isinstance(process, Process):
            raise PilotError(
                f"the {role} must be pi.MAIN or come from pilot.process(), but is {shown(process)}."
            )
        rank = process._rank
        if rank >= len(self.processes) or self.processes[rank] is not process:
            raise PilotError(f"the {role}, {process!r}, belongs to an earlier configure().")
        return process

    def name_of(self, rank: int) -> str:
        return self.processes[rank].name if rank < len(self.processes) else f"spare rank {rank}"

    def outline(self) -> list[str]:
        """Return lines that are equal on two ranks if they built the same graph."""
        return [
            *(
                f"{self.processes[rank]!r} running {_function_name(function)}"
                for rank, (function, _) in self.work.items()
            ),
            *(
                f"<{channel}> from rank {channel.writer._rank} to rank {channel.reader._rank}"
                + (channel.carries and f", carrying {channel.carries}")
                for channel in self.channels
            ),
            *(
                f"<{bundle}> over channels {[channel.number + 1 for channel in bundle.channels]}"
                for bundle in self.bundles
            ),
            *(
                f"<{queue}> of {queue.carries}, with capacity {queue.capacity}, from rank "
                f"{queue.writer.rank} to ranks {[reader.rank for reader in queue.readers]}"
                for queue in self.queues
            ),
            *(
                f"<{bundle}> of ranks {[member.rank for member in bundle.members]}"
                for bundle in self.bundles
                if bundle.members
            ),
        ]


def _function_name(function: object) -> str:
    return getattr(function, "__qualname__", type(function).__qualname__)


def chosen_name(name: str | None, default: str) -> str:
    if name is not None and not isinstance(name, str):
        raise PilotError(f"a name must be a str, not {shown(name)}.")
    return name or default


def as_list(items: Iterable[Any], role: str) -> list[Any]:
    if not isinstance(items, Iterable):
        raise PilotError(
            f"the {role} must be a list, but is {shown(items)}. Check the order of the arguments: "
            "writers come first."
        )
    return list(items)
