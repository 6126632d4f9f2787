"""`configure`, and the `Pilot` through which a program declares and runs its processes."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, TypeVarTuple, overload

from pypilot._api import declarations
from pypilot._api.channel import Channel
from pypilot._api.context import Context
from pypilot._api.fan_in import Gatherer, Reducer
from pypilot._api.fan_out import Broadcaster, Scatterer
from pypilot._api.graph import Process
from pypilot._api.selector import Selector
from pypilot._api.task_log import TaskLog
from pypilot._api.typed import Queue, TypedChannel
from pypilot._base.errors import PilotError
from pypilot._base.place import user_place
from pypilot._base.quoting import shown
from pypilot._job import launch
from pypilot._runtime.job import Job

if TYPE_CHECKING:
    from pypilot._api.team import Team

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


def configure(
    argv: list[str] | None = None,
    *,
    comm: Any = None,
    check: int | None = None,
    services: str | None = None,
    log: str | os.PathLike[str] | None = None,
) -> "Pilot":
    """Begin the configuration phase. Every rank must call it, and it may wait for the others.

    The -pi options of the command line, and any that it removes from `argv`, override the keywords.
    `comm` is an mpi4py communicator to use in place of the whole job. Raises `PilotError` for a bad
    option, for a launcher that does not match the MPI library, and while another job is running.
    """
    return Pilot(launch.new_job(argv, comm, check, services, log))


class Pilot:
    """A program's processes, channels and bundles. `configure` makes it.

    Every rank must declare the same things in the same order. A declaration never waits. It raises
    `PilotError` if it cannot work, or if the job has started.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self._context = job.context

    def __repr__(self) -> str:
        return f"<Pilot of {self.size}, on {self._context.who}>"

    @property
    def size(self) -> int:
        """The number of processes that the job can hold, MAIN included."""
        return self._job.size

    @property
    def is_main(self) -> bool:
        """Whether this rank is the one that runs MAIN."""
        return self._context.rank == 0

    @property
    def allows_threads(self) -> bool:
        """Whether MPI lets a thread other than the one that started it use the channels."""
        return self._job.transport.allows_threads

    def elapsed(self) -> float:
        """Return the seconds since `configure`."""
        return self._job.transport.elapsed_since(self._job.began)

    def log(self, text: str) -> None:
        """Put a note in the trace and the call log, if there is one."""
        self._job.log(str(text))

    def task_log(self, workers: Sequence[str]) -> TaskLog | None:
        """Return a log that shows in the trace the tasks that this process gives to `workers`.

        A worker that is a process has that process's name. Returns None unless the job is running
        and is traced. It never waits. A `Farm` keeps such a log by itself.
        """
        return launch.task_log(self._job, workers)

    def abort(self, message: str, code: int = 1) -> NoReturn:
        """End every process at once. The status is `code`, or 1 if that would mean success."""
        launch.abort(self._job, message, code, user_place())

    def process(
        self, function: Callable[[*Ts], object], *args: *Ts, name: str | None = None
    ) -> Process:
        """Declare that the next rank will run `function(*args)`."""
        process = declarations.process(self._context, function, args, name)
        if process.rank == self._context.rank:
            self._job.show_name()
        return process

    @overload
    def channel(self, writer: Process, reader: Process, name: str | None = None) -> Channel: ...

    @overload
    def channel(
        self, writer: Process, reader: Process, name: str | None = None, *, carries: type[T]
    ) -> TypedChannel[T]: ...

    def channel(
        self, writer: Process, reader: Process, name: str | None = None, *, carries: Any = None
    ) -> Channel | TypedChannel[Any]:
        """Declare a channel on which `writer` sends messages to `reader`, in order.

        With `carries`, it takes values of that type, and no formats. Raises `FormatError` for a
        union, or for what is no type.
        """
        if carries is None:
            return declarations.channel(self._context, writer, reader, name)
        return declarations.typed_channel(self._context, writer, reader, name, carries)

    def queue(
        self,
        writer: Process,
        readers: Iterable[Process],
        carries: type[T],
        capacity: int | None = None,
        name: str | None = None,
    ) -> Queue[T]:
        """Declare a queue, which gives each item that `writer` sends to the next reader to ask.

        `carries` is as for `channel`. The writer holds at most `capacity` items, or any number.
        """
        return declarations.queue(self._context, writer, readers, carries, capacity, name)

    def broadcaster(
        self, hub: Process, rim: Iterable[Process], name: str | None = None
    ) -> Broadcaster:
        """Declare a bundle on which `hub` sends the same message to each process of `rim`."""
        return declarations.bundle_of_processes(self._context, Broadcaster, hub, rim, name)

    def scatterer(self, hub: Process, rim: Iterable[Process], name: str | None = None) -> Scatterer:
        """Declare a bundle on which `hub` sends each process of `rim` its own share."""
        return declarations.bundle_of_processes(self._context, Scatterer, hub, rim, name)

    def gatherer(self, rim: Iterable[Process], hub: Process, name: str | None = None) -> Gatherer:
        """Declare a bundle on which `hub` collects a message from each process of `rim`."""
        return declarations.bundle_of_processes(self._context, Gatherer, hub, rim, name)

    def reducer(self, rim: Iterable[Process], hub: Process, name: str | None = None) -> Reducer:
        """Declare a bundle on which `hub` combines a message from each process of `rim`."""
        return declarations.bundle_of_processes(self._context, Reducer, hub, rim, name)

    @overload
    def selector(self, channels: Iterable[Channel], name: str | None = None) -> Selector: ...

    @overload
    def selector(
        self, channels: Iterable[TypedChannel[T]], name: str | None = None
    ) -> Selector[TypedChannel[T]]: ...

    @overload
    def selector(
        self, channels: Iterable[Channel | TypedChannel[Any]], name: str | None = None
    ) -> Selector[Any]: ...

    def selector(self, channels: Iterable[Any], name: str | None = None) -> Selector[Any]:
        """Bundle existing channels that have one reader, who can then wait for any of them."""
        return declarations.bundle_of_channels(self._context, Selector, channels, name)

    def team(self, members: Iterable[Process], name: str | None = None) -> "Team":
        """Declare that these processes, in this order, make calls together as equals."""
        from pypilot._api.team import Team
        from pypilot._api.team_port import TeamPort

        return Team(TeamPort(self._context, declarations.team(self._context, members, name)))

    def start(self) -> AbstractContextManager[None, None]:
        """Start the processes. Use it as `with pilot.start():`, which only MAIN enters or passes.

        It waits for all ranks, and raises `PilotError` if their graphs differ. The workers run
        their functions and exit. Leaving the block waits for them.
        """
        launch.start(self._job, "pilot.start()")
        self._job.workers_exit = True
        if not self.is_main:
            launch.work(self._job)
            raise SystemExit(0)
        return launch.Running(self._job)

    def run(self, function: Callable[[*Ts], T], *args: *Ts) -> T | None:
        """Start the processes, with `function(*args)` as MAIN, and wait for all of them.

        Returns on every rank: the function's result on MAIN, and None elsewhere.
        """
        if not callable(function):
            raise PilotError(f"pilot.run() takes MAIN's function, not {shown(function)}.")
        launch.start(self._job, "pilot.run()")
        if not self.is_main:
            launch.work(self._job)
            return None
        with launch.Running(self._job):
            return function(*args)


def context_of(pilot: Pilot) -> Context:
    """Give the layers above what is no part of a pilot's public face."""
    return pilot._context
