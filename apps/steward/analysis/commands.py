"""The commands `estimate`, `evaluate` and `stats`.

Each imports its work when it is called, so that `steward monitor` starts without NumPy.
"""

import functools
import os
import sys
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from pypilot_apps.common.errors import InputError

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")

_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_csv_option = click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")


def _on_main(command: Callable[..., None]) -> Callable[..., None]:
    """These commands are serial: under a launcher, the other ranks have nothing to do."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        if options.get("as_json") and options.get("as_csv"):
            raise click.UsageError("give --json or --csv, not both")
        pilot = click.get_current_context().obj
        if pilot is None or pilot.is_main:
            command(**options)

    return run


def _refuse_repeats(paths: Sequence[str]) -> None:
    seen = set()
    for path in paths:
        if (real := os.path.realpath(path)) in seen:
            raise InputError("this run is named twice, so it would be estimated from itself", path)
        seen.add(real)


@click.command()
@click.argument("plan")
@click.option(
    "-n",
    "--processes",
    type=click.IntRange(min=1),
    multiple=True,
    metavar="P",
    help="Time the run on P processes; may be repeated.  [default: 1, and this machine's cores]",
)
@click.option(
    "--history",
    multiple=True,
    metavar="PATH",
    help="Also learn from this journal, trace or folder of monitor records; may be repeated.",
)
@click.option(
    "--assume-mean", is_flag=True, help="Time tasks that have no record at the mean of all tasks."
)
@click.option("--all", "every_task", is_flag=True, help="List every task of a large sweep.")
@_csv_option
@_json_option
@_on_main
def estimate(
    plan: str,
    processes: Sequence[int],
    history: Sequence[str],
    assume_mean: bool,
    every_task: bool,
    as_csv: bool,
    as_json: bool,
) -> None:
    """Predict what each task of PLAN needs, and the time of the whole run.

    Tasks are estimated from the records of their name in the plan's journal. Nothing is run.
    """
    from ..plan import load_plan
    from . import reports
    from .forecast import Forecast

    forecast = Forecast(load_plan(plan), history, assume_mean)
    processes = processes or sorted({1, os.cpu_count() or 1})
    if as_csv:
        reports.print_forecast_csv(forecast)
    elif as_json:
        reports.print_forecast_json(forecast, processes)
    else:
        reports.print_forecast(forecast, processes, every_task)


@click.command()
@click.argument("traces", metavar="TRACE...", nargs=-1, required=True)
@click.option(
    "--workers",
    type=click.IntRange(min=1),
    metavar="N",
    help="Replay with N tasks at a time, not as the run was recorded.",
)
@_json_option
@_on_main
def evaluate(traces: Sequence[str], workers: int | None, as_json: bool) -> None:
    """Measure the estimator's errors on recorded runs.

    Each TRACE is one run of the same workflow: a journal, a folder of monitor records, or a
    WfFormat file. Each run is estimated from the others, by steward and by the dV/dt baseline.
    """
    from . import history, replay, reports

    _refuse_repeats(traces)
    runs = history.read_runs(traces)
    report = reports.print_scores_json if as_json else reports.print_scores
    report(runs, *replay.leave_one_out(runs, workers))


def _moment(_context: click.Context, _option: click.Parameter, text: str | None) -> datetime | None:
    try:
        return None if text is None else datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise click.BadParameter(f"{text!r} is not a time such as 2025-03-01T14:30") from None


def _patterns(flag: str, text: str, **settings: Any) -> Callable[[Any], Any]:
    return click.option(f"--{flag}", multiple=True, metavar="PATTERN", help=text, **settings)


@click.command()
@click.argument("paths", metavar="(JOURNAL | FOLDER)...", nargs=-1, required=True)
@_patterns("name", "Only tasks of this name.")
@_patterns(
    "outcome", "Only attempts that ended so; '*' for all.  [default: done]", default=["done"]
)
@_patterns("host", "Only attempts on this host.")
@_patterns("resource", "Only this resource.")
@click.option("--since", callback=_moment, metavar="TIME", help="Only attempts started since TIME.")
@click.option("--until", callback=_moment, metavar="TIME", help="Only those started before TIME.")
@click.option(
    "--bins",
    type=click.IntRange(1, 1000),
    default=20,
    show_default=True,
    help="Bins in a histogram.",
)
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also draw the histograms in this .png, .svg or .pdf file.",
)
@_csv_option
@_json_option
@_on_main
def stats(
    paths: Sequence[str],
    name: Sequence[str],
    outcome: Sequence[str],
    host: Sequence[str],
    resource: Sequence[str],
    since: datetime | None,
    until: datetime | None,
    bins: int,
    plot: Path | None,
    as_csv: bool,
    as_json: bool,
) -> None:
    """Summarise the resources that a journal's tasks used, or a folder's monitored commands.

    A PATTERN may hold * and ?, and its option may be repeated. A TIME is an ISO 8601 date or
    date and time, local unless it has a zone.
    """
    from . import history, resources

    if plot and plot.suffix.lower() not in _PLOT_SUFFIXES:
        raise click.BadParameter("its name must end in .png, .svg or .pdf", param_hint="--plot")
    selection = resources.Selection(name, outcome, host, resource, since, until)
    try:
        statistics = resources.gather(history.read_attempts(paths), selection, bins)
    except resources.NothingMatches as error:
        raise InputError(str(error), ", ".join(paths)) from None
    if plot:
        try:
            from .plot import save
        except ImportError:
            raise InputError("--plot needs matplotlib: pip install 'pypilot[plot]'") from None
        save(statistics, plot)
    if as_json:
        resources.print_json(statistics)
    elif as_csv:
        resources.print_csv(statistics)
    else:
        resources.print_text(statistics, sys.stdout.encoding)
