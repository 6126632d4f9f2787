"""The `gtrace` command."""

from __future__ import annotations

import time

import click

import pypilot as pi
from pypilot_apps.common.entry import encoding_option, hasten_start_and_exit, progress_option, run
from pypilot_apps.gtrace.schema import EVENT_TYPES

_SAMPLE_ROWS = 200_000


@click.command()
@click.argument("paths", nargs=-1, metavar="PATH...")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of the table.")
@click.option("--verbose", is_flag=True, help="Tell each process's host and share on stderr.")
@click.option("--allow-incomplete", is_flag=True, help="Leave out empty and unfinished files.")
@progress_option
@encoding_option
@click.option("--make-sample", metavar="FOLDER", help="Write made-up parts there; count nothing.")
@click.option(
    "--rows",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"Rows in the sample.  [default: {_SAMPLE_ROWS}; Google's table has 2012242]",
)
@click.option("--seed", type=int, metavar="S", help="The sample's seed.  [default: 0]")
@click.pass_obj
def command(
    pilot: pi.Pilot,
    paths: tuple[str, ...],
    as_json: bool,
    verbose: bool,
    allow_incomplete: bool,
    progress: bool | None,
    encoding: str | None,
    make_sample: str | None,
    rows: int | None,
    seed: int | None,
) -> None:
    """Count the events of each type in Google's 2011 cluster trace.

    A PATH is a file of job_events or task_events, plain or compressed, or a folder of
    part-?????-of-00500.csv[.gz] files; - is standard input. Under mpiexec, the processes share
    the work.
    """
    if make_sample is not None:
        if paths:
            raise click.UsageError("--make-sample takes no PATH.")
        _make_sample(pilot, make_sample, rows or _SAMPLE_ROWS, seed or 0, progress)
        return
    if rows is not None or seed is not None:
        raise click.UsageError("--rows and --seed go with --make-sample.")
    if not paths:
        raise click.UsageError("Name a file or a folder to count.")

    from pypilot_apps.gtrace.job import Request, count_events

    began = time.perf_counter()
    totals = count_events(pilot, Request(paths, verbose, progress, encoding, allow_incomplete))
    seconds = time.perf_counter() - began
    counts = dict(zip(EVENT_TYPES, totals, strict=True))
    if as_json:
        import json

        click.echo(json.dumps({"counts": counts, "processes": pilot.size, "seconds": seconds}))
    else:
        for name, count in {"Event Type": "Count", **counts}.items():
            click.echo(f"{name:<14} {count:>8}")


def _make_sample(pilot: pi.Pilot, folder: str, rows: int, seed: int, progress: bool | None) -> None:
    from pathlib import Path

    from pypilot_apps.common.errors import InputError
    from pypilot_apps.gtrace.sample import write_sample

    failure = None
    with pilot.start():
        try:
            parts = write_sample(Path(folder), rows, seed, progress)
        except InputError as error:
            failure = error
    if failure:
        raise failure
    click.echo(f"Wrote {rows:,} rows in {parts} part{'s' * (parts > 1)} to {folder}")


def main() -> None:
    hasten_start_and_exit()
    run(command, "gtrace")
