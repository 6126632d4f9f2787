"""Random streams, and `pi.task()`, through which a task learns of its own."""

import contextlib
import functools
import pickle
import random
import struct
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import xxhash

from pypilot._base.errors import PilotError
from pypilot._pool.hosts import Seat
from pypilot._shipping.script import running_script

if TYPE_CHECKING:
    import numpy as np

    from pypilot._api.team import Team

running_team: "Team | None" = None
"""On a rank that is one of several that run a task."""


class TaskInfo:
    """What `pi.task()` returns."""

    def __init__(self, seat: Seat, attempt: int, stream: str | None, identity: str) -> None:
        self.attempt = attempt
        """1 for the first try at this task, 2 for its first retry, and 0 in the initializer."""
        self.worker = seat.worker
        """The worker's number, from 0."""
        self.local_worker = seat.local_worker
        """Its number among the workers on this host, from 0."""
        self._stream, self._identity = stream, identity

    @functools.cached_property
    def rng(self) -> "np.random.Generator":
        """This task's own generator. In a farm with a seed, it is the same in every run."""
        import numpy as np

        return np.random.default_rng(_seed(self._stream, 0) if self._stream else None)

    @functools.cached_property
    def team(self) -> "Team":
        """The ranks that run this task together. Without `ranks_per_task`, it has one member."""
        if not self.attempt:
            raise PilotError("the initializer has no team. Use pi.task().team in a task.")
        from pypilot._pool.teams import assigned, team_of_one

        return assigned(running_team or team_of_one(), self._identity or "a task")

    def __repr__(self) -> str:
        return f"<attempt {self.attempt} of a task, on worker {self.worker}>"


def task() -> TaskInfo:
    """Return the running task's `rng`, `team`, `attempt`, `worker` and `local_worker`.

    Raises `PilotError` outside a farm's tasks and its initializer.
    """
    script = running_script()
    if script is None:
        raise PilotError("pi.task() was called outside a task. Call it in a farm's function.")
    if "task" not in script.scratch:
        script.scratch["task"] = TaskInfo(
            script.seat, script.attempt, script.stream, script.identity
        )
    return script.scratch["task"]  # type: ignore[no-any-return]


def finish(info: TaskInfo | None) -> None:
    """Raise if the task has left a call of its team unfinished."""
    if info and "team" in vars(info):
        from pypilot._pool.teams import require_finished

        require_finished(info.team)


def seed_globals(stream: str) -> None:
    """Seed `random` and `np.random`, each apart from the other and from the task's `rng`."""
    import numpy as np

    random.seed(stream)
    np.random.seed(_seed(stream, 1))


def _seed(stream: str, purpose: int) -> list[int]:
    return list(struct.unpack("<4I", xxhash.xxh3_128_digest(stream.encode(), purpose)))


def diverge(salt: object, unless_as: dict[Any, bytes] | None = None) -> None:
    """Move the global generators on, to places that depend on where they were and on the salt."""
    for module, state in _states().items():
        if unless_as is None or unless_as.get(module) != state:
            seed = xxhash.xxh3_128_digest(state + pickle.dumps(salt))
            module.seed(seed if module is random else list(seed))


@contextlib.contextmanager
def preserved() -> Iterator[None]:
    """Give the global generators back to the script as they were."""
    states = _states()
    try:
        yield
    finally:
        for module, state in states.items():
            (module.setstate if module is random else module.set_state)(pickle.loads(state))


@contextlib.contextmanager
def diverging_after_imports(salt: object) -> Iterator[None]:
    """A module that seeds a global generator when it is imported does so on every worker."""
    before = _states()
    yield
    diverge(salt, unless_as=before)


def _states() -> dict[Any, bytes]:
    states: dict[Any, bytes] = {random: pickle.dumps(random.getstate())}
    if module := sys.modules.get("numpy.random"):
        states[module] = pickle.dumps(module.get_state(legacy=False))
    return states
