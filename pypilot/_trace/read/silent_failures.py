"""Adds the failures of which a process left no report, but only a mark in its header."""

import signal
from collections.abc import Sequence

from pypilot._trace.format import Outcome, Place
from pypilot._trace.read.model import RecordedFailure, Trace

_SIGNAL_NAMES = {number.value: number.name for number in signal.Signals}


def add_silent_failures(trace: Trace, crashes: Sequence[int], statuses: Sequence[int]) -> None:
    """Each process has a signal and an exit status, or zeros."""
    for process, number in enumerate(crashes):
        if number and trace.lanes[process].state in ("ended", "finished"):
            _add(trace, process, _crash(trace, process, number))
    # When one process ends a job, MPI makes the others exit with its status.
    if all(lane.state == "finished" for lane in trace.lanes):
        for process, status in enumerate(statuses):
            if status:
                _add(trace, process, f"exited with status {status} after the job's end")
    trace.failures.sort(key=lambda failure: failure.time)


def _crash(trace: Trace, process: int, number: int) -> str:
    lane = trace.lanes[process]
    cause = f"crashed with {_SIGNAL_NAMES.get(number, f'signal {number}')}"
    if lane.state == "finished":
        return f"{cause} after the job's end"
    if lane.stop == lane.first or trace.cpu_readings:
        return cause
    site, outcome = trace.site_of(lane.stop - 1), trace.calls.outcome[lane.stop - 1]
    return f"{cause} {'in' if outcome == Outcome.OPEN else 'after'} its {site.call} at {site.place}"


def _add(trace: Trace, process: int, cause: str) -> None:
    lane = trace.lanes[process]
    lane.state = "failed"
    text = f"{trace.graph.processes[process]} {cause}.\nThe job's error output may say more."
    trace.failures.append(RecordedFailure(process, lane.end, text, Place(), cause, False))
