"""Works out whom each call that has not returned is waiting for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pypilot._base.subject import QUEUE
from pypilot._base.words import listed
from pypilot._deadlock import causes
from pypilot._trace.analyse.messages import Messages, calls_by_route
from pypilot._trace.analyse.teams import Rounds
from pypilot._trace.format import (
    ANYONE,
    AWAITED,
    EXPECTED,
    READS,
    SELECTS,
    SENT,
    WRITES,
    Outcome,
    Wait,
)
from pypilot._trace.read.model import NONE, Trace

Peers = Mapping[int, tuple[int, ...]]  # for each process that waits


@dataclass(frozen=True)
class Blocked:
    process: int
    call: int | None
    peers: tuple[int, ...]
    channels: tuple[int, ...]  # those of the call's channels that lead to the peers
    sentence: str


def open_call(trace: Trace, process: int) -> int | None:
    lane = trace.lanes[process]
    if lane.stop > lane.first and trace.calls.outcome[lane.stop - 1] == Outcome.OPEN:
        return lane.stop - 1
    return None


def takes_any(trace: Trace, process: int) -> bool:
    """Say whether any one peer could end a process's wait."""
    if (call := open_call(trace, process)) is None:
        return False
    site = trace.site_of(call)
    if trace.is_on_team(site):
        details = trace.details
        own = details.written_by(call)
        return bool(np.any((details.role[own] == EXPECTED) & (details.peer[own] == ANYONE)))
    return site.call in SELECTS or trace.kind_of(site) == QUEUE


def open_waits(trace: Trace, messages: Messages, rounds: Rounds) -> dict[int, tuple[int, ...]]:
    """Go by the calls alone. A call whose peers have all done their part has no peers here."""
    closes = calls_by_route(trace, frozenset({"close"}))
    waits = {}
    for process, lane in enumerate(trace.lanes):
        if (call := open_call(trace, process)) is None or lane.state == "unrecorded":
            continue
        site = trace.site_of(call)
        if trace.is_on_team(site):
            peers = _missing_members(trace, messages, rounds, call)
        elif trace.kind_of(site) == QUEUE:
            peers = set(trace.processes_of(site)) - {process}
            if site.call not in WRITES:
                peers &= {trace.processes_of(site)[0]}
        else:
            owed = trace.channels_of(site)
            if site.call in READS:
                owed = tuple(c for c in owed if not np.any(messages.read[messages.on(c)] == NONE))
            elif site.call in WRITES:
                owed = tuple(c for c in owed if not np.any(messages.write[messages.on(c)] == call))
            else:
                owed = tuple(c for c in owed if not len(closes[c]))
            ends = [(_peer(trace, process, channel), channel) for channel in owed]
            peers = {peer for peer, channel in ends if not _is_met(trace, peer, channel)}
        waits[process] = tuple(sorted(peers))
    return waits


def _missing_members(trace: Trace, messages: Messages, rounds: Rounds, call: int) -> set[int]:
    """Return who has yet to do their part in a team's call, or in the early ones that it awaits."""
    details, process = trace.details, trace.calls.process
    own, missing = details.written_by(call), set()
    for begun in [call, *details.call[own][details.role[own] == AWAITED].tolist()]:
        site, its = trace.site_of(begun), details.written_by(begun)
        members = set(trace.processes_of(site))
        if rounds.of_call[begun] != NONE:
            present = process[rounds.of_call == rounds.of_call[begun]].tolist()
            missing |= (members if site.neighbours is None else set(site.neighbours)) - {*present}
            continue
        for role, peer in zip(details.role[its].tolist(), details.peer[its].tolist(), strict=True):
            if role == EXPECTED:
                missing |= members - {int(process[call])} if peer == ANYONE else {peer}
            elif role == SENT and np.all(messages.read[messages.write == begun] == NONE):
                missing.add(peer)
    return missing


def _peer(trace: Trace, process: int, channel: int) -> int:
    ends = trace.graph.channels[channel]
    return ends.reader if ends.writer == process else ends.writer


def _is_met(trace: Trace, peer: int, channel: int) -> bool:
    if (call := open_call(trace, peer)) is None:
        return False
    site = trace.site_of(call)
    return site.call not in SELECTS and channel in trace.channels_of(site)


def causes_of(trace: Trace, waits: Sequence[Wait]) -> tuple[causes.Causes, set[int]]:
    """Return the causes of a deadlock, and the finished processes that are to blame."""
    stuck = {wait.process for wait in waits}
    graph = {wait.process: _restated(trace, wait, set(wait.peers) - stuck) for wait in waits}
    found = causes.find_causes(graph)
    return found, {peer for process in found.deserted for peer in graph[process].finished}


def _restated(trace: Trace, wait: Wait, finished: set[int]) -> causes.Wait:
    """`finished` and the open call stand in for what the wait does not say."""
    gone = finished if wait.finished is None else set(wait.finished)
    is_any = takes_any(trace, wait.process) if wait.any_suffices is None else wait.any_suffices
    return causes.Wait(tuple(set(wait.peers) - gone), tuple(gone), is_any, wait.is_idle)


def without_idle_peers(trace: Trace, waits: Peers) -> dict[int, tuple[int, ...]]:
    """A select does not wait for a peer that has finished, or that is itself waiting for it."""
    finished = {process for process, lane in enumerate(trace.lanes) if lane.state == "finished"}
    graph = {p: _restated(trace, Wait(p, on), finished.intersection(on)) for p, on in waits.items()}
    depth = causes.able_to_go_on(graph)
    narrowed = dict(waits)
    for process, wait in graph.items():
        if wait.any_suffices and process in depth:
            narrowed[process] = tuple(
                peer
                for peer in sorted(depth.keys() & wait.peers)
                if depth[peer] < depth[process] or process not in causes.reached(peer, waits, set())
            )
    return narrowed


def describe(trace: Trace, wait: Wait) -> Blocked:
    names = trace.graph.processes
    call = open_call(trace, wait.process)
    peers = [
        names[peer] + (" (finished)" if trace.lanes[peer].state == "finished" else "")
        for peer in wait.peers
    ]
    whom = listed(peers, "or" if takes_any(trace, wait.process) else "and")
    sentence = f"{names[wait.process]} {f'waits for {whom}' if peers else 'is passing a message'}"
    if call is None:
        return Blocked(wait.process, None, wait.peers, (), sentence)
    site, wanted = trace.site_of(call), set(wait.peers)
    texts, index = trace.addresses
    address = f" ({texts[index[call]]})" if index[call] else ""
    sentence += f": {site.call}{address} on '{trace.target_of(site)}' at {site.place}"
    channels = [c for c in trace.channels_of(site) if _peer(trace, wait.process, c) in wanted]
    return Blocked(wait.process, call, wait.peers, tuple(channels), sentence)
