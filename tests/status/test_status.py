"""`pypilot status`, Ctrl-C, the notice of a job that only polls, and the launcher's port."""

import contextlib
import json
import os
import resource
import signal
import socket
import subprocess
import threading

import psutil
import pytest

from pypilot._base.compiled import is_compiled
from pypilot._runtime import safe_dumps
from tests import support
from tests.status.conftest import PROGRAMS

pytestmark = pytest.mark.uses_mpi
EVERY_STATE = PROGRAMS / "every_state.py"
HAS_DUMPS = is_compiled(safe_dumps)
STATES = {
    "MAIN": "waiting",
    "holder": "computing" if HAS_DUMPS else "silent",
    "spin": "polling",
    "doze": "polling",
    "work": "computing",
    "idle": "finished",
}


@pytest.fixture
def job(start, tmp_path):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    os.mkfifo(tmp_path / "pipe")
    process = start("run", "-n", 6, EVERY_STATE, preexec_fn=few_files)
    assert support.eventually((tmp_path / "holding").exists, 60)
    return process


def place(program, text):
    return f"{program}:{support.line_of(program, text)}"


def seen_as(status, states):
    """Ask until the processes have come to these states, and return the answer."""
    for _ in range(20):
        answer = json.loads(status("--json").stdout)
        found = {process["name"]: process["state"] for process in answer["processes"]}
        if found == states:
            break
    assert found == states
    return answer


def test_asking_shows_each_state_and_changes_nothing(job, status, tmp_path):
    answer = seen_as(status, STATES)
    main, holder, spin = answer["processes"][:3]
    assert (answer["format"], answer["tasks"], main["rank"]) == (1, None, 0)
    assert (main["waits_for"], main["place"]) == (["holder"], place(EVERY_STATE, "result.receive"))
    assert (spin["waits_for"], spin["place"]) == (["MAIN"], place(EVERY_STATE, "has_data"))
    assert holder["place"] == (place(EVERY_STATE, "PyDLL") if HAS_DUMPS else None)

    # From another host the named pipe is of no use, and the files alone serve.
    [wakeup] = tmp_path.glob(".pypilot/jobs/*/wakeup")
    assert wakeup.parent.stat().st_mode & 0o077 == 0
    wakeup.unlink()
    texts = (status(job.pid).stdout for _ in range(5))
    cause = "in hold_the_gil" if HAS_DUMPS else "silent: holder"
    assert any(cause in text.partition("waiting: MAIN")[0] for text in texts)
    assert "no running job is 'other'" in status("other").stderr

    worker = next(
        child
        for child in psutil.Process(job.pid).children(recursive=True)
        if child.cmdline()[1:] == [str(EVERY_STATE)]
        and "4" in map(child.environ().get, ("PMI_RANK", "OMPI_COMM_WORLD_RANK"))
    )
    worker.suspend()
    seen_as(status, STATES | {"work": "silent"})
    worker.resume()

    (tmp_path / "pipe").write_text("x")
    outcome = support.finish(job)
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "read 1\n", "")
    assert not wakeup.parent.exists()
    assert "no job of yours is running" in status().stderr


def test_strangers_at_the_port_are_dropped_and_ctrl_c_shows_stacks(job, status):
    sockets = psutil.Process(job.pid).net_connections()
    [address] = [one.laddr for one in sockets if one.status == psutil.CONN_LISTEN]
    assert address.ip == "127.0.0.1"
    with contextlib.ExitStack() as undo:
        callers = [undo.enter_context(socket.create_connection(address, 30)) for _ in range(300)]
        callers[-1].sendall(b"wrong monitor 0 host\nended 9\n")
        for caller in callers:
            with contextlib.suppress(ConnectionResetError):
                assert caller.recv(1) == b""
    seen_as(status, STATES)

    job.send_signal(signal.SIGINT)
    outcome = support.finish(job)
    assert outcome.status == 130
    picture = outcome.stderr.partition("Where the processes were:")[2]
    assert "waiting: MAIN in receive(int) on channel 'result'" in picture
    assert "in work\n" in picture
    if HAS_DUMPS:  # Otherwise it depends on whether the signal ends the C call in time.
        assert "in hold_the_gil" in outcome.stderr


def test_several_jobs_are_listed_and_a_killed_one_is_not(start, status, tmp_path):
    jobs = [start("run", "-n", 1, "sleep", 60 + number) for number in range(2)]
    assert support.eventually(lambda: len(list(tmp_path.glob(".pypilot/jobs/*/job.json"))) == 2, 60)
    listed = json.loads(status("--json").stdout)["jobs"]
    assert {one["pid"] for one in listed} == {job.pid for job in jobs}
    refusal = support.finish(start("stop", "fit-1"))
    assert refusal.status == 1 and "say which job" in refusal.stderr
    support.kill_tree(jobs[0])
    jobs[0].communicate()
    text = status().stdout
    assert "sleep 61" in text and "silent: MAIN" in text


def test_a_dump_that_meets_a_bad_frame_leaves_the_process_unharmed(launch):
    outcome = launch(PROGRAMS / "bad_frame.py")
    assert (outcome.status, outcome.stdout) == (0, "unharmed\n")
    assert ("in <module>" in outcome.stderr) == HAS_DUMPS


@pytest.mark.parametrize("folder", ["", "elsewhere"])
def test_a_job_runs_without_a_home_and_is_found_in_a_chosen_folder(tmp_path, folder):
    pypilot, variables = support.BIN / "pypilot", {"HOME": "/dev/null", "PYPILOT_JOBS": folder}
    script = "until [ -e elsewhere/*/job.json ]; do sleep 0.1; done; pypilot status"
    command = [pypilot, "run", "-n", 1, "bash", "-c", script if folder else "echo ran"]
    outcome = support.run(command, cwd=tmp_path, env=variables)
    assert (outcome.status, outcome.stderr) == (0, "")
    assert ("with 1 process" if folder else "ran") in outcome.stdout


def test_a_job_that_only_polls_says_so_once_and_goes_on(tmp_path):
    program = PROGRAMS / "only_polls.py"
    job = support.start([support.BIN / "python", program, 1], ranks=4, cwd=tmp_path)
    deadline = threading.Timer(60, support.kill_tree, [job])
    deadline.start()
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            lines = [job.stderr.readline() for _ in range(8)]
            job.wait(1.5)
        assert job.poll() is None
    finally:
        deadline.cancel()
        support.kill_tree(job)
    text = "".join(lines) + job.communicate()[1]
    assert text.count("no message has moved for 1 s") == 1
    where = place(program, "has_data")
    assert f"polling: spin in has_data() on channel 'stop' (MAIN -> spin), at {where}" in text
    assert "waits for MAIN to write, but MAIN has finished" in text
    assert "polling: retry in receive()" in text and "polling: sleep in try_select()" in text


def test_a_poller_sees_the_end_in_a_run_and_in_its_replay(start):
    expected = "[0, 1, 2]\n" * 2
    outcome = support.finish(start("run", "-n", 2, PROGRAMS / "closing.py", "-pisvc=r"))
    assert (outcome.status, outcome.stdout) == (0, expected)
    outcome = support.finish(start("replay", "pilot.trace", "--process", 1))
    assert (outcome.status, outcome.stdout) == (0, expected), outcome.stderr


@pytest.mark.long
def test_check_fails_a_run_that_only_polls_or_passes_its_limit(start):
    polling = start("check", "-n", 4, PROGRAMS / "only_polls.py", 10)
    outcome = support.finish(
        start("check", "-n", 4, "--run-limit", 0.5, PROGRAMS / "only_polls.py", 10)
    )
    assert outcome.status == 124 and "--run-limit of 0.5 s" in outcome.stderr
    outcome = support.finish(polling)
    assert outcome.status == 24
    assert "polling: spin in has_data() on channel 'stop'" in outcome.stderr
    assert "but MAIN has finished" in outcome.stderr


def test_calls_by_index_name_their_peers(start, status):
    start("run", "-n", 3, PROGRAMS.parent.parent / "trace" / "programs" / "by_index.py", "poll")
    assert support.eventually(lambda: "polling" in status().stdout, 60)
    answer = seen_as(status, {"MAIN": "waiting", "P1": "waiting", "P2": "polling"})
    assert [(process["call"], process["waits_for"]) for process in answer["processes"]] == [
        ("receive(source=1, tag='halo') on team 'all/0'", ["P1"]),
        ("begin_barrier().result() on team 'all/0'", ["MAIN", "P2"]),
        ("has_data() on team 'all/0'", ["MAIN"]),
    ]
