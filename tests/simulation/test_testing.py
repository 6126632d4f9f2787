import signal
import sys
import threading

import psutil
import pytest

import pypilot as pi
from pypilot import testing
from tests import support
from tests.simulation.conftest import PROGRAMS
from tests.simulation.programs import planted

NO_PLUGINS = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


class OddError(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")
        self.lock = threading.Lock()


def in_a_worker(action):
    pilot = pi.configure()
    pilot.process(action, pilot, name="worker")
    pilot.run(int)


def raise_odd(_):
    raise OddError(1, 2)


@pytest.mark.parametrize(
    ("action", "kind", "words"),
    [
        (raise_odd, OddError, "^1 and 2$"),
        (lambda _: sys.exit(3), pi.PilotError, r"'worker' \(rank 1\) called sys.exit\(3\)"),
    ],
)
def test_a_workers_failure_is_raised_and_the_caller_is_unharmed(action, kind, words):
    before = psutil.Process().children(), sys.excepthook, sys.exit
    with pytest.raises(kind, match=words):
        testing.run(in_a_worker, action, size=2)
    assert (psutil.Process().children(), sys.excepthook, sys.exit) == before


def test_explore_names_the_seed_with_which_run_repeats_a_failure():
    with pytest.raises(TimeoutError) as caught:
        testing.explore(planted.timeout_wins_the_race, size=2)
    seed = int(caught.value.__notes__[0].rpartition("seed=")[2].strip(")."))
    with pytest.raises(TimeoutError):
        testing.run(planted.timeout_wins_the_race, size=2, seed=seed)


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        ([3], {"size": 2}, "takes a function"),
        ([int], {"size": 0}, "size must be"),
        ([int], {"size": 2, "seed": 1.5}, "seed must be"),
        ([int, threading.Lock()], {"size": 2}, "cannot be sent"),
    ],
)
def test_bad_arguments_are_refused(arguments, options, words):
    with pytest.raises(pi.PilotError, match=words):
        testing.run(*arguments, **options)


@pytest.mark.long
@pytest.mark.parametrize("mode", ["prepend", "importlib"])
def test_under_plain_pytest(python, tmp_path, mode):
    (tmp_path / "checks").mkdir()
    (tmp_path / "checks/test_it.py").write_text((PROGRAMS / "under_pytest.py").read_text())
    outcome = python("-m", "pytest", "-q", f"--import-mode={mode}", env=NO_PLUGINS)
    assert "3 failed, 1 passed" in outcome.stdout, outcome.stdout
    for words in (
        "AssertionError: assert 41 == 42",
        "line 12, in check_answer",
        "the worker's own line",
        "pypilot.Deadlock: deadlock: 1 process waits",
        "process 'checker' (rank 1) was killed by SIGSEGV",
    ):
        assert words in outcome.stdout


@pytest.mark.long
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_the_caller(tmp_path, number):
    code = "import habits, pypilot.testing as t; t.run(habits.computes_for_ever, size=3)"
    job = support.start([sys.executable, "-c", code], cwd=tmp_path, env={"PYTHONPATH": PROGRAMS})
    assert support.eventually((tmp_path / "ready").exists, 30)
    family = psutil.Process(job.pid).children(recursive=True)
    job.send_signal(number)
    support.finish(job, deadline=20)
    assert len(family) == 4 and support.eventually(lambda: not any(map(is_alive, family)))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.long
def test_in_a_notebook(tmp_path):
    import nbclient
    import nbformat

    source = (PROGRAMS / "under_pytest.py").read_text()
    cells = [source, "testing.run(program, check_answer, 41, size=2)", "program(int, 1)"]
    simulated = "%%pilot -n 1 -piin=divisor -piout=share\n" + (PROGRAMS / "cell.py").read_text()
    cells += ["%load_ext pypilot\ndivisor = 7", simulated, "print(share); divisor = 0", simulated]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbclient.NotebookClient(notebook, allow_errors=True, timeout=60).execute(cwd=str(tmp_path))
    printed, failure = notebook.cells[1].outputs[0], notebook.cells[1].outputs[-1]
    assert printed.text.startswith("the worker's own line")
    assert failure.ename == "AssertionError"
    assert "assert answer == 42" in "".join(failure.traceback)
    assert "%%pilot" in notebook.cells[2].outputs[0].evalue
    texts = ["".join(shown.get("text", "") for shown in cell.outputs) for cell in notebook.cells]
    assert "simulating 2 processes" in texts[4] and texts[5] == "6\n"
    assert "ZeroDivisionError" in texts[6]
    assert "save the cell as a script, and run `pypilot simulate -n 2 --pdb SCRIPT`" in texts[6]
