"""The `%%pilot` cell magic, which `%load_ext pypilot` installs."""

import base64
import contextlib
import functools
import html
import importlib.util
import io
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

from pypilot._base import stderr
from pypilot._cli.cell_variables import NotebookSide
from pypilot._cli.scale.study import Run, as_table, default_phases, left_out, summarise
from pypilot._cli.scale.timing import REPEATS, RunFailed, parse_counts, timed_runs
from pypilot._job.program import CELL_OPTION
from pypilot._launch.attempt import Launch, capture
from pypilot._launch.launcher import LaunchError, available_cores, choose_launcher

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

    counts: list[int] = field(default_factory=list)  # With several, the cell is timed at each.
    repeat: int = REPEATS
    trust_phases: bool = False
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

        With several sizes, as in -n 1,2,4, the cell is timed at each and the speedup is drawn.
        --repeat K and --trust-phases then work as in `pypilot scale`.
        """
        request = _parse(line)
        traces_before = _traces(request.arguments)
        try:
            _run(cell, request, shell)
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
    end = words.index("--") if "--" in words else len(words)
    words, passed_on = words[:end], words[end + 1 :]
    request = _Request()
    count = _take(words, r"-n|--processes", r"(?:-n=?|--processes=)(\d[\d,]*)")
    try:
        request.counts = [available_cores()] if count is None else parse_counts(count)
        if count and count.endswith(","):
            raise ValueError  # The rest of "-n 1, 2, 4" would become the cell's arguments.
    except ValueError:
        raise CellFailed(
            f"-n takes a number of processes, such as -n 4, or several with no spaces between, "
            f"such as -n 1,2,4; not {count!r}."
        ) from None
    is_timed = len(request.counts) > 1
    if is_timed and (repeat := _take(words, "--repeat", "--repeat=(.*)")) is not None:
        if not repeat.isdecimal() or int(repeat) < 1:
            raise CellFailed(f"--repeat takes a number of runs, such as 5, not {repeat!r}.")
        request.repeat = int(repeat)
    for word in words:
        if is_timed and word == "--trust-phases":
            request.trust_phases = True
        elif word.partition("=")[0] == "-piin":
            request.inputs += _names(word)
        elif word.partition("=")[0] == "-piout":
            request.outputs += _names(word)
        else:
            request.arguments.append(word)
    request.arguments += passed_on
    return request


def _take(words: list[str], apart: str, joined: str) -> str | None:
    """Remove an option from the words, and return its last value, which may be a word apart."""
    value = None
    remaining = iter(words.copy())
    words.clear()
    for word in remaining:
        if re.fullmatch(apart, word):
            value = next(remaining, "")
        elif found := re.fullmatch(joined, word):
            value = found[1]
        else:
            words.append(word)
    return value


def _names(word: str) -> list[str]:
    option, _, given = word.partition("=")
    names = given.split(",")
    if not all(name.isidentifier() for name in names):
        raise CellFailed(f"{option} takes variables' names, as in {option}=x,y; not {given!r}.")
    return names


def _run(cell: str, request: _Request, shell: Any) -> None:
    variables, counts = shell.user_ns, request.counts
    if len(counts) > 1 and not importlib.util.find_spec("matplotlib"):
        raise CellFailed("drawing needs matplotlib. Install it with: pip install 'pypilot[plot]'")
    source = f"\n{cell}"  # Line 1 of the cell is the magic itself.
    compile(source, "cell.py", "exec", dont_inherit=True)  # One SyntaxError, not one a rank.
    errors = ""
    on_stdout = functools.partial(_stream, sys.stdout)

    def on_stderr(text: str) -> None:
        nonlocal errors
        errors = (errors + text)[-20_000:]
        _stream(sys.stderr, _ADVICE.sub(_CELL_ADVICE, text))

    with _script(source) as script:
        exchange = _send(script.parent, request, variables)
        command = [sys.executable, f"-X{CELL_OPTION}", "-c", _RUNNER, str(script)]
        command += request.arguments
        try:
            if len(counts) > 1:
                runs = []
                for run in timed_runs(
                    command,
                    counts,
                    request.repeat,
                    on_stdout,
                    on_stderr,
                    shown_runs=len(counts),
                    trust_phases=request.trust_phases,
                ):
                    runs.append(run)
                    exchange.receive()
                _show_speedup(shell, runs)
            else:
                launch = Launch(choose_launcher(counts[0]), counts[0], command)
                if status := capture(launch, on_stdout, on_stderr):
                    raise RunFailed(counts[0], status)
                exchange.receive()
        except RunFailed as error:
            which = f" of {error.processes} process(es)" if len(counts) > 1 else ""
            hint = _hint(errors, variables)
            raise CellFailed(f"the job{which} ended with status {error.exit_code}.{hint}") from None
        except (click.ClickException, LaunchError) as error:
            raise CellFailed(str(error)) from None
        if problems := exchange.collect(variables):
            raise CellFailed("\n".join(problems))


def _show_speedup(shell: Any, runs: Sequence[Run]) -> None:
    from pypilot._cli.scale import graphs

    study = summarise(runs, "This cell", available_cores())
    print(as_table(study), *left_out(runs), sep="\n", flush=True)
    image = io.BytesIO()
    graphs.draw({"cell": study}, default_phases([study])).savefig(image, format="png")
    shell.display_pub.publish(
        {
            "image/png": base64.b64encode(image.getvalue()).decode(),
            "text/plain": "Time, speedup and efficiency against the number of processes",
        }
    )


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
        stderr.write(f"%%pilot: cannot show the trace: {error}\n")
        return
    if len(page) > _LARGEST_PAGE:
        stderr.write(f"The trace is too large to keep in a notebook. {elsewhere}\n")
        return
    # A frame keeps the page's styles and scripts apart from the notebook's.
    frame = (
        f'<iframe title="pypilot timeline" srcdoc="{html.escape(page)}" '
        'sandbox="allow-scripts allow-downloads" '
        'style="width: 100%; height: 760px; border: 1px solid #ccc"></iframe>'
    )
    shell.display_pub.publish({"text/html": frame, "text/plain": elsewhere})
