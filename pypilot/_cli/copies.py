"""Refuses a command that starts a job, if a launcher has started several copies of it."""

import os
import sys
import time

from pypilot._launch.launcher import LaunchError
from pypilot._transport.environment import is_launched, launched_rank, launched_size
from pypilot._transport.slurm_step import tasks_started_with_us

# A launcher may end all copies as soon as one has failed, and the first must give the reason.
_FIRST_COPYS_TURN = 2.0


def refuse_copies(command: str) -> None:
    _, copies = (is_launched(os.environ) and launched_size(os.environ)) or ("", 1)
    if copies == 1:
        return
    if launched_rank(os.environ):
        time.sleep(_FIRST_COPYS_TURN)
        sys.exit(1)
    launcher = "srun" if tasks_started_with_us(os.environ) else "the launcher"
    example = f": pypilot run -n {copies} PROGRAM" if command == "run" else "."
    raise LaunchError(
        f"{launcher} started {copies} copies of `pypilot {command}`, and each would start a whole "
        f"job.\nLeave {launcher} out{example}\n"
        "A script under `pypilot run` or `pypilot submit` runs on every rank, so it should name "
        "the program alone."
    )
