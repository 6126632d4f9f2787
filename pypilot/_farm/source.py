"""The farm as its pool sees it: the tasks that wait for a worker, and what is sent with them."""

from collections.abc import Callable, Sequence
from itertools import count, groupby, islice
from operator import attrgetter
from typing import Any

from pypilot._farm.messages import Order, Setup
from pypilot._farm.notices import Listener
from pypilot._farm.tasks import Backlog, Series, Task, take_first
from pypilot._pool.pool import Pool
from pypilot._pool.tasks import Kind, Need, Source
from pypilot._shipping.buffers import Holds, Supplier, Want
from pypilot._shipping.routines import Routine

_MOST_BYTES = 2**20
_MOST_PASSED_OVER = 16
_likeness = attrgetter("routine", "owner.kind", "calls")


class Waiting(Source):
    """Tasks in the order in which they came. Each need has a lane, so that others can pass."""

    def __init__(self) -> None:
        self._lanes: dict[Need, Backlog] = {}
        self._passed_over: list[Backlog] = []
        self._next: Backlog = Backlog()
        self._arrivals = count()
        self._further_calls = 0
        """Those of the waiting series, after the first of each."""
        self.returned: list[Task] = []
        """What workers have given back. The dispatcher decides what becomes of them."""
        self.on_split: Callable[[Series], None] = lambda series: None

    def __len__(self) -> int:
        return sum(map(len, self._lanes.values())) + self._further_calls

    def add(self, tasks: list[Task]) -> None:
        for kind, alike in groupby(tasks, attrgetter("owner.kind")):
            lane, arrival = self._lane(kind), next(self._arrivals)
            for task in alike:
                task.arrival = arrival
                self._further_calls += task.calls - 1
                lane.append(task)

    def add_first(self, tasks: list[Task]) -> None:
        for task in reversed(tasks):
            self._further_calls += task.calls - 1
            self._lane(task.owner.kind).appendleft(task)

    def remove(self, task: Task) -> bool:
        try:
            self._lane(task.owner.kind).remove(task)
        except ValueError:
            return False
        return True

    def release(self) -> None:
        for lane in self._lanes.values():
            lane.release()

    def drain(self) -> list[Task]:
        self._further_calls = 0
        return [task for lane in self._lanes.values() for task in lane.drain()]

    def peek(self) -> Kind | None:
        if len(self._passed_over) >= _MOST_PASSED_OVER:
            return None
        oldest = None
        for lane in self._lanes.values():
            if lane and not lane.is_passed_over:
                lane.skip_held()
                if lane and (oldest is None or lane[0].arrival < oldest[0].arrival):
                    self._next = oldest = lane
        return oldest[0].owner.kind if oldest else None

    def pass_over(self) -> None:
        self._next.is_passed_over = True
        self._passed_over.append(self._next)

    def recall(self) -> None:
        while self._passed_over:
            self._passed_over.pop().is_passed_over = False

    def take(self, most: int) -> list[Task]:
        lane = self._next
        if type(head := lane[0]) is Series:
            self._further_calls -= lane.popleft().calls - 1
            if head.calls <= most:
                return [head]
            first, rest = head.cut(most)
            self.on_split(head)
            self.add_first([rest])
            return [first]
        if most == 1:
            return [lane.popleft()]
        _, alike = next(groupby(islice(lane, most), _likeness))
        return take_first(lane, [task.size for task in alike], _MOST_BYTES)

    def give_back(self, tasks: list[Task]) -> None:
        self.returned += tasks

    def split(self, series: Series) -> list[Task]:
        parts = series.split()
        self.on_split(series)
        return parts

    def _lane(self, kind: Kind) -> Backlog:
        if (lane := self._lanes.get(kind.need)) is None:
            # A sweep may give every task a need of its own.
            self._lanes = {need: old for need, old in self._lanes.items() if old or old.held}
            lane = self._lanes[kind.need] = Backlog()
        return lane


class FarmSource(Waiting):
    def __init__(self, listener: Listener, initializer: Routine | None) -> None:
        super().__init__()
        self._listener = listener
        self._initializer = initializer  # A worker's next child will need its buffers again.
        self._last: dict[int, tuple[Routine, object, bool]] = {}
        """Each member's latest routine and limits, and whether that order named any buffer."""
        self.claim: Callable[[int, list[Task]], tuple[list[Task], bool]]
        """Gives those of a worker's next tasks that are to run, and whether in a child."""

    def join(self, pool: Pool) -> None:
        self._teams, self._supplier = pool.teams, Supplier(pool.host_names, pool.send)

    def clear(self) -> None:
        self._initializer, self._last = None, {}

    def setup_for(self, member: int, setup: Setup) -> Setup:
        if not (routine := self._initializer):
            return setup
        addresses, _ = self._supplier.order(member, routine.buffers)
        return setup._replace(initializer=Order(routine.recipe, addresses, []))

    def load(self, worker: int, tasks: list[Task]) -> tuple[list[Task], object]:
        tasks, isolate = self.claim(worker, tasks)
        team = self._teams[worker]
        orders = [self._order(member, tasks, isolate) for member in team if tasks]
        return tasks, orders[0] if len(orders) == 1 else orders

    def works(self, tasks: list[Task]) -> Sequence[Any]:
        first = tasks[0]
        if first.stream is not None or first.identity or first.routine.recipe.watchlist:
            return [(task.stream, task.identity, task.names, task.payload) for task in tasks]
        return first.payloads if type(first) is Series else [task.payload for task in tasks]

    def hear(self, member: int, message: Any) -> None:
        if type(message) is Want:
            self._supplier.wanted(member, message)
        elif type(message) is Holds:
            self._supplier.held(member, message)
        else:
            self._listener.take(message)

    def _order(self, member: int, tasks: list[Task], isolate: bool) -> Order | None:
        routine, limits = tasks[0].routine, tasks[0].owner.kind.limits
        if isolate:
            limits = limits._replace(isolate=True)
        own_buffers = [buffer for task in tasks if task.buffers for buffer in task.buffers]
        addresses, forget = self._supplier.order(member, {*routine.buffers, *own_buffers})
        before = self._last.get(member)
        now = self._last[member] = routine, limits, bool(addresses)
        if now == before and not (addresses or forget):
            return None
        recipe = None if before and before[0] is routine else routine.recipe
        return Order(recipe, addresses, forget, limits)
