"""Shows a rank's mpi4py calls to the observers that write a trace or a call log.

In a pypilot program they are those of the running job. Otherwise the watch starts its own.
"""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from mpi4py import MPI

from pypilot._api.context import Context
from pypilot._api.graph import Process, SubteamSpec
from pypilot._api.observer import Call, Observer
from pypilot._base.failure import MISMATCH_STATUS, Failure
from pypilot._base.options import Options
from pypilot._base.subject import COMMUNICATOR
from pypilot._deadlock.analysis import Snapshot
from pypilot._runtime.marks import marks
from pypilot._trace.record.recorder import start_recording
from pypilot._transport.mpi import MpiTransport, duplicate
from pypilot._watch import entries
from pypilot._watch.rank.records import Communicator, Method, Operation


class Tracer:
    """All ranks must make one, as MPI starts."""

    def __init__(self, options: Options) -> None:
        self._own = [] if _is_a_pypilot_program() else _start_observers(options)
        self._specs: dict[Communicator, SubteamSpec] = {}
        self._call: Call | None = None
        self._completed: list[Call] = []
        self._is_wait = False

    @property
    def _observers(self) -> list[Observer]:
        job = marks.job
        if job and job.transport.is_lasting and job.context.is_running and not self._own:
            return list(job.context.observers)
        return self._own

    def begin(self, method: Method, operations: Sequence[Operation | None]) -> None:
        self._call, self._completed = None, []
        self._is_wait = method.name.lower().startswith(("wait", "test"))
        parts = [part for part in operations if part and (part.call or not self._is_wait)]
        if not (parts and (observers := self._observers)):
            return
        self._note_doubts()
        known = parts[0].communicator
        if known not in self._specs:
            self._specs[known] = SubteamSpec(known.number, known.name, known.ranks, COMMUNICATOR)
        call = self._call = Call(observers, method.name, self._specs[known], "", ())
        call.is_collective, call.is_poll = False, method.is_poll
        call.is_early = method.returns_request
        if not self._is_wait:
            for part in parts:
                _describe(call, part)
        elif not method.is_poll and not method.any_suffices:
            call.completes = [part.call for part in parts]
        call.begin()

    def complete(self, part: Operation, status: Any) -> None:
        if self._call is None or part.call is None:
            return
        self._completed.append(part.call)
        if part.role == entries.RECEIVE and 0 <= status.Get_source() < part.communicator.size:
            source, size = part.communicator.ranks[status.Get_source()], status.Get_count()
            part.call.received = [(source, status.Get_tag(), size)]
            self._call.size = max(self._call.size, 0) + size

    def end(self, has_found: bool, error: BaseException | None) -> None:
        if call := self._call:
            if self._is_wait:
                call.completes = self._completed
            if call.is_poll:
                call.result = has_found
            call.end(error)

    def failed(self, failure: Failure) -> None:
        for observer in self._observers:
            observer.failed(failure)

    def ended(self, failure: Failure, stuck: Mapping[int, Snapshot]) -> None:
        """The hub has chosen this rank to end the job."""
        self._note_doubts()
        for observer in self._observers if stuck else ():
            observer.deadlocked(stuck, failure)
        if failure.status == MISMATCH_STATUS:
            self.failed(failure)

    def finish(self, exit_failure: Failure | None) -> None:
        self._note_doubts()
        for observer in self._own:
            observer.finished()
            observer.close()
            if exit_failure:
                observer.failed(exit_failure)

    def _note_doubts(self) -> None:
        for known in [known for known in list(self._specs) if known.doubt or known.is_freed]:
            spec = self._specs.pop(known)
            for observer in self._observers if known.doubt else ():
                observer.lost_track(spec)


def _describe(call: Call, part: Operation) -> None:
    part.call, ranks = call, part.communicator.ranks
    if part.role == entries.COLLECTIVE:
        call.is_collective, call.size = True, part.size
    elif part.role in (entries.SEND, entries.SYNCHRONOUS_SEND):
        call.sends, call.size = [(ranks[part.peer], part.tag, part.size)], part.size
    elif part.role:
        source = None if part.peer == entries.ANY else ranks[part.peer]
        call.expects = source, None if part.tag == entries.ANY else part.tag


def _is_a_pypilot_program() -> bool:
    """Its job will begin the trace, and two cannot share one."""
    frame, names = sys._getframe(), set[str]()
    while frame := frame.f_back:  # type: ignore[assignment]
        if frame.f_globals.get("__name__") == "__main__":
            names.update(name.partition(".")[0] for name in frame.f_code.co_names)
    # The package loads each public name at its first use.
    package = vars(sys.modules["pypilot"])
    has_used = not package.keys().isdisjoint(package["__all__"])
    return marks.job is not None or has_used or "pypilot" in names


def _start_observers(options: Options) -> list[Observer]:
    def break_off(error: BaseException) -> NoReturn:
        raise error

    transport = MpiTransport(duplicate(MPI.COMM_WORLD), is_lasting=False)
    context = Context(transport, break_off)
    context.set_options(options)
    context.graph.processes[:] = [Process(rank, f"rank {rank}") for rank in range(transport.size)]
    start_recording(context)
    transport.close()
    return context.observers
