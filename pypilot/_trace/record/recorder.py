"""Joins a job to its trace and its call log. Whatever goes wrong with them, the job carries on."""

import contextlib
import os
import platform
import re
import secrets
import shlex
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from time import perf_counter_ns as clock
from typing import NamedTuple

from pypilot._api.context import Context
from pypilot._api.graph import BundleSpec, QueueSpec
from pypilot._base.failure import Failure, Kind
from pypilot._base.stderr import warn
from pypilot._deadlock.analysis import Snapshot, waits_of
from pypilot._runtime.failure import in_one_line
from pypilot._trace.folder import begin_trace, keep_files_of
from pypilot._trace.format import Bundle, Channel, Graph, Manifest, Place, TraceError
from pypilot._trace.record.call_log import CallLog, begin_log
from pypilot._trace.record.call_records import CallRecords
from pypilot._trace.record.places import is_library, place_of, place_of_error, users_frame
from pypilot._trace.record.writer import Writer


class _Plan(NamedTuple):
    """What MAIN decides for all. A path is None if it is not wanted or cannot be written."""

    run: str
    folder: Path | None
    log: Path | None
    # Where the last trace has gone.
    kept: Path | None


def start_recording(context: Context) -> tuple[Path, str] | None:
    """Add this rank's observers, and return the trace's folder and run if there is one.

    All ranks must call it, as the job starts.
    """
    rank, processes = context.rank, context.graph.processes
    offset = context.transport.clock_offset(clock)
    mine = _prepare(context) if rank == 0 else None
    everyone = context.transport.allgather((mine, clock(), platform.node()))
    plan, began, _ = everyone[0]
    assert plan
    zero = began - offset

    observers = context.observers
    if plan.folder and rank < len(processes):
        if plan.kept:
            keep_files_of(rank, plan.folder, plan.kept)
        writer = Writer(plan.folder, plan.run, rank, zero)
        # A serial program has nobody to wait for, and may rely on having only one thread.
        if len(processes) > 1:
            writer.start_pulse(clock)
        if rank == 0:
            writer.hold_lease(renews=len(processes) > 1)
        enters_exit = rank == 0 and writer.enter_exit_later()
        writer.enter("started", clock(), enters_exit=enters_exit)
        writer.mark_the_end()
        observers.append(_Trace(writer, len(context.graph.bundles)))
    if plan.log and rank < len(processes):
        across_hosts = len({host for _, _, host in everyone}) > 1
        observers.append(CallLog(plan.log, context, zero, across_hosts))
    return (plan.folder, plan.run) if plan.folder else None


def writer_of(context: Context) -> Writer | None:
    return next((o.writer for o in context.observers if isinstance(o, _Trace)), None)


class _Trace(CallRecords):
    def note(self, text: str) -> None:
        place = place_of(users_frame(sys._getframe()))
        self.writer.enter("note", clock(), text=text, place=vars(place))

    def failed(self, failure: Failure) -> None:
        with self.writer.even_if_closed():
            self.writer.enter("failed", clock(), text=failure.report, **_explain(failure))

    def deadlocked(self, stuck: Mapping[int, Snapshot], failure: Failure) -> None:
        waits = [
            {**wait._asdict(), "process": rank, "peers": sorted({*wait.peers, *wait.finished})}
            for rank, wait in waits_of(stuck).items()
        ]
        self.writer.enter(
            "deadlock", clock(), text=failure.report, advice=failure.advice, waits=waits
        )

    def finished(self) -> None:
        self.writer.finish(clock())

    def close(self) -> None:
        self.writer.close()


def _prepare(context: Context) -> _Plan:
    options, run = context.options, secrets.token_hex(16)
    name = re.sub(r"\.(log|trace|clog2)/?$", "", options.log_name or "pilot")
    command = shlex.join([os.path.basename(word) for word in sys.argv[:1]] + sys.argv[1:])
    manifest = Manifest(run, command, time.time(), options.unbuffered, _graph_of(context))
    # As in C Pilot, -pilog= alone gives a log of the notes.
    wants_log = options.call_log or not options.trace
    folder = log = kept = None
    if options.trace:
        with _beginning(f"{name}.trace") as path:
            kept, folder = begin_trace(path, manifest), path
    if wants_log:
        with _beginning(f"{name}.log") as path:
            begin_log(path)
            log = path
    return _Plan(run, folder, log, kept)


@contextlib.contextmanager
def _beginning(name: str) -> Iterator[Path]:
    # A shell leaves the ~ in -pilog=~/run alone.
    path = Path(os.path.expanduser(name))
    with contextlib.suppress(OSError):
        path = path.absolute()
    try:
        yield path
    except (OSError, TraceError) as error:
        warn(f"nothing is recorded in {name}: {error}. The program carries on.")


def _graph_of(context: Context) -> Graph:
    graph = context.graph
    return Graph(
        tuple(process.name for process in graph.processes),
        tuple(Channel(c.name, c.writer.rank, c.reader.rank) for c in graph.channels),
        tuple(map(_bundle_of, graph.bundles)),
    )


def _bundle_of(spec: BundleSpec) -> Bundle:
    hub = spec.hub.rank if spec.hub else 0
    if isinstance(spec, QueueSpec):
        readers = tuple(reader.rank for reader in spec.readers)
        return Bundle(spec.name, spec.kind, hub, (), readers, spec.capacity)
    members = tuple(member.rank for member in spec.members)
    return Bundle(spec.name, spec.kind, hub, tuple(c.number for c in spec.channels), members)


def _explain(failure: Failure) -> dict[str, object]:
    """Return where a failure happened and its cause in one line."""
    frame = users_frame(sys._getframe())
    place = Place() if is_library(frame.f_code.co_filename) else place_of(frame)
    cause, error = failure.headline.partition("\n")[0], failure.error
    if error is not None:
        place = place_of_error(error)
        cause = cause if isinstance(error, SystemExit) else in_one_line(error)
    return {"cause": cause, "place": vars(place), "interrupted": failure.kind is Kind.INTERRUPT}
