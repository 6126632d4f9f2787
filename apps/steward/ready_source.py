"""Offers the pool a campaign's ready tasks, in their order and as far as the archive has room."""

from collections.abc import Callable

from pypilot import pool
from pypilot.progress import format_size
from pypilot_apps.common.text import tell

from .archiver import Archiver
from .auto_limits import AutoLimits
from .dispatch import Capacity, CommandSource, Deadline, PoolTask
from .execution import BatchContext, TrySpec
from .ordering import ReadyQueue
from .states import TaskStates


class ReadySource(CommandSource):
    """`approve` gets each batch as it is about to start, and returns the tasks that may."""

    def __init__(
        self,
        states: TaskStates,
        ready: ReadyQueue,
        auto: AutoLimits,
        capacity: Capacity,
        deadline: Deadline,
        archiver: Archiver | None,
        approve: Callable[[list[PoolTask]], list[PoolTask]],
    ) -> None:
        super().__init__(states.plan, capacity, deadline)
        self._states, self._ready, self._auto = states, ready, auto
        self._archiver, self._approve = archiver, approve
        self._told_of_memory: set[str] = set()
        self._kinds: dict[int, pool.Kind] = {}
        """By the number of each rule whose tasks all have the same need."""

    def __len__(self) -> int:
        return len(self._ready)

    def enqueue(self, number: int) -> None:
        self._ready.push(number, self._states.input_bytes(number))

    def pool_task(self, number: int) -> PoolTask:
        return PoolTask(self._kind(number), number, self._plan.task(number))

    def peek(self) -> pool.Kind | None:
        if self._deadline.has_passed or (self._archiver and self._archiver.error):
            return None
        number = self._ready.peek()
        return None if number is None else self._kind(number)

    def pass_over(self) -> None:
        if kind := self.peek():
            self._tell_of_memory(kind)
            self._ready.pass_over()

    def recall(self) -> None:
        self._ready.recall()

    def take(self, most: int) -> list[PoolTask]:
        kind, archiver = self.peek(), self._archiver
        tasks: list[PoolTask] = []
        while len(tasks) < most and (number := self._ready.peek()) is not None:
            if self._kind(number) != kind:
                break
            if archiver and not (archiver.admit(number) and archiver.restore_inputs(number)):
                break
            self._ready.pop()
            tasks.append(self.pool_task(number))
        return tasks

    def give_back(self, tasks: list[PoolTask]) -> None:
        for task in tasks:
            self.enqueue(task.number)
            if self._archiver:
                self._archiver.returned(task.number)

    def load(self, worker: int, tasks: list[PoolTask]) -> tuple[list[PoolTask], BatchContext]:
        states = self._states
        for each in (tasks := self._approve(tasks)):
            number, task = each.number, each.task
            states.read_patterns(number)
            watched = list({*states.graph.given_files(number), *states.named.of(task)})
            limits, resources = self._auto.limits(number), self._plan.resources(number)
            each.work = TrySpec(task, limits, resources, number in states.checkpoints, watched)
        paths = {path for each in tasks for path in each.work.watched}
        return tasks, self._context({path: states.file_index.known(path) for path in paths})

    def _kind(self, number: int) -> pool.Kind:
        place = self._plan.rule_number(number)
        if not (kind := self._kinds.get(place)):
            rule = self._plan.rules[place]
            kind = self._capacity.kind(rule, self._auto.need(number))
            if not (rule.swept_resources or rule.fixed.auto):
                self._kinds[place] = kind
        return kind

    def _tell_of_memory(self, kind: pool.Kind) -> None:
        """Say what a memory limit costs, since the user may not know that it is reserved."""
        if kind.name in self._told_of_memory:
            return
        memory = self._capacity.most_memory(kind.need)
        at_once = min(self._capacity.most_workers, kind.most_running or self._capacity.workers)
        if kind.need.memory * at_once > memory:
            self._told_of_memory.add(kind.name)
            sizes = f"{format_size(kind.need.memory)} of a host's {format_size(memory)}"
            tell("steward", f"workers wait, as each task {kind.name!r} may use {sizes}")
