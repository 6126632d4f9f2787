import ast
import base64
import html
import os
import re
import shutil

import click
import nbclient
import nbformat
import pytest
from jupyter_client.manager import start_new_kernel

from tests import support
from tests.cli.helpers import SLEEPER, SUM, WAITER, assert_gone


def kernel_environment(folder):
    return support.environment(IPYTHONDIR=str(folder / ".ipython"))


class Notebook:
    """A real kernel with the extension loaded."""

    def __init__(self, folder):
        self.folder = folder
        self.manager, self.client = start_new_kernel(cwd=folder, env=kernel_environment(folder))

    def run(self, cell, interrupt_when=None):
        """Return what the cell showed, by kind."""
        shown = {"stdout": "", "stderr": "", "html": "", "error": ""}

        def collect(message):
            nonlocal interrupt_when
            content = message["content"]
            if message["msg_type"] == "stream":
                shown[content["name"]] += content["text"]
                if interrupt_when and interrupt_when(shown["stdout"]):
                    interrupt_when = None
                    self.manager.interrupt_kernel()
            elif message["msg_type"] == "display_data":
                shown["html"] += content["data"].get("text/html", "")
                if "image/png" in content["data"]:
                    shown["png"] = base64.b64decode(content["data"]["image/png"])
            elif message["msg_type"] == "error":
                shown["error"] = f"{content['ename']}: {content['evalue']}"

        self.client.execute_interactive(cell, output_hook=collect, timeout=60, stop_on_error=False)
        return shown


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    notebook = Notebook(tmp_path_factory.mktemp("notebook"))
    try:
        assert not notebook.run("%load_ext pypilot")["error"]
        yield notebook
    finally:
        notebook.client.stop_channels()
        notebook.manager.shutdown_kernel(now=True)


@pytest.mark.long
def test_a_traced_cell_shows_its_timeline_and_the_next_does_not(notebook):
    manual = (support.ROOT / "docs/how-to/notebooks.md").read_text(encoding="utf-8")
    shown = notebook.run(re.search(r"```python\n(%%pilot.*?)```", manual, re.DOTALL)[1])
    assert (shown["stdout"], shown["error"]) == ("6\n", "")
    page = html.unescape(
        re.fullmatch(r'<iframe [^>]*srcdoc="([^"]*)"[^>]*></iframe>', shown["html"])[1]
    )
    assert "<script" in page
    shown = notebook.run(f"%%pilot -n 2\n{SUM}")
    assert shown == {"stdout": "sum 1 of 2\n", "stderr": "", "html": "", "error": ""}
    assert not list(notebook.folder.glob(".pilot-*"))


def test_a_cell_is_a_script_in_the_notebooks_folder(notebook):
    (notebook.folder / "nearby.py").write_text("WORD = 'é'", encoding="utf-8")
    notebook.run("ranks, name = 1, 'b'")
    cell = "from __future__ import annotations\nimport nearby, sys\n"
    cell += "print(__name__, nearby.WORD, sys.argv[1:])"
    shown = notebook.run("%%pilot 'a a' -n {ranks} $name -- -n 5\n" + cell)
    assert shown["stdout"] == "__main__ é ['a a', 'b', '-n', '5']\n"


def test_the_manuals_cell_passes_variables_in_and_out(notebook):
    manual = (support.ROOT / "docs/how-to/notebooks.md").read_text(encoding="utf-8")
    cells = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[1:]
    shown = [notebook.run(cell) for cell in cells]
    assert [cell["error"] for cell in shown] == [""] * len(cells)
    assert "".join(cell["stdout"] for cell in shown) == "499500\n[0, 1, 4, 9]\n"


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_notebooks_class_travels_between_ranks_and_comes_back_unharmed(notebook, ranks):
    notebook.run("class Part:\n def cost(self): return price\nprice, part = 1, Part(); same = part")
    cell = "import pypilot as pi\nassert part is same\n"
    cell += "parts = pi.spmd(lambda team: team.gather(part))\nraise SystemExit"
    assert not notebook.run(f"%%pilot -n {ranks} -piin=part,same -piout=parts\n{cell}")["error"]
    shown = notebook.run("price = 2; print([type(p) is Part and p.cost() for p in parts])")
    assert shown["stdout"] == f"{[2] * ranks}\n"


def test_a_variable_that_cannot_come_back_costs_no_other(notebook):
    cell = "%%pilot -n 2 -piout=lazy -piout=typo,kept\nkept, lazy = 5, (x for x in [])"
    error = notebook.run(cell)["error"]
    assert "-piout=lazy was not set, since it cannot be pickled" in error
    assert "-piout=typo was not set, since MAIN has no global of that name" in error
    assert notebook.run("%%pilot -n 1 -piout=kept\nkept = 6; 1 / 0")["error"]
    assert notebook.run("print(kept); lazy = (x for x in [])")["stdout"] == "5\n"
    assert "-piin=lazy cannot be sent" in notebook.run("%%pilot -piin=lazy\npass")["error"]


@pytest.mark.long
def test_a_cell_is_timed_at_each_size(notebook):
    cell = "import sys, pypilot as pi\npilot = pi.configure()\nwith pilot.start():\n"
    cell += " size = pilot.size; print(f'$T0,{size},{6 / size}', *sys.argv[1:], sep='\\n')"
    shown = notebook.run(f"%%pilot -n 2,1 --repeat 2 -piout=size -- --repeat\n{cell}")
    assert not shown["error"]
    lines = shown["stdout"].splitlines()
    assert lines[:4] == ["$T0,1,6.0", "--repeat", "$T0,2,3.0", "--repeat"]
    assert [line.split()[0] for line in lines[4:]] == ["Phase", "wall", "wall", "T0", "T0"]
    assert lines[-1].split() == ["T0", "2", "3", "3", "3", "2.00", "100%"]
    assert "Run 4 of 4, -n 2" in shown["stderr"]
    assert shown["png"].startswith(b"\x89PNG")
    assert notebook.run("print(size)")["stdout"] == "2\n"


def test_a_failure_at_one_size_draws_nothing_and_sets_nothing(notebook):
    cell = "import pypilot as pi\nshare = pi.spmd(lambda team: 1 / (2 - team.size))"
    shown = notebook.run(f"%%pilot -n1,2 -piout=share\n{cell}")
    assert "the job of 2 process(es) ended with status" in shown["error"]
    assert "png" not in shown
    assert "NameError" in notebook.run("share")["error"]


def test_output_streams_and_an_interrupt_ends_every_rank(notebook):
    cell = SLEEPER.replace(", flush=True", "")
    shown = notebook.run(f"%%pilot -n 2\n{cell}", lambda text: text.count("pid") == 2)
    assert shown["error"].startswith("KeyboardInterrupt")
    assert_gone([int(pid) for pid in re.findall(r"pid (\d+)", shown["stdout"])])
    assert notebook.run("print('alive')")["stdout"] == "alive\n"


def test_an_interrupt_gives_pypilots_report(notebook):
    shown = notebook.run(f"%%pilot -n 2\n{WAITER}", lambda text: "ready" in text)
    assert "Where the processes were" in shown["stderr"]


def test_a_failure_fails_the_cell_and_names_its_line(notebook):
    notebook.run("outside = 1")
    shown = notebook.run("%%pilot -n 1\ninside = 1\nprint(outside)")
    assert 'cell.py", line 3' in click.unstyle(shown["stderr"])
    assert "ended with status 1" in shown["error"]
    assert "does not see the notebook's 'outside'" in shown["error"]


def test_advice_does_not_name_the_script_that_is_gone(notebook):
    shown = notebook.run("%%pilot -n 2\nimport pypilot as pi\npi.spmd(lambda t: 1 / t.index)")
    advice = re.findall("To look closer.*", shown["stderr"])
    assert len(advice) == 1 and "save the cell as a script" in advice[0]


@pytest.mark.parametrize(
    ("cell", "error"),
    [
        ("%%pilot -n four\npass", "-n takes a number of processes"),
        ("%%pilot -n 1, 2\npass", "with no spaces between"),
        ("%%pilot -n 1,2 --repeat=0\npass", "--repeat takes a number of runs"),
        ("%%pilot -piin=absent\npass", "the notebook has no variable of that name"),
        ("%%pilot -piout x\npass", "-piout takes variables' names"),
        ("%%pilot -n 2 'a\npass", "No closing quotation"),
        ("%%pilot -n 2\ninput()", "ended with status"),
        ("%%pilot -n 2\nif", "SyntaxError: invalid syntax (cell.py, line 2)"),
    ],
)
def test_misuse_is_explained(notebook, cell, error):
    assert error in notebook.run(cell)["error"]


@pytest.mark.long
def test_the_example_notebook(tmp_path):
    example = nbformat.read(shutil.copy(support.ROOT / "examples/gtrace.ipynb", tmp_path), 4)
    nbformat.validate(example)
    client = nbclient.NotebookClient(
        example, timeout=300, resources={"metadata": {"path": tmp_path}}
    )
    client.execute(env=kernel_environment(tmp_path) | {"PATH": os.defpath})
    outputs = [output for cell in example.cells for output in cell.get("outputs", [])]
    text = "".join(output.get("text", "") for output in outputs)
    counts = re.findall(r"^ *(\d+) processes: (.*?)\r?$", text, re.MULTILINE)
    assert [processes for processes, _ in counts] == ["1", "2", "4", "8", "16"]
    table = [int(count) for count in re.findall(r"^[A-Z_]+ +(\d+)$", text, re.MULTILINE)]
    assert len(table) == 9 and sum(table) == 1_000_000
    assert all(ast.literal_eval(events) == table for _, events in counts)
    assert "gtrace agrees: True" in text
    shown = {kind: data for output in outputs for kind, data in output.get("data", {}).items()}
    assert base64.b64decode(shown["image/png"]).startswith(b"\x89PNG")
    assert shown["text/html"].startswith("<iframe")
