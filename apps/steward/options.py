"""What the command line asks of `steward run`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .plan import Plan


class Options(NamedTuple):
    force: Sequence[str] = ()
    only: Sequence[str] = ()
    overwrite: bool = False
    ends_at: float = math.inf
    """When the run has to be over, on the monotonic clock."""
    shows_progress: bool = False

    def forced(self, plan: Plan) -> set[int]:
        """Return the tasks that run even if they are done. Raises `InputError` for a bad name."""
        return {task for name in self.force for task in plan.tasks_named(name)}

    def targets(self, plan: Plan) -> set[int]:
        """Return the tasks that the run is for, or none if it is for all."""
        named = {task for name in self.only for task in plan.tasks_named(name)}
        return named and named | self.forced(plan)
