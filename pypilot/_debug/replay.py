"""Runs one process again, alone, from its tapes, and says why if it cannot go on."""

import contextlib
import itertools
import os
import sys
from pathlib import Path
from typing import Any, NoReturn

from pypilot._api.context import Phase
from pypilot._api.observer import Call
from pypilot._base import stderr
from pypilot._base.failure import DEADLOCK_STATUS, Failure, Kind, text_of_stored
from pypilot._base.place import shortened, user_place
from pypilot._debug.file_changes import watch_files
from pypilot._debug.interpreter import run_as_python_does
from pypilot._debug.playback import Playback, PlayedTransport, spelled
from pypilot._debug.tape_reader import TapeFile, tapes_of
from pypilot._debug.world import WorldGuard
from pypilot._format import version
from pypilot._format.padding import clear_padding_from_now
from pypilot._job import modes
from pypilot._job.debugger import post_mortem
from pypilot._job.fallback import GrowingTransport
from pypilot._job.program import Program
from pypilot._job.settings import Settings
from pypilot._job.tape.recording import digest_of_graph
from pypilot._job.tape.writer import site_of
from pypilot._runtime.job import Job
from pypilot._runtime.output import print_last_words
from pypilot._trace.folder import earlier_traces, run_in
from pypilot._trace.format import POLLS, TraceError
from pypilot._trace.previews import describe_all
from pypilot._trace.read.files import read_trace
from pypilot._trace.read.model import Trace
from pypilot._trace.read.preview_text import preview_texts
from pypilot._trace.record.places import outside_packages
from pypilot._transport.interface import Transport

ENDS_STATUS = 3
DIFFERS_STATUS = 4
WRITES_STATUS = 5
_WHY_IT_DIFFERS = (
    "Either the program has changed, or it depends on something that is not recorded: a file, the "
    "clock, unseeded random numbers, or the order of a set."
)


def replay(settings: Settings, program: Program) -> int:
    mode = Replayed(settings, tapes_of(Path(settings.trace), f"rank {settings.rank}"))
    modes.choose(mode)
    mode.guard()
    status = run_as_python_does(program.run, mode.on_uncaught)
    if mode.jobs_started >= max(mode.tapes):
        if not status:
            text, status = mode.verdict()
            print_last_words(f"{stderr.PREFIX}{text}")
        return status
    # A failure has given its own reason.
    why = "" if status else f" {_WHY_IT_DIFFERS}"
    print_last_words(f"{stderr.PREFIX}the program has ended before its recorded job.{why}")
    return status or DIFFERS_STATUS


class Replayed(modes.Mode):
    may_record = False
    refusal = "cannot be replayed"

    def __init__(self, settings: Settings, tapes: list[TapeFile]) -> None:
        super().__init__()
        self.settings = settings
        self.tapes = {tape.header.job: tape for tape in tapes}
        self._last = tapes[-1].header
        version.speak(tapes[-1].version)
        self.who = f"process {self._last.name!r} (rank {self._last.rank})"
        self._playback: Playback
        # Where it first made more or fewer empty polls than were recorded.
        self.other_polls_at = ""
        self._world = WorldGuard(lambda why: self.stop(f"{self.who} {why}", 1))
        self._own_files: set[str] = set()
        self._is_stopping = False

    def guard(self) -> None:
        if self._last.told_size > 1:
            self._world.install()
        if not self.settings.write_files:
            watch_files(self._own_files.add, self._before_change)

    def _before_change(self, path: str) -> None:
        is_own = not self._own_files.isdisjoint(map(str, (path, *Path(path).parents)))
        if not is_own and not self._is_stopping:
            frame = outside_packages(sys._getframe())
            self.stop(
                f"the replay of {self.who} stops at {user_place(frame)}, where it would change "
                f"{path}. That file exists, and may hold the recorded run's results. To let the "
                "replay change files, add --write-files.",
                WRITES_STATUS,
            )

    def verdict(self) -> tuple[str, int]:
        """Return the words and the status for a process that has come to its end."""
        if not self.other_polls_at or self.settings.any_values:
            return f"{self.who} has run to its end, as recorded.", 0
        return (
            f"{self.who} has run to its end, but differs from the recording: near "
            f"{self.other_polls_at} it polled in vain more or less often, as a loop on the clock "
            "does. If no result depends on that, add --any-values.",
            DIFFERS_STATUS,
        )

    def connect(self, comm: Any) -> Transport:
        tape = self.tapes.get(self.jobs_started + 1)
        # The tape takes over at the start, which is where it began.
        transport = GrowingTransport(self._last.rank, lambda: None)
        transport.size = (tape.header if tape else self._last).told_size
        transport.is_simulated = True
        return transport

    def before_start(self, job: Job) -> None:
        context, tape = job.context, self.tapes.get(self.jobs_started)
        if tape is None:
            # A job of one rank receives nothing, and a worker of the serial fallback passes it.
            if job.size > 1 or (context.graph.work and context.rank < len(context.graph.processes)):
                self.stop(
                    f"job {self.jobs_started} of the program is not in this recording. A replay "
                    "needs every job up to the process's last, all recorded in one folder.",
                    ENDS_STATUS,
                )
            return
        if digest_of_graph(context.graph) != tape.header.graph:
            self.stop(
                "the program declares other processes, channels or bundles than it did when it "
                f"was recorded. {_WHY_IT_DIFFERS}",
                DIFFERS_STATUS,
            )
        clear_padding_from_now()
        stops = _Stops(self, job, tape)
        stops.playback = self._playback = Playback(tape, context.node, stops)
        job.use(PlayedTransport(tape, self._playback))

    def after_start(self, job: Job) -> None:
        if self.jobs_started in self.tapes:
            self._playback.has_started = True
            job.context.observers.append(self._playback)

    def report(self, job: Job | None, failure: Failure) -> None:
        print_last_words(failure.report + (self._world.hint if failure.error else ""))
        if self.other_polls_at and failure.status:
            print_last_words(f"Near {self.other_polls_at}, its empty polls were not as recorded.")
        if self.settings.pdb:
            post_mortem(failure.error)

    def on_uncaught(self, error: BaseException) -> None:
        if self._world.hint:
            print_last_words(self._world.hint.lstrip())
        if self.settings.pdb:
            post_mortem(error)

    def stop(self, text: str, status: int) -> NoReturn:
        self._is_stopping = True
        try:
            self.report(None, Failure(Kind.EXIT, "", text, status=status))
        finally:
            os._exit(status)


class _Stops:
    """Says why a replay ends early. The trace adds lines, values and how the job ended."""

    def __init__(self, mode: Replayed, job: Job, tape: TapeFile) -> None:
        self.playback: Playback
        self._mode = mode
        self._context = job.context
        self._tape = tape

    def at_end(self, call: Call | None, cause: str = "") -> NoReturn:
        who, trace, status = self._context.who, self._trace(), ENDS_STATUS
        is_finished = call is None and self._context.phase is Phase.FINISHING
        if cause:
            pass
        elif self._tape.has_stopped_early:
            cause = "Recording stopped there, as it does when the disk is full."
        elif self._tape.is_damaged or (trace and self._recorded(trace, self.playback.calls + 1)):
            cause = f"{self._tape.path} is damaged from there on."
        elif trace and trace.deadlock:
            cause = f"The job then ended in a {text_of_stored(trace.deadlock.report)}"
            is_stuck = any(wait.process == self._context.rank for wait in trace.deadlock.waits)
            status = DEADLOCK_STATUS if is_stuck else status
        elif trace and trace.failures:
            failure = trace.failures[0]
            name = trace.graph.processes[failure.process]
            cause = f"The job then ended, since {name} failed: {failure.cause}"
        else:
            cause = "The job was killed then, or the rest of the recording is lost."
        if is_finished and status == ENDS_STATUS:
            text, status = self._mode.verdict()
            self._mode.stop(f"{text} {cause}", status)
        self._mode.stop(f"the recording of {who} ends {_where(call)}.\n{cause}", status)

    def at_old_failure(self, call: Call | None, report: str) -> NoReturn:
        self._mode.stop(
            f"the recording of {self._context.who} ends {_where(call)}.\nThe recorded run did not "
            f"get so far, since {text_of_stored(report)}",
            ENDS_STATUS,
        )

    def at_other_call(self, call: Call | None, recorded: str) -> NoReturn:
        is_counted = call is not None and call.name not in POLLS
        number = self.playback.calls + (not is_counted)
        trace = self._trace()
        name, details = (trace and self._recorded(trace, number)) or ("", "")
        self._differ(recorded + details * recorded.startswith(f"{name}("), _now(call))

    def at_other_values(self, call: Call | None) -> None:
        if self._mode.settings.any_values:
            return
        trace = self._trace()
        _, details = (trace and self._recorded(trace, self.playback.calls)) or ("", "")
        recorded = f"{spelled(*site_of(call))}{details}" if call else "the process ended"
        advice = " It sends other values. If they do not matter, add --any-values."
        self._differ(recorded, _now(call), advice)

    def at_other_outcome(self, call: Call, recorded: str, now: str) -> NoReturn:
        self._differ(f"{spelled(*site_of(call))} {recorded}", f"{_now(call)}, {now}")

    def note_other_poll_count(self) -> None:
        self._mode.other_polls_at = self._mode.other_polls_at or user_place()

    def _differ(self, recorded: str, now: str, advice: str = "") -> NoReturn:
        self._mode.stop(
            f"the replay of {self._context.who} differs from the recording.{advice}\n"
            f"  recorded: {recorded}\n"
            f"  now:      {now}\n{_WHY_IT_DIFFERS}",
            DIFFERS_STATUS,
        )

    def _trace(self) -> Trace | None:
        """The tapes lie with the trace of the program's last job, and its other traces beside."""
        folder = self._tape.path.parent
        for one in itertools.chain([folder], (path for path, _ in earlier_traces(folder))):
            if run_in(one) == self._tape.header.run:
                with contextlib.suppress(TraceError):
                    return read_trace(one)
        return None

    def _recorded(self, trace: Trace, number: int) -> tuple[str, str] | None:
        """Return the name of a call, counted from 1 without polls, and its values and line."""
        if self._context.rank >= len(trace.lanes):
            return None
        lane = trace.lanes[self._context.rank]
        counts = trace.per_call(lambda site: not site.is_poll, bool)[lane.first : lane.stop]
        rows = counts.nonzero()[0]
        if not 0 < number <= len(rows):
            return None
        row = lane.first + int(rows[number - 1])
        site = trace.site_of(row)
        texts, index = preview_texts(trace)
        has_values = texts[index[row]] and _gives_values(site.call)
        values = f" with {texts[index[row]]}" if has_values else ""
        return site.call, f"{values}, at {shortened(site.place.file)}:{site.place.line}"


def _gives_values(name: str) -> bool:
    return name not in ("read", "receive", "gather", "reduce")


def _now(call: Call | None) -> str:
    if call is None:
        return "the process ends"
    has_values = call.arguments and _gives_values(call.name)
    values = f" with {describe_all(call.arguments)}" if has_values else ""
    return f"{spelled(*site_of(call))}{values}, at {user_place()}"


def _where(call: Call | None) -> str:
    return f"in {spelled(*site_of(call))}, at {user_place()}" if call else f"at {user_place()}"
