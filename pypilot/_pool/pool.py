"""The pool on MAIN: who holds which tasks, and all that is said to the workers.

An attempt begins in `assign`, comes back from `receive`, and ends in `settle`. One thread at a time
may drive the pool. Any thread may call `wake`, `expect`, `stop`, `stop_named` and `snapshot`.
"""

import itertools
import time
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pypilot._api.task_log import TaskLog
from pypilot._base import stderr
from pypilot._base.errors import PilotError
from pypilot._pool.hosts import hosts_of, seats_of, teams_of
from pypilot._pool.links import Died, Stop, Workers
from pypilot._pool.placement import NO_GRANT, Grant, Placement
from pypilot._pool.schedule import MOST_TASKS, Scheduler, batch_seconds
from pypilot._pool.tally import Tally
from pypilot._pool.tasks import DONE, STOPPED, Ending, Kind, Need, Report, Source, Task
from pypilot._pool.worker import Ready, Start
from pypilot._runtime import open_pool

_CLOSING_SECONDS = 1.0
_SUCCESS = Ending()
_pools, _batches = itertools.count(1), itertools.count(1)


@dataclass(slots=True)
class _Load:
    batch: int
    tasks: list[Task]
    """The batch's tasks, less those that have been returned."""
    grant: Grant
    since: float
    answered: int = 0
    shares: dict[int, Any] = field(default_factory=dict)
    """What the members of a team have answered so far."""


class Pool:
    """Hands a source's tasks to workers. Make it on MAIN while the job runs, and `close` it.

    `setup` goes to each worker's runner, and `log` gets the trace of the tasks. With `team_size`,
    each worker is a team of so many ranks. With `eager`, all runners start at once, and a worker
    takes tasks only when its runner is ready.
    """

    def __init__(
        self,
        workers: Workers,
        source: Source,
        setup: object = None,
        log: TaskLog | None = None,
        *,
        team_size: int = 1,
        eager: bool = False,
    ) -> None:
        self._link, self._source, self._setup = workers._link, source, setup
        self._number, homes = next(_pools), self._link.homes()
        self.hosts = hosts_of(homes)
        self.teams = teams_of(homes, team_size)
        """The members of each worker."""
        self.host_names = [home.host for home in homes]
        """Of each member."""
        self.seconds_left: float | None = None
        """For `snapshot`, if the owner knows better than the rate so far."""
        self._names = [workers.names[team[0]] for team in self.teams]
        self._seats = seats_of(homes, self.teams)
        sites = [[self.host_names[member] for member in team] for team in self.teams]
        self._placement = Placement(self.hosts, sites)
        most = MOST_TASKS if team_size == 1 else 1
        self._scheduler = Scheduler(source, self._placement, len(sites), self._hand_out, most)
        self._tally = Tally(log)
        self._loads: dict[int, _Load] = {}
        self._started: set[int] = set()
        self._stops: deque[Task] = deque()
        self._must_start, self._is_closing = eager, False
        for worker in () if eager else reversed(range(len(self.teams))):
            self._placement.release(worker)
        self.wake, self.is_own_thread = self._link.wakeup.set, self._link.is_own_thread
        self.batch_size, self.add_singly = self._scheduler.batch_size, self._scheduler.add_singly
        self.drain, self.withdraw = self._scheduler.drain, self._scheduler.withdraw
        open_pool.current = self

    @property
    def is_busy(self) -> bool:
        """Whether any worker has yet to answer."""
        return bool(self._loads)

    @property
    def has_retries(self) -> bool:
        """Whether any task waits for another attempt."""
        return self._scheduler.has_retries

    def refusal(self, need: Need) -> str:
        """Say why no host could ever hold a task with this need, or return ""."""
        return self._placement.refusal(need)

    def assign(self) -> None:
        """Start all the tasks that there is room for."""
        if self._must_start:
            self._must_start = False
            for worker in range(len(self.teams)):
                self._loads[worker] = _Load(0, [], NO_GRANT, 0.0)
                self._start(worker)
        self._scheduler.assign(time.monotonic())

    def receive(self, timeout: float) -> Report | None:
        """Wait for one message, or for `wake`. Return a report if it brings one; `settle` that."""
        self._tally.write_expected()
        while self._stops:
            self._send_stop(self._stops.popleft())
        if not (self._loads or self._is_closing):
            self._link.wakeup.wait(timeout)
            return None
        # While no worker is free, new tasks can wait for the next reply.
        if (arrival := self._link.receive(timeout, bool(self._placement.idle))) is None:
            return None
        member, message = arrival
        worker = self._seats[member].worker
        if type(message) is tuple:
            return self._report(worker, member, *message)
        if type(message) is list:
            for each in message:
                self._source.hear(member, each)
        elif type(message) is Ready:
            self._note_ready(worker, member, message.problem)
        else:
            self._started.remove(member)
            if type(message) is Died:
                self._loads.pop(worker, None)
                raise message.error
        return None

    def settle(self, report: Report, endings: Mapping[Any, Ending]) -> list[Any]:
        """End a report's attempts, and return the tasks that will get no other.

        A task that is not in `endings` is done.
        """
        worker, tasks, outcomes = report
        tally, ended, attempts = self._tally, [], []
        if not (endings or tally.log):
            tally.counts[DONE] += len(outcomes)
            if tasks:
                self._scheduler.succeeded(worker)
            return tasks
        for task in tasks:
            ending = endings.get(task, _SUCCESS)
            again = ending.again
            if not ending.error:
                self._scheduler.succeeded(worker)
            else:
                if again is None and (again := self.may_retry(task)):
                    self._scheduler.retry(task, worker, time.monotonic())
                elif task.is_stopped and not again:
                    ending = ending._replace(outcome=STOPPED)
                task.failures += 1
            if not again:
                ended.append(task)
                tally.ended(task, ending)
            if tally.log:
                attempts.append(tally.attempt(task, ending, bool(again and ending.error)))
        if tally.log:
            tally.log.ended(self._names[worker], attempts)
            tally.holds(self._names[worker], self.held_by(worker), is_next=True)
        return ended

    def may_retry(self, task: Task) -> bool:
        """Say whether `settle` would give a task another attempt if this one has failed."""
        return task.failures < task.kind.retries and not task.is_stopped

    def settled_here(self, tasks: Iterable[Task], ending: Ending) -> None:
        """Count and trace tasks that end on MAIN, such as those whose results are "reused"."""
        self._tally.settled_here(tasks, ending)

    def count(self, outcome: str, tasks: int) -> None:
        """Do as `settled_here` for tasks that have not failed, and leave them out of the trace."""
        self._tally.counts[outcome] += tasks

    def expect(self, tasks: int, endless: int = 0) -> None:
        """Add to the total, and to the number of inputs whose length is not known."""
        self._tally.expect(tasks, endless)

    def held_by(self, worker: int) -> list[Any]:
        """Return the tasks for which a worker has yet to answer."""
        load = self._loads.get(worker)
        return load.tasks[load.answered :] if load else []

    def running(self) -> list[tuple[Any, float]]:
        """Return the task that each busy worker is at, with its seconds so far."""
        now = time.monotonic()
        return [(task, now - load.since) for _, load, task in self._running()]

    def send(self, member: int, message: object) -> None:
        """Answer a runner that waits in `Post.receive`."""
        self._link.send(member, message)

    def stop(self, task: Task) -> None:
        """Have a task's runner end it, if a worker holds it. It is never retried."""
        task.is_stopped = True
        self._stops.append(task)
        self.wake()

    def stop_named(self, name: str) -> bool:
        """Stop the running task that `snapshot` calls so, and say whether there is one."""
        tasks = [task for _, _, task in self._running() if self._tally.label(task) == name]
        for task in tasks:
            self.stop(task)
        return bool(tasks)

    def snapshot(self) -> dict[str, Any]:
        """Return the counts, the time left, the first failures and the running tasks, for JSON."""
        now = time.monotonic()
        tasks = [
            {
                "name": self._tally.label(task),
                "function": task.kind.name,
                "input": task.input(),
                "worker": self._names[worker],
                "host": self.host_names[self.teams[worker][0]],
                "seconds": round(now - load.since, 3),
                "attempt": task.failures + 1,
                "others": max(0, sum(t.calls for t in load.tasks) - load.answered - 1),
                "cores": load.grant.cores,
                "memory": load.grant.memory,
                "gpus": list(load.grant.devices),
            }
            for worker, load, task in sorted(self._running(), key=lambda row: row[1].since)
        ]
        return self._tally.snapshot(self.seconds_left) | {"running": len(tasks), "tasks": tasks}

    def close(self) -> None:
        """Wait for the workers that are still busy, and end their runners."""
        self._leave_status()
        while self._loads:
            self.receive(_CLOSING_SECONDS)
        self._is_closing = True
        for member in self._started:
            self._link.send(member, None)
        while self._started:
            self.receive(_CLOSING_SECONDS)

    def abandon(self) -> bool:
        """Leave busy workers behind, and say whether that could be done. A rank cannot be left."""
        self._leave_status()
        return self._link.abandon()

    def _leave_status(self) -> None:
        self._tally.write_expected()
        if open_pool.current is self:
            open_pool.current = None

    def _running(self) -> list[tuple[int, _Load, Task]]:
        loads = self._loads.copy().items()
        return [(w, load, task) for w, load in loads for task in load.tasks[load.answered :][:1]]

    def _start(self, worker: int) -> None:
        team, patience = self.teams[worker], 1.5 * batch_seconds(len(self.teams))
        for member in team:
            self._started.add(member)
            setup = self._source.setup_for(member, self._setup)
            self._link.send(member, Start(setup, self._seats[member], patience, team, self._number))

    def _note_ready(self, worker: int, member: int, problem: str) -> None:
        load = self._loads[worker]
        if load.batch:
            return
        load.shares[member] = problem
        if len(load.shares) == len(self.teams[worker]):
            del self._loads[worker]
            if problem := next(filter(None, load.shares.values()), ""):
                self._placement.retire(worker)
                if len(self._placement.retired) < len(self.teams):
                    stderr.say(f"{self._names[worker]} takes no tasks: {problem}")
            self._scheduler.release(worker)

    def _hand_out(
        self, worker: int, kind: Kind, tasks: list[Task], context: Any, grant: Grant
    ) -> None:
        team, batch = self.teams[worker], next(_batches)
        self._loads[worker] = _Load(batch, tasks, grant, time.monotonic())
        if team[0] not in self._started:
            self._start(worker)
        if self._tally.log:
            self._tally.holds(self._names[worker], tasks)
        rest = (
            self._source.works(tasks),
            tasks[0].failures + 1,
            None if grant is NO_GRANT else grant,
        )
        if len(team) == 1:
            return self._link.send(team[0], (batch, context, *rest))
        for member, own in zip(team, context or [None] * len(team), strict=True):
            self._link.send(member, (batch, own, *rest))

    def _send_stop(self, task: Task) -> None:
        for worker, load in self._loads.items():
            if task in load.tasks[load.answered :]:
                for member in self.teams[worker]:
                    self._link.stop(member, Stop(load.batch, load.tasks.index(task)))

    def _report(
        self,
        worker: int,
        member: int,
        batch: int,
        first: int,
        outcomes: list[Any],
        returned: int,
        seconds: float,
        result_bytes: int,
        final: bool,
    ) -> Report | None:
        load, team = self._loads.get(worker), self.teams[worker]
        if load is None or batch != load.batch or first != load.answered:
            raise PilotError(f"{self._names[worker]} answered for a task that it does not hold")
        if len(team) > 1:
            [load.shares[member]] = outcomes
            if len(load.shares) < len(team):
                return None
            outcomes = [[load.shares[each] for each in team]]
        head = load.tasks[0]
        if head.calls > 1 and not (final and len(outcomes) == head.calls):
            load.tasks = self._source.split(head)
            load.tasks[0].number, load.tasks[0].is_stopped = head.number, head.is_stopped
        tasks = load.tasks
        if returned:
            load.tasks = tasks[:-returned]
            self._source.give_back(tasks[-returned:])
        begun = max(1, len(outcomes) if final else len(load.tasks) - first)
        self._scheduler.measured(head.kind.name, begun, seconds, result_bytes)
        if final:
            del self._loads[worker]
            self._scheduler.release(worker)
        elif outcomes:
            load.answered, load.since = first + len(outcomes), time.monotonic()
        return Report(worker, tasks[first : first + len(outcomes)], outcomes)
