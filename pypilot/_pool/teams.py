"""A rank's part in a worker that is a team.

Each attempt gets a new team, so nothing that an earlier one has left can reach it. At its end all
members meet on another team, which tasks never see.

An attempt is *doomed* once a member has failed or is told to stop. Each member then gets an
exception at its next call of the team. One that already waits in a call may have data in transit,
and is left alone until the search for deadlocks has shown that nothing moves any more. That search
also finds the attempt's own deadlocks. It passes over a wait with a timeout, but that can be left
at any time, and ends at once. Waits in a lent communicator cannot be seen or ended, so a member
that fails while others may be in one ends the job.
"""

import threading
import weakref
from collections.abc import Callable
from typing import NamedTuple, NoReturn

from pypilot._api.context import Context, Phase
from pypilot._api.graph import SubteamSpec
from pypilot._api.pending import never_finished
from pypilot._api.team import Team, port_of
from pypilot._api.team_port import TeamPort
from pypilot._base.errors import Deadlock, PilotError
from pypilot._deadlock.analysis import Snapshot
from pypilot._protocol.envelopes import DECLARED
from pypilot._protocol.node import Wait
from pypilot._transport.interface import Transport
from pypilot._transport.library import AloneTransport

_NAME, _END = "task", "end of the task"
_LEAVING_SECONDS = 1.0


class Doomed(BaseException):
    """Raised in a member whose attempt cannot succeed any more."""

    __module__ = "pypilot"


class _Left(NamedTuple):
    attempt: int
    has_failed: bool


class _Stuck(NamedTuple):
    attempt: int
    ranks: frozenset[int]
    report: str


class Teamwork:
    def __init__(self, context: Context, ranks: tuple[int, ...], pool: int) -> None:
        """`pool` tells this pool from the job's earlier ones."""
        self._context, self._ranks = context, ranks
        number = (len(context.graph.bundles) + pool) * DECLARED
        self._own = Team(TeamPort(context, SubteamSpec(number, _END, ranks)))
        self.team: Team | None = None
        """The running attempt's."""
        self.unlocked = context.unlocked
        """Empty while the task is in a call that no exception may break into."""
        self.was_doomed = False
        """Whether this member has had the exception."""
        self.deadlock = ""
        """The report, if the attempt's members were stuck."""
        self._attempt, self._dooming = 0, threading.Lock()
        self._left: dict[_Left, set[int]] = {}
        context.node.listeners[_Left] = self._hear_left
        context.node.listeners[_Stuck] = self._hear_stuck
        context.rescue = self._rescue
        self._review, context.node.on_long_wait = context.node.on_long_wait, self._while_waiting

    @property
    def is_free(self) -> bool:
        """Whether the task's thread could use a channel now."""
        return bool(self.unlocked and self._context.is_running)

    @property
    def is_doomed(self) -> bool:
        return not self._context.is_running

    def begin(self) -> None:
        self._clear_up()
        self.was_doomed, self.deadlock, self._attempt = False, "", self._attempt + 1
        self._left = {left: r for left, r in self._left.items() if left.attempt >= self._attempt}
        number = self._own.allreduce(self._context.node.next_team, "max")
        self._context.node.next_team = number + 1
        with self._context:
            self.team = Team(TeamPort(self._context, SubteamSpec(number, _NAME, self._ranks)))
            if _Left(self._attempt, True) in self._left:
                self.doom()

    def doom(self) -> None:
        """Any thread may call this."""
        with self._dooming:
            if self.team:
                self._context.refuse_calls(self._raise)

    def end(self, failure: str) -> tuple[bool, list[str]]:
        """Wait for the other members. `failure` says why this one has failed, if it has.

        Return whether any has failed, and what this one has never received.
        """
        context, node, lent = self._context, self._context.node, self._context.transport.lent
        with context:
            with self._dooming:
                self.team = None
                context.refuse_calls(None)
            for rank in self._ranks if failure or lent else ():
                if rank != context.rank:
                    node.notify(rank, _Left(self._attempt, bool(failure)))
            deadline = context.transport.now() + _LEAVING_SECONDS
            if failure and lent:
                node.serve_until(lambda: self._have_left() or context.transport.now() > deadline)
        if failure and lent and not self._have_left():
            raise PilotError(
                "a member of a task's team has failed while others may be waiting for it in "
                f"team.communicator(), where they cannot be reached\n{failure}"
            )
        has_failed = bool(self._own.allreduce(int(bool(failure)), "max"))
        while lent:
            if communicator := lent.pop():  # One that the task has freed is false.
                communicator.Free()
        with context:
            return has_failed, node.streams.unread(context.graph.name_of)

    def unite(self, items: set[str]) -> set[str]:
        """Return the union of all members' sets. Call it after `end`."""
        return set(self._own.allreduce(items, "|"))

    def close(self) -> None:
        self._clear_up()
        self._context.rescue = self._context.graph.task = None
        self._context.node.on_long_wait = self._review

    def _clear_up(self) -> None:
        context = self._context
        with context:
            context.node.catch_up()
            context.node.tasks.clear()
            context.node.streams.discard()
            context.unfinished.clear()
            context.abandoned = None
            while context.node.releases:
                context.node.releases.pop()()

    def _while_waiting(self, wait: Wait, now: float) -> None:
        may_leave = wait.deadline is not None and not self._context.node.is_committed
        if may_leave and self.team and self.is_doomed:
            self._raise()
        if self._review:
            self._review(wait, now)

    def _have_left(self) -> bool:
        both = (self._left.get(_Left(self._attempt, failed), ()) for failed in (False, True))
        return sum(map(len, both)) == len(self._ranks) - 1

    def _hear_left(self, rank: int, left: _Left) -> None:
        self._left.setdefault(left, set()).add(rank)
        if left == (self._attempt, True):
            self.doom()

    def _rescue(
        self, stuck: dict[int, Snapshot], describe: Callable[[dict[int, Snapshot]], str]
    ) -> None:
        """Another team's deadlock is left for its own members to find."""
        own = {rank: stuck[rank] for rank in self._ranks if rank in stuck}
        waits = _without_returned(own)
        notice = _Stuck(self._attempt, frozenset(own), describe(waits) if waits else "")
        for rank in self._ranks if own else ():
            if rank != self._context.rank:
                self._context.node.notify(rank, notice)
        if own:
            self._hear_stuck(self._context.rank, notice)

    def _hear_stuck(self, _: int, stuck: _Stuck) -> None:
        node = self._context.node
        if stuck.attempt == self._attempt and self.team:
            self.deadlock = self.deadlock or stuck.report
            self.doom()
            if self._context.rank in stuck.ranks and node.current_wait:
                node.is_committed = False
                self._raise()

    def _raise(self) -> NoReturn:
        self.was_doomed = True
        raise Doomed


def _without_returned(stuck: dict[int, Snapshot]) -> dict[int, Snapshot]:
    """For the report, a member that waits at the task's end has finished."""
    returned = {rank for rank, wait in stuck.items() if wait.call.subject.name == _END}
    return {
        rank: wait._replace(
            needs=tuple(n._replace(hopeless=True) if n.peer in returned else n for n in wait.needs)
        )
        for rank, wait in stuck.items()
        if rank not in returned
    }


def team_of_one() -> Team:
    """Return a team for a task that runs on one process. It needs no job."""
    context = Context(AloneTransport(), _reraise)
    context.set_phase(Phase.RUNNING)
    context.node.on_long_wait = _wait_for_nobody
    team = Team(TeamPort(context, SubteamSpec(DECLARED, _NAME, range(1))))
    # MPI has room for only a few thousand communicators.
    weakref.finalize(team, _close, context.transport).atexit = False
    return team


def assigned(team: Team, task: str) -> Team:
    """Have the checkpoints of a task's team, and of its parts, belong to that task."""
    port = port_of(team)
    port.context.graph.task = task, port.ranks
    return team


def require_finished(team: Team) -> None:
    """Raise the error for a call that a task has begun on this team or its parts, and left."""
    for origin in port_of(team).context.unfinished.values():
        raise never_finished(origin)


def _close(transport: Transport) -> None:
    if transport.is_usable():
        transport.close()


def _reraise(error: BaseException) -> NoReturn:
    raise error


def _wait_for_nobody(wait: Wait, _: float) -> None:
    if wait.deadline is None:
        raise Deadlock(f"deadlock: the team's only member waits in {wait.site[0]}() for itself")
