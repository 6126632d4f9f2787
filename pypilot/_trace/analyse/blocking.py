"""Works out whom each call that has not returned is waiting for."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pypilot._base.words import listed
from pypilot._trace.analyse.messages import Messages, calls_by_route
from pypilot._trace.analyse.teams import Rounds
from pypilot._trace.format import QUEUE, READS, SELECTS, TEAM, WRITES, Outcome, Site, Wait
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
    return site.call in SELECTS or trace.kind_of(site) == QUEUE


def open_waits(trace: Trace, messages: Messages, rounds: Rounds) -> dict[int, tuple[int, ...]]:
    """Go by the calls alone. A call whose peers have all done their part has no peers here."""
    closes = calls_by_route(trace, frozenset({"close"}))
    waits = {}
    for process, lane in enumerate(trace.lanes):
        if (call := open_call(trace, process)) is None or lane.state == "unrecorded":
            continue
        site = trace.site_of(call)
        if trace.kind_of(site) == TEAM:
            peers = _missing_members(trace, rounds, process, site)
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


def _missing_members(trace: Trace, rounds: Rounds, process: int, site: Site) -> set[int]:
    assert site.bundle is not None
    made = rounds.count(site.bundle, process)
    met = trace.processes_of(site) if site.neighbours is None else site.neighbours
    return {peer for peer in met if rounds.count(site.bundle, peer) < made}


def _peer(trace: Trace, process: int, channel: int) -> int:
    ends = trace.graph.channels[channel]
    return ends.reader if ends.writer == process else ends.writer


def _is_met(trace: Trace, peer: int, channel: int) -> bool:
    if (call := open_call(trace, peer)) is None:
        return False
    site = trace.site_of(call)
    return site.call not in SELECTS and channel in trace.channels_of(site)


def _able_to_go_on(trace: Trace, waits: Peers) -> dict[int, int]:
    """Return those who are not stuck for good, each with how many waits lie before it can act."""
    waiters: dict[int, list[int]] = {}
    for process, peers in waits.items():
        for peer in peers:
            waiters.setdefault(peer, []).append(process)
    needed = {p: 1 if takes_any(trace, p) else len(peers) for p, peers in waits.items()}
    order = [
        process
        for process, lane in enumerate(trace.lanes)
        if lane.state != "finished" and not waits.get(process)
    ]
    depth = dict.fromkeys(order, 0)
    for process in order:
        for waiter in waiters.get(process, ()):
            needed[waiter] -= 1
            if not needed[waiter]:
                depth[waiter] = depth[process] + 1
                order.append(waiter)
    return depth


def without_idle_peers(trace: Trace, waits: Peers) -> dict[int, tuple[int, ...]]:
    """A select does not wait for a peer that has finished, or that is itself waiting for it."""
    narrowed = dict(waits)
    depth = _able_to_go_on(trace, waits)
    for process, peers in waits.items():
        if takes_any(trace, process) and process in depth:
            narrowed[process] = tuple(
                peer
                for peer in peers
                if peer in depth and (depth[peer] < depth[process] or _avoids(waits, peer, process))
            )
    return narrowed


def _avoids(waits: Peers, start: int, avoided: int) -> bool:
    met, ahead = {start}, [start]
    while ahead and avoided not in met:
        new = set(waits.get(ahead.pop(), ())) - met
        met |= new
        ahead += new
    return avoided not in met


def find_cycle(peers: Peers) -> tuple[int, ...]:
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


def find_cycles(peers: Peers) -> list[tuple[int, ...]]:
    """Return cycles that have no process in common, until there is none left."""
    left, cycles = dict(peers), []
    while cycle := find_cycle(left):
        cycles.append(cycle)
        for process in cycle:
            del left[process]
    return cycles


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
    sentence += f": {site.call} on '{trace.target_of(site)}' at {site.place}"
    channels = [c for c in trace.channels_of(site) if _peer(trace, wait.process, c) in wanted]
    return Blocked(wait.process, call, wait.peers, tuple(channels), sentence)
