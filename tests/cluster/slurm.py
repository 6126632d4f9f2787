"""A real Slurm of two nodes, all inside namespaces that are its own.

Each node has its own network, host name and /dev/shm. The controller and the user's commands run
on the first. Nothing listens on, or can reach, the machine's own network.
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
    "UCX_TLS": "tcp,self,sm",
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
TmpFS={folder}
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


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self._holders = {}
        self._daemons = []

    def __enter__(self):
        tools = all(map(shutil.which, ("slurmctld", "slurmd", "sbatch", "ip", "nsenter")))
        support.need(os.geteuid() == 0 and tools, "a test cluster needs root, ip and Slurm")
        with contextlib.ExitStack() as undo:
            undo.push(self)
            self._build_nodes()
            self._start_daemons()
            undo.pop_all()
        return self

    def __exit__(self, *_):
        for node in self._holders:
            self.kill(node)
        for process in [*self._daemons, *self._holders.values()]:
            process.communicate()

    def start(self, command, *, node="north", cwd=None, env=None, **options):
        enter = ["nsenter", "--target", self._holders[node].pid, "--net", "--uts", "--mount"]
        variables = {"SLURM_CONF": str(self.folder / "slurm.conf"), **_NETWORK, **(env or {})}
        command = [*enter, "env", "--chdir", cwd or self.folder, *command]
        return support.start(command, env=variables, **options)

    def run(self, command, *, deadline=90, **options):
        return support.finish(self.start(command, **options), deadline=deadline)

    def ask(self, *command, node="north"):
        outcome = self.run(command, node=node)
        assert outcome.status == 0, outcome
        return outcome.stdout

    def processes(self, node):
        """Return all that runs in a node's namespace. Slurm's daemons leave their parents."""
        network = f"/proc/{self._holders[node].pid}/ns/net"
        found = []
        with contextlib.suppress(OSError):
            wanted = os.readlink(network)
            assert wanted != os.readlink("/proc/self/ns/net")
            for process in psutil.process_iter():
                with contextlib.suppress(OSError):
                    if os.readlink(f"/proc/{process.pid}/ns/net") == wanted:
                        found.append(process)
        return found

    def kill(self, node):
        """End a node, with all that was started on it."""
        holder = self._holders[node]
        while doomed := [p for p in self.processes(node) if p.pid != holder.pid]:
            # All stop first, so that none can report on another's death.
            for act in (psutil.Process.suspend, psutil.Process.kill):
                for process in doomed:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        act(process)
        holder.kill()

    def _build_nodes(self):
        hosts = self.folder / "hosts"
        lines = [f"{address} {node}\n" for node, address in NODES.items()]
        hosts.write_text("".join(["127.0.0.1 localhost\n", *lines]))
        prepare = 'hostname "$1"; mount -t tmpfs tmpfs /dev/shm; mount --bind "$2" /etc/hosts'
        for node in NODES:
            script = ["sh", "-ec", f"{prepare}; echo ready; exec cat", "sh", node, hosts]
            holder = support.start(
                ["unshare", "--net", "--uts", "--mount", *script], stdin=subprocess.PIPE
            )
            assert holder.stdout.readline() == "ready\n", holder.communicate()
            self._holders[node] = holder
        peer = ["peer", "name", "eth0", "netns", self._holders["south"].pid]
        self.ask("ip", "link", "add", "eth0", "type", "veth", *peer)
        for node, address in NODES.items():
            self.ask("ip", "address", "add", f"{address}/24", "dev", "eth0", node=node)
            for device in ("eth0", "lo"):
                self.ask("ip", "link", "set", device, "up", node=node)
        assert support.eventually(lambda: "state UP" in self.ask("ip", "link", "show", "eth0"))

    def _start_daemons(self):
        (self.folder / "slurm.conf").write_text(_SETTINGS.format(folder=self.folder))
        (self.folder / "state").mkdir()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._daemons.append(self.start(["slurmctld", "-c", "-D"], **quiet))
        assert support.eventually(lambda: ":6817" in self.ask("ss", "-ltn"), 30)
        for node in NODES:
            self._daemons.append(self.start(["slurmd", "-c", "-D"], node=node, **quiet))

        def is_up():
            return self.ask("sinfo", "-hN", "-p", "normal", "-o", "%t").split() == ["idle"] * 2

        assert support.eventually(is_up, 60), (self.folder / "slurmctld.log").read_text()
