"""`pypilot submit`, on a real HTCondor pool."""

import json
import re
import time

import pytest

from tests import support
from tests.cluster.htcondor import Pool
from tests.cluster.test_submit import ECHO, SUBMIT, WORDS, text_of

pytestmark = pytest.mark.long
TOKEN = "it's a\n$(secret) `token`"


@pytest.fixture
def pool(cluster):
    return Pool(cluster)


def submit(pool, name, *command, n=1, time="10m", again=0, options=(), env=None):
    """Return the job's number. Its output goes to the file `name`, and its errors to `name.err`."""
    options = [*options, f"output={name}", f"error={name}.err", f"log={name}.log"]
    limits = ["-n", n, "--time", time, "--again", again]
    answer = pool.ask(*SUBMIT, "--to", "htcondor", *limits, *options, "--", *command, env=env)
    return re.search(r"submitted to cluster (\d+)", answer)[1]


def await_empty_queue(pool):
    def is_empty():
        time.sleep(0.3)  # Each question starts several processes.
        return not pool.ask("condor_q", "-af", "ClusterId")

    assert support.eventually(is_empty, 120), pool.ask("condor_q", "-af", "UserLog", "JobStatus")


def test_a_job_gets_its_words_and_environment_and_its_ad_keeps_no_secret(pool):
    options = ["--memory", "2G", "request_disk=2M", 'environment="MINE=chosen"']
    options += ["requirements=Memory > 77"]
    show = "import json, os; print(json.dumps(dict(os.environ)))"
    variables = {"TOKEN": TOKEN, "MINE": "inherited", "CUDA_VISIBLE_DEVICES": "7"}
    job = submit(pool, "seen", "python", "-c", show, options=options, env=variables)
    submit(pool, "words", *ECHO, *WORDS, n=2)
    await_empty_queue(pool)

    lines = text_of(pool.folder / "words").splitlines()
    assert list(map(json.loads, lines)) == [WORDS] * 2, text_of(pool.folder / "words.err")
    seen = json.loads(text_of(pool.folder / "seen"))
    assert (seen["TOKEN"], seen["MINE"]) == (TOKEN, "chosen")
    assert seen["OPENBLAS_NUM_THREADS"] == "1" and seen.get("CUDA_VISIBLE_DEVICES") != "7"
    assert support.eventually(lambda: pool.ask("condor_history", job, "-af", "ClusterId"))
    ad = pool.ask("condor_history", job, "-long")
    assert "RequestMemory = 2048\n" in ad and "RequestDisk = 2048\n" in ad
    assert "Memory > 77" in ad and "secret" not in ad
    assert [path.stat().st_mode & 0o77 for path in pool.folder.glob("*.env")] == [0, 0]


def test_the_time_limit_eviction_and_status_85_start_a_job_again_and_keep_its_output(pool):
    def start(name, rest, **limits):
        # A launcher's command runs as it is, so the job starts within its shadow's first second.
        script = pool.folder / name / "mpirun"
        script.parent.mkdir()
        script.write_text(f"#!/bin/sh\necho up; echo up >&2; {rest}\n")
        script.chmod(0o755)
        return submit(pool, f"{name}.out", script, **limits)

    def starts(name, suffix=""):
        return text_of(pool.folder / f"{name}.out{suffix}").splitlines().count("up")

    sleep = "exec sleep 300"
    evicted = start("evicted", sleep, again=1)
    start("late", sleep, time="8s")
    start("late-again", sleep, time="8s", again=2)
    start("endless", "exit 85", again=2)
    start("failed", "exit 3", again=2)
    start("done", "[ -e once ] || { touch once; exit 85; }", again=5)
    warned = submit(pool, "warned.out", "warned.py", "TERM", again=1)
    for count in (1, 2):
        assert support.eventually(lambda count=count: starts("evicted") == count, 60)
        pool.ask("condor_vacate_job", evicted)
    assert support.eventually((pool.folder / "TERM.ready").exists, 60)
    pool.ask("condor_vacate_job", warned)
    await_empty_queue(pool)

    expected = {"evicted": 2, "late": 1, "late-again": 3, "endless": 3, "failed": 1, "done": 2}
    assert {name: starts(name) for name in expected} == expected
    assert {name: starts(name, ".err") for name in expected} == expected
    assert text_of(pool.folder / "warned.out") == "resumed\n"
