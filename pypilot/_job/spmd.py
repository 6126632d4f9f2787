"""`spmd`, which makes one team of all the ranks."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from pypilot._api import declarations
from pypilot._api.graph import MAIN
from pypilot._job.pilot import configure

T = TypeVar("T")


def spmd(function: Callable[..., T], *args: Any) -> T:
    """Run `function(team, *args)` on every rank, and return this rank's own result.

    Every rank must call it. It returns when all have finished, and may be called again. An
    exception that leaves the function ends the job, or with one rank reaches the caller. Raises
    `PilotError` as `configure` does, and if the ranks give functions of different names.
    """
    declarations.check_function(function, "pi.spmd")
    results: list[T] = []

    # Ranks compare the names of their functions before they start.
    @functools.wraps(function, assigned=["__qualname__"], updated=[])
    def work() -> None:
        results.append(function(team, *args))

    pilot = configure()
    others = [pilot.process(work) for _ in range(1, pilot.size)]
    team = pilot.team([MAIN, *others], "all")
    pilot.run(work)
    if pilot.size == 1 and not pilot.is_main:
        # A worker of the serial fallback is here for another job of the program.
        return None  # type: ignore[return-value]
    if not results:
        # The function called sys.exit(0), which `run` takes for a worker's return.
        raise SystemExit(0)
    return results[0]
