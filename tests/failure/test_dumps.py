"""The stacks that a fatal signal prints arrive whole, however many ranks print together."""

import re
import select
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from pypilot._base.compiled import is_compiled
from pypilot._runtime import whole_dumps
from tests import support
from tests.deadlock.programs import program

WHOLE_LINE = re.compile(r'  File "[^"]+", line \d+ in (process \'\w+\' \(rank \d\)|[\w<>]+)')
DEEP = """def descend(depth, arrive):
    if depth:
        return descend(depth - 1, arrive)
    arrive()
    time.sleep(60)"""
CROWD = f"""{DEEP}
def crowd():
    import queue, threading
    arrivals = queue.SimpleQueue()
    for _ in range(40):
        threading.Thread(target=descend, args=(80, lambda: arrivals.put(0)), daemon=True).start()
        arrivals.get()
    time.sleep(0.2)
    signal.raise_signal(signal.SIGTERM)"""


@pytest.fixture
def compiled():
    # CI runs this folder with the plain modules too, on purpose.
    if not is_compiled(whole_dumps):
        pytest.skip("only compiled code can join the words of a dump")


def writes_to_stderr(source, folder):
    """Return the exit status and each write, which a socket of packets keeps apart."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        run = support.start([sys.executable, "-c", source], stderr=theirs, cwd=folder)
    with ours, ThreadPoolExecutor() as pool:
        writes = pool.submit(list, iter(lambda: ours.recv(1 << 20).decode(), ""))
        return support.finish(run).status, writes.result()


@pytest.mark.parametrize("name", ["SIGTERM", "SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT"])
def test_a_dump_is_one_write_and_the_signal_stays_fatal(compiled, tmp_path, name):
    source, _ = program({"M": f"signal.raise_signal(signal.{name})"})
    status, writes = writes_to_stderr(source, tmp_path)
    assert status == -getattr(signal, name)
    assert len(writes) == 1 and " in run_M\n" in writes[0]


def test_a_long_dump_loses_nothing(tmp_path):
    status, writes = writes_to_stderr(program({"M": "crowd()"}, CROWD)[0], tmp_path)
    dump = "".join(writes)
    assert status == -signal.SIGTERM and len(dump) > 1 << 16
    assert dump.count(" in descend\n") == 40 * 81 and dump.count(" in run_M\n") == 1


@pytest.mark.long
def test_a_dump_waits_for_room_but_not_for_ever(compiled, tmp_path):
    source, _ = program({"M": "os.set_blocking(2, False); crowd()"}, CROWD)
    unread = support.start([sys.executable, "-c", source], cwd=tmp_path)
    support.eventually(lambda: unread.poll() is not None, 50)
    status, cut = unread.poll(), support.finish(unread).stderr
    assert status == -signal.SIGTERM and " in descend\n" in cut and " in run_M\n" not in cut
    assert " in run_M\n" in support.run([sys.executable, "-c", source], cwd=tmp_path).stderr


@pytest.mark.long
def test_a_full_pipe_does_not_keep_a_process_alive(compiled, tmp_path):
    fill = "import fcntl; os.write(2, bytes(fcntl.fcntl(2, fcntl.F_GETPIPE_SZ)))"
    source, _ = program({"M": f"{fill}; signal.raise_signal(signal.SIGTERM)"})
    unread = support.start([sys.executable, "-c", source], cwd=tmp_path)
    has_ended = support.eventually(lambda: unread.poll() is not None, 30)
    assert support.finish(unread).status == -signal.SIGTERM and has_ended


def test_a_second_sigterm_ends_a_dump_that_is_stuck():
    unread = support.start([sys.executable, "-c", program({"M": "crowd()"}, CROWD)[0]])
    select.select([unread.stderr], [], [], 50)
    unread.terminate()
    has_ended = support.eventually(lambda: unread.poll() is not None)
    assert support.finish(unread).status == -signal.SIGTERM and has_ended


@pytest.mark.parametrize(
    "before",
    [
        "import faulthandler; faulthandler.register(15, chain=True)",
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))",
    ],
)
def test_what_a_program_did_before_leaves_it_its_dump(tmp_path, before):
    source, _ = program({"M": "signal.raise_signal(signal.SIGTERM)"})
    outcome = support.run([sys.executable, "-B", "-c", f"{before}\n{source}"], cwd=tmp_path)
    assert outcome.status == -signal.SIGTERM and outcome.stderr.count(" in run_M\n") == 1


def test_the_stack_of_a_child_is_not_printed_as_its_parents(compiled, tmp_path):
    # This hook runs before pypilot's own, which gives the child its signals back.
    before = "import os; os.register_at_fork(after_in_child=lambda: os.kill(os.getpid(), 15))"
    source, _ = program({"M": "os.fork(); os.wait(); signal.raise_signal(signal.SIGTERM)"})
    status, writes = writes_to_stderr(f"{before}\n{source}", tmp_path)
    dump = "".join(writes)
    assert status == -signal.SIGTERM and dump.count(" in run_M\n") == 1 and "<lambda>" not in dump


def test_the_dumps_of_ranks_are_not_shuffled(compiled, tmp_path):
    bodies = {name: f"descend(15, lambda: open('{name}', 'w'))" for name in "MABC"}
    (tmp_path / "program.py").write_text(program(bodies, DEEP)[0])
    job = support.start([sys.executable, "program.py"], ranks=4, cwd=tmp_path)
    is_ready = support.eventually(lambda: all((tmp_path / name).exists() for name in bodies), 30)
    job.terminate()
    frames = [line for line in support.finish(job).stderr.splitlines() if "File" in line]
    assert is_ready and len(frames) > 15
    assert [line for line in frames if not WHOLE_LINE.fullmatch(line)] == []


def test_a_job_in_another_thread_keeps_no_descriptor(tmp_path):
    source = """import os, threading, pypilot as pi
for _ in range(4):
    thread = threading.Thread(target=lambda: pi.configure().run(int))
    thread.start()
    thread.join()
    print(len(os.listdir('/proc/self/fd')))"""
    outcome = support.run([sys.executable, "-c", source], cwd=tmp_path)
    assert outcome.stderr == "" and len(set(outcome.stdout.split())) == 1


def test_the_signals_and_descriptors_are_given_back(tmp_path):
    source = """import os, re, pypilot as pi
def state():
    caught = re.search('SigCgt:.*', open('/proc/self/status').read())[0]
    return int(caught.split()[1], 16) & 0x7FFFFFFF, len(os.listdir('/proc/self/fd'))
before = state()
pilot = pi.configure()
with pilot.start():
    if not os.fork():
        os._exit(state() != before)
    print(state() != before, os.wait()[1])"""
    outcome = support.run([sys.executable, "-c", source], cwd=tmp_path)
    assert (outcome.stdout, outcome.stderr) == ("True 0\n", "")
