"""`pypilot run`."""

import os
import signal
import sys

import click

from pypilot._cli.launcher import available_cores, choose_launcher, plan
from pypilot._cli.open_mpi_signals import run_in_foreground


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "-n",
    "--processes",
    type=click.IntRange(min=1),
    default=available_cores,
    metavar="N",
    help="How many processes to start.  [default: one for each core]",
)
@click.argument("command", nargs=-1, required=True, metavar="PROGRAM [ARGS]...")
def run(processes: int, command: tuple[str, ...]) -> None:
    """Run a Python script or a command on N processes.

    Uses the launcher that belongs to the MPI library that mpi4py loads.
    """
    job = plan(choose_launcher(processes), processes, command, has_input=_has_input())
    # Python ignores SIGPIPE, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        if job.bypassed:
            sys.exit(run_in_foreground(job))
        # Becoming the launcher leaves nothing between it and the terminal, signals or status.
        os.execve(job.command[0], job.command, job.environment)
    except OSError as error:
        raise job.not_started(error) from None


def _has_input() -> bool:
    try:
        return not os.path.samestat(os.fstat(0), os.stat(os.devnull))
    except OSError:
        return False
