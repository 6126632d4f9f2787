"""Joins a job to its trace and its call log. Whatever goes wrong with them, the job carries on."""

import os
import re
import secrets
import shlex
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from time import perf_counter_ns as clock
from typing import Any, NamedTuple

from pypilot._core.observer import Session
from pypilot._deadlock.analysis import Snapshot, is_unmet
from pypilot._trace import wrappers
from pypilot._trace.call_log import CallLog, begin_log, here
from pypilot._trace.folder import begin_trace
from pypilot._trace.format import POLLS, READS, WRITES, Bundle, Channel, Graph, Manifest, TraceError
from pypilot._trace.forwarding import stop_forwarding
from pypilot._trace.places import place_of, place_of_error, users_frame
from pypilot._trace.sites import Sites
from pypilot._trace.writer import Writer, warn


class _Plan(NamedTuple):
    """What MAIN decides for all. A path is None if it is not wanted or cannot be written."""

    run: str
    folder: Path | None
    log: Path | None


class Recorder:
    """The core's `Observer`."""

    def __init__(self, session: Session) -> None:
        rank, processes = session.rank, session.graph.processes
        offset = session.clock_offset(clock)
        mine = _prepare(session) if rank == 0 else None
        everyone = session.allgather((mine, clock(), os.uname().nodename))
        plan, began, _ = everyone[0]
        zero = began - offset

        self._writer: Writer | None = None
        self._log: CallLog | None = None
        if rank >= len(processes):
            return
        for part in [*session.graph.channels, *session.graph.bundles]:
            stop_forwarding(part)
        if plan.folder:
            self._writer = Writer(plan.folder, plan.run, rank, zero)
            self._trace_calls(session, self._writer)
            # A serial program has nobody to wait for, and may rely on having only one thread.
            if len(processes) > 1:
                self._writer.start_pulse(clock)
            self._writer.enter("started", clock())
        if plan.log:
            across_hosts = len({host for _, _, host in everyone}) > 1
            self._log = CallLog(plan.log, processes[rank].name, zero, across_hosts)
            for target, call, _ in _own_calls(session) if session.options.call_log else ():
                setattr(target, call, self._log.wrap(getattr(target, call), call, target.name))

    def note(self, text: str) -> None:
        if self._writer:
            place = place_of(users_frame(sys._getframe()))
            self._writer.enter("note", clock(), text=text, place=vars(place))
        if self._log:
            self._log.write("note", at=here(), text=text)

    def failed(self, report: str) -> None:
        if self._writer:
            self._writer.enter("failed", clock(), text=report, **_explain(report))
        if self._log:
            self._log.write("failed", text=report)

    def deadlocked(self, stuck: Mapping[int, Snapshot], report: str) -> None:
        waits = [
            {"process": rank, "peers": sorted({n.peer for n in one.needs if is_unmet(n, stuck)})}
            for rank, one in stuck.items()
        ]
        if self._writer:
            self._writer.enter("deadlock", clock(), text=report, waits=waits)
        if self._log:
            self._log.write("deadlock", text=report)

    def finished(self) -> None:
        if self._writer:
            self._writer.finish(clock())
        if self._log:
            self._log.write("finished")

    def close(self) -> None:
        for output in (self._writer, self._log):
            if output:
                output.close()

    def _trace_calls(self, session: Session, writer: Writer) -> None:
        polls = wrappers.Polls(writer)
        for target, call, numbers in _own_calls(session):
            inner, sites = getattr(target, call), Sites(writer, call, *numbers)
            if call in WRITES:
                copies = len(target) if call == "broadcast" else 1
                wrapper = wrappers.sending(inner, target, writer, sites, copies)
            elif call in READS:
                wrapper = wrappers.receiving(inner, target, writer, sites, shows=call == "reduce")
            elif call in POLLS:
                wrapper = polls.wrap(inner, sites)
            else:
                wrapper = wrappers.plain(inner, writer, sites)
            setattr(target, call, wrapper)


def _own_calls(session: Session) -> Iterator[tuple[Any, str, tuple[int | None, int | None]]]:
    """Yield each call that this process may make: on what, its name, and channel or bundle number.

    A bundle passes its rim's calls, and the closing of what it writes, on to its channels.
    """
    for number, channel in enumerate(session.graph.channels):
        for end, calls in [
            (channel.writer, ["write", "close"]),
            (channel.reader, ["read", "has_data"]),
        ]:
            if end.rank == session.rank:
                yield from ((channel, call, (number, None)) for call in calls)
    for number, bundle in enumerate(session.graph.bundles):
        if bundle._is_hub:
            calls = [bundle._hub_call]
            calls += [] if bundle._hub_writes else ["close"]
            calls += ["try_select"] if bundle._kind == "selector" else []
            yield from ((bundle, call, (None, number)) for call in calls)


def _prepare(session: Session) -> _Plan:
    options, run = session.options, secrets.token_hex(16)
    name = re.sub(r"\.(log|trace|clog2)/?$", "", options.log_name or "pilot")
    command = shlex.join([os.path.basename(word) for word in sys.argv[:1]] + sys.argv[1:])
    manifest = Manifest(run, command, time.time(), options.unbuffered, _graph_of(session))
    # As in C Pilot, -pilog= alone gives a log of the notes.
    wants_log = options.call_log or not options.trace
    return _Plan(
        run,
        _begun(f"{name}.trace", lambda path: begin_trace(path, manifest))
        if options.trace
        else None,
        _begun(f"{name}.log", begin_log) if wants_log else None,
    )


def _begun(name: str, begin: Callable[[Path], None]) -> Path | None:
    try:
        # A shell leaves the ~ in -pilog=~/run alone.
        path = Path(os.path.expanduser(name)).absolute()
        begin(path)
    except (OSError, TraceError) as error:
        warn(f"nothing is recorded in {name}: {error}. The program carries on.")
        return None
    return path


def _graph_of(session: Session) -> Graph:
    graph = session.graph
    return Graph(
        tuple(process.name for process in graph.processes),
        tuple(Channel(c.name, c.writer.rank, c.reader.rank) for c in graph.channels),
        tuple(
            Bundle(b.name, b._kind, b._members[0], tuple(channel._number for channel in b))
            for b in graph.bundles
        ),
    )


def _explain(report: str) -> dict[str, object]:
    """Return where a failure happened and its cause in one line."""
    opening = report.partition("\n")[0].removeprefix("pypilot: ")
    cause, place = opening, place_of(users_frame(sys._getframe()))
    error = sys.exception() or getattr(sys, "last_value", None)
    if isinstance(error, SystemExit):
        place = place_of_error(error)
    # The report of an abort inside an `except` block is not about the exception being handled.
    elif error is not None and type(error).__name__ in report.partition("\n")[2]:
        last = traceback.format_exception_only(error)
        cause = next(line for line in last if not line.startswith(" ")).partition("\n")[0]
        place = place_of_error(error)
    interrupted = re.search(r"\) was interrupted( in a long call)?$", opening) is not None
    return {"cause": cause, "place": vars(place), "interrupted": interrupted}
