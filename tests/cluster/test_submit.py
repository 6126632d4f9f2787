"""`pypilot submit`, against the real sbatch."""

import json
import os
import re

import pytest

from tests import support

SUBMIT = [support.BIN / "pypilot", "submit"]
WORDS = ["a  b", "", "it's", '"q"', "$HOME", "$(touch owned)", "`id`", "$$(Memory)", "#;*\\", "é"]
WORDS += ["echo $$", "$(DOLLAR)", "$$$(x)", "$$$$(x)", "$ENV(HOME)", "'$'$"]
ECHO = ["python", "-c", "import json, sys; print(json.dumps(sys.argv[1:]))"]
PLAN = """
[[task]]
name = "quick"
command = ["sh", "-c", "echo $SLURM_JOB_ID >>quick"]

[[task]]
name = "slow"
command = ["sh", "-c", "echo $SLURM_JOB_ID >>slow; [ $(wc -l <slow) = 3 ] || sleep 300"]
after = ["quick"]
"""


def text_of(path):
    return path.read_text() if path.exists() else ""


def await_empty_queue(cluster):
    assert support.eventually(lambda: not cluster.ask("squeue", "-h"), 90)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--time", "30", "--", "true"], "give a unit"),
        (["--time", "1h", "--memory", "4000", "--", "true"], "give a unit, as in 4000M"),
        (["--time", "1h", "--memory", "4G", "--cpus-per-gpu=2", "--", "true"], "--mem-per-gpu"),
        (["--time", "1h", "-p", "big", "true"], "put -- before the command"),
        (["--time", "1h", "--", "absent.py"], "neither a file nor a command"),
        (["--time", "1h", "--comment=a\nrm x", "--", "true"], "has a line break"),
    ],
)
def test_mistakes_are_found_before_anything_is_queued(tmp_path, words, complaint):
    outcome = support.run([*SUBMIT, "--to", "slurm", "-n", 2, *words], cwd=tmp_path)
    assert outcome.status != 0 and complaint in outcome.stderr
    assert not list(tmp_path.iterdir())


def dry_run(system, *words, **options):
    limits = ["--to", system, "-n", 2, "--time", "1h", "--dry-run"]
    outcome = support.run([*SUBMIT, *limits, *words], **options)
    assert outcome.status == 0, outcome
    return outcome


@pytest.mark.parametrize("words", [["-c", 4], ["-c4"], ["--cpus-per-task=4"], ["--cpus-per-t", 4]])
def test_memory_is_shared_among_all_the_cpus(words):
    script = dry_run("slurm", "--memory", "8G", *words, "--", "true").stdout
    assert "#SBATCH --mem-per-cpu=1024M\n" in script


def test_a_dry_run_shows_no_variable_and_writes_no_file(tmp_path):
    outcome = dry_run("htcondor", "--", "true", cwd=tmp_path, env={"TOKEN": "hush"})
    assert not re.search("hush|getenv", outcome.stdout + outcome.stderr)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("status", [0, 1])
def test_only_a_job_that_was_queued_leaves_a_file_of_variables(tmp_path, status):
    (tmp_path / "condor_submit").write_text(f"#!/bin/sh\nexit {status}\n")
    (tmp_path / "condor_submit").chmod(0o755)
    variables = {"PATH": f"{tmp_path}:{os.defpath}", "odd.name": "a 'b'", "OMP_NUM_THREADS": "3"}
    words = ["--to", "htcondor", "-n", 1, "--time", "1h", "--", "true"]
    assert support.run([*SUBMIT, *words], cwd=tmp_path, env=variables).status == status
    files = list(tmp_path.glob("*.env"))
    assert len(files) == 1 - status
    for file in files:
        assert file.stat().st_mode & 0o777 == 0o600
        seen = support.run(["sh", file, "env"], env={"MKL_NUM_THREADS": "16"}).stdout.splitlines()
        assert {"odd.name=a 'b'", "OMP_NUM_THREADS=3"} < set(seen)
        assert "MKL_NUM_THREADS=16" not in seen


def test_the_program_is_told_of_the_time_limit_when_slurm_signals_only_the_script(tmp_path):
    """So does proctrack/cgroup, which the test cluster cannot use. Slurm's tools are stand-ins."""
    tools = {
        "scontrol": "echo JobState=TIMEOUT Restarts=0",
        "sbatch": 'echo "$@" >queued',
        "mpirun": "trap 'echo saved; exit 0' TERM; echo up; while sleep 0.05; do :; done",
    }
    for name, text in tools.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "job").write_text(dry_run("slurm", "--again", 1, "--", "./mpirun").stdout)
    variables = {"PATH": f"{tmp_path}:{os.defpath}", "SLURM_JOB_ID": "7"}
    job = support.start(["bash", "job"], cwd=tmp_path, env=variables)
    assert job.stdout.readline() == "up\n"
    job.terminate()
    assert support.finish(job, deadline=30).stdout == "saved\n"
    assert text_of(tmp_path / "queued").endswith(" --dependency=afterany:7 job 1\n")


@pytest.mark.long
def test_options_overrule_the_users_variables_in_every_job(slurm):
    variables = {"SBATCH_TIMELIMIT": "99", "SBATCH_PARTITION": "urgent", "SBATCH_EXPORT": "NONE"}
    options = ["--to", "slurm", "-n", 1, "--time", "5m", "--memory", "1G", "--again", 1]
    options += ["-p", "normal", "-c", 2, "-o", "all.out"]
    show = "echo word=$WORD; scontrol show job $SLURM_JOB_ID; exit 85"
    slurm.ask(*SUBMIT, *options, "--", "sh", "-c", show, env=variables | {"WORD": "kept"})
    assert support.eventually(lambda: "is used up" in text_of(slurm.folder / "all.out"), 90)
    log = text_of(slurm.folder / "all.out")
    for fact in ("word=kept", "TimeLimit=00:05:00", "Partition=normal", "MinMemoryCPU=512M"):
        assert log.split().count(fact) == 2, log


@pytest.mark.long
def test_a_campaign_is_fed_through_three_jobs(slurm):
    """The first job's steward runs out of its own time, and the second meets Slurm's limit."""
    (slurm.folder / "plan.toml").write_text(PLAN)
    steward = (
        'exec steward run plan.toml --max-time "$([ $SLURM_JOB_ID = 1 ] && echo 3s || echo 1h)"'
    )
    options = ["--to", "slurm", "-n", 2, "--time", "10m", "--memory", "1G", "--again", 4]
    slurm.ask(*SUBMIT, *options, "-o", "all.out", "--comment", "a 'b'", "--", "sh", "-c", steward)
    assert support.eventually(lambda: text_of(slurm.folder / "slow") == "1\n2\n", 60)
    facts = slurm.ask("scontrol", "show", "job", "2")
    assert "Comment=a 'b'" in facts and "MinMemoryCPU=512M" in facts and "00:10:00" in facts
    slurm.ask("scontrol", "update", "JobId=2", "EndTime=now+1")
    await_empty_queue(slurm)
    log = text_of(slurm.folder / "all.out")
    assert re.findall(r"the job (.*), so it is queued again", log) == [
        "ended with status 85",
        "met its time limit",
    ], log
    assert [text_of(slurm.folder / name) for name in ("quick", "slow")] == ["1\n", "1\n2\n3\n"]
    assert "2 done, 0 failed" in slurm.ask("steward", "status", "plan.toml")


@pytest.mark.long
def test_words_stay_words_and_only_some_ends_queue_a_job_again(slurm):
    def submit(name, again, *command):
        options = ["--to", "slurm", "-n", 1, "--time", "5m", "--again", again, "-w", "north"]
        return slurm.ask(*SUBMIT, *options, "--parsable", "-o", name, "--", *command).strip()

    def output(name):
        return text_of(slurm.folder / name)

    # The job that evicts this one ends at once, and this one then ends at its second start.
    submit("evicted", 1, "sh", "-c", "echo up; [ -e seen ] || { touch seen; sleep 300; }")
    cancelled = submit("cancelled", 1, "sh", "-c", "echo up; sleep 300")
    assert support.eventually(lambda: "up" in output("cancelled") and "up" in output("evicted"), 60)
    slurm.ask("scancel", cancelled)
    slurm.ask("srun", "-p", "urgent", "-w", "north", "-c", 4, "true")
    for again in (0, 1):
        submit(f"words{again}", again, *ECHO, *WORDS, "two\nlines")
    submit("failed", 1, "sh", "-c", "echo up; exit 3")
    submit("endless", 1, "sh", "-c", "echo up; exit 85")
    for name in ("USR2", "TERM"):
        warned = submit(name, 1, "warned.py", name)
        assert support.eventually((slurm.folder / f"{name}.ready").exists, 60)
        slurm.ask("scancel", "--batch", "--signal", name, warned)
    await_empty_queue(slurm)
    for name in ("USR2", "TERM"):
        assert "ended with status 85" in output(name) and "resumed" in output(name), output(name)
    for again in (0, 1):
        assert json.loads(output(f"words{again}")) == [*WORDS, "two\nlines"]
    names = ("evicted", "cancelled", "failed", "endless")
    starts = [output(name).splitlines().count("up") for name in names]
    assert starts == [2, 1, 1, 2], [*map(output, names)]
    assert "was evicted" in output("evicted") and "--again 1 is used up" in output("endless")
