"""`pypilot run` on one host: what it says of a lost rank, and when it starts again."""

import contextlib
import os
import random
import re
import signal
import socket
import sys
import time

import psutil
import pytest

from pypilot._launch.rank_states import RankStates
from pypilot._os.cores import THREAD_VARIABLES
from tests import support
from tests.cluster.conftest import PROGRAMS

pytestmark = pytest.mark.uses_mpi
long = pytest.mark.long
RUN = [support.BIN / "pypilot", "run"]
FAULTY = PROGRAMS / "faulty.py"
HOST = socket.gethostname()


@pytest.mark.parametrize(
    ("fate", "status", "how"),
    [
        ("kill", 137, "it was killed by signal 9 (SIGKILL)"),
        ("os-exit", 1, "it exited with status 0 in the middle of the job"),
        pytest.param("c-exit", 1, "C code ended it", marks=long),
        pytest.param("kill-group", 1, "it vanished", marks=long),
    ],
)
def test_a_lost_rank_is_named_and_is_no_success(fate, status, how):
    outcome = support.run([*RUN, "-n", 2, FAULTY, fate, 1, 1])
    assert outcome.status == status
    assert f"pypilot: process 'W1' (rank 1) on {HOST} was lost: {how}" in outcome.stderr


@pytest.mark.long
@pytest.mark.parametrize(
    ("fate", "victim", "launches", "status", "restarts"),
    [
        ("stop", 1, 1, 0, 1),
        ("raise", 1, 1, 1, 0),
        pytest.param("crash", 0, 9, 139, 2, marks=long),
        pytest.param("exit", 0, 1, 85, 0, marks=long),
        pytest.param("deadlock", 1, 1, 24, 0, marks=long),
        pytest.param("long-c-call", 1, 1, 0, 0, marks=long),
    ],
)
def test_only_a_loss_starts_the_program_again(fate, victim, launches, status, restarts):
    options = ["-n", 2, "--restarts", 2, "--lost-after", "2s"]
    outcome = support.run([*RUN, *options, FAULTY, fate, victim, launches])
    assert (outcome.status, outcome.stdout) == (status, "" if status else "total 1\n"), outcome
    assert outcome.stderr.count("starting the program again") == restarts
    assert ("giving up after 2 restarts" in outcome.stderr) == (restarts == 2)


def test_a_process_without_mpi_starts_again_too(tmp_path):
    no_library = {"MPI4PY_LIBMPI": str(tmp_path / "libmpi.so")}
    outcome = support.run([*RUN, "-n", 1, "--restarts", 1, FAULTY, "os-exit", 0, 1], env=no_library)
    assert (outcome.status, outcome.stdout) == (0, "total 0\n")
    assert "'MAIN' (rank 0)" in outcome.stderr


@pytest.mark.long
@pytest.mark.parametrize("ranks_and_count", [(3, 300), pytest.param((1, 20), marks=long)])
def test_a_task_that_kills_its_rank_fails_alone(tmp_path, ranks_and_count):
    size, count = ranks_and_count
    (tmp_path / "enough").touch()
    command = [*RUN, "-n", size, "--restarts", 2, PROGRAMS / "sweep.py", count, "killer"]
    outcome = support.run(command, cwd=tmp_path)
    total = sum(n**2 for n in range(count) if n != count // 2)
    assert outcome.stdout == f"sum {total} failed {{{count // 2}: 'crash'}}\n", outcome
    assert outcome.status == 0 and "now runs isolated" in outcome.stderr
    assert {path.name for path in tmp_path.glob("sweep*")} == {"sweep.db", "sweep.db.lock"}


@long
def test_a_farm_outlives_kills_at_20_random_moments(cluster):
    def ranks():
        found = []
        for process in psutil.Process(job.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                found += [process] * (process.cmdline()[1:2] == ["sweep.py"])
        return found

    def is_restarted():
        assert job.poll() is None, log.read_text()
        return log.read_text().count("starting the program again") == kills and ranks()

    log, moments = cluster.folder / "log", random.Random(17)
    with log.open("w") as stderr:
        job = cluster.start([*RUN, "-n", 3, "--restarts", 20, "sweep.py", 1500], stderr=stderr)
    for kills in range(20):  # noqa: B007
        assert support.eventually(is_restarted, 60)
        time.sleep(moments.uniform(0, 0.9))
        moments.choice(ranks()).kill()
    (cluster.folder / "enough").touch()
    outcome = support.finish(job)
    # MPICH's network library logs to standard output when a peer dies as they connect.
    printed = [line for line in outcome.stdout.splitlines() if " UCX " not in line]
    assert printed == [f"sum {sum(n**2 for n in range(1500))} failed {{}}"], log.read_text()
    causes = re.findall(r"pypilot: (process|rank|MPI) .*(?:SIGKILL|as it started)", log.read_text())
    assert outcome.status == 0 and len(causes) == 20, log.read_text()
    # Only a rank that dies before it has a name can be alone in knowing of MPI's file.
    assert len(cluster.ask("ls", "/dev/shm").split()) <= 20 - causes.count("process")


@pytest.mark.parametrize("monitors_survive", [True, False])
@pytest.mark.parametrize(("phase", "is_loss"), [("starting", True), ("left", False)])
def test_a_failure_inside_the_start_of_mpi_is_a_loss(monitors_survive, phase, is_loss):
    states = RankStates(2, None)
    for rank in range(2):
        states.greeted(rank, "north", True)
        states.marked(rank, phase, "")
    states.ended(1, 15, False) if monitors_survive else states.vanished(1)
    ending = states.ending(15, False)
    assert (ending.status, ending.is_loss) == (15, is_loss)


@long
def test_a_rank_says_what_it_waits_for_and_one_that_left_is_named():
    outcome = support.run([*RUN, "-n", 2, FAULTY, "absent", 1, 12])
    assert outcome.status != 0
    assert "rank 0 has waited 10 s for all the others to start MPI" in outcome.stderr
    assert support.OPEN_MPI or f"rank 1 on {HOST} exited without joining" in outcome.stderr


@pytest.mark.long
@pytest.mark.parametrize("fate", ["fails-first", "fails-last"])
def test_a_rank_that_fails_before_it_joins_ends_the_job(fate):
    outcome = support.run([*RUN, "-n", 2, "--restarts", 1, FAULTY, fate, 1, 1])
    assert outcome.status == 1 and outcome.stderr.count("FileNotFoundError: no settings") == 1
    assert "lost" not in outcome.stderr
    assert support.OPEN_MPI or f"rank 1 on {HOST} exited with status 1 before" in outcome.stderr


def test_a_failure_is_named_once_if_ranks_outside_a_job_go_on():
    states = RankStates(2, None)
    for rank in range(2):
        states.greeted(rank, "north", True)
    states.ended(1, 3, False)
    assert states.review() is None
    states.now = 11
    assert "rank 1 on north ended with status 3" in states.review()
    assert (states.review(), states.end_at) == (None, None)


def test_without_monitors_a_failed_start_is_not_taken_for_a_loss():
    states = RankStates(2, None)
    states.greeted(0, "north", False)
    states.marked(0, "starting", "")
    assert states.ending(1, False) == (1, "", False)


@pytest.mark.skipif(not support.OPEN_MPI, reason="only Open MPI has this option")
@pytest.mark.parametrize("words", [("raise", 0, 1, "busy"), ("kill", 1, 1, "busy")])
def test_a_failure_ends_a_fault_tolerant_job(tmp_path, words):
    tolerant = [support.BIN / "mpiexec", "--with-ft", "ulfm"]
    outcome = support.run([*tolerant, "-n", 3, sys.executable, FAULTY, *words, tmp_path])
    assert outcome.status != 0
    assert support.eventually(lambda: not support.processes_naming(tmp_path))
    launcher = {"PYPILOT_LAUNCHER": " ".join(map(str, tolerant))}
    assert support.run([*RUN, "-n", 3, FAULTY, *words], env=launcher).status in (1, 137)


@pytest.mark.long
def test_each_rank_gets_its_share_of_threads_unless_the_user_chose():
    def settings(size, *way, **chosen):
        variables = dict.fromkeys(THREAD_VARIABLES, "") | chosen
        unbound = {"PRTE_MCA_hwloc_default_binding_policy": "none"}
        command = [*RUN, "-n", size, PROGRAMS / "threads.py", *way]
        return support.run(command, env=variables | unbound).stdout.split()

    cores = len(os.sched_getaffinity(0))
    assert settings(1) == [f"{cores},{cores}"]
    assert settings(3) == ["{0},{0}".format(max(1, cores // 3))] * 3
    assert settings(2, OPENBLAS_NUM_THREADS="1") == [",1"] * 2
    assert settings(1, "script") == ["1,1"]
    assert settings(1, "farm") == ["{0},{0}".format(max(1, cores // 2))]


def test_an_early_warning_reaches_the_rank(tmp_path):
    job = support.start([*RUN, "-n", 1, PROGRAMS / "warned.py", "USR2"], cwd=tmp_path)
    assert support.eventually((tmp_path / "USR2.ready").exists, 60)
    job.send_signal(signal.SIGUSR2)
    assert support.finish(job).status == 85


@pytest.mark.long
@pytest.mark.parametrize(
    "words", [["run", "-n", 1], pytest.param(["simulate", "-n", 1], marks=long)]
)
def test_copies_of_a_command_that_starts_a_job_are_refused(tmp_path, words):
    outcome = support.run([RUN[0], *words, "touch", "ran"], ranks=2, cwd=tmp_path)
    assert outcome.status != 0 and not (tmp_path / "ran").exists()
    assert outcome.stderr.count(f"2 copies of `pypilot {words[0]}`") == 1


def test_os_exit_is_no_success_under_a_bare_launcher():
    outcome = support.run([sys.executable, FAULTY, "os-exit", 1, 1], ranks=2)
    assert outcome.status != 0
    assert re.search(r"'W1' \(rank 1\) called os._exit\(0\) at \S*faulty.py:", outcome.stderr)


def joined_on_two_hosts():
    states = RankStates(2, lost_after=None)
    for rank, host in enumerate(["north", "south"]):
        states.greeted(rank, host, is_monitor=True)
        states.marked(rank, "joined", "")
    return states


def test_an_error_that_follows_a_hosts_silence_is_its_loss():
    states = joined_on_two_hosts()
    states.now = 30
    states.beat(0, is_stopped=False)
    assert "rank 1 on south has not answered" in states.review()
    states.marked(0, "fails", "1")
    assert states.ending(1, was_ended=False).is_loss


def test_a_loss_after_mains_block_is_no_success():
    states = joined_on_two_hosts()
    for rank in range(2):
        states.marked(rank, "left", "")
    states.vanished(1)
    states.ended(0, -signal.SIGTERM, was_asked=True)
    ending = states.ending(0, was_ended=False)
    assert ending.status == 1 and "rank 1 on south was lost" in ending.news
