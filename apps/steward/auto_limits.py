"""The limits of each try, where a plan leaves them to steward with "auto".

A first try gets what the records of its name suggest. If it outgrows that, it runs again with the
plan's own limit on that resource.
"""

import dataclasses
from typing import Any

from pypilot.measure import Limits, Usage
from pypilot.pool import Need

from .estimation.allocation import MemoryAllocator
from .plan import Plan
from .records import Record
from .resources import physical_memory

# Time and disk are not shared out as memory is, so a tight limit would gain nothing. These only
# stop a try that has run away.
_HEADROOM = 3
_LEAST = {"time": 1.0, "disk": 4096}


class AutoLimits:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._assumed_cores = int(any(r.fixed.cores or "cores" in r.templates for r in plan.rules))
        self._allocators = {
            rule.name: MemoryAllocator(rule.fixed.limits.memory)
            for rule in plan.rules
            if "memory" in rule.fixed.auto and rule.fixed.limits.memory
        }
        self._largest: dict[tuple[str, str], float] = {}
        self._outgrown: dict[int, set[str]] = {}
        self._peaks: dict[int, int] = {}
        self._whole_machine = physical_memory()

    def learn(self, name: str, record: Record) -> None:
        """Take note of a task that succeeded."""
        if allocator := self._allocators.get(name):
            allocator.learn(record.peak_memory_bytes, record.seconds)
        disk = max(record.disk_bytes, sum(output.size for output in record.outputs))
        for resource, used in (("time", record.seconds), ("disk", disk)):
            self._largest[name, resource] = max(used, self._largest.get((name, resource), 0))

    def limits(self, task: int) -> Limits:
        """The limits for a task's next try."""
        _, _, full, auto = self._plan.resources(task)
        if not auto:
            return full
        name = self._plan.rule(task).name
        values: dict[str, Any] = {}
        for resource in auto.difference(self._outgrown.get(task, ())):
            if resource == "memory":
                values[resource] = self._allocators[name].allocation()
            elif (largest := self._largest.get((name, resource))) is not None:
                guess = max(_HEADROOM * largest, _LEAST[resource])
                values[resource] = min(guess, getattr(full, resource) or guess)
        return dataclasses.replace(full, **values)

    def need(self, task: int) -> Need:
        """What the next try holds on its host."""
        cores, gpus, _, auto = self._plan.resources(task)
        memory = self.limits(task).memory or 0
        # The whole machine stands for "no size given". Reserving it would run tasks one by one.
        if "memory" in auto and memory == self._whole_machine:
            memory = _HEADROOM * self.peak(task)
        return Need(cores, memory, gpus or 0, assumed_cores=self._assumed_cores)

    def note_outgrown(self, task: int, given: Limits, usage: Usage | None) -> bool:
        """Say whether a try went over a limit that was only a guess, and lift it if so."""
        if not (usage and usage.limit):
            return False
        if getattr(given, usage.limit) == getattr(self._plan.resources(task).limits, usage.limit):
            return False
        self._outgrown.setdefault(task, set()).add(usage.limit)
        if usage.limit == "memory":
            self._peaks[task] = usage.peak_memory_bytes
        return True

    def peak(self, task: int) -> int:
        """The memory with which a task outgrew its first allocation, or 0."""
        return self._peaks.get(task, 0)

    def forget(self, task: int) -> None:
        self._outgrown.pop(task, None)
        self._peaks.pop(task, None)
