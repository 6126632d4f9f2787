"""`pypilot run`."""

import os
import shlex
import sys
from collections import Counter

import click
from click.core import ParameterSource

from pypilot._base import options
from pypilot._base.units import parse_duration
from pypilot._base.words import counted, listed
from pypilot._cli.launcher import Launcher, LaunchError, available_cores, choose_launcher, plan
from pypilot._cli.run import hosts
from pypilot._cli.run.attempt import Attempt, Signals, say
from pypilot._runtime import warden
from pypilot._runtime.marks import RESTART

_LOST_AFTER_SECONDS = 60.0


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
@click.argument("command", nargs=-1, required=True, metavar="PROGRAM [ARGS]...")
def run(processes: int, restarts: int, lost_after: float | None, command: tuple[str, ...]) -> None:
    """Run a Python script or a command on N processes.

    Uses the launcher that belongs to the MPI library that mpi4py loads. For a pypilot program, the
    status is 0 only if MAIN reached its end.
    """
    program = list(command)
    pi_options = options.remove_options(program)
    ranks = processes
    source = click.get_current_context().get_parameter_source("processes")
    size_is_fixed = source is not ParameterSource.DEFAULT
    launcher = choose_launcher(ranks)
    lost_after = lost_after or (_LOST_AFTER_SECONDS if restarts else None)
    # An unknown launcher may signal only its own child, which a warden would keep to itself.
    has_wardens = bool(launcher and (launcher.family or launcher.is_srun or lost_after))
    signals = Signals()
    for restart in range(restarts + 1):
        variables = {} if has_wardens else warden.thread_shares(available_cores() // ranks)
        if pi_options:
            variables[options.VARIABLE] = shlex.join(pi_options)
        if restarts:
            variables[RESTART] = str(restart)
        if restart and "SLURM_JOB_ID" in os.environ:
            # A step with a task on a lost node never ends, and so never gives back its cores.
            variables["SLURM_OVERLAP"] = "1"
        if launcher and has_wardens and ranks > 1 and not launcher.arranges_output:
            variables[warden.RELAY] = "1"
        attempt = Attempt(ranks, lost_after, signals, _has_input())
        variables[warden.VARIABLE] = attempt.invitation
        job = plan(
            launcher,
            ranks,
            program or command,
            has_input=_has_input(),
            has_wardens=has_wardens,
            variables=variables,
        )
        ending = attempt.run(job)
        if ending.news:
            say(f"{ending.news.rstrip('.')}.")
        if not ending.is_loss or not restarts:
            break
        if restart == restarts:
            say(f"giving up after {counted(restarts, 'restart')}.")
            break
        if launcher:
            launcher, ranks = _regroup(launcher, ranks, size_is_fixed, attempt)
        signals.take()
        if signals.request:
            sys.exit(128 + signals.request)
        say(f"starting the program again (restart {restart + 1} of {restarts}).")
    sys.exit(ending.status)


def _regroup(
    launcher: Launcher, ranks: int, size_is_fixed: bool, attempt: Attempt
) -> tuple[Launcher, int]:
    """Return a launcher for the hosts that still answer, and the number of ranks to start."""
    slots = hosts.slots_of(launcher)
    if len(slots) < 2:
        return launcher, ranks
    silent = hosts.silent_hosts(launcher, list(slots), attempt.hosts_that_answered)
    if not silent:
        return launcher, ranks
    left = Counter({host: count for host, count in slots.items() if host not in silent})
    if not left:
        raise LaunchError(f"none of the job's hosts answers: {listed(silent)}.")
    if not size_is_fixed:
        ranks = max(1, ranks * left.total() // slots.total())
    say(f"no answer from {listed(silent)}; going on with {listed(list(left))}.")
    return hosts.kept_to(launcher, left, ranks), ranks


def _has_input() -> bool:
    try:
        return not os.path.samestat(os.fstat(0), os.stat(os.devnull))
    except OSError:
        return False
