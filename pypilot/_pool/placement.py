"""Which idle worker's host has room for a task. This is pure logic.

Running tasks never hold more than their host has. Tasks are asked for in rounds, in their order of
priority. One that finds no room books a host for that round, and always the same one. A later task
may start there only if what it takes would not be missed, so the booked task starts at the latest
when the tasks that were there before it have ended.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from pypilot._base.units import format_size
from pypilot._base.words import counted
from pypilot._pool.hosts import DEVICES, Host
from pypilot._pool.tasks import NO_NEED, Need


class Grant(NamedTuple):
    """What a running task holds."""

    cores: int = 0
    memory: int = 0
    devices: tuple[str, ...] = ()

    def variables(self) -> dict[str, str]:
        """Return the environment variables that hold a process to its devices."""
        return {DEVICES: ",".join(self.devices)} if self.devices else {}


NO_GRANT = Grant()


class _Machine:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.free_devices = list(host.devices)
        self.held: Counter[Need] = Counter()
        self.booked: list[tuple[Need, int]] = []

    def has_room(self, need: Need, count: int) -> bool:
        if self.shortages([(need, count), *self.held.items()]):
            return False
        # A task that is only assumed to use a core still competes for cores.
        takes = {"cores"} if need.cores or need.assumed_cores else set()
        takes |= {name for name in ("memory", "gpus") if getattr(need, name)}
        for booked in self.booked:
            # A task that needs the same as the booked one frees enough for it when it ends.
            others = [entry for entry in self.held.items() if entry[0] != booked[0]]
            if takes & self.shortages([(need, count), booked, *others]):
                return False
        return True

    def shortages(self, needs: Sequence[tuple[Need, int]]) -> set[str]:
        host, short = self.host, set()
        cores = sum((need.cores or need.assumed_cores) * count for need, count in needs)
        if cores > host.cores and any(need.cores for need, _ in needs):
            short.add("cores")
        if sum(need.memory * count for need, count in needs) > host.memory:
            short.add("memory")
        if sum(need.gpus * count for need, count in needs) > len(host.devices):
            short.add("gpus")
        return short


class _Site:
    """The workers that have equally many members on the same hosts."""

    def __init__(self, parts: list[tuple[_Machine, int]]) -> None:
        self.parts = parts
        self.idle: dict[int, None] = {}
        self.in_service: set[int] = set()

    def could_hold(self, need: Need) -> bool:
        return not any(machine.shortages([(need, count)]) for machine, count in self.parts)

    def has_room(self, need: Need) -> bool:
        return all(machine.has_room(need, count) for machine, count in self.parts)


class Placement:
    def __init__(self, hosts: Sequence[Host], workers: Sequence[Sequence[str]]) -> None:
        """`workers` has the host of each member of each worker. None is idle until `release`."""
        machines = {host.name: _Machine(host) for host in hosts}
        sites: dict[tuple[str, ...], _Site] = {}
        self._site_of: list[_Site] = []
        for names in map(tuple, workers):
            if names not in sites:
                sites[names] = _Site([(machines[name], n) for name, n in Counter(names).items()])
            sites[names].in_service.add(len(self._site_of))
            self._site_of.append(sites[names])
        self._sites = sorted(sites.values(), key=lambda site: -site.parts[0][0].host.memory)
        self._hosts = hosts
        self._held: dict[int, tuple[Need, tuple[str, ...]]] = {}
        self._last_devices: dict[int, tuple[str, ...]] = {}
        self._booked: list[_Machine] = []
        self._resting: dict[int, None] = {}
        self.retired: set[int] = set()
        self.idle: dict[int, None] = {}
        """The workers that are free and in service, with the one that has been so longest first."""

    @property
    def has_free_worker(self) -> bool:
        return bool(self.idle or self._resting)

    def refusal(self, need: Need) -> str:
        """Say why a task with this need could never start, or return ""."""
        if any(site.could_hold(need) for site in self._sites):
            return ""
        members = sum(count for _, count in self._sites[0].parts)
        asked = _in_words(need.cores, need.memory, need.gpus)
        asked += f" for each of its {members} ranks" if members > 1 else ""
        offers = [
            _in_words(
                host.cores if need.cores else 0,
                host.memory if need.memory else 0,
                len(host.devices) if need.gpus else 0,
            )
            or "no GPU"
            for host in self._hosts
        ]
        text = f"it needs {asked}, but no host gives this job more than "
        text += ", or ".join(dict.fromkeys(offers))
        if need.gpus and not any(host.devices for host in self._hosts):
            return f"it needs {asked}, but no host lists a GPU in its {DEVICES}"
        return text

    def has_other(self, need: Need, workers: frozenset[int]) -> bool:
        """Say whether any worker but these could ever take a task."""
        return any(not s.in_service <= workers and s.could_hold(need) for s in self._sites)

    def begin_round(self) -> None:
        while self._booked:
            self._booked.pop().booked.clear()

    def find(self, need: Need, avoids: Collection[int] = ()) -> int | None:
        """Return an idle worker that has room, or else book a host and return None."""
        # The worker that was freed last is least likely to have gone to sleep.
        if need == NO_NEED and self.idle:
            return _last(self.idle, avoids)
        able = [site for site in self._sites if site.in_service and site.could_hold(need)]
        for site in sorted(able, key=lambda site: -len(site.idle)):
            if (worker := _last(site.idle, avoids)) is not None and site.has_room(need):
                return worker
        wanted = [site for site in able if not site.in_service.issubset(avoids)] or able
        for machine, count in wanted[0].parts if wanted else ():
            if (need, count) not in machine.booked:
                machine.booked.append((need, count))
                self._booked.append(machine)
        # A worker that could not start still gives a task its error, which beats waiting for ever.
        resting = (w for w in self._resting if not able and self._site_of[w].has_room(need))
        return next(resting, None)

    def take(self, worker: int, need: Need) -> Grant:
        site = self._site_of[worker]
        if worker in self.retired:
            del self._resting[worker]
        else:
            del self.idle[worker], site.idle[worker]
        if need == NO_NEED:
            return NO_GRANT
        for machine, count in site.parts:
            machine.held[need] += count
        devices: tuple[str, ...] = ()
        if need.gpus:
            # A worker that keeps its devices can keep its child.
            free, last = site.parts[0][0].free_devices, self._last_devices.get(worker, ())
            order = sorted(free, key=lambda d: last.index(d) if d in last else len(last))
            devices = self._last_devices[worker] = tuple(order[: need.gpus])
            free[:] = [device for device in free if device not in devices]
        self._held[worker] = need, devices
        return Grant(need.cores, need.memory, devices)

    def release(self, worker: int) -> None:
        site = self._site_of[worker]
        if worker in self._held:
            need, devices = self._held.pop(worker)
            site.parts[0][0].free_devices += devices
            for machine, count in site.parts:
                machine.held -= Counter({need: count})
        if worker in self.retired:
            self._resting[worker] = None
        else:
            self.idle[worker] = site.idle[worker] = None

    def retire(self, worker: int) -> None:
        """Give a worker that is not idle only such tasks as no other could ever take."""
        self.retired.add(worker)
        self._site_of[worker].in_service.remove(worker)


def _last(workers: dict[int, None], avoids: Collection[int]) -> int | None:
    for worker in reversed(workers):
        if worker not in avoids:
            return worker
    return None


def _in_words(cores: int, memory: int, gpus: int) -> str:
    parts: Iterable[str] = (
        counted(cores, "core") if cores else "",
        f"{format_size(memory)} of memory" if memory else "",
        counted(gpus, "GPU") if gpus else "",
    )
    return " and ".join(filter(None, parts))
