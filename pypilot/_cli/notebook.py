"""The `%%pilot` cell magic, which `%load_ext pypilot` installs."""

import contextlib
import html
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

import click

from pypilot._cli.cell_variables import NotebookSide
from pypilot._cli.launcher import LaunchError, available_cores, choose_launcher, plan
from pypilot._cli.supervise import supervise
from pypilot._debug.program import CELL_OPTION

# Runs the cell as the main script, with lines shown as they are printed. `python -u` would do
# that too, but lets the lines of different ranks tear each other.
_RUNNER = (
    "import sys; sys.stdout.reconfigure(line_buffering=True); del sys.argv[0]; "
    "__file__ = sys.argv[0]; del sys\n"
    "with __import__('pypilot._cli.cell_variables', fromlist=['']).RankSide(globals()):\n"
    "    exec(compile(__import__('pathlib').Path(__file__).read_bytes(), __file__, 'exec'))"
)
# The page is saved in the notebook, which a larger one would make slow to open.
_LARGEST_PAGE = 20_000_000
# A report's last line offers commands that need the cell's script, which is gone by then.
_ADVICE = re.compile(r"^To look closer, run `pypilot (?:simulate|replay) .*", re.MULTILINE)
_CELL_ADVICE = (
    "To look closer, save the cell as a script, and run it with `pypilot simulate --pdb`."
)


class CellFailed(Exception):
    """The job of a `%%pilot` cell did not start, or did not end well."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this instead of the kernel's stack, which says nothing about the ranks.
        return [f"%%pilot: {self}"]


@dataclass
class _Request:
    """What the magic's line asks for."""

    processes: int = 1
    arguments: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)


def load_ipython_extension(shell: Any) -> None:
    def pilot(line: str, cell: str) -> None:
        """Run this cell as a program on real MPI ranks.

        Usage: %%pilot [-n PROCESSES] [-piin=NAME] [-piout=NAME] [ARGS]

        ARGS become the program's sys.argv, so -pi options work there. With -pisvc=j the
        timeline is shown below the cell. -piin copies a variable of the notebook to every rank,
        and -piout copies a global of MAIN back. Both take several names, with commas between.
        """
        request = _parse(line)
        traces_before = _traces(request.arguments)
        try:
            _run(cell, request, shell.user_ns)
        except KeyboardInterrupt:
            raise KeyboardInterrupt from None
        finally:
            for folder, written in _traces(request.arguments).items():
                if written != traces_before.get(folder):
                    _show_trace(shell, folder)

    shell.register_magic_function(pilot, "cell")


def _parse(line: str) -> _Request:
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise CellFailed(f"cannot read the options: {error}.") from None
    count = str(available_cores())
    request = _Request()
    remaining = iter(words)
    for word in remaining:
        if word == "--":
            request.arguments += remaining
        elif word in ("-n", "--processes"):
            count = next(remaining, "")
        elif joined := re.fullmatch(r"(?:-n=?|--processes=)(\d+)", word):
            count = joined[1]
        elif word.partition("=")[0] == "-piin":
            request.inputs += _names(word)
        elif word.partition("=")[0] == "-piout":
            request.outputs += _names(word)
        else:
            request.arguments.append(word)
    if not count.isdecimal() or int(count) < 1:
        raise CellFailed(f"-n takes a number of processes, such as -n 4, not {count!r}.")
    request.processes = int(count)
    return request


def _names(word: str) -> list[str]:
    option, _, given = word.partition("=")
    names = given.split(",")
    if not all(name.isidentifier() for name in names):
        raise CellFailed(f"{option} takes variables' names, as in {option}=x,y; not {given!r}.")
    return names


def _run(cell: str, request: _Request, variables: dict[str, object]) -> None:
    source = f"\n{cell}"  # Line 1 of the cell is the magic itself.
    compile(source, "cell.py", "exec", dont_inherit=True)  # One SyntaxError, not one a rank.
    errors = ""

    def on_stderr(text: str) -> None:
        nonlocal errors
        errors = (errors + text)[-20_000:]
        _stream(sys.stderr, _ADVICE.sub(_CELL_ADVICE, text))

    with _script(source) as script:
        exchange = _send(script.parent, request, variables)
        command = [sys.executable, f"-X{CELL_OPTION}", "-c", _RUNNER, str(script)]
        command += request.arguments
        try:
            job = plan(choose_launcher(request.processes), request.processes, command)
            status = supervise(job, lambda text: _stream(sys.stdout, text), on_stderr)
        except LaunchError as error:
            raise CellFailed(error.message) from None
        if status:
            raise CellFailed(f"the job ended with status {status}.{_hint(errors, variables)}")
        if problems := exchange.collect(variables):
            raise CellFailed("\n".join(problems))


def _send(folder: Path, request: _Request, variables: dict[str, object]) -> NotebookSide:
    for name in request.inputs:
        if name not in variables:
            raise CellFailed(f"-piin={name}: the notebook has no variable of that name.")
    inputs = {name: variables[name] for name in request.inputs}
    try:
        return NotebookSide(folder, inputs, request.outputs)
    except ValueError as error:
        raise CellFailed(str(error)) from None


@contextlib.contextmanager
def _script(source: str) -> Iterator[Path]:
    # Other hosts of a cluster see the working folder, but not this host's /tmp.
    parent = os.curdir if os.access(os.curdir, os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix=".pilot-", dir=parent) as folder:
        script = Path(folder, "cell.py").absolute()
        script.write_text(source, encoding="utf-8")
        yield script


def _stream(stream: TextIO, text: str) -> None:
    stream.write(text)
    stream.flush()


def _hint(errors: str, variables: dict[str, object]) -> str:
    # In a notebook, Python 3.13 and later colour their tracebacks.
    for name in re.findall(r"NameError: name '(\w+)' is not defined", click.unstyle(errors)):
        if name in variables:
            return (
                f"\nThe cell is a program of its own, and does not see the notebook's {name!r}. "
                f"Define or import it in the cell, or pass it with -piin={name}."
            )
    return ""


def _traces(arguments: Sequence[str]) -> dict[Path, int]:
    """Return the trace folders that a cell may write, and when each was last written."""
    named = [word.removeprefix("-pilog=") for word in arguments if word.startswith("-pilog=")]
    written = {}
    for folder in [*sorted(Path().glob("*.trace")), *(Path(f"{name}.trace") for name in named)]:
        with contextlib.suppress(OSError, ValueError):  # It is missing or empty.
            written[folder.resolve()] = max(file.stat().st_mtime_ns for file in folder.iterdir())
    return written


def _show_trace(shell: Any, folder: Path) -> None:
    from pypilot._trace.format import TraceError
    from pypilot._trace.render.page import render_page

    elsewhere = f"See the timeline with: pypilot view {shlex.quote(str(folder))}"
    try:
        page = render_page(folder)
    except TraceError as error:
        print(f"%%pilot: cannot show the trace: {error}", file=sys.stderr)
        return
    if len(page) > _LARGEST_PAGE:
        print(f"The trace is too large to keep in a notebook. {elsewhere}", file=sys.stderr)
        return
    # A frame keeps the page's styles and scripts apart from the notebook's.
    frame = (
        f'<iframe title="pypilot timeline" srcdoc="{html.escape(page)}" '
        'sandbox="allow-scripts allow-downloads" '
        'style="width: 100%; height: 760px; border: 1px solid #ccc"></iframe>'
    )
    shell.display_pub.publish({"text/html": frame, "text/plain": elsewhere})
