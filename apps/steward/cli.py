"""The `steward` command."""

import io
import math
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import pypilot as pi
from pypilot.journal import JournalError
from pypilot.measure import Limits, parse_duration, parse_size
from pypilot_apps.common import entry
from pypilot_apps.common.errors import InputError

from . import signals
from .analysis.commands import estimate, evaluate, stats
from .job_filter import JobFilter
from .monitor import monitor

_DURATION: dict[str, Any] = {"type": parse_duration, "metavar": "DURATION"}
_SIZE: dict[str, Any] = {"type": parse_size, "metavar": "SIZE"}
_plan_argument = click.argument("path", metavar="PLAN", type=click.Path(path_type=Path))


@click.group(commands=[estimate, evaluate, stats])
def steward() -> None:
    """Run a campaign of commands to the end, and learn what they need."""
    signals.end_quietly()
    # A task's name may hold letters that the locale lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


@steward.command()
@_plan_argument
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1, 100_000),
    metavar="N",
    help="Run up to N tasks at once on this machine, with no launcher.  [default: 1]",
)
@click.option("--dry-run", is_flag=True, help="Only say what would run, and why.")
@click.option(
    "--force",
    multiple=True,
    metavar="NAME",
    help="Run the tasks of this name again, and all that wait for them; may be repeated.",
)
@click.option(
    "--only",
    multiple=True,
    metavar="NAME",
    help="Run only the tasks of this name, and those that they need; may be repeated.",
)
@click.option(
    "--overwrite", is_flag=True, help="Let outputs replace files that steward did not make."
)
@click.option("--max-time", **_DURATION, help="Stop cleanly within this time, such as 3h50m.")
@click.option("--progress/--no-progress", default=True, help="Show progress on stderr.")
@click.pass_obj
def run(
    pilot: pi.Pilot,
    path: Path,
    jobs: int | None,
    dry_run: bool,
    force: Sequence[str],
    only: Sequence[str],
    overwrite: bool,
    max_time: float | None,
    progress: bool,
) -> int:
    """Run the tasks of PLAN that are not done yet.

    The status is 0 if all are done, 1 if any failed, and 85 if time ran out first.
    """
    ends_at = time.monotonic() + (max_time or math.inf)
    # Each command imports its own work, so that `steward monitor` starts quickly.
    from pypilot.pool import Workers

    from .execution import CommandRunner
    from .options import Options

    options = Options(force, only, overwrite, ends_at, progress)

    def on_main(workers: Workers | None = None) -> int:
        from . import running  # It loads NumPy, which workers do not need.

        if workers:
            return running.run(workers, path, options, pilot)
        return running.dry_run(path, options)

    if dry_run:
        return on_main() if pilot.is_main else 0
    if jobs and pilot.size > 1:
        raise click.UsageError("-j is for a run with no launcher; under one, the ranks do the work")
    signals.listen()
    workers = Workers(pilot, CommandRunner, jobs or 1)
    return pilot.run(on_main, workers) or 0


@steward.command()
@_plan_argument
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every failure.")
@click.pass_obj
def status(pilot: pi.Pilot, path: Path, as_json: bool) -> None:
    """Count the tasks of PLAN by state and list the failures, also while it runs."""
    from .plan import load_plan
    from .status import read_status

    if not pilot.is_main:
        return
    try:
        summary = read_status(load_plan(path))
    except (JournalError, OSError) as error:
        raise InputError(str(error)) from error
    lines = [summary.json()] if as_json else [summary.counts_line(), *summary.failure_lines()]
    click.echo("\n".join(lines))


@steward.command()
@_plan_argument
@click.option("--dry-run", is_flag=True, help="Only list them.")
@click.option("--keep", is_flag=True, help="Leave them in place, as files of your own.")
@click.pass_obj
def clean(pilot: pi.Pilot, path: Path, dry_run: bool, keep: bool) -> None:
    """List and remove the files that tasks left behind, and that no task of PLAN makes now."""
    from . import cleaning

    try:
        for line in cleaning.clean(path, dry_run=dry_run, keep=keep) if pilot.is_main else ():
            click.echo(line)
    except JournalError as error:
        raise InputError(str(error)) from error


@steward.command("monitor", context_settings={"allow_interspersed_args": False})
@click.option(
    "--json",
    "report",
    type=click.Path(path_type=Path, readable=False),
    help="Write the record to this file, to a new file in this folder, or with - to stdout.",
)
@click.option("--overwrite", is_flag=True, help="Let the record replace any file.")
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
    overwrite: bool,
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
    job_filter = JobFilter(user, executable, percent, skip_restarted)
    sys.exit(monitor(command, limits, job_filter, report, overwrite=overwrite))


def main() -> None:
    # A wrapper must leave its command's -pi options, and its launcher's MPI job, alone.
    if sys.argv[1:2] == ["monitor"]:
        steward.main(prog_name="steward", help_option_names=["-h", "--help"])
    entry.run(steward, "steward")
