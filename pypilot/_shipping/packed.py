"""The forms in which a callable travels to a worker."""

from typing import Any, NamedTuple

from pypilot._shipping.surroundings import Changes

Token = tuple[str, str, int]
"""Stands for one of the script's classes or sentinels: module, name, and a count for namesakes."""

Slot = tuple[str, Any, str]
"""Where a value belongs.

That is ("global", namespace, name) or ("token", token, "") in the script, and ("module", module,
name) in a module, where the name may be that of an attribute, as "Model.rate" is.
"""


class Pickled(NamedTuple):
    """A pickle, and the digests of its large buffers. A large pickle is itself the last buffer."""

    pickle: bytes
    buffers: tuple[bytes, ...] = ()


class Setting(NamedTuple):
    """A value in one of the user's modules, as MAIN has it."""

    pickled: Pickled | None
    """None if MAIN has no such name."""
    digest: bytes


class Watchlist(NamedTuple):
    """What a journal needs a worker to know of the code that a call reaches."""

    names: tuple[str, ...]
    """Strings that may name files."""
    modules: frozenset[str]
    words: frozenset[str]


class Needs(NamedTuple):
    """What a worker must do for all that a call reaches."""

    bindings: dict[Slot, Pickled | None]
    """The script's globals and classes. None stands for a global that MAIN has deleted."""
    settings: dict[Slot, Setting]
    library_settings: dict[Any, object]
    imports: tuple[str, ...]
    own_process: bool
    """Whether MAIN or the task could change what a thread would share with MAIN."""
    reseeds: bool
    caches: dict[Slot, tuple[int, frozenset[Slot]]]
    """For each function under `functools.cache`, a hash of the globals behind it, and those."""
    names_team: bool
    """Whether the code may ask for `pi.task().team`."""


class Recipe(NamedTuple):
    """How to make a callable as MAIN had it at one moment."""

    name: str
    function: Pickled
    has_state: bool
    """Whether a call could change it, so that each task needs its own copy."""
    needs: Needs
    changes: Changes
    watchlist: Watchlist | None
