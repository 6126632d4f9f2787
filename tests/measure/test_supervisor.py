import os
import signal
import sys

import psutil
import pytest

from pypilot.measure import Limits
from tests import support
from tests.measure.processes import eventually, gone, pids_in

MIB = 2**20
PARENT = str(support.ROOT / "tests/measure/programs/parent.py")
# A child, a child in a session of its own, and the shell, all deaf to SIGTERM.
FAMILY = (
    "trap '' TERM; sleep 99 & echo $! >> pids; setsid sleep 99 & echo $! >> pids; "
    "echo $$ >> pids; wait"
)


def shell(supervisor, script, **options):
    return supervisor.run(["sh", "-c", script], **options)


def test_it_says_how_a_command_ended(supervisor):
    assert shell(supervisor, "exit 3").ending == "exited with status 3"
    assert shell(supervisor, "kill -USR1 $$").ending == "was killed by SIGUSR1"
    assert shell(supervisor, "kill -PIPE $$").status == -signal.SIGPIPE


def test_a_missing_program_raises_and_does_no_harm(supervisor):
    with pytest.raises(FileNotFoundError, match="no-such-program"):
        supervisor.run(["no-such-program"])
    assert supervisor.run(["true"]).status == 0


def test_a_command_that_signals_its_group_costs_only_itself(supervisor):
    assert shell(supervisor, "kill 0").status == -signal.SIGTERM
    assert shell(supervisor, "kill -9 0").status == -signal.SIGKILL
    assert supervisor.run(["true"]).status == 0


def test_only_the_end_of_stderr_is_kept(supervisor):
    tail = shell(supervisor, "seq 100000 >&2", keep_stderr=True).stderr_tail
    assert tail.endswith("99999\n100000\n") and len(tail) == 2000


def test_files_are_passed_and_the_launchers_variables_are_not(supervisor, monkeypatch):
    monkeypatch.setenv("PMI_RANK", "1")
    monkeypatch.setenv("KEPT", "yes")
    ours, theirs = os.pipe()
    supervisor.start(["sh", "-c", 'echo "$PMI_RANK,$KEPT" >&4'], files={4: theirs})
    os.close(theirs)
    with open(ours) as pipe:
        assert pipe.read() == ",yes\n"
    assert supervisor.wait().status == 0


def test_sigterm_comes_first(supervisor, tmp_path):
    script = "trap 'exit 85' TERM; sleep 99 & echo $! > pids; wait"
    supervisor.start(["sh", "-c", script], cwd=tmp_path)
    pids_in(tmp_path / "pids", 1)
    supervisor.stop()
    usage = supervisor.wait()
    assert (usage.status, usage.limit) == (85, "time")


@pytest.mark.long
def test_a_parent_gets_sigterm_before_it_sees_a_child_end(supervisor, tmp_path):
    # A wrong order would depend on the processes' numbers, which each round changes.
    for name in map(str, range(12)):
        supervisor.start([sys.executable, "-S", PARENT, name], cwd=tmp_path)
        pids_in(tmp_path / name, 1)
        supervisor.stop()
        assert supervisor.wait().status == 85


def test_sigkill_follows_for_the_whole_tree(supervisor, tmp_path):
    supervisor.start(["sh", "-c", FAMILY], cwd=tmp_path, limits=Limits(grace=0.1))
    pids = pids_in(tmp_path / "pids", 3)
    supervisor.stop()
    usage = supervisor.wait()
    assert (usage.status, usage.ending) == (-signal.SIGKILL, "went over its time limit")
    assert gone(pids)


def test_the_memory_limit_is_for_the_sum(supervisor):
    program = "import os, time; os.fork(); x = b'x' * (40 << 20); time.sleep(99)"
    usage = supervisor.run([sys.executable, "-c", program], limits=Limits(memory=70 * MIB))
    assert usage.limit == "memory"


def test_the_reapers_own_size_breaks_no_limit(supervisor):
    assert supervisor.run(["true"], limits=Limits(memory=4 * MIB)).limit is None


def test_the_disk_limit_counts_new_data_only(supervisor, tmp_path):
    (tmp_path / "log").write_bytes(bytes(2 * MIB))
    options = {"cwd": tmp_path, "limits": Limits(disk=MIB), "outputs": ["out"]}
    assert shell(supervisor, "(echo more; sleep 0.1) >> log", **options).limit is None
    fill = "head -c 2000000 /dev/zero"
    assert shell(supervisor, f"({fill}; sleep 99) > undeclared", **options).limit == "disk"
    assert shell(supervisor, f"mkdir out; {fill} > out/a", **options).limit == "disk"


def test_what_is_left_behind_may_finish_but_not_stay(supervisor, tmp_path):
    shell(supervisor, "(sleep 0.1; echo late > out) &", cwd=tmp_path)
    assert (tmp_path / "out").read_text() == "late\n"
    usage = shell(supervisor, "sleep 99 & echo $! > pids", cwd=tmp_path, limits=Limits(grace=0.05))
    assert usage.status == 0 and gone(pids_in(tmp_path / "pids", 1))


def test_an_output_that_was_cut_off_is_named(supervisor, tmp_path):
    options = {"cwd": tmp_path, "limits": Limits(grace=0.05), "outputs": ["whole", "tree"]}
    script = "echo > whole; mkdir -p tree; exec 3> {}; sleep 99 &"
    assert shell(supervisor, script.format("tree/half"), **options).cut_off == "tree"
    assert shell(supervisor, script.format("log"), **options).cut_off is None


def test_pwd_names_the_commands_folder(supervisor, tmp_path, monkeypatch):
    monkeypatch.setenv("PWD", "/")
    with (tmp_path / "seen").open("w") as seen:
        supervisor.run(["printenv", "PWD"], cwd=tmp_path, files={1: seen.fileno()})
    assert (tmp_path / "seen").read_text() == f"{tmp_path}\n"


@pytest.mark.parametrize("ending", ["kill", "close"])
def test_killing_reaches_the_whole_tree(supervisor, tmp_path, ending):
    supervisor.start(["sh", "-c", FAMILY], cwd=tmp_path)
    pids = pids_in(tmp_path / "pids", 3)
    assert supervisor.wait(0.01) is None
    getattr(supervisor, ending)()
    assert gone(pids)


@pytest.mark.usefixtures("supervisor")
@pytest.mark.parametrize("victim", ["owner", "reaper"])
def test_nothing_outlives_a_kill_9(tmp_path, victim):
    script = FAMILY if victim == "owner" else FAMILY.replace("setsid ", "")
    program = f"from pypilot.measure import *; Supervisor().run(['sh', '-c', {script!r}])"
    owner = support.start([sys.executable, "-c", program], cwd=tmp_path)
    pids = pids_in(tmp_path / "pids", 3)
    [reaper] = psutil.Process(owner.pid).children()
    (owner if victim == "owner" else reaper).kill()
    support.finish(owner)
    assert eventually(lambda: gone([*pids, reaper.pid]))


def test_the_example_in_the_docs_runs(launch):
    page = (support.ROOT / "docs" / "measuring.md").read_text()
    outcome = launch(page.split("```python")[1].split("```")[0])
    assert (outcome.status, outcome.stdout) == (0, "went over its time limit\n")
