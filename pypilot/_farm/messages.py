"""What MAIN and a worker say to each other.

MAIN sends a `Setup`, then batches, and None when the farm ends. The worker answers the setup with
`Ready`, each batch with replies, of which only the last is `final`, and None with None. Until it
has answered, it may also ask for buffers and send lists of notices. MAIN writes only to a worker
that is waiting for it, so even a large write never waits for a task.

A batch that overruns its time is cut short: an early reply carries what is finished and returns
what has not begun. So a wrong guess of the tasks' length costs one batch's time and no more.
"""

import time
from typing import Any, NamedTuple

from pypilot._shipping.buffers import Address
from pypilot._shipping.packed import Recipe
from pypilot._shipping.surroundings import Changes, Origin

PROGRAM_START = time.time()
"""On MAIN, a time at which the program had imported its modules, or most of them."""

Payload = bytes | tuple[Any, ...]
"""A pickle of a call's arguments and keywords, or its arguments themselves if none can change."""


class Settings(NamedTuple):
    isolate: bool
    timeout: float | None
    memory: int | None
    max_tasks_per_child: int | None
    measure: bool
    seeded: bool
    batch_seconds: float
    """After this long, a batch is cut short."""
    journal: str | None
    script_folders: list[str]
    program_start: float


class Seat(NamedTuple):
    """A worker's place in the farm."""

    worker: int
    local_worker: int
    threads: int | None
    """Its share of the cores, if it has to share them."""


class Batch(NamedTuple):
    number: int
    recipe: Recipe | None
    """None if it is that of the worker's last batch."""
    addresses: list[Address]
    """Of the buffers that the recipe and the payloads need."""
    forget: list[bytes]
    attempt: int
    payloads: list[Any]
    """With a seed or a journal, each is a task's stream, the names in it, and its payload."""
    isolate: bool = False
    """Whether these run in a child, even if the farm's other tasks do not."""


class Setup(NamedTuple):
    settings: Settings
    seat: Seat
    changes: Changes
    initializer: Batch | None
    origin: Origin | None = None
    """What the changes are changes to, for a worker that shares MAIN's process."""


class Failure(NamedTuple):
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


Result = int | float | complex | None | bytes | Failure
"""A number as itself, any other value as a pickle, or why there is none."""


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


class Ready(NamedTuple):
    broken: Failure | None
    """Why the setup failed. Such a worker fails every task that it is given."""


class Reply(NamedTuple):
    batch: int
    first: int
    """The place in that batch of the task to which the first outcome belongs."""
    outcomes: list[Outcome]
    returned: int
    """So many of the batch's last tasks will not be run."""
    seconds: float
    final: bool
