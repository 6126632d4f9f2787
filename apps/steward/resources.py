"""What a task may use: its cores, GPUs and limits, which a sweep's values may fill in."""

import dataclasses
import functools
import os
from collections.abc import Callable
from typing import Any, NamedTuple

from pypilot.measure import Limits, parse_duration, parse_size

from . import planfile
from .planfile import Section
from .templates import fields

_COUNTS = {"cores": planfile.count(1), "gpus": planfile.count(0)}
_LIMITS: dict[str, Callable[[object], Any]] = {
    "time": parse_duration,
    "memory": parse_size,
    "disk": parse_size,
    "grace": parse_duration,
}
KEYS = (*_COUNTS, *_LIMITS)
DEVICES = "CUDA_VISIBLE_DEVICES"


class Resources(NamedTuple):
    cores: int = 0
    """0 if the plan does not say."""
    gpus: int | None = None
    limits: Limits = Limits()
    auto: frozenset[str] = frozenset()
    """The `limits` that are only for a task that outgrows a smaller first guess."""


def read_shared(limits: Section) -> Resources:
    """Read the plan's `[limits]`."""
    for key in _swept(limits):
        raise limits.error(f"{key}: only a task's own limits can have a sweep's value", key)
    return _read_limits(limits, Resources())


def read_fixed(task: Section, shared: Resources) -> Resources:
    """Read what all the tasks of a `[[task]]` have in common."""
    swept = _swept(task)
    given = [key for key in _COUNTS if key in task.values and key not in swept]
    counts: dict[str, Any] = {key: task.require(key, _COUNTS[key]) for key in given}
    return _read_limits(task.table("limits"), shared)._replace(**counts)


def swept_words(task: Section) -> dict[str, list[str]]:
    """Return the words that a sweep fills in, by their key."""
    return {
        key: [section.require(key, planfile.text)]
        for section in (task, task.table("limits"))
        for key in _swept(section)
    }


@functools.lru_cache(maxsize=4096)
def with_value(resources: Resources, key: str, text: str) -> Resources:
    """Set one of `KEYS` from a word that has been filled in. Raises ValueError."""
    if key in _LIMITS:
        limits = dataclasses.replace(resources.limits, **{key: _LIMITS[key](text)})
        return resources._replace(limits=limits)
    count = _COUNTS[key](int(text) if text.isdecimal() else text)
    return resources._replace(cores=count) if key == "cores" else resources._replace(gpus=count)


def _swept(section: Section) -> list[str]:
    values = {key: section.values.get(key) for key in KEYS}
    return [key for key, value in values.items() if isinstance(value, str) and any(fields([value]))]


def _read_limits(section: Section, outer: Resources) -> Resources:
    section.allow(_LIMITS)
    values, auto, swept = dict(vars(outer.limits)), set(outer.auto), _swept(section)
    for name, parse in _LIMITS.items():
        if section.values.get(name) == "auto" and name != "grace":
            auto.add(name)
        elif name in section.values:
            auto.discard(name)
            values[name] = values[name] if name in swept else section.require(name, parse)
    if "memory" in auto:
        values["memory"] = values["memory"] or physical_memory()
    try:
        return Resources(limits=Limits(**values), auto=frozenset(auto))
    except ValueError as error:
        raise section.error(str(error), "memory") from None


def physical_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
