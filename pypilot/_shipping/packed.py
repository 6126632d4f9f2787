"""The forms in which a callable travels to a worker."""

from typing import Any, NamedTuple

from pypilot._shipping.surroundings import Changes

Token = tuple[str, str, int]
"""Stands for one of the script's classes or sentinels: module, name, and a count for namesakes."""

Slot = tuple[str, Any, str]
"""Where a pickled's value belongs: ("global", namespace, name) or ("token", token, "")."""


class Pickled(NamedTuple):
    """A pickle, and the digests of its large buffers. A large pickle is itself the last buffer."""

    pickle: bytes
    buffers: tuple[bytes, ...] = ()


class Recipe(NamedTuple):
    """How to make a callable as MAIN had it at one moment."""

    name: str
    function: Pickled
    has_state: bool
    """Whether a call could change it, so that each task needs its own copy."""
    bindings: dict[Slot, Pickled | None]
    """None stands for a global that MAIN has deleted."""
    imports: dict[str, None]
    changes: Changes
