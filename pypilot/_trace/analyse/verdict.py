"""Says how a run ended, who was left waiting for whom, and who is to blame."""

from dataclasses import dataclass, field

import numpy as np

from pypilot._base.words import listed
from pypilot._trace.analyse.messages import Messages, calls_by_channel
from pypilot._trace.format import READS, WRITES, Outcome, Wait
from pypilot._trace.read.model import NONE, Trace


@dataclass(frozen=True)
class Blocked:
    process: int
    call: int | None
    peers: tuple[int, ...]
    channels: tuple[int, ...]  # those of the call's channels that lead to the peers
    sentence: str


@dataclass(frozen=True)
class Ending:
    state: str  # finished, deadlock, failed, interrupted, running, killed or incomplete
    headline: str
    report: str = ""
    culprits: tuple[int, ...] = ()
    cycle: tuple[int, ...] = ()  # each waits for the next, and the last for the first
    blocked: list[Blocked] = field(default_factory=list)
    cause: str = ""  # of a failure, in one line
    advice: str = ""  # for a deadlock


def find_ending(trace: Trace, messages: Messages) -> Ending:
    names = trace.graph.processes
    if trace.deadlock:
        return _deadlock(trace, trace.deadlock.waits, trace.deadlock.report)
    blocked = [_describe(trace, wait) for wait in _open_waits(trace, messages)]
    if trace.failures and trace.failures[0].interrupted:
        report = max((failure.text for failure in trace.failures), key=len)
        return Ending("interrupted", "The program was interrupted", report, blocked=blocked)
    if trace.failures:
        failure = trace.failures[0]
        where = f" at {failure.place}" if failure.place.file else ""
        return Ending(
            "failed",
            f"{names[failure.process]} failed{where}",
            failure.text,
            (failure.process,),
            blocked=[entry for entry in blocked if entry.process != failure.process],
            cause=failure.cause,
        )
    states = {lane.state for lane in trace.lanes}
    if "running" in states:
        return Ending("running", "The program is still running", blocked=blocked)
    if "ended" in states:
        return Ending("killed", "The program was killed before it finished", blocked=blocked)
    if "unrecorded" in states:
        return Ending("incomplete", "The trace stops before the program's end")
    return Ending("finished", "The program finished normally")


def _deadlock(trace: Trace, waits: tuple[Wait, ...], report: str) -> Ending:
    names = trace.graph.processes
    peers = {wait.process: wait.peers for wait in waits}
    cycle = find_cycle(peers)
    gone = sorted({peer for wait in waits for peer in wait.peers} - peers.keys())
    if len(cycle) == 2:
        headline = f"{listed([names[p] for p in cycle])} wait for each other"
    elif cycle:
        headline = f"{listed([names[p] for p in cycle])} wait for one another in a circle"
    else:
        left = [names[process] for process, wanted in peers.items() if set(wanted) & set(gone)]
        verb = "waits" if len(left) == 1 else "wait"
        headline = f"{listed([names[p] for p in gone])} finished, but {listed(left)} still {verb}"
    order = {process: place for place, process in enumerate(cycle)}
    ordered = sorted(waits, key=lambda wait: order.get(wait.process, len(cycle) + wait.process))
    blocked = [_describe(trace, wait) for wait in ordered]
    # The report indents its list of waits, and advises after it.
    closing = [line for line in report.splitlines()[1:] if not line.startswith((" ", "They wait"))]
    culprits = cycle or tuple(gone)
    return Ending(
        "deadlock",
        f"Deadlock: {headline}",
        report,
        culprits,
        cycle,
        blocked,
        advice=" ".join(closing),
    )


def find_cycle(peers: dict[int, tuple[int, ...]]) -> tuple[int, ...]:
    """Return a cycle of waits that starts at its lowest rank, or nothing if there is none."""
    # Once those whose waits all lead to a dead end are gone, every walk runs into a cycle.
    left = set(peers)
    while ends := {process for process in left if left.isdisjoint(peers[process])}:
        left -= ends
    if not left:
        return ()
    walk: dict[int, int] = {}
    process = min(left)
    while process not in walk:
        walk[process] = len(walk)
        process = min(left.intersection(peers[process]))
    cycle = tuple(walk)[walk[process] :]
    lowest = cycle.index(min(cycle))
    return cycle[lowest:] + cycle[:lowest]


def _open_call(trace: Trace, process: int) -> int | None:
    lane = trace.lanes[process]
    if lane.stop > lane.first and trace.calls.outcome[lane.stop - 1] == Outcome.OPEN:
        return lane.stop - 1
    return None


def _peer(trace: Trace, process: int, channel: int) -> int:
    ends = trace.graph.channels[channel]
    return ends.reader if ends.writer == process else ends.writer


def _open_waits(trace: Trace, messages: Messages) -> list[Wait]:
    """Work out, with no verdict to go by, whom each call that has not returned is waiting for."""
    closes = calls_by_channel(trace, frozenset({"close"}))
    waits = []
    for process, lane in enumerate(trace.lanes):
        if (call := _open_call(trace, process)) is None or lane.state == "unrecorded":
            continue
        site = trace.site_of(call)
        every = trace.channels_of(site)
        if site.call in READS:
            owed = [c for c in every if not np.any(messages.read[messages.on(c)] == NONE)]
        elif site.call in WRITES:
            owed = [c for c in every if not np.any(messages.write[messages.on(c)] == call)]
        else:
            owed = [c for c in every if not len(closes[c])]
        absent = [c for c in owed if not _is_met(trace, _peer(trace, process, c), c)]
        peers = {_peer(trace, process, channel) for channel in absent or owed or every}
        waits.append(Wait(process, tuple(sorted(peers))))
    return waits


def _is_met(trace: Trace, peer: int, channel: int) -> bool:
    call = _open_call(trace, peer)
    return call is not None and channel in trace.channels_of(trace.site_of(call))


def _describe(trace: Trace, wait: Wait) -> Blocked:
    names = trace.graph.processes
    call = _open_call(trace, wait.process)
    peers = [
        names[peer] + (" (finished)" if trace.lanes[peer].state == "finished" else "")
        for peer in wait.peers
    ]
    if call is None:
        sentence = f"{names[wait.process]} waits for {listed(peers)}"
        return Blocked(wait.process, None, wait.peers, (), sentence)
    site = trace.site_of(call)
    whom = listed(peers, "or" if site.call == "select" else "and")
    sentence = (
        f"{names[wait.process]} waits for {whom}: "
        f"{site.call} on '{trace.target_of(site)}' at {site.place}"
    )
    channels = [c for c in trace.channels_of(site) if _peer(trace, wait.process, c) in wait.peers]
    return Blocked(wait.process, call, wait.peers, tuple(channels), sentence)
