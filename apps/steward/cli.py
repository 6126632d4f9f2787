"""The `steward` command."""

import math
import signal
import sys
import time
from pathlib import Path
from typing import Any

import click

import pypilot as pi
from pypilot.journal import Journal, JournalError
from pypilot.measure import Limits, parse_duration, parse_size
from pypilot.progress import Progress
from pypilot_apps.common import entry
from pypilot_apps.common.errors import InputError

from . import signals
from .estimation.commands import estimate, evaluate, stats
from .execution import CHECKPOINT_STATUS
from .job_filter import JobFilter
from .monitor import monitor
from .plan import load_plan
from .records import FAILED, WAITING

_DURATION: dict[str, Any] = {"type": parse_duration, "metavar": "DURATION"}
_SIZE: dict[str, Any] = {"type": parse_size, "metavar": "SIZE"}
_plan_argument = click.argument("path", metavar="PLAN", type=click.Path(path_type=Path))


@click.group(commands=[estimate, evaluate, stats])
def steward() -> None:
    """Run a campaign of commands to the end, and learn what they need."""


@steward.command()
@_plan_argument
@click.option("--max-time", **_DURATION, help="Stop cleanly within this time, such as 3h50m.")
@click.option("--progress/--no-progress", default=True, help="Show progress on stderr.")
def run(path: Path, max_time: float | None, progress: bool) -> int:
    """Run the tasks of PLAN that are not done yet.

    The status is 0 if all are done, 1 if any failed, and 85 if time ran out first.
    """
    ends_at = time.monotonic() + (max_time or math.inf)
    signals.listen()
    return pi.Farm(progress=False).run(lambda farm: _lead(farm, path, ends_at, progress)) or 0


def _lead(farm: pi.Farm, path: Path, ends_at: float, show_progress: bool) -> int:
    # These bring NumPy, which workers and `steward monitor` are better off without.
    from .campaign import Campaign
    from .graph import Graph

    try:
        graph = Graph(load_plan(path))
        graph.plan.journal.parent.mkdir(parents=True, exist_ok=True)
        with Journal(graph.plan.journal) as journal:
            campaign = Campaign(graph, journal, ends_at)
            progress = Progress("steward") if show_progress else None
            summary = campaign.run(farm, farm.workers, progress)
    except (InputError, JournalError, OSError) as error:
        click.echo(f"steward: {error}", err=True)
        return 1
    if progress:
        progress.close()
    for line in summary.failure_lines():
        click.echo(line, err=True)
    click.echo(f"steward: {summary.counts_line()}", err=True)
    if summary.archive_error:
        click.echo(f"steward: {summary.archive_error}", err=True)
        return 1
    if summary.counts[WAITING] or summary.unarchived:
        cause = signal.Signals(summary.signal).name if summary.signal else "--max-time"
        click.echo(f"steward: stopped for {cause}; run again to go on", err=True)
        return 128 + summary.signal if summary.signal else CHECKPOINT_STATUS
    return 1 if summary.counts[FAILED] else 0


@steward.command()
@_plan_argument
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every failure.")
@click.pass_obj
def status(pilot: pi.Pilot, path: Path, as_json: bool) -> None:
    """Count the tasks of PLAN by state and list the failures, also while it runs."""
    from .status import read_status

    if not pilot.is_main:
        return
    try:
        summary = read_status(load_plan(path))
    except (JournalError, OSError) as error:
        raise InputError(str(error)) from error
    lines = [summary.json()] if as_json else [summary.counts_line(), *summary.failure_lines()]
    click.echo("\n".join(lines))


@steward.command("monitor", context_settings={"allow_interspersed_args": False})
@click.option(
    "--json",
    "report",
    type=click.Path(path_type=Path, readable=False),
    help="Write the record to this file, to a new file in this folder, or with - to stdout.",
)
@click.option("--time", "seconds", **_DURATION, help="Limit the wall time.")
@click.option("--memory", **_SIZE, help="Limit the resident memory of the whole tree.")
@click.option("--disk", **_SIZE, help="Limit the size of the files that it writes.")
@click.option("--grace", **_DURATION, default=Limits.grace, help="From SIGTERM to SIGKILL.")
@click.option("--user", multiple=True, metavar="PATTERN", help="Measure only these users' jobs.")
@click.option("--executable", multiple=True, metavar="PATTERN", help="Measure only these programs.")
@click.option("--percent", type=click.FloatRange(0, 100), default=100, help="Measure this share.")
@click.option("--skip-restarted", is_flag=True, help="Do not measure a job that has run before.")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def monitor_command(
    report: Path | None,
    seconds: float | None,
    memory: int | None,
    disk: int | None,
    grace: float,
    user: tuple[str, ...],
    executable: tuple[str, ...],
    percent: float,
    skip_restarted: bool,
    command: tuple[str, ...],
) -> None:
    """Measure and limit COMMAND, passing its streams, signals and status through."""
    if not command[0]:
        raise click.UsageError("the command's name is empty")
    try:
        limits = Limits(time=seconds, memory=memory, disk=disk, grace=grace)
    except ValueError as error:
        raise click.UsageError(str(error)) from error
    sys.exit(monitor(command, limits, JobFilter(user, executable, percent, skip_restarted), report))


def main() -> None:
    # A wrapper must leave its command's -pi options, and its launcher's MPI job, alone.
    if sys.argv[1:2] == ["monitor"]:
        steward.main(prog_name="steward", help_option_names=["-h", "--help"])
    entry.run(steward, "steward")
