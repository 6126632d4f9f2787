"""`configure`, and the `Pilot` through which a program declares and runs its processes."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from types import TracebackType
from typing import Any, NoReturn, TypeVar

from pypilot._core import wire
from pypilot._core.bundle import Bundle
from pypilot._core.channel import Channel
from pypilot._core.errors import PilotError
from pypilot._core.failure import (
    Failure,
    failing_status,
    failure_of,
    is_success,
    leave_forked_child,
)
from pypilot._core.fan_in import Gatherer, Reducer
from pypilot._core.fan_out import Broadcaster, Scatterer
from pypilot._core.graph import Process, as_list, chosen_name
from pypilot._core.hooks import hooks
from pypilot._core.job import Job, Phase
from pypilot._core.options import take_options
from pypilot._core.place import user_place
from pypilot._core.selector import Selector
from pypilot._transport.library import connect

T = TypeVar("T")
B = TypeVar("B", bound=Bundle)


def configure(
    argv: list[str] | None = None,
    *,
    comm: Any = None,
    check: int | None = None,
    services: str | None = None,
    log: str | os.PathLike[str] | None = None,
) -> Pilot:
    """Begin the configuration phase, on every rank.

    The -pi options are removed from `argv` (by default `sys.argv`), and override the keywords.
    `comm` is an mpi4py communicator to use in place of the whole job.
    """
    if previous := hooks.job:
        if previous.phase in (Phase.RUNNING, Phase.FINISHING):
            raise PilotError("configure() was called while a job is running. Call it once, first.")
        if previous.workers_exit and previous.size > 1:
            raise PilotError(
                "configure() was called after a `with` block that ended the workers. To run one "
                "job after another, use run() in place of the block: it returns on every rank."
            )
        if previous.is_active:
            previous.close()
        previous.release()
    hooks.install()
    hooks.job = None
    job = hooks.job = Job(connect(comm, wire.ENVELOPE_LIMIT))
    job.options = take_options(argv, check, services, log)
    if job.options.ignored and job.rank == 0:
        sys.stderr.write(
            f"pypilot: warning: ignoring {' '.join(job.options.ignored)}; the options are "
            "-picheck=, -pisvc= and -pilog=.\n"
        )
    return Pilot(job)


class Pilot:
    """A program's processes, channels and bundles. `configure` makes it."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._graph = job.graph

    def __repr__(self) -> str:
        return f"<Pilot of {self.size}, on {self._job.who}>"

    @property
    def size(self) -> int:
        """The number of processes that the job can hold, MAIN included."""
        return self._job.size

    @property
    def is_main(self) -> bool:
        return self._job.rank == 0

    def elapsed(self) -> float:
        """Return the seconds since `configure`."""
        return time.perf_counter() - self._job.began

    def log(self, text: str) -> None:
        """Put a note in the trace and the call log, if there is one."""
        self._job.log(str(text))

    def abort(self, message: str, code: int = 1) -> NoReturn:
        """End every process at once. The status is `code`, or 1 if that would mean success."""
        self._abort(message, code, user_place())

    def process(
        self, function: Callable[..., object], *args: Any, name: str | None = None
    ) -> Process:
        """Declare that the next rank will run `function(*args)`."""
        self._job.require_configuring("pilot.process()")
        if not callable(function):
            raise PilotError(
                f"pilot.process() takes a function, not {function!r}. Pass the function and its "
                "arguments apart: pilot.process(work, 1)."
            )
        if _is_lazy(function):
            raise PilotError(
                f"{function!r} is a generator or async function, so calling it would run none of "
                "its body. Give pilot.process() an ordinary function."
            )
        rank = len(self._graph.processes)
        if rank >= self.size:
            raise PilotError(
                f"too few ranks: the job has {self.size}, and with MAIN this is process number "
                f"{rank + 1}. Start it with `mpiexec -n N`, where N counts MAIN and every other "
                "process, or make only pilot.size - 1 processes."
            )
        self._graph.processes.append(Process(rank, chosen_name(name, f"P{rank}"), function, args))
        self._job.show_name()
        return self._graph.processes[-1]

    def channel(self, writer: Process, reader: Process, name: str | None = None) -> Channel:
        self._job.require_configuring("pilot.channel()")
        self._check_ends(writer, reader)
        number = len(self._graph.channels)
        channel = Channel(self._job, number, writer, reader, chosen_name(name, f"C{number + 1}"))
        self._graph.channels.append(channel)
        return channel

    def broadcaster(
        self, hub: Process, rim: Iterable[Process], name: str | None = None
    ) -> Broadcaster:
        return self._collective(Broadcaster, hub, rim, name)

    def scatterer(self, hub: Process, rim: Iterable[Process], name: str | None = None) -> Scatterer:
        return self._collective(Scatterer, hub, rim, name)

    def gatherer(self, rim: Iterable[Process], hub: Process, name: str | None = None) -> Gatherer:
        return self._collective(Gatherer, hub, rim, name)

    def reducer(self, rim: Iterable[Process], hub: Process, name: str | None = None) -> Reducer:
        return self._collective(Reducer, hub, rim, name)

    def selector(self, channels: Iterable[Channel], name: str | None = None) -> Selector:
        """Bundle existing channels that have one reader."""
        return self._bundle(Selector, as_list(channels, "channels"), name)

    def start(self) -> AbstractContextManager[None, None]:
        """Start the processes. Use it as `with pilot.start():`, which only MAIN enters or passes.

        The workers run their functions and exit. Leaving the block waits for them.
        """
        self._begin("pilot.start()")
        self._job.workers_exit = True
        if not self.is_main:
            self._work()
            raise SystemExit(0)
        return _Running(self._job)

    def run(self, function: Callable[..., T], *args: Any) -> T | None:
        """Start the processes, with `function(*args)` as MAIN, and wait for all of them.

        Returns on every rank: the function's result on MAIN, and None elsewhere.
        """
        if not callable(function):
            raise PilotError(f"pilot.run() takes MAIN's function, not {function!r}.")
        self._begin("pilot.run()")
        if not self.is_main:
            self._work()
            return None
        with _Running(self._job):
            return function(*args)

    def _abort(self, message: str, code: int, place: str) -> NoReturn:
        event = f"aborted the job at {place}: {message}"
        report = f"pypilot: {self._job.who} {event}"
        self._job.ending.fail(Failure(report, failing_status(code), event))

    def _begin(self, call: str) -> None:
        self._job.require_configuring(call)
        hooks.forget_exit()
        self._job.start()

    def _work(self) -> None:
        with _Running(self._job):
            for process in self._graph.processes[self._job.rank : self._job.rank + 1]:
                assert process._function
                try:
                    process._function(*process._args)
                except SystemExit as request:
                    if not is_success(request.code) or os.getpid() != self._job.pid:
                        raise

    def _check_ends(self, writer: Process, reader: Process) -> None:
        if self._graph.member(writer, "writer") is self._graph.member(reader, "reader"):
            raise PilotError(
                f"a channel cannot lead from {writer.name} to itself, and so a hub cannot be on "
                "its own rim. Name two different processes."
            )

    def _collective(
        self, kind: type[B], hub: Process, rim: Iterable[Process], name: str | None
    ) -> B:
        self._job.require_configuring(f"pilot.{kind._kind}()")
        ends = [(hub, other) if kind._hub_writes else (other, hub) for other in as_list(rim, "rim")]
        self._graph.member(hub, "hub")
        name = self._bundle_name(name)
        made = len(self._graph.channels)
        try:
            channels = [self.channel(a, b, f"{name}[{i}]") for i, (a, b) in enumerate(ends)]
            return kind(self._job, hub, channels, name)
        except PilotError:
            del self._graph.channels[made:]
            raise

    def _bundle(self, kind: type[B], channels: Sequence[Channel], name: str | None) -> B:
        self._job.require_configuring(f"pilot.{kind._kind}()")
        for channel in channels:
            if not isinstance(channel, Channel) or channel._job is not self._job:
                raise PilotError(f"a {kind._kind} takes this job's channels, not {channel!r}.")
        hubs = list(dict.fromkeys(c.writer if kind._hub_writes else c.reader for c in channels))
        if len(hubs) > 1:
            raise PilotError(
                f"the channels of a {kind._kind} need one "
                f"{'writer' if kind._hub_writes else 'reader'}, but these have {hubs[0].name} "
                f"and {hubs[1].name}. Make one {kind._kind} for each."
            )
        return kind(self._job, hubs[0] if hubs else None, channels, self._bundle_name(name))

    def _bundle_name(self, name: str | None) -> str:
        return chosen_name(name, f"B{len(self._graph.bundles) + 1}")


def _is_lazy(function: Callable[..., object]) -> bool:
    # The flags of generators, coroutines and async generators. `inspect` is slow to import.
    return bool(getattr(getattr(function, "__code__", None), "co_flags", 0) & 0x2A0)


class _Running:
    """Ends a process's part in the job, cleanly or by ending the whole job."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def __enter__(self) -> None:
        self._job.require_running("the `with` block")

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        job = self._job
        if os.getpid() != job.pid:
            leave_forked_child(error)
        if error is not None and not (isinstance(error, SystemExit) and is_success(error.code)):
            if job.node:
                job.ending.on_exception(error)
            # Alone, the program can still catch its error.
            if job.observer:
                job.observer.failed(failure_of(error, job.who).report)
                job.observer.close()
            job.close()
            return
        try:
            if error is None:
                hooks.forget_exit()
            job.finish()
        except BaseException as interruption:
            job.ending.on_exception(interruption)
