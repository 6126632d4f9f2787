"""What the workers' hosts have, and how the workers sit on them."""

import contextlib
import os
import socket
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from pypilot._os.cores import allowed_cpus, core_count

DEVICES = "CUDA_VISIBLE_DEVICES"
_CONTROL_GROUPS = Path("/sys/fs/cgroup")


class Home(NamedTuple):
    """A host as one process sees it."""

    host: str
    cpus: frozenset[int]
    memory: int
    devices: tuple[str, ...] = ()
    quota: int | None = None
    """How many cores its control group may keep busy, if those are fewer than its CPUs."""

    @classmethod
    def here(cls) -> "Home":
        cpus, cores = allowed_cpus(), core_count()
        names = map(str.strip, os.environ.get(DEVICES, "").split(","))
        # CUDA ignores an entry that names no device, and all after it.
        devices = takewhile(lambda n: n.isdecimal() or n.startswith(("GPU-", "MIG-")), names)
        memory = min([_physical_memory(), *_control_group_limits()])
        quota = cores if cores < len(cpus) else None
        return cls(socket.gethostname(), cpus, memory, tuple(devices), quota)


class Host(NamedTuple):
    """What a job may use of a host."""

    name: str
    cores: int
    memory: int
    devices: tuple[str, ...]
    workers: int


class Seat(NamedTuple):
    """The place of a rank or a thread in the pool."""

    worker: int
    local_worker: int
    threads: int | None
    """Its share of the cores, if it has to share them."""
    member: int = 0
    """Its index in the worker's team."""


def hosts_of(homes: Sequence[Home]) -> list[Host]:
    views: dict[str, list[Home]] = defaultdict(list)
    for home in homes:
        views[home.host].append(home)
    hosts = []
    for name, own in views.items():
        # A launcher may have given each rank a part of what the job has.
        cpus = frozenset[int]().union(*{home.cpus for home in own})
        cores = min(len(cpus), *(home.quota or len(cpus) for home in own))
        devices = tuple(dict.fromkeys(device for home in own for device in home.devices))
        hosts.append(Host(name, cores, min(home.memory for home in own), devices, len(own)))
    return hosts


def teams_of(homes: Sequence[Home], size: int) -> list[tuple[int, ...]]:
    """Form as many teams as there can be, each on one host where it can."""
    if size == 1:
        return [(member,) for member in range(len(homes))]
    by_host: dict[str, list[int]] = defaultdict(list)
    for member, home in enumerate(homes):
        by_host[home.host].append(member)
    line: list[int] = []
    rests = []
    for members in by_host.values():
        whole = len(members) - len(members) % size
        line += members[:whole]
        rests.append(members[whole:])
    line += [member for rest in sorted(rests, key=len, reverse=True) for member in rest]
    return [tuple(line[start : start + size]) for start in range(0, len(line) - size + 1, size)]


def seats_of(homes: Sequence[Home], teams: Sequence[tuple[int, ...]]) -> dict[int, Seat]:
    """Number the members on each host, and divide each core among those that may run on it."""
    alike = Counter(homes[member] for team in teams for member in team)
    users: dict[str, Counter[int]] = defaultdict(Counter)
    for home, count in alike.items():
        users[home.host].update(dict.fromkeys(home.cpus, count))
    threads = {}
    for home in alike:
        share = max(1, len(home.cpus) // max(users[home.host][cpu] for cpu in home.cpus))
        threads[home] = share if share < len(home.cpus) else None
    seated: Counter[str] = Counter()
    seats = {}
    for worker, team in enumerate(teams):
        for index, member in enumerate(team):
            home = homes[member]
            seats[member] = Seat(worker, seated[home.host], threads[home], index)
            seated[home.host] += 1
    return seats


def _physical_memory() -> int:
    if not hasattr(os, "sysconf"):
        return 2**63
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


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
