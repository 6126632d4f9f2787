"""`pypilot replay`."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from pypilot._job.program import program_of
from pypilot._job.settings import Settings, server_command, server_environment
from pypilot._trace.format import TraceError


@click.command()
@click.argument("trace", type=click.Path(path_type=Path), default="pilot.trace")
@click.option("--process", required=True, metavar="NAME", help="The process's name, or its rank.")
@click.option("--pdb", is_flag=True, help="Open the debugger where it fails or the recording ends.")
@click.option("--any-values", is_flag=True, help="Let it send other values, or poll less or more.")
@click.option("--write-files", is_flag=True, help="Let it change or remove files that exist.")
@click.option(
    "--program",
    "script",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True),
    metavar="FILE",
    help="The script, if it is not where it was.",
)
def replay(trace: Path, process: str, script: str | None, **options: Any) -> None:
    """Run one process of a recorded job again, alone and without MPI.

    TRACE is the folder written by a run with -pisvc=r (default: pilot.trace). It holds the
    program's data and pickles, and names the program to run, so replay only one that you trust.
    """
    from pypilot._debug.tape_reader import tapes_of

    try:
        tape = tapes_of(trace, process)[-1]
    except TraceError as error:
        raise click.ClickException(f"{error}.") from error
    header, folder = tape.header, tape.path.parent.absolute()
    program = program_of([sys.executable, *header.command])
    if script:
        program = program_of([sys.executable, *program.options, script, *program.arguments])
    if program.kind == "command":
        raise click.ClickException(
            "the recorded program was not a script, a module or -c. Name one with --program."
        )
    if os.path.isdir(header.folder):
        os.chdir(header.folder)
    if program.kind == "file" and not os.path.isfile(program.target):
        raise click.ClickException(
            f"the recorded program, {program.target} in {header.folder}, is not there. Name it "
            "with --program."
        )
    click.echo(
        f"pypilot: replaying {header.name!r} from {trace}, which holds the program's data and "
        "pickles.",
        err=True,
    )
    settings = Settings("replay", trace=str(folder), rank=header.rank, **options)
    words = server_command(settings, program.options, program.words)
    hash_seed = {"PYTHONHASHSEED": header.hash_seed} if header.hash_seed else {}
    os.execve(words[0], words, server_environment(os.environ) | hash_seed)
