"""What each host has, and which worker's host has room for a task."""

import contextlib
import os
import socket
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from .resources import physical_memory

_CONTROL_GROUPS = Path("/sys/fs/cgroup")


class Host(NamedTuple):
    """As one process sees it: the CPUs that it may run on, and the bytes that its job may use."""

    name: str
    cpus: frozenset[int]
    memory: int


class Need(NamedTuple):
    """What a task holds while it runs. 0 stands for what the plan does not say."""

    cores: int = 0
    memory: int = 0


def this_host() -> Host:
    affinity = getattr(os, "sched_getaffinity", lambda _: range(os.cpu_count() or 1))
    memory = min([physical_memory(), *_control_group_limits()])
    return Host(socket.gethostname(), frozenset(affinity(0)), memory)


def _control_group_limits() -> Iterator[int]:
    """Yield the limits with which a batch system or a container holds this job's memory."""
    groups = Path("/proc/self/cgroup")
    for line in os.fsdecode(groups.read_bytes()).splitlines() if groups.exists() else ():
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        for folder in (Path(group), *Path(group).parents) if controllers in ("", "memory") else ():
            with contextlib.suppress(OSError, ValueError):
                yield int(
                    (_CONTROL_GROUPS / controllers / folder.relative_to("/") / name).read_bytes()
                )


class _Machine:
    def __init__(self, views: Sequence[Host], workers: list[int]) -> None:
        # A launcher may have bound each rank to a part of what the job has.
        self.cores = len(frozenset().union(*(view.cpus for view in views)))
        self.memory = min(view.memory for view in views)
        self.idle = workers[::-1]
        self.running: dict[int, tuple[str, Need]] = {}

    def holds(self, needs: Sequence[Need]) -> bool:
        # Where no task names its cores, the number of workers is the user's word on them.
        counted = any(need.cores for need in needs)
        if counted and sum(need.cores or 1 for need in needs) > self.cores:
            return False
        return sum(need.memory for need in needs) <= self.memory


class Placement:
    """Hands out workers, numbered as in `hosts`, which has each one's view of its host.

    Smaller tasks may pass one that has to wait, but on one host they leave room for it, so that
    a stream of them cannot keep it out for ever.
    """

    def __init__(self, hosts: Sequence[Host]) -> None:
        workers: dict[str, list[int]] = {}
        for worker, host in enumerate(hosts):
            workers.setdefault(host.name, []).append(worker)
        machines = {name: _Machine([hosts[w] for w in own], own) for name, own in workers.items()}
        self._machine_of = [machines[host.name] for host in hosts]
        self._machines = sorted(machines.values(), key=lambda machine: -machine.memory)
        self._waiting: tuple[_Machine, str, Need] | None = None
        self.idle = len(hosts)
        self.most_workers = max(map(len, workers.values()))
        self.most_cores = max(machine.cores for machine in self._machines)

    def most_memory(self, cores: int) -> int:
        """The memory of the largest host that has this many cores."""
        return self._largest(cores).memory

    def begin_round(self) -> None:
        """Call this before asking for tasks in their order of priority."""
        self._waiting = None

    def find(self, name: str, need: Need) -> int | None:
        """Return an idle worker that has room. What is too large for any host gets all of one."""
        need = self._within_reach(need)
        fitting = [machine for machine in self._machines if self._has_room(machine, need)]
        if fitting:
            return max(fitting, key=lambda machine: len(machine.idle)).idle[-1]
        self._waiting = self._waiting or (self._largest(need.cores), name, need)
        return None

    def take(self, worker: int, name: str, need: Need) -> None:
        machine = self._machine_of[worker]
        machine.idle.remove(worker)
        machine.running[worker] = name, self._within_reach(need)
        self.idle -= 1

    def release(self, worker: int) -> None:
        machine = self._machine_of[worker]
        del machine.running[worker]
        machine.idle.append(worker)
        self.idle += 1

    def _largest(self, cores: int) -> _Machine:
        return next(machine for machine in self._machines if machine.cores >= cores)

    def _within_reach(self, need: Need) -> Need:
        return Need(need.cores, min(need.memory, self.most_memory(need.cores)))

    def _has_room(self, machine: _Machine, need: Need) -> bool:
        running = machine.running.values()
        if not (machine.idle and machine.holds([need, *(held for _, held in running)])):
            return False
        if not self._waiting or self._waiting[0] is not machine:
            return True
        # Tasks of the waiting one's name make room for it when they end.
        _, name, waiting = self._waiting
        return machine.holds([need, waiting, *(held for other, held in running if other != name)])
