"""`pypilot view`, `summary` and `export`. Each imports late, to keep `pypilot --help` quick."""

import contextlib
import json
import os
import sys
import tempfile
import webbrowser
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import click

from pypilot._trace.format import MANIFEST, PAGE, RANK_FILE, TraceError
from pypilot._trace.read.limits import LIMITS, NO_LIMITS, Limits

_trace_argument = click.argument("trace", type=click.Path(path_type=Path), default="pilot.trace")
_limits_option = click.option(
    "--no-limits",
    "limits",
    is_flag=True,
    callback=lambda _context, _option, lifted: NO_LIMITS if lifted else LIMITS,
    help="Open a trace of any size, whatever memory that takes.",
)
_OUTPUT = click.Path(dir_okay=False, allow_dash=True, path_type=Path)


@click.command()
@_trace_argument
@click.option("-o", "--output", type=_OUTPUT, metavar="FILE.html", help="Only write the page.")
@_limits_option
def view(trace: Path, output: Path | None, limits: Limits) -> None:
    """Show a trace in the browser, as one page that needs no network.

    TRACE is the folder written by a run with -pisvc=j (default: pilot.trace).
    """
    from pypilot._trace.render.page import render_page

    with _clear_errors():
        page = render_page(trace, limits)
        if output:
            with _writing(output) as file:
                file.write(page)
            return
        path = _keep_page(trace, page)
    if _has_display() and webbrowser.open(path.as_uri()):
        click.echo(f"Opened {path}")
    else:
        click.echo(
            f"Wrote {path}\nNo browser could be started here. The file opens on any machine."
        )


@click.command()
@_trace_argument
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
@click.option("--messages", is_flag=True, help="In a run of tasks, show the channels too.")
@_limits_option
def summary(trace: Path, as_json: bool, messages: bool, limits: Limits) -> None:
    """Say how a traced run ended and where its time went.

    TRACE is the folder written by a run with -pisvc=j (default: pilot.trace).
    """
    from pypilot._trace.analyse.findings import analyse, findings
    from pypilot._trace.render.summary import render_summary

    with _clear_errors():
        found = findings(analyse(trace, limits))
    text = json.dumps(found, indent=2) if as_json else render_summary(found, messages)
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding))


@click.command()
@_trace_argument
@click.option(
    "-o", "--output", type=_OUTPUT, metavar="FILE.json", required=True, help="The file to write."
)
@_limits_option
def export(trace: Path, output: Path, limits: Limits) -> None:
    """Write a trace as Chrome trace events, for Perfetto.

    TRACE is the folder written by a run with -pisvc=j (default: pilot.trace).
    """
    from pypilot._trace.analyse.findings import analyse
    from pypilot._trace.render.perfetto import write_events

    with _clear_errors():
        analysis = analyse(trace, limits)
        with _writing(output) as file:
            write_events(analysis, file)


@contextlib.contextmanager
def _clear_errors() -> Iterator[None]:
    try:
        yield
    except TraceError as error:
        raise click.ClickException(str(error)) from error
    except MemoryError:
        raise click.ClickException("the trace is too large for this machine's memory") from None


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[TextIO]:
    from pypilot._trace.folder import open_private

    if (path.name == MANIFEST or RANK_FILE.fullmatch(path.name)) and path.exists():
        raise TraceError(f"{path} is part of a trace; choose another name for the output")
    try:
        is_output = os.fspath(path) == "-"
        with (
            click.open_file("-", "w", encoding="utf-8") if is_output else open_private(path) as file
        ):
            yield file  # type: ignore[misc]
    except BrokenPipeError:
        raise
    except OSError as error:
        raise TraceError(f"cannot write {path}: {error.strerror}") from error


def _keep_page(trace: Path, page: str) -> Path:
    """Prefer the trace's folder, since a sandboxed browser cannot see the temporary one."""
    from pypilot._trace.folder import may_replace_page, open_private

    path = (trace if trace.is_dir() else trace.parent).resolve() / PAGE
    with contextlib.suppress(OSError):
        if may_replace_page(path):
            with open_private(path) as file:
                file.write(page)
            return path
    path = Path(tempfile.mkdtemp(prefix="pypilot-")) / PAGE
    with _writing(path) as file:
        file.write(page)
    return path


def _has_display() -> bool:
    # On a login node, webbrowser would start a text browser that cannot show the page.
    return sys.platform == "darwin" or any(
        os.environ.get(name) for name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
    )
