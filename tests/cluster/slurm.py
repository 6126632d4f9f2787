"""A real Slurm of two nodes, all inside namespaces that are its own.

Each node has its own network, processes, host name and /dev/shm. The controller and the user's
commands run on the first. Nothing there can reach the machine's network, processes or cgroups.
"""

import contextlib
import os
import shutil
import subprocess

import psutil

from tests import support

NODES = {"north": "10.78.0.1", "south": "10.78.0.2"}
# What each MPI needs in order to use the one link between the nodes.
_NETWORK = {
    "UCX_TLS": "tcp,self",
    "UCX_NET_DEVICES": "eth0",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,sm,tcp",
}
_SETTINGS = """
ClusterName=test
SlurmctldHost=north
AuthType=auth/none
CredType=cred/none
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd-%n.log
TmpFS=/run
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
LaunchParameters=use_interactive_step
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
NodeName=north,south CPUs=4 RealMemory=4000
PartitionName=normal Nodes=ALL Default=YES
PartitionName=urgent Nodes=ALL PriorityTier=2
"""
_NAMESPACES = ["--net", "--uts", "--mount", "--ipc", "--pid"]
# This shell is a node's first process. It collects orphans, and its end is that of all the others.
_BOOT = """
hostname "$1"
mount -t sysfs sysfs /sys
for folder in /dev/shm /run /sys/fs/cgroup; do mount -t tmpfs tmpfs $folder; done
mount --bind "$2" /etc/hosts
echo ready
cat
exit
"""


class Cluster:
    """Two linked nodes. `start_slurm` adds the scheduler."""

    def __init__(self, folder):
        self.folder = folder
        self._holders = {}
        self._first_processes = {}
        self._daemons = []
        self._networks = []

    def __enter__(self):
        tools = all(map(shutil.which, ("ip", "nsenter", "unshare")))
        support.need(os.geteuid() == 0 and tools, "a test cluster needs root, ip and unshare")
        with contextlib.ExitStack() as undo:
            undo.push(self)
            self._build_nodes()
            undo.pop_all()
        return self

    def __exit__(self, *_):
        for node in self._first_processes:
            self.kill(node)
        for process in [*self._daemons, *self._holders.values()]:
            process.communicate()
        for descriptor in self._networks:
            os.close(descriptor)

    def entrance(self, node):
        """Return the words that run a command on a node, from outside the cluster."""
        return ["nsenter", "--target", str(self._first_processes[node].pid), *_NAMESPACES]

    def start(self, command, *, node="north", cwd=None, env=None, **options):
        # Process ids repeat from node to node, and Open MPI names its temporary folders by them.
        own = {"SLURM_CONF": str(self.folder / "slurm.conf"), "TMPDIR": "/run"}
        variables = {**own, **_NETWORK, **(env or {})}
        command = [*self.entrance(node), "env", "--chdir", cwd or self.folder, *command]
        return support.start(command, env=variables, **options)

    def start_daemon(self, command, **options):
        self._daemons.append(self.start(command, **options))

    def run(self, command, *, deadline=90, **options):
        return support.finish(self.start(command, **options), deadline=deadline)

    def ask(self, *command, **options):
        outcome = self.run(command, **options)
        assert outcome.status == 0, outcome
        return outcome.stdout

    def kill(self, node):
        """End a node, with all that was started on it."""
        with contextlib.suppress(psutil.NoSuchProcess):
            self._first_processes[node].kill()

    def start_slurm(self):
        tools = all(map(shutil.which, ("slurmctld", "slurmd", "sbatch")))
        support.need(tools, "Slurm is not installed")
        (self.folder / "slurm.conf").write_text(_SETTINGS.format(folder=self.folder))
        # slurmd insists on a plugin. This one does nothing unless asked, and finds no cgroups.
        (self.folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (self.folder / "state").mkdir()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.start_daemon(["slurmctld", "-c", "-D"], **quiet)
        assert support.eventually(lambda: ":6817" in self.ask("ss", "-ltn"), 30)
        for node in NODES:
            self.start_daemon(["slurmd", "-c", "-D"], node=node, **quiet)

        def is_up():
            assert all(daemon.poll() is None for daemon in self._daemons), self._logs()
            return self.ask("sinfo", "-hN", "-p", "normal", "-o", "%t").split() == ["idle"] * 2

        assert support.eventually(is_up, 60), self._logs()

    def _logs(self):
        return "".join(path.read_text() for path in self.folder.glob("slurm*.log"))

    def _build_nodes(self):
        hosts = self.folder / "hosts"
        lines = [f"{address} {node}\n" for node, address in NODES.items()]
        hosts.write_text("".join(["127.0.0.1 localhost\n", *lines]))
        unshare = ["unshare", *_NAMESPACES, "--fork", "--kill-child", "--mount-proc"]
        for node in NODES:
            boot = ["bash", "-ec", _BOOT, "boot", node, hosts]
            holder = self._holders[node] = support.start([*unshare, *boot], stdin=subprocess.PIPE)
            assert holder.stdout.readline() == "ready\n", holder.communicate()
            [self._first_processes[node]] = psutil.Process(holder.pid).children()
        north, south = (process.pid for process in self._first_processes.values())
        # A network that ended with its node would take the other node's end of the link along.
        self._networks += [os.open(f"/proc/{pid}/ns/net", os.O_RDONLY) for pid in (north, south)]
        link = ["ip", "link", "add", "eth0", "type", "veth", "peer", "name", "eth0", "netns", south]
        assert support.run(["nsenter", "--target", north, "--net", *link]).status == 0
        for node, address in NODES.items():
            self.ask("ip", "address", "add", f"{address}/24", "dev", "eth0", node=node)
            for device in ("eth0", "lo"):
                self.ask("ip", "link", "set", device, "up", node=node)
        show = ("ip", "link", "show", "eth0")
        assert support.eventually(lambda: all("state UP" in self.ask(*show, node=n) for n in NODES))
