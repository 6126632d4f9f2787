"""What a farm sends to its workers through the pool, and what comes back."""

import time
from typing import Any, NamedTuple

from pypilot._pool.hosts import Seat
from pypilot._shipping.buffers import Address
from pypilot._shipping.large import Pickle
from pypilot._shipping.packed import Recipe
from pypilot._shipping.surroundings import Changes, Origin

PROGRAM_START = time.time()
"""On MAIN, a time at which the program had imported its modules, or most of them."""

Payload = Pickle | tuple[Any, ...]
"""A pickle of a call's arguments and keywords, or else arguments that are plain or fixed."""


class Limits(NamedTuple):
    isolate: bool = False
    timeout: float | None = None
    memory: int | None = None
    hides_gpus: bool = False


class Settings(NamedTuple):
    limits: Limits
    """The farm's own, which some tasks may tighten or loosen."""
    max_tasks_per_child: int | None
    measure: bool
    seeded: bool
    has_teams: bool
    journal: str | None
    script_folders: list[str]
    program_start: float


class Order(NamedTuple):
    """What the tasks of a batch share.

    Each task's work is its payload. With a seed, a journal or teams, it is its stream, its
    identity, the names in its arguments, and its payload.
    """

    recipe: Recipe | None
    """None if it is that of the worker's last batch."""
    addresses: list[Address]
    """Of the buffers that the recipe and the payloads need."""
    forget: list[bytes]
    limits: Limits = Limits()


class Setup(NamedTuple):
    settings: Settings
    changes: Changes
    origin: Origin | None
    """What the changes are changes to, for a worker that shares MAIN's process."""
    initializer: Order | None = None
    seat: Seat = Seat(0, 0, None)


class TaskFailure(NamedTuple):
    outcome: str
    summary: str
    traceback: str = ""
    cause: bytes | None = None


class Cost(NamedTuple):
    started: float
    """Unix time."""
    wall_seconds: float
    cpu_seconds: float
    peak_memory_bytes: int


Result = Any
"""A plain value other than bytes as itself, any other as a pickle, or a `TaskFailure`."""


class Files(NamedTuple):
    """What a journal must know of the files that a task has used."""

    record: str
    """The id of the record that lists them."""
    records: dict[str, str] = {}  # noqa: RUF012
    """The JSON of the records that MAIN has not had from this worker."""
    digests: dict[str, tuple[str, str]] = {}  # noqa: RUF012
    """The status and digest of the files that the worker has read for them."""
    written: tuple[str, ...] = ()
    """The files that are its function's to write, whichever task does."""


class Measured(NamedTuple):
    """A result, with more to tell."""

    result: Result
    cost: Cost | None
    files: Files | None = None
    draws: tuple[str, ...] = ()
    """The digests of the random generators that it has drawn from."""


Outcome = Result | Measured
