"""What MAIN and a worker say to each other.

MAIN sends one `Setup`, then batches, and closes the channel to end the worker. The worker answers
each with replies, of which only the last is `final`. MAIN writes only to a worker whose final
reply it has read, so even a large write never waits for a task.

A batch that overruns its time is cut short: an early reply carries what is finished and returns
what has not begun. So a wrong guess of the tasks' length costs one batch's time and no more.
"""

from typing import NamedTuple

Token = tuple[str, str, int]
"""Stands for one of the script's classes or sentinels: module, name, and a count for namesakes."""

Slot = tuple[str, object, str]
"""Where a parcel's value belongs: ("global", namespace, name) or ("token", token, "")."""


class Recipe(NamedTuple):
    """How to make a function from parcels, which are pickles known by their digests."""

    function: bytes
    bindings: dict[Slot, bytes]
    imports: tuple[str, ...]


class Settings(NamedTuple):
    isolate: bool
    timeout: float | None
    memory: int | None
    measure: bool
    batch_seconds: float
    """After this long, a batch is cut short."""


class Setup(NamedTuple):
    settings: Settings
    parcels: dict[bytes, bytes]
    initializer: Recipe | None
    payload: bytes


class Batch(NamedTuple):
    parcels: dict[bytes, bytes]
    """Those that the worker does not hold yet."""
    forget: list[bytes]
    recipe: Recipe
    payloads: list[bytes]
    """Each task's arguments, pickled or marshalled."""


class Failure(NamedTuple):
    outcome: str
    summary: str
    traceback: str = ""
    cause: bytes | None = None


Cost = tuple[float, float, float | None, int | None]
"""Unix time of the start, wall seconds, CPU seconds, peak bytes."""

Outcome = tuple[bytes, Failure | None, Cost | None]
"""The result as bytes, or why there is none. A plain tuple, as there is one for each task."""


class Reply(NamedTuple):
    outcomes: list[Outcome]
    """For the first of the tasks that the worker holds."""
    returned: int
    """So many of the last ones will not be run."""
    seconds: float
    final: bool
    host: str = ""
    broken: Failure | None = None
    """Why the setup failed. Such a worker fails every task that it is given."""
