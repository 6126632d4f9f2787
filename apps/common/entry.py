"""Runs a click command on every rank, so that help and errors are printed once."""

import atexit
import contextlib
import gc
import io
import os
import sys
from typing import NoReturn

import click

import pypilot as pi
from pypilot_apps.common.encodings import codec_name
from pypilot_apps.common.errors import InputError

_HELP_OPTIONS = ("-h", "--help")
_INTERRUPTED = 130

progress_option = click.option(
    "--progress/--no-progress",
    default=None,
    help="Show progress on stderr. By default it appears once a load has taken 2 seconds.",
)
encoding_option = click.option(
    "--encoding",
    type=codec_name,
    metavar="NAME",
    help="The files' encoding, such as cp1251. By default it is guessed for each file.",
)


def hasten_start_and_exit() -> None:
    """Call this first in a program that reads files. Any program that it starts is affected too."""
    # NumPy loads faster without a pool of threads for linear algebra.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # On one host MPICH needs no network, and probing the devices is half of its start-up.
    on_one_host = os.environ.get("MPI_LOCALNRANKS", "") == os.environ.get("PMI_SIZE")
    # A site's own settings stand. Intel MPI has the same launcher, but other needs of UCX.
    tuned = any(name.startswith(("UCX_", "HWLOC_", "I_MPI_")) for name in os.environ)
    if on_one_host and not tuned:
        os.environ |= {"UCX_TLS": "self,sm", "HWLOC_COMPONENTS": "-pci,-linuxio,-x86"}
    # MPI starts faster without memory hooks, which only serve large messages from reused buffers.
    os.environ.setdefault("UCX_MEM_EVENTS", "no")
    # Searching the modules for garbage, as they load and at exit, is a tenth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def run(command: click.Command, name: str) -> NoReturn:
    """Configure pypilot, run `command` and exit. `@click.pass_obj` hands it the `Pilot`."""
    try:
        pilot = pi.configure()
    except pi.PilotError as error:
        sys.exit(f"{name}: {error}")
    words = sys.argv[1:]
    # click prints help while it parses, which for a subcommand is in the middle of `main`.
    muted = not pilot.is_main and not {*_HELP_OPTIONS, "--version"}.isdisjoint(words)
    try:
        with contextlib.redirect_stdout(io.StringIO()) if muted else contextlib.nullcontext():
            status = command.main(
                words, name, standalone_mode=False, obj=pilot, help_option_names=_HELP_OPTIONS
            )
    # Exiting inside a handler lets a trace name the error as the cause.
    except click.ClickException as error:
        if pilot.is_main:
            error.show()
        sys.exit(error.exit_code)
    except InputError as error:
        if pilot.is_main:
            click.echo(f"{name}: {error}", err=True)
        sys.exit(1)
    except OSError as error:
        # Such as a full disk under the output. It is this rank's own, so this rank tells it.
        click.echo(f"{name}: {error}", err=True)
        sys.exit(1)
    except click.Abort:
        sys.exit(_INTERRUPTED)
    sys.exit(status or 0)
