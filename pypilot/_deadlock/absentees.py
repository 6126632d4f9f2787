"""Names the members that a team's call is waiting for.

A member waits on its partners in a tree, which are mostly waiting too. A person needs to know who
has stayed away. So once the analysis has decided who is stuck, each such wait is restated as a need
on those members alone.
"""

import functools
from collections import defaultdict
from collections.abc import Mapping, Set

from pypilot._deadlock.analysis import Attendance, Counter, Need, Snapshot


def stuck_with_teams(
    stuck: Set[int], snapshots: Mapping[int, Snapshot], finished: Set[int]
) -> dict[int, Snapshot]:
    """Return the stuck ranks' snapshots, and those of all who are in a call that cannot end."""
    calls = {snapshots[rank].attendance for rank in stuck}
    doomed = {call for call in calls if call and call.needs_all}
    waiting = {
        rank: snapshots[rank]
        for rank in sorted(snapshots)
        if rank in stuck or snapshots[rank].attendance in doomed
    }
    return blame_absentees(waiting, finished, frozenset())


def blame_absentees(
    waiting: Mapping[int, Snapshot], finished: Set[int], computing: Set[int]
) -> dict[int, Snapshot]:
    # A member may have finished rightly, after a call that only its neighbours had to begin.
    missed: dict[Counter, set[int]] = defaultdict(set)
    for snapshot in waiting.values():
        if call := snapshot.attendance:
            missed[call.counter].update(need.peer for need in snapshot.needs if need.hopeless)

    @functools.cache
    def absentees(call: Attendance) -> tuple[Need, ...]:
        gone = missed[call.counter] | (finished if call.needs_all else set())
        return tuple(
            Need(rank, call.counter, call.number, hopeless=rank in gone)
            for rank in call.members
            if rank in gone or rank in computing or _waits_elsewhere(waiting.get(rank), call)
        )

    restated = dict(waiting)
    for rank, snapshot in waiting.items():
        if call := snapshot.attendance:
            needs = absentees(call)
            if not call.needs_all:
                neighbours = {need.peer for need in snapshot.needs}
                needs = tuple(need for need in needs if need.peer in neighbours) or needs
            partners = (
                n._replace(counter=call.counter, at_least=call.number) for n in snapshot.needs
            )
            restated[rank] = snapshot._replace(needs=needs or tuple(partners))
    return restated


def _waits_elsewhere(member: Snapshot | None, call: Attendance) -> bool:
    if member is None or (member.attendance and member.attendance.counter == call.counter):
        return False
    return member.counts.get(call.counter, 0) < call.number
