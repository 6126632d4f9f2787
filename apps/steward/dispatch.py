"""What a campaign and a revalidation share in their use of the pool."""

import contextlib
import math
import time
from collections.abc import Mapping

from pypilot import pool

from .contents import Version
from .execution import BatchContext, TrySpec
from .outputs import Workspace
from .plan import Plan
from .printing import Printer
from .rules import Rule, Task


class Capacity:
    """What the workers' hosts have. Making it waits until every rank has told of its host."""

    def __init__(self, workers: pool.Workers) -> None:
        with contextlib.closing(pool.Pool(workers, pool.Source())) as empty:
            self.refusal = empty.refusal
            self._hosts = empty.hosts
        self.workers = len(workers.names)
        self.most_workers = max(host.workers for host in self._hosts)
        self.most_cores = max(host.cores for host in self._hosts)

    def most_memory(self, need: pool.Need) -> int:
        """Return the memory of the largest host that has enough cores and GPUs."""
        able = (h for h in self._hosts if h.cores >= need.cores and len(h.devices) >= need.gpus)
        return max((host.memory for host in able), default=0)

    def kind(self, rule: Rule, need: pool.Need) -> pool.Kind:
        """A memory limit may be a mere precaution, so one that fits no host gets all of one."""
        if need.memory:
            need = need._replace(memory=min(need.memory, self.most_memory(need)))
        return pool.Kind(rule.name, need, most_running=rule.max_running)


class PoolTask(pool.Task):
    number: int
    work: TrySpec

    def __init__(self, kind: pool.Kind, number: int, task: Task) -> None:
        super().__init__(kind, None)
        self.number, self.task, self.label = number, task, task.key

    def input(self) -> str:
        values = self.task.key.removeprefix(self.task.name).removeprefix("[").replace("]#", " #")
        return values.removesuffix("]")


class Deadline:
    """When running tasks get SIGTERM, and how long they have from then on."""

    def __init__(self, plan: Plan, ends_at: float) -> None:
        left = max(0.0, ends_at - time.monotonic())
        self.grace = min(max(rule.longest_grace for rule in plan.rules), left / 4)
        for_the_journal = min(1.0, left / 10)
        self.at = ends_at - self.grace - for_the_journal

    @property
    def has_passed(self) -> bool:
        return time.monotonic() >= self.at

    def expire(self) -> None:
        self.at = -math.inf


class CommandSource(pool.Source):
    """Gives batches their context, and prints the lines of their commands."""

    def __init__(self, plan: Plan, capacity: Capacity, deadline: Deadline) -> None:
        self._plan, self._capacity, self._deadline = plan, capacity, deadline
        self._workspace = Workspace.of(plan)
        self._printer = Printer()
        self._print_error: OSError | None = None

    def hear(self, member: int, message: bytes) -> None:
        # To raise here would keep the pool from closing, which takes in the remaining lines.
        try:
            self._printer.print(message)
        except OSError as error:
            self._print_error = error

    def check_printing(self) -> None:
        """Raise OSError if the commands' lines could not be printed."""
        if self._print_error:
            raise self._print_error

    def _context(self, known: Mapping[str, Version]) -> BatchContext:
        left, grace = self._deadline.at - time.monotonic(), self._deadline.grace
        return BatchContext(self._workspace, left, grace, self._capacity.workers > 1, known)
