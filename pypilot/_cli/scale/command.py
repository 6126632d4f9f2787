"""Reads the command line, times the runs, and saves the results."""

import functools
import os
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from pypilot._cli.scale import csv_file
from pypilot._cli.scale.study import (
    WALL,
    Run,
    Study,
    as_table,
    default_phases,
    left_out,
    legible,
    summarise,
)
from pypilot._cli.scale.timing import REPEATS, parse_counts, timed_runs
from pypilot._launch.launcher import available_cores

_FORMATS = (".png", ".svg", ".pdf")


def _parse_counts(context: click.Context, option: click.Parameter, text: str | None) -> list[int]:
    try:
        return [] if text is None else parse_counts(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _check_output(context: click.Context, option: click.Parameter, path: Path) -> Path:
    if path.suffix.lower() not in _FORMATS:
        raise click.BadParameter(f"{path} must end in one of {', '.join(_FORMATS)}.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise click.BadParameter(f"{path.parent} is not a folder that you can write in.")
    return path


@click.command()
@click.option(
    "-n",
    "--processes",
    "counts",
    callback=_parse_counts,
    metavar="N,N,...",
    help="The numbers of processes to time COMMAND on.",
)
@click.option(
    "--repeat",
    type=click.IntRange(min=1),
    default=REPEATS,
    show_default=True,
    metavar="K",
    help="Runs for each number of processes.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    callback=_check_output,
    default="scale.png",
    show_default=True,
    help="The graphs: .png, .svg or .pdf. The figures go beside them, as .csv.",
)
@click.option(
    "--phase",
    "phases",
    multiple=True,
    metavar="NAME",
    help=f"Draw only this phase; may be repeated. '{WALL}' is the whole command.",
)
@click.option(
    "--cores",
    type=click.IntRange(min=1),
    metavar="N",
    help="Where to mark that processes exceed cores.  [default: the cores found]",
)
@click.option(
    "--trust-phases",
    is_flag=True,
    help="Take a $T line's time even if it names another number of processes.",
)
@click.argument("words", nargs=-1, required=True, metavar="(-- COMMAND... | CSV...)")
def scale(
    counts: list[int],
    repeat: int,
    output: Path,
    phases: tuple[str, ...],
    cores: int | None,
    trust_phases: bool,
    words: tuple[str, ...],
) -> None:
    """Draw time, speedup and efficiency against the number of processes.

    \b
    Time a command:      pypilot scale -n 1,2,4,8 -o new.png -- prog.py ARGS
    Compare saved runs:  pypilot scale -o both.png old.csv new.csv

    If the command prints lines such as $T0,4,1.5 (phase, processes, seconds), or JSON with
    "seconds", each phase gets its own three graphs.
    """
    try:
        from pypilot._cli.scale import graphs
    except ImportError as error:
        raise click.ClickException(
            f"drawing needs matplotlib ({error}). Install it with: pip install 'pypilot[plot]'"
        ) from None
    if counts and words[0].lower().endswith(".csv"):
        raise click.UsageError("-n times a command. Leave it out to draw saved CSV files.")
    if counts:
        path = output.with_suffix(".csv")
        out = functools.partial(click.echo, nl=False)
        err = functools.partial(out, err=True)
        runs = timed_runs(words, counts, repeat, out, err, trust_phases=trust_phases)
        study = _measure(words, runs, cores or available_cores(), path)
        studies = {legible(path.stem): study}
    else:
        studies = _load(words, cores)
    for name, study in studies.items():
        if len(studies) > 1:
            click.echo(f"{name}:")
        click.echo(as_table(study))
    figure = graphs.draw(studies, _choose_phases(studies, phases))
    try:
        figure.savefig(output)
    except OSError as error:
        raise click.ClickException(f"cannot write {output}: {error.strerror}.") from None
    click.echo(f"The graphs are in {output}", err=True)


def _measure(command: Sequence[str], coming: Iterable[Run], cores: int, path: Path) -> Study:
    if any(os.path.realpath(word.rpartition("=")[2]) == os.path.realpath(path) for word in command):
        raise click.UsageError(f"the command uses {path}, where the figures would go. Change -o.")
    if path.exists():
        try:
            csv_file.read(path)
        except csv_file.TableError as error:
            raise click.ClickException(
                f"{error.message}\nThe figures would overwrite it. Move it, or change -o."
            ) from None
    runs: list[Run] = []
    try:
        for run in coming:
            runs.append(run)
            # Saving after each run keeps what a failure or a batch job's time limit cuts short.
            study = summarise(runs, legible(shlex.join(command)), cores)
            csv_file.write(study, path)
    except OSError as error:
        raise click.ClickException(f"cannot write {path}: {error.strerror}.") from None
    finally:
        if runs and path.exists():
            click.echo(f"The figures of {len(runs)} run(s) are in {path}", err=True)
    for remark in left_out(runs):
        click.echo(remark, err=True)
    return study


def _load(words: Sequence[str], cores: int | None) -> dict[str, Study]:
    paths = [Path(word) for word in dict.fromkeys(words)]
    if paths[0].suffix.lower() not in (".csv", ".tsv", ".txt"):
        raise click.UsageError("give -n to time a command, or only CSV files to draw.")
    distinct = len({path.stem for path in paths}) == len(paths)
    studies = {legible(path.stem if distinct else str(path)): csv_file.read(path) for path in paths}
    return {name: Study(s.command, cores or s.cores, s.phases) for name, s in studies.items()}


def _choose_phases(studies: dict[str, Study], wanted: Sequence[str]) -> list[str]:
    phases = list(dict.fromkeys(wanted)) or default_phases(list(studies.values()))
    if phases and all(phase in study.phases for phase in phases for study in studies.values()):
        return phases
    asked = f"cannot draw {', '.join(phases)}" if phases else "the files share no phase"
    held = "; ".join(f"{name} has {', '.join(study.phases)}" for name, study in studies.items())
    raise click.ClickException(f"{asked}: {held}.")
