"""`pypilot run`."""

import sys

import click
from click.core import ParameterSource

from pypilot._base.units import parse_duration
from pypilot._launch.launcher import available_cores
from pypilot._launch.restarts import run_job


def _silence(text: str) -> float:
    if (seconds := parse_duration(text)) < 1:
        raise ValueError("give at least 1s, since a healthy host can be silent for less")
    return seconds


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "-n",
    "--processes",
    type=click.IntRange(min=1),
    default=available_cores,
    metavar="N",
    help="How many processes to start.  [default: one for each core]",
)
@click.option(
    "--restarts",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="Start the program again, up to N times, after a rank or a host is lost.",
)
@click.option(
    "--lost-after",
    type=_silence,
    metavar="TIME",
    help="Count a rank as lost once it has been stopped or cut off for this long.  "
    "[default: 60s with --restarts, otherwise never]",
)
@click.option("--no-watch", is_flag=True, help="Do not check the program's mpi4py calls.")
@click.option("-m", "is_module", is_flag=True, help="PROGRAM is a module, as for `python -m`.")
@click.argument("command", nargs=-1, required=True, metavar="PROGRAM [ARGS]...")
def run(
    processes: int,
    restarts: int,
    lost_after: float | None,
    no_watch: bool,
    is_module: bool,
    command: tuple[str, ...],
) -> None:
    """Run a Python script or a command on N processes.

    Uses the launcher that belongs to the MPI library that mpi4py loads. For a pypilot program, the
    status is 0 only if MAIN reached its end. The calls of an mpi4py program are checked for
    deadlocks and mismatches.
    """
    source = click.get_current_context().get_parameter_source("processes")
    size = None if source is ParameterSource.DEFAULT else processes
    command = ("python", "-m", *command) if is_module else command
    sys.exit(run_job(command, size, restarts, lost_after, not no_watch))
