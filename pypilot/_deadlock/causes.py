"""Tells who can go on, and which waits of a deadlock cause the others.

A wait needs all its peers, or any one of them. A cause stays stuck whatever the other processes do:
a cycle of waits that have no choice, or a wait for what only a finished process could give. A cycle
through a select is a cause only if it is still stuck once those are taken to be mended, and no peer
of the select leads to another cause. The report and the trace's views both ask here.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

Cycle = tuple[int, ...]  # each waits for the next, and the lowest rank is first


class Wait(NamedTuple):
    # Those that it waits for, apart from those that have finished.
    peers: tuple[int, ...]
    finished: tuple[int, ...] = ()
    any_suffices: bool = False
    # It waits for a queue's next item, as a reader with no work rightly does.
    is_idle: bool = False


class Causes(NamedTuple):
    cycles: list[Cycle]
    # The processes whose wait for one that has finished is a cause.
    deserted: list[int]

    @property
    def processes(self) -> list[int]:
        return list(dict.fromkeys([*(p for cycle in self.cycles for p in cycle), *self.deserted]))


def able_to_go_on(waits: Mapping[int, Wait]) -> dict[int, int]:
    """Return those who are not stuck, each with how many waits must end before it can act.

    A peer that has no wait is taken to be running.
    """
    waiters = _waiters(waits)
    needed = {}
    for process, wait in waits.items():
        count = len(wait.peers) + len(wait.finished)
        needed[process] = min(count, 1) if wait.any_suffices else count
    order = [process for process in {*waiters, *waits} if not needed.get(process)]
    depth = dict.fromkeys(order, 0)
    for process in order:
        for waiter in waiters.get(process, ()):
            needed[waiter] -= 1
            if not needed[waiter]:
                depth[waiter] = depth[process] + 1
                order.append(waiter)
    return depth


def find_causes(waits: Mapping[int, Wait]) -> Causes:
    without_choice = {
        process: wait
        for process, wait in waits.items()
        if not wait.any_suffices or len(wait.peers) + len(wait.finished) == 1
    }
    cycles = list(_cycles(without_choice))
    deserted = {p for p, w in waits.items() if w.finished and (p in without_choice or not w.peers)}
    left = _still_stuck(waits, deserted.union(*cycles))
    while left:
        cycle = next(_cycles(_knot(left)))
        cycles.append(cycle)
        deserted.update(process for process in cycle if waits[process].finished)
        left = _still_stuck(left, cycle)
    return Causes(sorted(cycles), sorted(deserted))


def reached(start: int, links: Mapping[int, Iterable[int]], met: set[int]) -> set[int]:
    """Add to `met` all that the links lead to, without passing through those already in it."""
    ahead = {start} - met
    while ahead:
        met |= ahead
        ahead = {other for process in ahead for other in links.get(process, ())} - met
    return met


def _waiters(waits: Mapping[int, Wait]) -> dict[int, list[int]]:
    waiters = defaultdict(list)
    for process, wait in waits.items():
        for peer in wait.peers:
            waiters[peer].append(process)
    return waiters


def _still_stuck(waits: Mapping[int, Wait], mended: Iterable[int]) -> dict[int, Wait]:
    rest = {process: waits[process] for process in waits.keys() - set(mended)}
    return {process: rest[process] for process in rest.keys() - able_to_go_on(rest).keys()}


def _knot(waits: Mapping[int, Wait]) -> dict[int, Wait]:
    """Return processes that all lead to one another, and to no other that waits."""
    waiters, met, last = _waiters(waits), set[int](), 0
    # The last from which a search backwards finds new processes leads only to those that lead back.
    for process in sorted(waits):
        if process not in met:
            reached(last := process, waiters, met)
    ahead = reached(last, {process: wait.peers for process, wait in waits.items()}, set())
    return {process: waits[process] for process in ahead & waits.keys()}


def _cycles(waits: Mapping[int, Wait]) -> Iterator[Cycle]:
    """Yield cycles that share no process, until none is left. Idle processes are tried last."""
    left = set(waits)

    def in_turn(processes: Iterable[int]) -> Iterator[int]:
        return iter(sorted(left.intersection(processes), key=lambda p: (waits[p].is_idle, p)))

    for start in in_turn(waits):
        # The path, in order, with the peers that are still to be tried at each step.
        path = {start: in_turn(waits[start].peers)} if start in left else {}
        while path:
            peer = next(path[next(reversed(path))], None)
            if peer is None:
                left.remove(path.popitem()[0])
            elif peer in path:
                cycle: list[int] = []
                while peer in path:
                    cycle.append(path.popitem()[0])
                left.difference_update(cycle)
                cycle.reverse()
                lowest = cycle.index(min(cycle))
                yield (*cycle[lowest:], *cycle[:lowest])
            elif peer in left:
                path[peer] = in_turn(waits[peer].peers)
