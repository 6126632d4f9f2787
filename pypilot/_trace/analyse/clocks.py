"""Corrects what is left of the hosts' clock errors, so that no message arrives before it is sent.

The offsets measured at the start are only as exact as a round trip, and clocks drift. Where a read
ends before its write starts, the reader's lane is moved later from that moment on. That can put its
own messages out of order in turn, so the step is repeated. A lane never moves by more than needed.
"""

import numpy as np

from pypilot._base.units import format_duration
from pypilot._trace.analyse.messages import Messages
from pypilot._trace.analyse.teams import Rounds
from pypilot._trace.format import Outcome
from pypilot._trace.read.model import NONE, Integers, Trace, joined

# Each round carries a correction one message further; real traces settle in a few.
_MOST_ROUNDS = 100


def align(trace: Trace, messages: Messages, rounds: Rounds) -> None:
    calls = trace.calls
    paired = (messages.write != NONE) & (messages.read != NONE)
    met = (calls.outcome[rounds.waiter] == Outcome.DONE) & rounds.is_bound
    write = joined([messages.write[paired], rounds.awaited[met]])
    read = joined([messages.read[paired], rounds.waiter[met]])
    measured_ends = calls.end.copy()
    for _ in range(_MOST_ROUNDS):
        early = calls.start[write] - calls.end[read]
        wrong = early > 0
        if not wrong.any():
            break
        shift = np.zeros(len(calls), np.int64)
        np.maximum.at(shift, read[wrong], early[wrong])
        for lane in trace.lanes:
            carried = np.maximum.accumulate(shift[lane.first : lane.stop])
            calls.end[lane.first : lane.stop] += carried
            calls.start[lane.first + 1 : lane.stop] += carried[:-1]
    else:
        np.maximum.at(calls.end, read, calls.start[write])
        trace.warnings.append("The hosts' clocks could not be fully aligned.")
    if (calls.end != measured_ends).any():
        _move_the_rest(trace, measured_ends)


def _move_the_rest(trace: Trace, measured_ends: Integers) -> None:
    calls = trace.calls
    moved = calls.end - measured_ends

    def shift_at(process: int, time: int) -> int:
        lane = trace.lanes[process]
        before = int(np.searchsorted(measured_ends[lane.first : lane.stop], time, side="right"))
        return int(moved[lane.first + before - 1]) if before else 0

    for remark in [*trace.notes, *trace.failures]:
        remark.time += shift_at(remark.process, remark.time)
    for process, lane in enumerate(trace.lanes):
        lane.end += shift_at(process, lane.end)
    if (largest := int(moved.max())) > trace.duration / 100:
        most = format_duration(largest / 1e9)
        trace.warnings.append(f"The hosts' clocks disagreed; times were moved by up to {most}.")
