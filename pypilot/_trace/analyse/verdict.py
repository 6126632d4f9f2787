"""Says how a run ended, who was left waiting for whom, and who is to blame."""

from dataclasses import dataclass, field, replace

from pypilot._base.units import format_duration
from pypilot._base.words import counted, listed
from pypilot._trace.analyse.blocking import (
    Blocked,
    Peers,
    causes_of,
    describe,
    without_idle_peers,
)
from pypilot._trace.analyse.tasks import Tasks, early_stop
from pypilot._trace.format import Wait
from pypilot._trace.read.model import Deadlock, RecordedFailure, Trace

_MOST_CLAUSES = 3


@dataclass(frozen=True)
class Busy:
    """A process that was outside any call at the end, or a worker that had a task."""

    lane: int
    name: str
    sentence: str


@dataclass(frozen=True)
class Ending:
    state: str  # finished, deadlock, failed, interrupted, running, killed or incomplete
    headline: str
    report: str = ""
    culprits: tuple[int, ...] = ()
    cycles: list[tuple[int, ...]] = field(default_factory=list)  # each waits for the next
    blocked: list[Blocked] = field(default_factory=list)
    busy: list[Busy] = field(default_factory=list)
    failures: list[RecordedFailure] = field(default_factory=list)  # each process's first
    advice: str = ""  # for a deadlock


def find_ending(trace: Trace, waits: Peers, tasks: Tasks | None) -> Ending:
    """`waits` has the peers of each call that has not returned."""
    if trace.deadlock:
        return _deadlock(trace, trace.deadlock)
    ending = _outcome(trace, tasks)
    if tasks and ending.state != "running" and (ran := early_stop(trace, tasks)):
        ending = replace(ending, headline=f"{ending.headline}; {ran}")
    if ending.state in ("finished", "incomplete"):
        return ending
    if tasks:
        # The waits of a farm's own channels say nothing that its tasks do not.
        return replace(ending, busy=_running_tasks(tasks))
    waits = {
        p: on for p, on in without_idle_peers(trace, waits).items() if p not in ending.culprits
    }
    ending = replace(ending, blocked=[describe(trace, Wait(*wait)) for wait in waits.items()])
    return ending if ending.state == "failed" else _with_the_busy(trace, ending, waits)


def _outcome(trace: Trace, tasks: Tasks | None) -> Ending:
    count = tasks.states.count("failed") if tasks else 0
    failed = counted(count, "task") if count else ""
    if trace.failures and trace.failures[0].interrupted:
        report = max((failure.text for failure in trace.failures), key=len)
        return Ending("interrupted", "The program was interrupted", report)
    if trace.failures:
        ending = _failed(trace)
        return replace(ending, headline=ending.headline + (failed and f", and so did {failed}"))
    states = {lane.state for lane in trace.lanes}
    if "running" in states:
        return Ending("running", "The program is still running")
    if "ended" in states:
        return Ending("killed", "The program was killed before it finished")
    if "unrecorded" in states:
        return Ending("incomplete", "The trace stops before the program's end")
    if trace.lanes[0].has_vanished:
        headline = "The job finished, but MAIN was not seen to exit, and may have been killed"
        return Ending("incomplete", headline)
    if failed:
        return Ending("finished", f"The program finished, but {failed} failed")
    return Ending("finished", "The program finished normally")


def _failed(trace: Trace) -> Ending:
    firsts: dict[int, RecordedFailure] = {}
    for failure in trace.failures:
        if not failure.interrupted:
            firsts.setdefault(failure.process, failure)
    failures = list(firsts.values())
    places = {str(failure.place) if failure.place.file else "" for failure in failures}
    where = f" at {place}" if len(places) == 1 and (place := places.pop()) else ""
    who = listed([trace.graph.processes[process] for process in sorted(firsts)])
    report = "\n\n".join(failure.text for failure in failures)
    return Ending("failed", f"{who} failed{where}", report, tuple(firsts), failures=failures)


def _with_the_busy(trace: Trace, ending: Ending, waits: Peers) -> Ending:
    """List those who were computing, and name in the headline those who kept others waiting."""
    names = trace.graph.processes
    awaited = {peer for peers in waits.values() for peer in peers}
    busy = []
    for process, lane in enumerate(trace.lanes):
        if process not in waits and lane.state in ("running", "ended"):
            since, time = "its start", lane.start
            if lane.stop > lane.first:
                site, time = trace.site_of(lane.stop - 1), int(trace.calls.end[lane.stop - 1])
                since = f"its {site.call} at {site.place}"
            length = format_duration((lane.end - time) / 1e9)
            sentence = f"{names[process]} computes, for {length} since {since}"
            busy.append(Busy(process, names[process], sentence))
    busy.sort(key=lambda entry: entry.lane not in awaited)
    holding = {entry.lane for entry in busy} & awaited
    if not holding:
        return replace(ending, busy=busy)
    held = [names[process] for process, peers in waits.items() if holding.intersection(peers)]
    verb = "waited" if ending.state != "running" else "waits" if len(held) == 1 else "wait"
    whom = listed([names[process] for process in sorted(holding)])
    joint = "; " if ending.state == "running" else ", while "
    headline = f"{ending.headline}{joint}{listed(held)} {verb} for {whom}"
    return replace(ending, headline=headline, busy=busy)


def _running_tasks(tasks: Tasks) -> list[Busy]:
    busy = []
    for attempt in sorted(tasks.running, key=lambda attempt: attempt.start):
        others = attempt.sent_with and f", or one of {counted(attempt.sent_with, 'task')} after it"
        length = format_duration(attempt.length / 1e9)
        sentence = (
            f"{attempt.worker} has been on {tasks.call_of(attempt)}{others or ''} for {length}"
        )
        busy.append(Busy(tasks.lane_of[attempt.worker], attempt.worker, sentence))
    return busy


def _deadlock(trace: Trace, verdict: Deadlock) -> Ending:
    names = trace.graph.processes
    peers = {wait.process: wait.peers for wait in verdict.waits}
    causes, gone = causes_of(trace, verdict.waits)
    cycles = causes.cycles
    clauses = [
        f"{listed([names[process] for process in cycle])} wait for "
        + ("each other" if len(cycle) == 2 else "one another in a circle")
        for cycle in cycles
    ]
    if gone:
        left = [names[process] for process in causes.deserted]
        verb = "waits" if len(left) == 1 else "wait"
        who = listed([names[process] for process in sorted(gone)])
        clauses.append(f"{who} finished, but {listed(left)} still {verb}")
    if len(clauses) > _MOST_CLAUSES:
        clauses[_MOST_CLAUSES - 1 :] = [f"there are {len(clauses) - _MOST_CLAUSES + 1} more"]
    circling = [process for cycle in cycles for process in cycle]
    order = dict.fromkeys([*causes.processes, *sorted(peers)])
    return Ending(
        "deadlock",
        f"Deadlock: {'; '.join(clauses)}",
        verdict.report,
        (*circling, *sorted(gone)),
        cycles,
        [describe(trace, Wait(process, peers[process])) for process in order],
        advice=verdict.advice,
    )
