"""Who waits for whom, what waiting costs, and how a job ends."""

import sys

import psutil
import pytest

from tests import support

PROGRAMS = support.ROOT / "tests/core/programs"


@pytest.fixture
def succeeds(launch):
    def succeeds(program, ranks, *args):
        outcome = launch(program, *args, ranks=ranks)
        assert (outcome.status, outcome.stderr) == (0, "")
        return outcome.stdout

    return succeeds


def test_exactly_64_small_writes_do_not_wait(succeeds):
    assert succeeds(PROGRAMS / "window.py", 2) == f"{65 * 4096}\n"


@pytest.mark.parametrize("args", [["4097"], ["0", "-pisvc=d"]])
def test_a_large_write_waits_to_be_read(succeeds, args):
    assert succeeds(PROGRAMS / "large_write.py", 2, *args) == f"{args[0]}\n"


def test_writes_arrive_while_the_writer_computes(succeeds):
    assert succeeds(PROGRAMS / "arrival.py", 3) == f"{300 * 4000}\n"


@pytest.mark.parametrize("size", ["65535", "65536"])
def test_a_broadcast_is_a_meeting_from_64_kib(succeeds, size):
    assert succeeds(PROGRAMS / "meeting.py", 3, size) == f"{size}\n"


@pytest.mark.long
def test_waiting_and_spare_ranks_sleep(succeeds):
    shares = [float(line) for line in succeeds(PROGRAMS / "idle.py", 4).split()]
    assert len(shares) == 5 and max(shares) < 0.05


def test_unread_messages_are_named(launch):
    outcome = launch(PROGRAMS / "unread.py", ranks=2)
    assert outcome.status == 0
    assert outcome.stderr == (
        "pypilot: warning: 3 messages on channel 'forgotten' (MAIN -> P1) went unread; "
        'the first has the format "%lf".\n'
    )


def test_only_main_passes_the_block_and_cannot_configure_again(succeeds):
    assert succeeds(PROGRAMS / "after_the_block.py", 3) == "True\nTrue\n"


def test_a_program_that_starts_mpi_without_threads(launch):
    outcome = launch(PROGRAMS / "no_threads.py", ranks=2)
    assert (outcome.status, outcome.stdout.split(), outcome.stderr) == (0, ["19900"], "")


def test_without_threads_a_reader_does_not_wait_for_a_writer_that_computes(succeeds):
    assert succeeds(PROGRAMS / "no_threads_many_credits.py", 2) == "14160\n"


def test_a_rank_that_is_asked_as_its_call_begins_says_that_it_waits(succeeds):
    assert succeeds(PROGRAMS / "asked_on_arrival.py", 2) == "read\nbarrier\n"


def test_an_exception_lets_go_of_no_unfinished_send(succeeds):
    assert succeeds(PROGRAMS / "interrupted_sweep.py", 1) == "True\n"


def test_a_forked_child_is_no_rank(succeeds):
    assert succeeds(PROGRAMS / "forked.py", 2) == "5\n"


@pytest.mark.long
def test_an_array_over_two_gib(succeeds):
    support.need(psutil.virtual_memory().available > 8 * 2**30, "needs 8 GiB of free memory")
    assert succeeds(PROGRAMS / "over_two_gib.py", 2) == f"True {2**28 + 999}\n" * 2


@pytest.mark.long
def test_a_hundred_correct_runs_exit_cleanly(tmp_path):
    command = [sys.executable, support.ROOT / "examples" / "hello.py", tmp_path]
    for _ in range(100):
        outcome = support.run(command, ranks=3)
        assert (outcome.status, outcome.stdout.count("Hello"), outcome.stderr) == (0, 3, "")
    assert support.processes_naming(tmp_path) == []


def test_a_hub_that_has_closed_reads_no_more(launch):
    outcome = launch(PROGRAMS / "closed_hub.py", ranks=2)
    assert (outcome.status, outcome.stdout) == (0, "closed\n") and "unread" in outcome.stderr


def test_children_of_a_rank(succeeds):
    assert succeeds(PROGRAMS / "subprocesses.py", 2) == "1\n1\n2\n"


def test_a_finished_job_is_freed_and_a_caught_exit_forgotten(succeeds):
    assert succeeds(PROGRAMS / "freed.py", 2) == "None\n"
