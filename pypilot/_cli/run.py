"""`pypilot run`."""

import os
import signal

import click

from pypilot._cli.cores import available_cores
from pypilot._cli.launcher import LaunchError, choose_launcher, plan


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
    job = plan(choose_launcher(processes), processes, command)
    # Python ignores SIGPIPE, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        # Becoming the launcher leaves nothing between it and the terminal, signals or status.
        os.execve(job.command[0], job.command, job.environment)
    except OSError as error:
        raise LaunchError(f"cannot run {job.command[0]}: {error.strerror}.") from None
