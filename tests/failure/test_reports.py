import re
import signal
import sys

import pytest

from tests import support
from tests.deadlock.programs import program

PROGRAMS = support.ROOT / "tests/failure/programs"
CONFIGURED = "import os, sys\nimport pypilot as pi\npilot = pi.configure()\n"


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("open('missing.txt')", 1, "FileNotFoundError"),
        ("[pilot.process(int) for _ in range(9)]", 1, "too few ranks"),
        ("pilot.abort('no input', 4)", 4, "aborted the job"),
        ("sys.exit('usage: ' + 'prog FILE')", 1, "usage: prog FILE"),
        ("pilot.process(int, name=str(os.getpid())); pilot.start()", 1, "different graphs"),
    ],
)
def test_the_same_error_on_every_rank_is_printed_once(launch_either, line, status, words):
    outcome = launch_either(CONFIGURED + line, ranks=4)
    assert outcome.status == status and outcome.stderr.count(words) == 1


@pytest.mark.parametrize("status", [0, 2])
def test_all_ranks_may_exit_in_configuration(launch_either, status):
    outcome = launch_either(f"{CONFIGURED}sys.exit({status})", ranks=3)
    assert outcome.status == status and "pypilot" not in outcome.stderr


@pytest.mark.parametrize("line", ["sys.exit(0)", "raise SystemExit(5)"])
def test_a_rank_that_leaves_before_the_start_is_named(launch_either, line):
    outcome = launch_either(f"{CONFIGURED}if pilot.is_main: {line}\npilot.run(int)", ranks=3)
    assert outcome.status != 0
    assert outcome.stderr.count("'MAIN' (rank 0) exited during configuration") == 1


def test_an_uncaught_mismatch_exits_with_32(launch_either):
    source, places = program({"M": "MA.write('%d', 1)", "A": "MA.read('%lf')"})
    outcome = launch_either(source, ranks=2)
    assert outcome.status == 32
    assert outcome.stderr.startswith("pypilot: format mismatch in process 'A' (rank 1)\n")
    assert f'"%lf"  one float64, at {places["A"]}' in outcome.stderr
    assert "pypilot/_" not in outcome.stderr


def test_an_error_in_a_meeting_ends_the_job_even_if_caught(launch_either):
    bodies = {"M": "try_reduce()", "A": "b.write('%mop/10000lf', fails, BIG)"}
    setup = """b = pilot.reducer([A], M)
def fails(x, y): return 1 / 0
def try_reduce():
    try:
        b.reduce('%mop/10000lf', fails, own=BIG)
    except ZeroDivisionError:
        print("caught")"""
    outcome = launch_either(program(bodies, setup)[0], ranks=2)
    assert outcome.status == 1 and "ZeroDivisionError" in outcome.stderr


def test_an_error_after_the_block_is_an_ordinary_one(launch_either, tmp_path):
    source = f"{CONFIGURED}with pilot.start(): kept = open('kept', 'w')\nkept.write('text'); 1 / 0"
    outcome = launch_either(source, ranks=2)
    assert outcome.status == 1 and "'MAIN' (rank 0) failed" in outcome.stderr
    assert (tmp_path / "kept").read_text() == "text"


def test_a_launcher_that_the_library_does_not_know_is_refused(launch):
    outcome = launch(CONFIGURED + "print('ran')", env={"SLURM_STEP_NUM_TASKS": "4"})
    assert (outcome.status, outcome.stdout) == (1, "")
    assert "started 4 processes" in outcome.stderr and "--mpi=" in outcome.stderr


WAITING = {
    "M": "open('ready', 'w'); AM.read('%d')",
    "A": "AB.write('%^lf', BIG)",
    "B": "time.sleep(30)",
}


@pytest.mark.long
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_launcher_tells_where_processes_waited(tmp_path, number):
    source, places = program(WAITING | {"M": f"time.sleep(0.5); {WAITING['M']}"})
    (tmp_path / "program.py").write_text(source)
    job = support.start([sys.executable, "program.py"], ranks=3, cwd=tmp_path)
    assert support.eventually((tmp_path / "ready").exists, 30)
    job.send_signal(number)
    outcome = support.finish(job, deadline=10)
    assert outcome.status != 0
    if number == signal.SIGINT and not support.OPEN_MPI:
        assert outcome.stderr.count("pypilot:") == 1
        assert f"A in write(\"%^lf\") on channel 'AB' (A -> B), at {places['A']}" in outcome.stderr
        assert "computing: " in outcome.stderr
    else:
        # The ranks get SIGTERM, and each dumps its stack.
        assert " in run_" in outcome.stderr and "process '" in outcome.stderr


@pytest.mark.long
def test_ctrl_c_reaches_a_process_in_a_long_c_call(launch):
    long_call = (
        "import hashlib, threading; "
        "threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start(); "
        "hashlib.pbkdf2_hmac('sha256', b'', b'', 10**9)"
    )
    source, places = program({"M": "AM.read('%d')", "A": long_call})
    outcome = launch(source, ranks=2, deadline=20)
    assert outcome.status == 130 and "'A' (rank 1) was interrupted in a long" in outcome.stderr
    assert (
        f"MAIN in read(\"%d\") on channel 'AM' (A -> MAIN), at {places['MAIN']}" in outcome.stderr
    )


def test_a_program_may_catch_ctrl_c(launch_either):
    setup = """def survive():
    try:
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(30)
    except KeyboardInterrupt:
        time.sleep(1)"""
    outcome = launch_either(program({"M": "survive()", "A": "pass"}, setup)[0], ranks=2)
    assert (outcome.status, outcome.stderr) == (0, "")


CATCH_ALARM = """b = pilot.reducer([A], M)
def caught(call):
    signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
    signal.setitimer(signal.ITIMER_REAL, 0.7)
    try:
        call()
    except ZeroDivisionError:
        pass"""


@pytest.mark.parametrize("call", ["AM.write('%^lf', BIG)", "b.write('%+/10000lf', BIG)"])
def test_a_large_write_cannot_be_taken_back(launch_either, call):
    source, places = program({"M": "time.sleep(30)", "A": f"caught(lambda: {call})"}, CATCH_ALARM)
    outcome = launch_either(source, ranks=2, deadline=20)
    assert outcome.status == 1 and "ZeroDivisionError" in outcome.stderr
    assert f"line {places['A'].split(':')[1]}, in run_A" in outcome.stderr


@pytest.mark.long
@pytest.mark.parametrize("names", ["MAB", "ABM", "BMA"])
def test_a_deadlock_is_found_after_a_wait_that_was_broken_off(launch_either, names):
    x, y, z = names
    bodies = {
        x: f"caught(lambda: {y}{x}.read('%d')); time.sleep(1.3); {y}{x}.read('%d')",
        y: f"time.sleep(1); {z}{y}.read('%d')",
        z: f"{x}{z}.read('%d')",
    }
    outcome = launch_either(program(bodies, CATCH_ALARM)[0], ranks=3, deadline=20)
    assert outcome.status == 24 and outcome.seconds > 2


@pytest.mark.parametrize("ranks", [None, 2])
@pytest.mark.parametrize("start", ["run", "block"])
def test_files_left_open_are_flushed_at_exit(launch, tmp_path, ranks, start):
    assert launch(PROGRAMS / "left_open.py", start, ranks=ranks).status == 0
    assert [path.read_text() for path in tmp_path.glob("kept*")] == ["text"] * (ranks or 1)


@pytest.mark.parametrize("side", ["reader", "writer"])
def test_a_storm_of_caught_exceptions_ends_the_job_or_does_no_harm(launch_either, side):
    outcome = launch_either(PROGRAMS / "storm.py", side, ranks=2, deadline=30)
    # Open MPI's launcher may add words of its own after the report.
    errors = re.findall(r"^(?:pypilot\.)?\w+Error\b", outcome.stderr, re.MULTILINE)
    assert (outcome.status, errors) in [(0, []), (1, ["TimeoutError"])], outcome.stderr


def test_a_simulated_read_outlives_an_exception_at_any_point(launch):
    outcome = launch(PROGRAMS / "raises_everywhere.py", ranks=2, simulated=[], deadline=30)
    assert outcome.status == 0 and int(outcome.stdout) > 20, outcome.stderr
