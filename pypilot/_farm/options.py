"""What a farm and its tasks may be asked for, and the checking of it."""

import functools
import operator
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from pypilot._base.units import parse_duration, parse_size
from pypilot._farm.messages import Limits
from pypilot._measure import supervisor
from pypilot._pool.tasks import NO_NEED, Kind, Need

_Value = TypeVar("_Value")


class Terms(NamedTuple):
    """The needs and limits of the tasks that one executor takes."""

    need: Need = NO_NEED
    retries: int = 0
    limits: Limits = Limits()

    def with_limits(self, retries: object, timeout: object, memory: object) -> "Terms":
        """None leaves a value as it is."""
        given = supervisor.Limits(
            time=_parsed("timeout", timeout, parse_duration),
            memory=_parsed("memory", memory, parse_size),
        )
        old = self.limits
        isolate = bool(old.isolate or given.time or given.memory)
        return Terms(
            self.need,
            self.retries if retries is None else count("retries", retries, least=0),
            Limits(isolate, given.time or old.timeout, given.memory or old.memory, old.hides_gpus),
        )

    def with_needs(self, cores: object, gpus: object, memory: int | None) -> "Terms":
        old = self.need
        need = Need(
            old.cores if cores is None else count("cores", cores, least=1),
            memory or old.memory,
            old.gpus if gpus is None else count("gpus", gpus, least=0),
        )
        limits = self.limits
        if gpus is not None:
            limits = limits._replace(isolate=True, hides_gpus=not need.gpus)
        return Terms(need, self.retries, limits)


@dataclass(frozen=True, slots=True)
class TaskKind(Kind):
    limits: Limits = Limits()  # noqa: RUF009


@functools.lru_cache(maxsize=256)
def kind_of(name: str, terms: Terms) -> TaskKind:
    return TaskKind(name, terms.need, terms.retries, limits=terms.limits)


@dataclass(frozen=True, kw_only=True)
class Options:
    terms: Terms
    journal: str | None
    progress: bool | None
    initializer: Callable[..., object] | None
    initargs: tuple[Any, ...]
    version: object
    workers: int | None
    seed: int | None
    max_tasks_per_child: int | None
    own_errors: bool
    ignore: tuple[str, ...]
    ranks_per_task: int


def refuse_isolated_team(ranks_per_task: int, isolates: object) -> None:
    if ranks_per_task > 1 and isolates:
        raise ValueError(
            "ranks_per_task cannot go with isolate, timeout, memory, gpus, max_tasks_per_child or "
            "workers. Those run tasks in child processes, which have no MPI."
        )


def ignored_names(ignore: Any) -> tuple[str, ...]:
    given = [ignore] if isinstance(ignore, str | os.PathLike) else ignore
    try:
        names = tuple(map(os.fsdecode, given))
    except TypeError:
        names = ("",)
    if "" in names:
        raise TypeError(f'ignore takes names and paths, as in ["START", "log.txt"], not {ignore!r}')
    return names


def optional_count(name: str, value: object, *, least: int) -> int | None:
    return None if value is None else count(name, value, least=least)


def count(name: str, value: object, *, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if (number := operator.index(value)) < least:
        raise ValueError(f"{name} must be at least {least}, not {value!r}")
    return number


def _parsed(name: str, value: object, parse: Callable[[object], _Value]) -> _Value | None:
    try:
        return None if value is None else parse(value)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
