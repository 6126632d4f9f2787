"""The picture, the judging of polls, the count of cores and the choice of address."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from pypilot._launch.hosts import is_one_host
from pypilot._launch.job_folder import JobFolder
from pypilot._launch.launcher import MPICH, Launcher
from pypilot._os.cores import core_count
from pypilot._runtime import activity
from pypilot._runtime.activity import Activity, Poll, has_worked
from pypilot._runtime.picture import COMPUTING, STATES, WAITING, Report, picture


def test_a_thousand_members_share_a_row_behind_the_one_who_stays_away():
    barrier = {"call": "barrier()", "subjects": ["team 'all'"], "action": "to join the call"}
    barrier |= {"place": "a.py:9", "begun": [(1, 5)], "team_call": (1, 5, None)}
    reports = [
        Report(rank, f"W{rank}", WAITING, 3 + rank % 2, waits_for=[rank ^ 1], **barrier)
        for rank in range(1000)
    ]
    reports[700] = Report(700, "W700", COMPUTING, 4, "a.py:3", [("a.py", 3, "fit")], begun=[(1, 4)])
    assert picture(reports) == [
        "  computing: W700, at a.py:3, for 4 s",
        '    File "a.py", line 3, in fit',
        "  waiting: W0, W1, W2, ... W999 (999 in all) in barrier() on team 'all', at a.py:9, "
        "for 3 s to 4 s",
        "    wait for W700 to join the call",
    ]


def test_a_thousand_places_are_cut_short_unless_all_stacks_are_wanted():
    reports = [
        Report(rank, f"W{rank}", COMPUTING, 1, f"a.py:{rank}", [("a.py", rank, "f")])
        for rank in range(1000)
    ]
    assert len(picture(reports)) < 20 and "(984 in all)" in picture(reports)[-1]
    assert len(picture(reports, STATES)) == 2000


@pytest.mark.parametrize(
    ("cycle", "pause", "processor_time", "is_work"),
    [
        (2e-6, 1e-6, 1e-6, False),
        (0.01, 0.01, 5e-5, False),
        (1, 1, 5e-3, False),
        (1e-4, 9e-5, 9e-5, True),
        (0.1, 0.1, 0.01, True),
        # On a crowded host, the poll itself gives up the core.
        (0.01, 1e-5, 1e-5, False),
        (0.01, 3e-4, 3e-4, True),
    ],
)
def test_a_loop_works_if_it_does_more_than_spin_or_sleep(cycle, pause, processor_time, is_work):
    assert has_worked([Poll(0, cycle, pause, processor_time, "has_data")] * 9) == is_work


@pytest.mark.parametrize("sleeps", [False, True])
def test_work_that_is_held_up_on_a_crowded_host_is_not_sleep(monkeypatch, sleeps):
    clocks = SimpleNamespace(real=0.0, used=0.0)
    slowed = SimpleNamespace(monotonic=lambda: clocks.real, process_time=lambda: clocks.used)
    monkeypatch.setattr(activity, "time", slowed)
    watcher = Activity(SimpleNamespace(polls_to_time=0))
    for _ in range(50):
        watcher._on_poll("has_data", None)
        watcher._on_poll("has_data", "a channel")
        clocks.real, clocks.used = clocks.real + 0.01, clocks.used + 0.001
        if sleeps:
            time.sleep(0.001)
    assert has_worked(list(watcher._polls)) != sleeps


def test_the_place_of_ctrl_c_is_known_as_soon_as_pypilot_handles_it():
    def work():
        raise KeyboardInterrupt

    watcher, stacks = Activity(SimpleNamespace()), []
    source = "try: work()\nexcept KeyboardInterrupt: stacks.append(watcher._stack())"
    names = {"work": work, "stacks": stacks, "watcher": watcher}
    exec(compile(source, activity.__file__, "exec"), names)
    exec(compile(source, "program.py", "exec"), names)
    assert [stack[-1][2] for stack in stacks] == ["work", "<module>"]


@pytest.mark.parametrize(
    ("line", "files", "cores"),
    [
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("0::/elsewhere", {"cpu.max": "50000 100000"}, 1),
        (
            "3:cpu,cpuacct:/a",
            {"cpu/a/cpu.cfs_quota_us": "200", "cpu/a/cpu.cfs_period_us": "100"},
            2,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 8),
    ],
)
def test_the_count_of_cores_honours_a_cgroup(tmp_path, monkeypatch, line, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": line}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert core_count(root=str(tmp_path)) == cores


@pytest.mark.parametrize(
    ("options", "variables", "expected"),
    [
        ("", {}, True),
        ("-hosts localhost:4", {}, True),
        ("-hosts localhost,other", {}, False),
        ("-f missing.txt", {}, False),
        ("-configfile plan", {}, False),
        ("", {"SLURM_JOB_NODELIST": socket.gethostname()}, True),
        ("", {"SLURM_JOB_NODELIST": "node[1-2]"}, False),
        ("", {"LSB_MCPU_HOSTS": "a 4 b 4"}, False),
    ],
)
def test_loopback_serves_only_if_no_other_host_can_be_meant(
    monkeypatch, options, variables, expected
):
    monkeypatch.setattr(os, "environ", variables)
    assert is_one_host(Launcher(("launcher", *options.split()), MPICH)) == expected
    assert not is_one_host(Launcher(("wrapper",), None))


def test_a_new_job_clears_away_what_a_killed_one_left(tmp_path, monkeypatch):
    monkeypatch.setenv("PYPILOT_JOBS", str(tmp_path / "jobs"))
    code = "from pypilot._launch.job_folder import JobFolder; JobFolder(['left'], 1)"
    subprocess.run([sys.executable, "-c", code], check=True)
    [left] = (tmp_path / "jobs").iterdir()
    with contextlib.closing(JobFolder(["a"], 1)), contextlib.closing(JobFolder(["b"], 1)):
        assert not left.exists() and len(list(left.parent.iterdir())) == 2
