"""The rings in shared memory, and the ways round them."""

import os
import shutil
import subprocess
import sys

import pytest

from pypilot._base.compiled import is_compiled
from pypilot._transport import mailbox
from tests import support

PROGRAMS = support.ROOT / "tests" / "core" / "programs"
FLOOD = PROGRAMS / "flood.py"
pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not is_compiled(mailbox), reason="rings need Linux and compiled code"
)


@pytest.mark.long
def test_the_ring_under_thread_sanitizer(tmp_path):
    support.need(shutil.which("cc") and shutil.which("setarch"), "there is no cc or setarch")
    options = ["-O1", "-fsanitize=thread", "-pthread", f"-I{support.ROOT / 'pypilot/_transport'}"]
    program = tmp_path / "stress"
    subprocess.run(["cc", *options, PROGRAMS / "ring_stress.c", "-o", program], check=True)
    # The sanitizer cannot start where addresses are very random, so that is turned off if allowed.
    steady = ["setarch", os.uname().machine, "-R"]
    is_allowed = support.run([*steady, "true"]).status == 0
    outcome = support.run([*steady * is_allowed, program], deadline=300)
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "all whole\n", "")


@pytest.mark.parametrize(
    ("ranks", "rounds"), [(3, 2), pytest.param(7, 4, marks=pytest.mark.long)], ids=str
)
def test_full_rings_lose_and_reorder_nothing(launch, ranks, rounds):
    outcome = launch(FLOOD, rounds, ranks=ranks, deadline=180)
    assert (outcome.status, outcome.stderr) == (0, "")
    assert outcome.stdout.startswith("through shared memory")


def test_large_messages_take_mpi_where_one_rank_may_not_copy(launch):
    outcome = launch(FLOOD, 1, "refused", ranks=3)
    assert (outcome.status, outcome.stderr) == (0, "")
    assert "large ones through MPI" in outcome.stdout


def test_a_killed_writer_ends_the_job_and_is_not_blamed_on_a_reader(launch):
    outcome = launch(FLOOD, 10**6, "killed", ranks=3)
    assert outcome.status != 0 and "Error" not in outcome.stderr


@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        ("posix_fallocate", "cannot be made: No space left"),
        ("readlink", "cannot be opened: No space left"),
    ],
)
def test_all_take_mpi_if_one_cannot_have_the_memory(launch, broken, reason):
    program = f"""
        import os
        from mpi4py import MPI
        import pypilot as pi

        def refuse(*_):
            raise OSError(28, "No space left")

        real = os.{broken}
        if MPI.COMM_WORLD.rank == {int(broken == "readlink")}:
            os.{broken} = refuse
        pilot = pi.configure()
        os.{broken} = real
        channel = pilot.channel(pilot.process(lambda: channel.write("%s", "x" * 9000)), pi.MAIN)
        with pilot.start():
            print(len(channel.read("%s")), pilot._job.transport.path)
    """
    outcome = launch(program, ranks=2)
    assert outcome.stdout == f"9000 through MPI, since shared memory {reason}\n", outcome.stderr


def test_a_full_ring_holds_up_no_write_and_needs_no_python_to_move_on(launch, tmp_path):
    program = f"""
        import ctypes
        import pypilot as pi

        # Each holds the interpreter while it waits for a file.
        def hold_until(name):
            path = "{tmp_path}/" + name
            ctypes.PyDLL(None).system(f"until [ -e {{path}} ]; do sleep 0.01; done".encode())

        def read():
            hold_until("written")
            for channel in channels:
                assert [channel.read("%s") for _ in texts] == texts
            open("{tmp_path}/read", "w").close()

        texts = [str(number).ljust(4000) for number in range(60)]
        pilot = pi.configure()
        reader = pilot.process(read)
        channels = [pilot.channel(pi.MAIN, reader) for _ in range(8)]
        with pilot.start():
            for channel in channels:
                for text in texts:
                    channel.write("%s", text)
            print(pilot._job.transport.is_sending())
            open("{tmp_path}/written", "w").close()
            hold_until("read")
    """
    outcome = launch(program, ranks=2)
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "True\n", "")


def test_a_forked_child_leaves_the_rings_and_a_backlog_alone(launch):
    program = """
        import gc, os, sys, warnings
        from mpi4py import MPI
        import pypilot as pi

        def read():
            MPI.COMM_WORLD.Barrier()
            team.barrier()
            for channel in channels:
                assert [channel.read("%s") for _ in texts] == texts

        def child():
            refused = 0
            for call in (lambda: channels[0].write("%s", "stray"), channels[0].close, team.barrier):
                try:
                    call()
                except pi.PilotError as error:
                    refused += "forked child" in str(error)
            gc.collect()
            sys.exit(refused)

        warnings.simplefilter("ignore", DeprecationWarning)
        texts = [str(number).ljust(4000) for number in range(60)]
        pilot = pi.configure()
        reader = pilot.process(read)
        channels = [pilot.channel(pi.MAIN, reader) for _ in range(8)]
        team = pilot.team([pi.MAIN, reader])
        with pilot.start():
            for channel in channels:
                for text in texts:
                    channel.write("%s", text)
            if os.fork() == 0:
                child()
            print(os.waitstatus_to_exitcode(os.wait()[1]))
            MPI.COMM_WORLD.Barrier()
            team.barrier()
    """
    outcome = launch(program, ranks=2)
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "3\n", "")


@pytest.mark.parametrize("sender", [0, 1])
def test_a_backlog_moves_while_its_sender_makes_a_communicator(launch, sender):
    program = f"""
        from mpi4py import MPI
        from pypilot._transport.mpi import MpiTransport, duplicate

        transport = MpiTransport(duplicate(MPI.COMM_WORLD), False)
        mailbox = transport.mailbox
        if transport.rank == {sender}:
            while not transport.is_sending():
                mailbox.send({1 - sender}, 0, b"")
            mailbox.send({1 - sender}, 1, b"go")
        MPI.COMM_WORLD.Barrier()
        while transport.rank != {sender} and mailbox.label == 0:
            transport.wait(lambda: mailbox.poll(False))
            mailbox.content = None
        assert transport.communicator((0, 1)).size == 2
        transport.close()
    """
    outcome = launch(program, ranks=2)
    assert (outcome.status, outcome.stderr) == (0, "")
