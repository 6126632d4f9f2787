"""The stacks that a fatal signal prints arrive whole, however many ranks print together."""

import re
import signal
import socket
import subprocess
import sys

import pytest

from pypilot._base.compiled import is_compiled
from pypilot._runtime import whole_dumps
from tests import support
from tests.deadlock.programs import program

WHOLE_LINE = re.compile(r'  File "[^"]+", line \d+ in (process \'\w+\' \(rank \d\)|[\w<>]+)')
DEEP = """def descend(depth, name):
    if depth:
        return descend(depth - 1, name)
    open(name, 'w').close()
    time.sleep(60)"""


@pytest.fixture
def compiled():
    # CI runs this folder with the plain modules too, on purpose.
    if not is_compiled(whole_dumps):
        pytest.skip("only compiled code can join the words of a dump")


def writes_to_stderr(source, folder):
    """Return the exit status and each write, which a socket of packets keeps apart."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    command = [sys.executable, "-c", source]
    with ours:
        with theirs:
            run = subprocess.Popen(command, stderr=theirs, cwd=folder, env=support.environment())
        ours.settimeout(60)
        writes = list(iter(lambda: ours.recv(1 << 20).decode(), ""))
    return run.wait(60), writes


@pytest.mark.parametrize("name", ["SIGTERM", "SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT"])
def test_a_dump_is_one_write_and_the_signal_stays_fatal(compiled, tmp_path, name):
    source, _ = program({"M": f"signal.raise_signal(signal.{name})"})
    status, writes = writes_to_stderr(source, tmp_path)
    assert status == -getattr(signal, name)
    assert len(writes) == 1 and " in run_M\n" in writes[0]


def test_a_long_dump_loses_nothing(tmp_path):
    crowd = """import threading
def crowd():
    for number in range(40):
        threading.Thread(target=descend, args=(80, str(number)), daemon=True).start()
        while not os.path.exists(str(number)): time.sleep(0.001)
    time.sleep(0.2)
    signal.raise_signal(signal.SIGTERM)"""
    status, writes = writes_to_stderr(program({"M": "crowd()"}, f"{DEEP}\n{crowd}")[0], tmp_path)
    dump = "".join(writes)
    assert status == -signal.SIGTERM and len(dump) > 1 << 16
    assert dump.count(" in descend\n") == 40 * 81 and dump.count(" in run_M\n") == 1


def test_the_dumps_of_ranks_are_not_shuffled(compiled, tmp_path):
    bodies = {name: f"descend(15, '{name}')" for name in "MABC"}
    (tmp_path / "program.py").write_text(program(bodies, DEEP)[0])
    job = support.start([sys.executable, "program.py"], ranks=4, cwd=tmp_path)
    assert support.eventually(lambda: all((tmp_path / name).exists() for name in bodies), 30)
    job.terminate()
    frames = [line for line in support.finish(job).stderr.splitlines() if "File" in line]
    assert len(frames) > 15 and [line for line in frames if not WHOLE_LINE.fullmatch(line)] == []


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
