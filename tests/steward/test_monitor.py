import json
import os
import signal
import subprocess
import sys

import pytest

from pypilot_apps.steward.job_filter import JobFilter, read_job_ad
from tests import support
from tests.measure.processes import eventually, gone, pids_in
from tests.steward.conftest import PROGRAMS, STEWARD

AD = 'Owner = "alice"\nCmd = "/home/alice/blastn"\nGlobalJobId = "host#1.0#9"\nNumJobStarts = 1\n'


def monitor(tmp_path, script, *words, **options):
    command = [STEWARD, "monitor", *words, "--", "sh", "-c", script, "sh", "-pisvc=j", "--help"]
    return support.start(command, cwd=tmp_path, **options)


def test_streams_files_arguments_and_status_pass_through(tmp_path):
    with (tmp_path / "extra").open("w") as extra:
        script = f'cat; echo "$@" $PMI_RANK >&2; echo more > /dev/fd/{extra.fileno()}; exit 7'
        options = {"stdin": subprocess.PIPE, "pass_fds": [extra.fileno()], "env": {"PMI_RANK": "3"}}
        job = monitor(tmp_path, script, "--json", "r.json", **options)
        assert job.communicate("input", timeout=60) == ("input", "-pisvc=j --help 3\n")
    assert job.returncode == 7 and (tmp_path / "extra").read_text() == "more\n"
    record = json.loads((tmp_path / "r.json").read_text())
    assert (record["format"], record["status"], record["written_bytes"]) == (1, 7, 28)
    assert all(record[key] > 0 for key in ("wall_seconds", "peak_memory_bytes", "read_bytes"))
    assert record["cpu_seconds"] == record["user_seconds"] + record["system_seconds"]


@pytest.mark.parametrize(
    ("trap", "number", "status"),
    [
        ("trap 'kill $!; exit 85' TERM", signal.SIGTERM, 85),
        ("true", signal.SIGUSR1, -signal.SIGUSR1),
        ("true", signal.SIGKILL, -signal.SIGKILL),
    ],
)
def test_signals_pass_both_ways(tmp_path, trap, number, status):
    job = monitor(tmp_path, f"{trap}; sleep 99 & echo $! > pids; wait", "--grace", "0.1")
    pids = pids_in(tmp_path / "pids", 1)
    job.send_signal(number)
    assert support.finish(job).status == status
    eventually(lambda: gone(pids))


@pytest.mark.long
def test_a_command_over_its_limit_never_looks_successful(tmp_path):
    outcome = support.finish(
        monitor(tmp_path, "trap 'exit 0' TERM; sleep 99 & wait", "--time", "1")
    )
    assert outcome.status == 124 and "went over its time limit" in outcome.stderr


def test_a_missing_command_has_the_shells_status():
    outcome = support.run([STEWARD, "monitor", "no-such-program"])
    assert outcome.status == 127
    assert outcome.stderr == "steward: cannot run no-such-program: No such file or directory\n"


def test_the_environment_gains_nothing_and_the_record_can_go_to_stdout():
    command = ["env", "-i", "A=1", STEWARD, "monitor", "--json", "-", "/usr/bin/env"]
    variables, record = support.run(command).stdout.split("\n", 1)
    assert variables == "A=1" and json.loads(record)["status"] == 0


@pytest.mark.parametrize("fault", ["report", "ad", "keeper"])
def test_if_measuring_cannot_start_the_command_runs_once(tmp_path, fault):
    steward = [sys.executable, PROGRAMS / "without_python.py"] if fault == "keeper" else [STEWARD]
    words = ["monitor", "--json", "absent/r.json" if fault == "report" else "r.json"]
    outcome = support.run(
        [*steward, *words, "sh", "-c", "echo ran; exit 3"],
        cwd=tmp_path,
        env={"_CONDOR_JOB_AD": "absent"} if fault == "ad" else {},
    )
    assert (outcome.status, outcome.stdout) == (3, "ran\n") and "unmeasured" in outcome.stderr
    assert os.listdir(tmp_path) == []


def test_a_record_replaces_only_a_record(tmp_path):
    def run(*words):
        return support.finish(monitor(tmp_path, "echo ran", "--json", "data", *words))

    (tmp_path / "data").write_text('{"mine": 1}')
    outcome = run()
    assert (outcome.status, outcome.stdout) == (125, "") and "--overwrite" in outcome.stderr
    assert (tmp_path / "data").read_text() == '{"mine": 1}'
    assert [run("--overwrite").stdout, run().stdout] == ["ran\n"] * 2
    assert json.loads((tmp_path / "data").read_text())["status"] == 0


def test_no_fault_lets_a_command_pass_its_limit(tmp_path):
    words = ["--json", "absent/r.json", "--time", "0.1"]
    outcome = support.finish(monitor(tmp_path, "sleep 99", *words))
    assert "no record" in outcome.stderr and "went over its time limit" in outcome.stderr
    steward = [sys.executable, PROGRAMS / "without_python.py"]
    outcome = support.run([*steward, "monitor", "--time", "9", "echo", "ran"], cwd=tmp_path)
    assert (outcome.status, outcome.stdout) == (125, "") and "is not run" in outcome.stderr


def test_as_a_wrapper_it_records_the_jobs_that_it_picks(tmp_path):
    (tmp_path / "ad").write_text(AD)
    for user in ("alice", "bob"):
        words = ["--json", ".", "--user", user]
        outcome = support.finish(
            monitor(tmp_path, "echo ran", *words, env={"_CONDOR_JOB_AD": "ad"})
        )
        assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "ran\n", "")
    [record] = [json.loads(path.read_text()) for path in tmp_path.glob("*.json")]
    assert (record["user"], record["job"]) == ("alice", "host#1.0#9")


@pytest.mark.parametrize(
    ("job_filter", "more", "picked"),
    [
        (JobFilter(executables=["blast*"]), "", True),
        (JobFilter(executables=["gmx"]), "", False),
        (JobFilter(skip_restarted=True), "", True),
        (JobFilter(skip_restarted=True), "NumJobStarts = 2\n", False),
        (JobFilter(skip_restarted=True), "JobLastStartDate = 1798176355\n", False),
        (JobFilter(percent=0), "", False),
    ],
)
def test_selection(tmp_path, job_filter, more, picked):
    (tmp_path / "ad").write_text(AD + more)
    ad = read_job_ad({"_CONDOR_JOB_AD": str(tmp_path / "ad")})
    assert job_filter.picks("/scratch/condor_exec.exe", ad) is picked


def test_a_percentage_picks_about_that_share():
    ads = [{"globaljobid": f"host#{job}.0#9"} for job in range(2000)]
    assert sum(JobFilter(percent=10).picks("x", ad) for ad in ads) == pytest.approx(200, abs=40)


def test_the_command_keeps_the_terminal_and_gets_one_ctrl_c(tmp_path):
    script = (
        "trap 'echo hit >> hits' INT; read word < /dev/tty; echo $$ > pids; "
        "until test -e hits; do sleep 0.02; done; sleep 0.2; echo $word >> hits"
    )
    keyboard, terminal = os.openpty()
    job = monitor(tmp_path, script, preexec_fn=lambda: os.login_tty(terminal))
    os.write(keyboard, b"typed\n")
    pids_in(tmp_path / "pids", 1)
    os.write(keyboard, b"\x03")
    assert support.finish(job).status == 0
    os.close(keyboard)
    os.close(terminal)
    assert (tmp_path / "hits").read_text() == "hit\ntyped\n"
