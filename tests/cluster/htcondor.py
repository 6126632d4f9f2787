"""A real HTCondor pool of one machine, on the loopback of a test cluster's node.

That node has no way to any other network, so the pool can report to nobody.
"""

import os
import subprocess
from pathlib import Path

from tests import support

_SETTINGS = """
RELEASE_DIR = {release}
LIBEXEC = $(RELEASE_DIR)/libexec/condor
LOCAL_DIR = {folder}
LOG = $(LOCAL_DIR)/log
LOCK = $(LOG)
RUN = $(LOG)
SPOOL = $(LOCAL_DIR)/spool
EXECUTE = $(LOCAL_DIR)/execute
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
NETWORK_INTERFACE = 127.0.0.1
BIND_ALL_INTERFACES = false
CONDOR_HOST = 127.0.0.1
USE_SHARED_PORT = false
CONDOR_DEVELOPERS = NONE
CONDOR_DEVELOPERS_COLLECTOR = NONE
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
TRUST_UID_DOMAIN = true
{permissions}
BASE_CGROUP =
MAIL = /bin/true
START = true
RUNBENCHMARKS = false
NUM_CPUS = 16
MEMORY = 16000
NEGOTIATOR_INTERVAL = 2
NEGOTIATOR_CYCLE_DELAY = 1
NEGOTIATOR_MIN_INTERVAL = 1
SCHEDD_INTERVAL = 2
SCHEDD_MIN_INTERVAL = 1
UPDATE_INTERVAL = 2
PERIODIC_EXPR_INTERVAL = 2
PERIODIC_EXPR_TIMESLICE = 0.5
"""
_LEVELS = ("READ", "WRITE", "ADMINISTRATOR", "DAEMON", "NEGOTIATOR")
# HTCondor runs no job as root. This user is ordinary to it, and can still read the tests' files.
_AS_A_USER = ["unshare", "--user", "--map-user=daemon", "--map-group=daemon"]


class Pool:
    def __init__(self, cluster):
        release = Path(os.environ.get("PYPILOT_HTCONDOR", "")).absolute() / "usr"
        support.need(
            (release / "sbin/condor_master").exists(), "PYPILOT_HTCONDOR names no HTCondor"
        )
        self.folder, self._cluster = cluster.folder, cluster
        own = self.folder / "condor"
        for name in ("log", "spool", "execute"):
            (own / name).mkdir(parents=True)
        permissions = "\n".join(f"ALLOW_{level} = *" for level in _LEVELS)
        settings = _SETTINGS.format(release=release, folder=own, permissions=permissions)
        (own / "settings").write_text(settings)
        self._variables = {
            "CONDOR_CONFIG": str(own / "settings"),
            "PATH": f"{support.BIN}:{os.defpath}:{release}/bin",
        }
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        master = [*_AS_A_USER, release / "sbin/condor_master", "-f"]
        cluster.start_daemon(master, env=self._variables, **quiet)
        is_up = support.eventually(lambda: self._run("condor_q").status == 0, 60)
        assert is_up, [path.read_text()[-2000:] for path in own.glob("log/*Log")]

    def ask(self, *command, env=None):
        outcome = self._run(*command, env=env)
        assert outcome.status == 0, outcome
        return outcome.stdout

    def _run(self, *command, env=None):
        return self._cluster.run([*_AS_A_USER, *command], env=self._variables | (env or {}))
