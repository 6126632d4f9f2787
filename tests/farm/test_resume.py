"""A farm with a journal."""

import pickle
import random
import sys
import time

import pytest

from pypilot.journal import Journal, JournalReader
from tests import support
from tests.farm.conftest import PROGRAMS

REPLICATES = PROGRAMS / "replicates.py"


@pytest.mark.long
def test_a_rerun_skips_what_is_done_at_any_process_count(passes, tmp_path):
    def computed():
        return len((tmp_path / "computed").read_text())

    first = passes(REPLICATES, "v1", 1, ranks=3, env={"PYTHONHASHSEED": "1"})
    again = passes(REPLICATES, "v1", 1, env={"PYTHONHASHSEED": "2"})
    assert (again.stdout, again.stderr, computed()) == (first.stdout, "", 100)
    rescaled = passes(REPLICATES, "v1", 2)
    assert rescaled.stderr.endswith(
        "100 results of draw are computed again, since SCALE has changed\n"
    )
    assert passes(REPLICATES, "v2", 1).stdout != first.stdout
    assert (passes(REPLICATES, "v1", 1).stdout, computed()) == (first.stdout, 300)


@pytest.mark.long
def test_attempts_are_recorded_and_failures_are_tried_again(passes, tmp_path):
    source = PROGRAMS / "attempts.py"
    assert passes(source, ranks=2).stdout.startswith("False")
    (tmp_path / "mended").touch()
    assert passes(source, ranks=2).stdout.startswith("True")
    with JournalReader(tmp_path / "job.db") as reader:
        large, *others = reader.attempts()
        assert [pickle.loads(task.result) for task in reader.tasks(state="done")] == [100, ""]
    assert [attempt.outcome for attempt in others] == ["error", "error", "done"]
    assert others[0].error.startswith("FileNotFoundError")
    assert (large.outcome, large.name, large.worker) == ("done", "task", "worker 1")
    assert large.wall_seconds >= 0.04 and large.cpu_seconds >= 0.04 and large.host
    assert large.peak_memory_bytes > others[0].peak_memory_bytes + 90 * 2**20


def test_a_second_job_is_refused(launch, tmp_path):
    with Journal(tmp_path / "job.db"):
        outcome = launch(
            "import pypilot as pi\nwith pi.Farm(journal='job.db'): print('entered')", ranks=3
        )
    assert outcome.status != 0 and outcome.stdout == ""
    assert outcome.stderr.count("job.db is in use by another job") == 1


def test_a_full_disk_fails_the_farm_and_hands_out_nothing_uncommitted(launch):
    outcome = launch(PROGRAMS / "full_disk.py")
    assert (outcome.status, outcome.stdout) == (1, "JournalError\n")
    assert "cannot write the journal job.db" in outcome.stderr


def take_notes(path):
    lines = path.read_text().splitlines() if path.exists() else []
    path.unlink(missing_ok=True)
    return {int(line.split()[0]): float(line.split()[1]) for line in lines}


@pytest.mark.parametrize(
    ("seed", "count", "span"),
    [
        (0, 200, 0.4),
        *(pytest.param(seed, 1200, 2.2, marks=pytest.mark.long) for seed in range(1, 21)),
    ],
)
def test_a_killed_job_resumes(tmp_path, seed, count, span):
    chance = random.Random(seed)
    command = [sys.executable, PROGRAMS / "killed.py", seed % 4 == 3, count]
    job = support.start(command, ranks=chance.choice([None, 2, 3, 3]), cwd=tmp_path)
    assert job.stdout.readline() == "started\n"
    time.sleep(chance.uniform(0, span))
    killed_at = time.time()
    support.kill_tree(job)
    support.finish(job)
    handed, computed = take_notes(tmp_path / "handed"), take_notes(tmp_path / "computed")

    rerun = support.run(command, ranks=chance.choice([None, 3, 4]), cwd=tmp_path)
    assert rerun.stdout == f"started\n{sum(x * x for x in range(count))}\n", rerun.stderr
    repeated = take_notes(tmp_path / "computed").keys() & computed.keys()
    assert not repeated & handed.keys()
    assert all(killed_at - computed[x] < 1.5 for x in repeated)


@pytest.mark.long
def test_a_resumed_map_reads_large_results_as_they_are_wanted(passes):
    source = PROGRAMS / "large_results.py"
    passes(source)
    assert int(passes(source).stdout.split()[0]) < 100


@pytest.mark.long
def test_ctrl_c_while_leaving_the_block_keeps_what_has_finished(launch, tmp_path):
    outcome = launch(PROGRAMS / "interrupted.py")
    assert outcome.status != 0 and "KeyboardInterrupt" in outcome.stderr
    assert outcome.stdout == "stopped in order\n"
    with JournalReader(tmp_path / "job.db") as reader:
        assert reader.counts() == {"done": 1}
