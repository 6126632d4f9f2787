"""Gives the blocked ranks' needs to the analysis of deadlocks, and restates those that are stuck.

The analysis knows waits for all of some peers, and for any of them. `Waitall` on a wildcard is a
mix of the two, so each need becomes a wait of its own, for which the rank then waits.
"""

from collections.abc import Mapping, Set

from pypilot._base.subject import COMMUNICATOR, Subject
from pypilot._deadlock.analysis import (
    BEGUN,
    SENT,
    Attendance,
    Call,
    Need,
    Snapshot,
    is_unmet,
    stuck_ranks,
)
from pypilot._deadlock.causes import Wait, able_to_go_on
from pypilot._watch import entries
from pypilot._watch.hub.ledger import Ledger
from pypilot._watch.hub.needs import Lack, Needs
from pypilot._watch.messages import Blocked, Part, Update, terms_of

# With native code about, a larger buffer may be filling from a send that was never seen.
_QUICK_BYTES = 1 << 20

_Lacks = list[tuple[Part | None, Lack]]


class Standstill:
    """`states` has each rank's last update. Those in `finished` will call MPI no more."""

    def __init__(
        self, ledger: Ledger, states: Mapping[int, Update], finished: Set[int], is_native: bool
    ) -> None:
        self._ledger, self._states, self._is_native = ledger, states, is_native
        self._needs = Needs(ledger, states)
        self._finished = finished
        # At its end a job waits for all its ranks, so for those these have finished too.
        finishing = {rank for rank, state in states.items() if state.job and state.job.is_finishing}
        self._finished_in_job = finished | finishing
        self._in_job = {r: s.job.snapshot for r, s in states.items() if s.job and s.job.snapshot}

    def stuck(self) -> dict[int, Snapshot]:
        # A deadlock among pypilot's own calls is reported by the job.
        if stuck_ranks({rank: own for rank, own in self._in_job.items() if own.needs}):
            return {}
        waits: dict[int, Wait] = {}
        lacks: dict[int, tuple[_Lacks, bool]] = {}
        nodes: dict[object, int] = {}

        def node_of(rank: int, lack: Lack) -> int:
            gone = self._gone_for(rank)
            # Ranks that wait for the same many share one node.
            key = id(lack.ranks), lack.any_suffices, id(gone)
            if key not in nodes:
                nodes[key] = -1 - len(nodes)
                live = tuple(peer for peer in lack.ranks if peer not in gone)
                waits[nodes[key]] = Wait(live, tuple(gone & set(lack.ranks)), lack.any_suffices)
            return nodes[key]

        for rank, state in self._states.items():
            if state.blocked or rank in self._in_job:
                found = self._of_call(rank, state.blocked) if state.blocked else self._of_job(rank)
                lacks[rank] = found
                peers = {node_of(rank, lack) for _, lack in found[0]}
                waits[rank] = Wait(tuple(peers), any_suffices=found[1])
        free = able_to_go_on(waits)
        held = {rank for rank in lacks if rank not in free}
        if not any(self._states[rank].blocked for rank in held):
            return {}
        return {
            rank: self._snapshot(
                rank,
                [one for one in lacks[rank][0] if node_of(rank, one[1]) not in free],
                held,
                lacks[rank][1],
            )
            for rank in held
        }

    def _gone_for(self, rank: int) -> Set[int]:
        return self._finished_in_job if rank in self._in_job else self._finished

    def _of_call(self, rank: int, blocked: Blocked) -> tuple[_Lacks, bool]:
        """Return what a call lacks, and whether any one of those would end it."""
        parts = [part for part in blocked.parts if part is None or part.role]
        lacks: _Lacks = [(p, lack) for p in parts if p and (lack := self._needs.of(rank, p))]
        certain = [(part, lack) for part, lack in lacks if lack.is_certain]
        if self._is_native:
            return self._with_native_code(parts) if lacks else [], True
        if certain and not blocked.any_suffices:
            return certain, False
        return lacks if len(lacks) == len(parts) else [], True

    def _with_native_code(self, parts: list[Part | None]) -> _Lacks:
        """The counts may be wrong. Still, a small transfer ends at once unless a peer holds it."""
        lacks: _Lacks = []
        for part in parts:
            account = part and self._ledger.accounts.get(part.communicator)
            if not part or not account or not account.is_sure or part.size > _QUICK_BYTES:
                return []
            is_collective = part.role == entries.COLLECTIVE
            if part.size < 0 and not (is_collective or part.call.islower()):
                return []
            is_open = is_collective or part.peer == entries.ANY
            ranks = account.ranks if is_open else (account.ranks[part.peer],)
            lacks.append((part, Lack(ranks, True, False, part.action)))
        return lacks

    def _of_job(self, rank: int) -> tuple[_Lacks, bool]:
        own = self._in_job[rank]
        unmet = [need for need in own.needs if is_unmet(need, self._in_job) and not need.hopeless]
        if own.any_suffices and len(unmet) < sum(not need.hopeless for need in own.needs):
            return [], True
        actions = [BEGUN if own.attendance else need.counter[1] for need in unmet]
        lacks: _Lacks = [
            (None, Lack((need.peer,), False, True, action))
            for need, action in zip(unmet, actions, strict=True)
        ]
        return lacks, own.any_suffices

    def _snapshot(self, rank: int, lacks: _Lacks, held: Set[int], any_suffices: bool) -> Snapshot:
        gone = self._gone_for(rank)
        if not any_suffices:
            lacks = [one for one in lacks if not one[1].any_suffices] or lacks[:1]
        actions = {
            peer: lack.action
            for _, lack in lacks
            for peer in lack.ranks
            if (peer in held or peer in gone) and (peer != rank or len(lack.ranks) == 1)
        }
        any_suffices |= lacks[0][1].any_suffices
        blocked = self._states[rank].blocked
        if blocked is None:
            own = self._in_job[rank]
            counters = {need.peer: need.counter[0] for need in own.needs}
            needs = (Need(p, (counters[p], action), 1, p in gone) for p, action in actions.items())
            return own._replace(needs=tuple(needs), counts={})
        parts = [part for part, _ in lacks if part]
        first, account = parts[0], self._ledger.accounts[parts[0].communicator]
        is_wait = first.call != blocked.call
        shown = parts if is_wait else [part for part in blocked.parts if part and part.role]
        subject = Subject(COMMUNICATOR, account.name)
        call = Call(blocked.call, subject, terms_of(blocked.call, shown), blocked.place)
        notes = [f"{first.call} was called at {self._ledger.places[rank][first.site]}"] * is_wait
        if first.action == SENT and (note := self._needs.unreceived(rank, first)):
            notes.append(note)
        attendance = None
        if first.action == BEGUN:
            attendance = Attendance((first.communicator, BEGUN), first.position, (), True)
        needs = (Need(peer, (0, action), 1, peer in gone) for peer, action in actions.items())
        return Snapshot(
            rank, blocked.serial, tuple(needs), any_suffices, {}, call, attendance, "; ".join(notes)
        )
