"""The condor-report command. Each report is imported when it is chosen: `hosts` needs no NumPy."""

import re

import click

import pypilot as pi
from pypilot_apps.common.entry import encoding_option, hasten_start_and_exit, progress_option, run
from pypilot_apps.condor.terminal import emit, warn

_DAY = 86400

_incomplete_option = click.option(
    "--allow-incomplete",
    is_flag=True,
    help="Report on what can be counted, even if files are cut off or ads lack attributes.",
)


def _period(_: click.Context, __: click.Parameter, value: str | None) -> tuple[float, float] | None:
    """Read a UTC month or day, or a second, as its start and the start of the next."""
    if value is None:
        return None
    from calendar import monthrange
    from datetime import UTC, datetime

    month = re.fullmatch(r"\d{4}-\d\d", value)
    try:
        start = datetime.fromisoformat(f"{value}-01" if month else value)
    except ValueError:
        examples = "2026-03-31, 2026-03 or 2026-03-31T18:00:00"
        raise click.BadParameter(f"{value!r} is no date like {examples}") from None
    if month:
        length = monthrange(start.year, start.month)[1] * _DAY
    else:
        length = _DAY if len(value) <= len("2026-03-31") else 1
    seconds = start.replace(tzinfo=start.tzinfo or UTC).timestamp()
    return seconds, seconds + length


def _plot_path(_: click.Context, __: click.Parameter, path: str | None) -> str | None:
    """Refuse before the histories are read what would fail after it."""
    if path is None:
        return None
    from importlib.util import find_spec

    if not path.lower().endswith((".png", ".svg", ".pdf")):
        raise click.BadParameter(f"{path!r} does not end in .png, .svg or .pdf")
    if not find_spec("matplotlib"):
        raise click.BadParameter("plots need the 'plot' extra: pip install 'pypilot[plot]'")
    return path


@click.group()
@click.version_option(package_name="pypilot")
def command() -> None:
    """Report where HTCondor jobs ran, and what they used.

    Files may be compressed, and folders are searched. Under mpiexec the processes share the
    reading, and the report is the same.
    """


@command.command()
@click.argument("logs", metavar="LOG...", nargs=-1, required=True)
@click.option("--bare-hosts", is_flag=True, help="Count names with no SLOT@ as regular hosts.")
@click.option("--json", "json_", is_flag=True, help="Print JSON.")
@_incomplete_option
@encoding_option
@progress_option
@click.pass_obj
def hosts(
    pilot: pi.Pilot,
    logs: tuple[str, ...],
    bare_hosts: bool,
    json_: bool,
    allow_incomplete: bool,
    encoding: str | None,
    progress: bool | None,
) -> None:
    """Count the job starts in ShadowLogs, by host."""
    from pypilot_apps.condor.hosts import as_json, as_text, count_hosts
    from pypilot_apps.condor.inputs import Inputs

    inputs = Inputs(logs, encoding, allow_incomplete)
    report = count_hosts(pilot, inputs, bare_hosts, progress, warn)
    emit([as_json(report) if json_ else as_text(report)])


@command.command()
@click.argument("histories", metavar="HISTORY...", nargs=-1)
@click.option(
    "--by",
    type=click.Choice(["owner", "day", "month", "schedd", "host"]),
    default="owner",
    show_default=True,
    help="How to group the jobs.",
)
@click.option(
    "--since",
    metavar="DATE",
    callback=_period,
    help="Only jobs that ended on or after this UTC date.",
)
@click.option(
    "--until",
    metavar="DATE",
    callback=_period,
    help="Only jobs that ended on or before this UTC date.",
)
@click.option("--json", is_flag=True, help="Print JSON.")
@click.option("--csv", is_flag=True, help="Print CSV.")
@click.option("--ur", is_flag=True, help="Print an OGF Usage Record for each job.")
@click.option(
    "--db", metavar="FILE", help="Add the jobs to this SQLite file, and report on all it holds."
)
@click.option(
    "--plot",
    metavar="FILE",
    callback=_plot_path,
    help="Also draw evictions against job length, as .png, .svg or .pdf.",
)
@_incomplete_option
@encoding_option
@progress_option
@click.pass_obj
def usage(
    pilot: pi.Pilot,
    /,
    histories: tuple[str, ...],
    by: str,
    since: tuple[float, float] | None,
    until: tuple[float, float] | None,
    db: str | None,
    plot: str | None,
    allow_incomplete: bool,
    encoding: str | None,
    progress: bool | None,
    **forms: bool,
) -> None:
    """Sum running, core and charged time, and evictions, from job histories.

    Reads history, epoch and per-job files, and what condor_history prints with -long, -json,
    -jsonl or -xml. A job counts once, however many files hold it.
    """
    form, *more = [name for name, chosen in forms.items() if chosen] or ["table"]
    if more:
        raise click.UsageError("Choose one of --json, --csv and --ur.")
    if db == "":
        raise click.UsageError("--db needs a file name.")
    if not histories and not db:
        raise click.UsageError("Name a history, or a database with --db.")
    if since and until and since[0] >= until[1]:
        raise click.UsageError("--since is later than --until.")
    from pypilot_apps.condor.inputs import Inputs
    from pypilot_apps.condor.usage import Request, report_usage

    period = since[0] if since else None, until[1] if until else None
    inputs = Inputs(histories, encoding, allow_incomplete)
    report_usage(pilot, Request(inputs, by, *period, form, db, progress, plot))


def main() -> None:
    hasten_start_and_exit()
    run(command, "condor-report")
