"""`pypilot submit`, against the real sbatch and condor_submit."""

import json
import os
import re
import shlex
import sys
from pathlib import Path

import pytest

from tests import support

SUBMIT = [support.BIN / "pypilot", "submit"]
WORDS = ["a  b", "", "it's", '"q"', "$HOME", "$(touch owned)", "`id`", "$$(Memory)", "#;*\\", "é"]
WORDS += ["echo $$", "$(DOLLAR)", "$$$(x)", "$ENV(HOME)", "'$'$"]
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
        (["--time", "1h", "-p", "big", "true"], "put -- before the command"),
        (["--time", "1h", "--", "absent.py"], "neither a file nor a command"),
        (["--time", "1h", "--comment=a\nrm x", "--", "true"], "has a line break"),
    ],
)
def test_mistakes_are_found_before_anything_is_queued(tmp_path, words, complaint):
    outcome = support.run([*SUBMIT, "--to", "slurm", "-n", 2, *words], cwd=tmp_path)
    assert outcome.status != 0 and complaint in outcome.stderr
    assert not list(tmp_path.iterdir())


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


@pytest.mark.long
def test_condor_submit_accepts_the_description(cluster):
    tools = Path(os.environ.get("PYPILOT_HTCONDOR", "")) / "bin"
    support.need((tools / "condor_submit").exists(), "PYPILOT_HTCONDOR names no HTCondor")
    variables = {"CONDOR_CONFIG": "ONLY_ENV", "PATH": f"{tools}:{support.BIN}:{os.defpath}"}
    options = ["--to", "htcondor", "-n", 4, "--time", "2h", "--memory", "8G", "--again", 3]
    options += ["request_disk=2G", "-dry-run", "job.ad"]
    cluster.ask(*SUBMIT, *options, "--", *ECHO, *WORDS, env=variables)
    ad = dict(
        line.split("=", 1) for line in text_of(cluster.folder / "job.ad").splitlines() if line
    )
    assert (ad["RequestCpus"], ad["RequestMemory"], ad["RequestDisk"]) == ("4", "8192", "2097152")
    assert ad["AllowedExecuteDuration"] == "7200" and ad["Cmd"] == f'"{sys.executable}"'
    assert "85" in ad["OnExitRemove"] and "NumJobStarts <= 3" in ad["OnExitRemove"]
    assert "OPENBLAS_NUM_THREADS=1" in ad["Environment"]
    # In an ad, as in a shell, quotes join words. But there two of them stand for one.
    arguments = ad["Arguments"][1:-1].replace('\\"', '"').replace("$$(DOLLARDOLLAR)", "$$")
    found = re.findall(r"(?:'(?:[^']|'')*'|[^ '])+", arguments)
    unquoted = [re.sub(r"'((?:[^']|'')*)'", lambda m: m[1].replace("''", "'"), w) for w in found]
    assert unquoted[-len(WORDS) :] == WORDS, shlex.join(unquoted)
