"""Finds the critical path: the chain of work and messages that decided when the run ended.

It is walked backwards from the process that ended last. The walk stays on a process until it meets
a call that was held up by a peer, and then crosses to that peer.
"""

from dataclasses import dataclass

import numpy as np

from pypilot._trace.analyse.waiting import Waiting
from pypilot._trace.format import Outcome
from pypilot._trace.read.model import NONE, Flags, Integers, Trace


@dataclass
class CriticalPath:
    """Columns with a row for each stay on a process, earliest first. Messages fill the gaps."""

    process: Integers
    start: Integers
    end: Integers
    first: Integers  # the first call after the stay's start
    stop: Integers  # the call at whose start it ends, or the end of the process's calls


def find_critical_path(trace: Trace, waiting: Waiting) -> CriticalPath:
    calls = trace.calls
    held: Flags = waiting.cause != NONE
    # last_held[n] is the last call before the n-th that was held up.
    last_held = [NONE, *np.maximum.accumulate(np.where(held, np.arange(len(calls)), NONE)).tolist()]
    cause, process_of = waiting.cause.tolist(), calls.process.tolist()

    process, stop, end = _last_active(trace)
    processes, stops, entries = [], [], []
    # No call is met twice, unless the trace is damaged.
    for _ in range(int(held.sum()) + 1):
        entry = last_held[stop]
        processes.append(process)
        stops.append(stop)
        if entry < trace.lanes[process].first:
            entries.append(NONE)
            break
        entries.append(entry)
        stop = cause[entry]
        process = process_of[stop]

    on, entered, left = (np.array(c[::-1], np.int64) for c in (processes, entries, stops))
    first, start = entered + 1, np.empty(len(on), np.int64)
    start[entered != NONE] = calls.end[entered[entered != NONE]]
    if entered[0] == NONE:
        first[0], start[0] = trace.lanes[process].first, trace.lanes[process].start
    return CriticalPath(on, start, np.append(calls.start[left[:-1]], end), first, left)


def _last_active(trace: Trace) -> tuple[int, int, int]:
    """Return the process that did something last, the end of its calls, and the time."""
    candidates = []
    for process, lane in enumerate(trace.lanes):
        stop, end = lane.stop, lane.end
        if stop > lane.first and trace.calls.outcome[stop - 1] == Outcome.OPEN:
            stop -= 1
            end = int(trace.calls.start[stop])
        candidates.append((lane.state == "failed", end, process, stop))
    _, end, process, stop = max(candidates)
    return process, stop, end
