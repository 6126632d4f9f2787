"""What a simulation is asked to do, and how the request reaches its server."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from pypilot._transport.environment import without_launcher

RUNS = 100
RACE_TIMEOUTS = 1.0
LONGEST_TURN = 10.0


class Settings(NamedTuple):
    # "call" is for `pypilot.testing`, and "fallback" for a program that was started on one rank.
    task: Literal["simulate", "check", "call", "fallback", "replay"]
    size: int = 1
    seed: int = 0
    runs: int = 1
    race_timeouts: float = RACE_TIMEOUTS
    longest_turn: float = LONGEST_TURN
    pdb: bool = False
    # The descriptor of a socket that leads to whoever started the server.
    caller: int = -1
    # For a replay: the folder of the recording, the rank, and what it is allowed to do.
    trace: str = ""
    rank: int = 0
    any_values: bool = False
    write_files: bool = False
    # For a check: whether it may make fewer runs of a slow program.
    may_stop_early: bool = False
    # For a check: the real seconds after which a run fails.
    run_limit: float | None = None

    def as_json(self) -> str:
        return json.dumps(self)


def server_command(settings: Settings, options: Sequence[str], words: Sequence[str]) -> list[str]:
    """`options` are for Python itself, and `words` are the program's whole command line."""
    entry = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_simulator.py")
    return [sys.executable, *options, entry, settings.as_json(), *words]


def server_environment(environment: Mapping[str, str]) -> dict[str, str]:
    # Otherwise the order of a set of strings would differ between two runs with one seed.
    return {"PYTHONHASHSEED": "0"} | without_launcher(environment)
