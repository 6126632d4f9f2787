"""One job over TCP, between two network namespaces that the test makes and removes."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests import support
from tests.core.test_on_ranks import PYTEST_OPTIONS
from tests.deadlock.programs import program
from tests.deadlock.test_scenarios import SCENARIOS

pytestmark = pytest.mark.long
ADDRESSES = ["10.77.0.1", "10.77.0.2"]


def ip(*words):
    return subprocess.run(["ip", *words], check=True, capture_output=True, timeout=20).stdout


@pytest.fixture
def hosts():
    if support.OPEN_MPI:
        pytest.skip("the two hosts are joined with MPICH's launcher")
    support.need(os.geteuid() == 0 and shutil.which("ip"), "network namespaces need root and ip")
    names = [f"pypilot-{os.getpid()}-{letter}" for letter in "ab"]
    try:
        for name in names:
            ip("netns", "add", name)
        peer = ["peer", "name", "eth0", "netns", names[1]]
        ip("link", "add", "eth0", "netns", names[0], "type", "veth", *peer)
        for name, address in zip(names, ADDRESSES, strict=True):
            ip("-n", name, "address", "add", f"{address}/24", "dev", "eth0")
            for device in ("eth0", "lo"):
                ip("-n", name, "link", "set", device, "up")
        # The kernel takes a moment to notice the link, and MPI ignores one that is not yet up.
        assert support.eventually(
            lambda: all(b"state UP" in ip("-n", name, "link", "show", "eth0") for name in names)
        )
        yield names
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], timeout=20)


def test_bang_the_library_and_a_deadlock_cross_the_link(either_path, hosts, tmp_path):
    # MPICH calls this in place of ssh. The second host gets its own name and shared memory.
    enter = tmp_path / "enter"
    enter.write_text(
        '#!/bin/sh\nwhile [ "${1#-}" != "$1" ]; do shift; done\n'
        f'[ "$1" = {ADDRESSES[1]} ] || exit 255\nshift\n'
        f"exec ip netns exec {hosts[1]} unshare --uts --mount sh -c "
        '"hostname second && mount -t tmpfs tmpfs /dev/shm && $*"\n'
    )
    enter.chmod(0o755)

    def bytes_sent():
        [link] = json.loads(ip("-n", hosts[0], "-json", "-stats", "link", "show", "eth0"))
        return link["stats64"]["tx"]["bytes"]

    def across(*command):
        launcher = ["ip", "netns", "exec", hosts[0], support.BIN / "mpiexec", "-iface", "eth0"]
        launcher += ["-launcher", "ssh", "-launcher-exec", enter, "-n", "4"]
        launcher += ["-hosts", ",".join(f"{address}:2" for address in ADDRESSES)]
        before = bytes_sent()
        over_tcp = {"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "eth0"}
        outcome = support.run([*launcher, *command], cwd=tmp_path, env=over_tcp, deadline=180)
        return outcome, bytes_sent() - before

    def answers(outcome):
        assert outcome.status == 0, outcome.stderr
        return [line for line in outcome.stdout.splitlines() if not line.startswith("$T")]

    bang, sample = support.BIN / "bang", tmp_path / "sample.csv"
    assert support.run([bang, "--make-sample", sample, "--records", "5000"]).status == 0
    outcome, sent = across(bang, sample, *"12345", "--verbose")
    assert answers(outcome) == answers(support.run([bang, sample, *"12345"]))
    assert "second" in outcome.stderr and sent > 1000

    for suite in ("channels", "bundles"):
        path = support.ROOT / "tests" / "core" / "on_ranks" / f"{suite}.py"
        outcome, _ = across(sys.executable, "-m", "pytest", *PYTEST_OPTIONS, path)
        assert outcome.status == 0 and outcome.stdout.count(" passed") == 4, outcome

    outcome, sent = across(sys.executable, support.ROOT / "tests" / "teams" / "checks.py", *"234")
    assert answers(outcome) == ["all agree"] and sent > 5_000_000
    outcome, _ = across(
        sys.executable, support.ROOT / "tests" / "teams" / "faults.py", "one_finishes"
    )
    assert outcome.status == 24 and "wait for P3 to join the call" in outcome.stderr

    # The launcher's own traffic is far too small to pass for this message.
    cycle = SCENARIOS["four_proc_cycle_read"].bodies
    bodies = cycle | {
        "M": f"MS.write('%^b', bytes(20_000_000)); {cycle['M']}",
        "S": f"MS.read('%^b'); {cycle['S']}",
    }
    (tmp_path / "program.py").write_text(program(bodies)[0])
    outcome, sent = across(sys.executable, "program.py")
    assert outcome.status == 24 and "MAIN -> S -> R -> Q -> MAIN" in outcome.stderr
    assert sent > 20_000_000
