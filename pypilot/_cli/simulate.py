"""`pypilot simulate` and `pypilot check`."""

import math
import os
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

import click

from pypilot._base.units import parse_duration
from pypilot._job.program import program_of
from pypilot._job.settings import (
    LONGEST_TURN,
    RACE_TIMEOUTS,
    RUNS,
    Settings,
    server_command,
    server_environment,
)
from pypilot._launch.launcher import LaunchError, available_cores, plan

F = TypeVar("F", bound=Callable[..., Any])


def _refuse_nan(_: click.Context, __: click.Parameter, seconds: float) -> float:
    if math.isnan(seconds):
        raise click.BadParameter("give a number of seconds.")
    return seconds


def _simulation_options(command: F) -> F:
    options = [
        click.option(
            "-n",
            "--processes",
            "size",
            type=click.IntRange(min=1),
            default=available_cores,
            metavar="N",
            help="How many processes to simulate.  [default: one for each core]",
        ),
        click.option(
            "--race-timeouts",
            type=click.FloatRange(min=0),
            callback=_refuse_nan,
            default=RACE_TIMEOUTS,
            metavar="SECONDS",
            help="In the orders that race, a shorter timeout may come before its message.  "
            f"[default: {RACE_TIMEOUTS:g}]",
        ),
        click.option(
            "--longest-turn",
            type=click.FloatRange(min=0, min_open=True),
            callback=_refuse_nan,
            default=LONGEST_TURN,
            metavar="SECONDS",
            help="After this long, the others run beside a process that keeps its turn.  "
            f"[default: {LONGEST_TURN:g}]",
        ),
        click.argument("command", nargs=-1, required=True, metavar="PROGRAM [ARGS]..."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command(context_settings={"allow_interspersed_args": False})
@_simulation_options
@click.option(
    "--seed",
    type=click.IntRange(min=0),
    default=0,
    metavar="S",
    help="Decides the order. With 0, the default, processes take turns by rank.",
)
@click.option("--pdb", is_flag=True, help="Open the debugger at a failure or a deadlock.")
def simulate(command: tuple[str, ...], **options: Any) -> None:
    """Run a program on N processes, one at a time, without MPI.

    The same seed gives the same order. breakpoint() works in any process.
    """
    _become_server(Settings("simulate", **options), command)


@click.command(context_settings={"allow_interspersed_args": False})
@_simulation_options
@click.option(
    "--runs",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"How many orders to try.  [default: {RUNS}, or fewer of a slow program in which no "
    "call's answer depends on timing]",
)
@click.option(
    "--run-limit",
    type=parse_duration,
    metavar="TIME",
    help="Fail a run that takes longer than this, such as 30s or 5m.  [default: none]",
)
def check(command: tuple[str, ...], runs: int | None, **options: Any) -> None:
    """Simulate a program in many orders, to find a bug that depends on timing.

    At the first failure it prints that run's output and a command that repeats it, and exits with
    that run's status.
    """
    settings = Settings("check", runs=runs or RUNS, may_stop_early=runs is None, **options)
    _become_server(settings, command)


def _become_server(settings: Settings, command: Sequence[str]) -> NoReturn:
    if not hasattr(os, "fork"):
        raise LaunchError("a simulation needs fork(), which this system lacks.")
    job = plan(None, 1, command)
    words = server_command(settings, program_of(job.command).options, job.command)
    os.execve(words[0], words, server_environment(job.environment))
