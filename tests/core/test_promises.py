"""Who waits for whom, what waiting costs, and how a job ends."""

import sys

import psutil
import pytest

from tests import support

# Processes show one another how far they are through files, which pypilot knows nothing of.
PRELUDE = """
import os, sys, time
from pathlib import Path
import numpy as np
import pypilot as pi

def mark(name):
    Path(name).touch()

def compute_until(name):
    deadline = time.monotonic() + 20
    while not os.path.exists(name):
        assert time.monotonic() < deadline, f"never saw {name}"
        time.sleep(0.001)

def stays_unseen(name):
    time.sleep(0.3)
    assert not os.path.exists(name), f"saw {name} too soon"

pilot = pi.configure()
"""


@pytest.fixture
def succeeds(launch):
    def succeeds(source, ranks, *args):
        outcome = launch(PRELUDE + source, *args, ranks=ranks)
        assert (outcome.status, outcome.stderr) == (0, "")
        return outcome.stdout

    return succeeds


WINDOW = """
def write():
    for number in range(66):
        channel.write("%^b", bytes(4096))
        mark(f"wrote {number + 1}")

channel = pilot.channel(pilot.process(write), pi.MAIN)
with pilot.start():
    compute_until("wrote 64")
    stays_unseen("wrote 65")
    channel.read("%^b")
    compute_until("wrote 65")
    stays_unseen("wrote 66")
    print(sum(len(channel.read("%^b")) for _ in range(65)))
"""


def test_exactly_64_small_writes_do_not_wait(succeeds):
    assert succeeds(WINDOW, 2) == f"{65 * 4096}\n"


LARGE = """
def write():
    mark("began")
    channel.write("%^b", bytes(int(sys.argv[1])))
    mark("wrote")

channel = pilot.channel(pilot.process(write), pi.MAIN)
with pilot.start():
    compute_until("began")
    while not channel.has_data():
        pass
    stays_unseen("wrote")
    print(len(channel.read("%^b")))
    compute_until("wrote")
"""


@pytest.mark.parametrize("args", [["4097"], ["0", "-pisvc=d"]])
def test_a_large_write_waits_to_be_read(succeeds, args):
    assert succeeds(LARGE, 2, *args) == f"{args[0]}\n"


ARRIVAL = """
def write():
    for channel in channels:
        for _ in range(60):
            channel.write("%^b", bytes(4000))
    to_other.write("%d", 1)
    mark("wrote")
    while not os.path.exists("read"):
        sum(range(1000))

def other():
    to_other.read("%d")
    mark("other has read")

writer = pilot.process(write)
channels = [pilot.channel(writer, pi.MAIN) for _ in range(5)]
to_other = pilot.channel(writer, pilot.process(other))
with pilot.start():
    compute_until("wrote")
    compute_until("other has read")
    print(sum(len(channel.read("%^b")) for channel in channels for _ in range(60)))
    mark("read")
"""


def test_writes_arrive_while_the_writer_computes(succeeds):
    assert succeeds(ARRIVAL, 3) == f"{300 * 4000}\n"


MEETING = """
size = int(sys.argv[1])

def early():
    out.read("%^b")
    mark("read")

def late():
    (stays_unseen if size >= 65536 else compute_until)("read")
    print(len(out.read("%^b")))

out = pilot.broadcaster(pi.MAIN, [pilot.process(early), pilot.process(late)])
with pilot.start():
    out.broadcast("%^b", bytes(size))
"""


@pytest.mark.parametrize("size", ["65535", "65536"])
def test_a_broadcast_is_a_meeting_from_64_kib(succeeds, size):
    assert succeeds(MEETING, 3, size) == f"{size}\n"


IDLE = """
def share_of_a_core(call):
    cpu, wall = time.process_time(), time.monotonic()
    call()
    print((time.process_time() - cpu) / (time.monotonic() - wall))

reader = pilot.process(share_of_a_core, lambda: out.read("%d"))
writer = pilot.process(share_of_a_core, lambda: back.write("%^b", bytes(10**5)))
out, back = pilot.channel(pi.MAIN, reader), pilot.channel(writer, pi.MAIN)

def main():
    time.sleep(3)
    out.write("%d", 0)
    back.read("%^b")

if pilot.is_main:
    pilot.run(main)
else:
    share_of_a_core(lambda: pilot.run(main))
"""


def test_waiting_and_spare_ranks_sleep(succeeds):
    shares = [float(line) for line in succeeds(IDLE, 4).split()]
    assert len(shares) == 5 and max(shares) < 0.05


def test_unread_messages_are_named(launch):
    source = """
channel = pilot.channel(pi.MAIN, pilot.process(int), name="forgotten")
with pilot.start():
    time.sleep(0.1)
    for number in range(3):
        channel.write("%lf", number)
"""
    outcome = launch(PRELUDE + source, ranks=2)
    assert outcome.status == 0
    assert outcome.stderr == (
        "pypilot: warning: 3 messages on channel 'forgotten' (MAIN -> P1) went unread; "
        'the first has the format "%lf".\n'
    )


def test_only_main_passes_the_block_and_cannot_configure_again(succeeds):
    source = """
pilot.process(lambda: (time.sleep(0.2), mark("worked"), sys.exit(0)))
with pilot.start():
    pass
print(os.path.exists("worked"))
try:
    pi.configure()
except pi.PilotError as error:
    print("use run()" in str(error))
"""
    assert succeeds(source, 3) == "True\nTrue\n"


def test_a_program_that_starts_mpi_without_threads(launch):
    start = "import mpi4py; mpi4py.rc.thread_level = 'single'; from mpi4py import MPI"
    source = """
def write():
    for number in range(200):
        channel.write("%d", number)
    compute_until("read")

channel = pilot.channel(pilot.process(write), pi.MAIN)
print(pilot.run(lambda: (sum(channel.read("%d") for _ in range(200)), mark("read"))[0]) or "")
MPI.Finalize()
"""
    outcome = launch(start + PRELUDE + source, ranks=2)
    assert (outcome.status, outcome.stdout.split(), outcome.stderr) == (0, ["19900"], "")


def test_a_forked_child_is_no_rank(succeeds):
    source = """
def work():
    if os.fork() == 0:
        sys.exit(5)
    channel.write("%d", os.waitstatus_to_exitcode(os.wait()[1]))

import warnings
warnings.simplefilter("ignore", DeprecationWarning)
channel = pilot.channel(pilot.process(work), pi.MAIN)
with pilot.start():
    print(channel.read("%d"))
"""
    assert succeeds(source, 2) == "5\n"


@pytest.mark.long
def test_an_array_over_two_gib(succeeds):
    support.need(psutil.virtual_memory().available > 8 * 2**30, "needs 8 GiB of free memory")
    source = """
count = 2**28 + 1000

def check():
    for source in (channel, out):
        array = source.read("%^ld")
        print(array.size == count and (array[::4099] == np.arange(0, count, 4099)).all(), array[-1])
        del array

worker = pilot.process(check)
channel, out = pilot.channel(pi.MAIN, worker), pilot.broadcaster(pi.MAIN, [worker])
with pilot.start():
    array = np.arange(count)
    channel.write("%^ld", array)
    out.broadcast("%^ld", array)
"""
    assert succeeds(source, 2) == f"True {2**28 + 999}\n" * 2


@pytest.mark.long
def test_a_hundred_correct_runs_exit_cleanly(tmp_path):
    command = [sys.executable, support.ROOT / "examples" / "hello.py", tmp_path]
    for _ in range(100):
        outcome = support.run(command, ranks=3)
        assert (outcome.status, outcome.stdout.count("Hello"), outcome.stderr) == (0, 3, "")
    assert support.processes_naming(tmp_path) == []


def test_a_hub_that_has_closed_reads_no_more(launch):
    source = """
def write():
    compute_until("closed")
    rows.write("%d", 1)
    done.write("%d", 1)

worker = pilot.process(write)
rows, done = pilot.gatherer([worker], pi.MAIN), pilot.channel(worker, pi.MAIN)
with pilot.start():
    rows.close()
    mark("closed")
    done.read("%d")
    try:
        rows.gather("%d")
    except pi.ChannelClosed:
        print("closed")
"""
    outcome = launch(PRELUDE + source, ranks=2)
    assert (outcome.status, outcome.stdout) == (0, "closed\n") and "unread" in outcome.stderr


def test_children_of_a_rank(succeeds):
    source = """
import multiprocessing, subprocess, warnings
warnings.simplefilter("ignore", DeprecationWarning)
child = [sys.executable, "-c", "import pypilot as pi; p = pi.configure(); p.run(print, p.size)"]
with pilot.start():
    subprocess.run(child, check=True)
    subprocess.run(child, check=True, close_fds=False)
    subprocess.run(["mpiexec", "-n", "2", *child], check=True)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.apply(os.getpid)
        pool.apply_async(time.sleep, [30])
"""
    assert succeeds(source, 2) == "1\n1\n2\n"


def test_a_finished_job_is_freed_and_a_caught_exit_forgotten(succeeds):
    source = """
import contextlib, gc, weakref

def work(array):
    with contextlib.suppress(SystemExit):
        sys.exit(2)

array = np.zeros(1)
reference = weakref.ref(array)
for _ in range(2):
    pilot.process(work, array)
    pilot.run(int)
    array, pilot = None, pi.configure()
pilot.process(work, None)
pilot.run(int)
if pilot.is_main:
    time.sleep(1.5)
    gc.collect()
    print(reference())
"""
    assert succeeds(source, 2) == "None\n"
