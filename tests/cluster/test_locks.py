"""A journal and a trace between two nodes, on which the named locks reach nobody else."""

import signal
import subprocess
import sys

import psutil
import pytest

from tests import support

pytestmark = pytest.mark.long


def ask(cluster, node, request, locks):
    return cluster.ask(sys.executable, "holder.py", request, node=node, env={"LOCAL_LOCKS": locks})


def hold(cluster, locks):
    command = [sys.executable, "holder.py", "hold"]
    holder = cluster.start(command, env={"LOCAL_LOCKS": locks}, stdin=subprocess.PIPE)
    assert holder.stdout.readline() == "holding\n", holder.communicate()
    return holder, psutil.Process(holder.pid).children()[0]


def test_lockf_holds_even_for_a_stopped_job(cluster):
    holder, process = hold(cluster, "flock")
    process.suspend()
    assert "in use by another job (process" in ask(cluster, "south", "open", "flock")
    assert ask(cluster, "south", "look", "flock") == "True running\n"
    support.kill_tree(holder)
    holder.communicate()
    assert ask(cluster, "south", "open", "flock") == "opened\n"


def test_the_lease_holds_alone_and_dies_with_its_process(cluster):
    locks = "flock lockf"
    holder, _ = hold(cluster, locks)
    for node in ("south", "north"):
        assert ask(cluster, node, "look", locks) == "True running\n"
        assert "on north)" in ask(cluster, node, "open", locks)
    support.kill_tree(holder)
    holder.communicate()
    assert ask(cluster, "north", "look", locks) == "False ended\n"
    outcome = cluster.run([sys.executable, "holder.py", "open"], env={"LOCAL_LOCKS": locks})
    assert (outcome.stdout, outcome.stderr) == ("opened\n", "")


def test_a_job_that_was_taken_for_dead_writes_no_more(cluster):
    locks = "flock lockf"
    first, process = hold(cluster, locks)
    process.suspend()
    command = [sys.executable, "holder.py", "hold"]
    second = cluster.start(command, node="south", env={"LOCAL_LOCKS": locks}, stdin=subprocess.PIPE)
    assert second.stdout.readline() == "holding\n"
    process.resume()
    first.send_signal(signal.SIGCONT)  # nsenter stops when its child does.
    assert "another job has taken over" in first.communicate("\n", timeout=30)[0]
    assert second.communicate("\n", timeout=30)[0] == ""
