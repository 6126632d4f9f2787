"""Finds the hosts that a job may use, and keeps a launcher to some of them."""

import math
import os
import re
import socket
import subprocess
from collections import Counter
from pathlib import Path

from pypilot._launch.launcher import OPEN_MPI, Launcher, slurm_cores

_LISTS = ("-hosts", "--hosts", "-host", "--host", "-hostlist", "-H")
_FILES = ("-f", "-hostfile", "--hostfile", "-machinefile", "--machinefile")
_HOST_FILE_VARIABLES = ("PBS_NODEFILE", "HYDRA_HOST_FILE")
# Any other option or variable by which a launcher may learn of hosts.
_OTHER_OPTION = re.compile("^-[fH]$|host|file|node|app|config|tune|dvm|rmk")
_OTHER_VARIABLE = re.compile(
    r"(HYDRA|I_MPI|OMPI|PRTE)_.*(HOST|FILE|RMK)|PE_HOSTFILE|LSB_.*HOST|LOADL_HOSTFILE"
    r"|(PBS|COBALT|OAR)_NODE_?FILE|FLUX_URI",
    re.IGNORECASE,
)


def is_one_host(launcher: Launcher | None) -> bool:
    """Return whether every rank is sure to run on this host."""
    if launcher is None:
        return True
    name = socket.gethostname()
    own = {name, name.partition(".")[0], "localhost", "127.0.0.1"}
    own.add(os.environ.get("SLURMD_NODENAME", name))
    nodes = os.environ.get("SLURM_JOB_NODELIST") or os.environ.get("SLURM_NODELIST")
    if (nodes and nodes not in own) or not (launcher.family or (launcher.is_srun and nodes)):
        return False
    sources = [word for word in launcher.words[1:] if _OTHER_OPTION.search(word)]
    sources = [word for word in sources if word.startswith("-") or not os.path.isfile(word)]
    sources = [word for word in sources if word.split(":")[0] not in own]
    sources += filter(_OTHER_VARIABLE.match, os.environ)
    if not sources:
        return launcher.family != OPEN_MPI or _default_hosts(launcher) <= own
    is_read = len(sources) == 1 and sources[0] in (*_LISTS, *_FILES, *_HOST_FILE_VARIABLES)
    return is_read and bool(slots := slots_of(launcher)) and set(slots) <= own


def _default_hosts(launcher: Launcher) -> set[str]:
    """Return those that Open MPI's administrator has listed for every job."""
    folders = (Path(launcher.words[0]).resolve().parent.parent / "etc", Path("/etc/openmpi"))
    files = [file for folder in folders for file in folder.glob("*-default-hostfile")]
    try:
        return set(_counted([line for file in files for line in file.read_text().splitlines()]))
    except (OSError, ValueError):
        return set()


def slots_of(launcher: Launcher) -> Counter[str]:
    """Return each host's number of slots: by the launcher's options, or else by the batch job."""
    try:
        if launcher.family:
            for option, value in zip(launcher.words, launcher.words[1:], strict=False):
                if option in _LISTS:
                    return _counted(value.split(","))
                if option in _FILES:
                    return _counted(Path(value).read_text().splitlines())
        if nodes := os.environ.get("SLURM_JOB_NODELIST"):
            names = subprocess.check_output(["scontrol", "show", "hostnames", nodes], text=True)
            return Counter(dict(zip(names.split(), slurm_cores(), strict=True)))
        if path := next(filter(None, map(os.environ.get, _HOST_FILE_VARIABLES)), None):
            return _counted(Path(path).read_text().splitlines())
    except (OSError, ValueError, subprocess.CalledProcessError):
        pass  # The launcher is then used as it is.
    return Counter()


def _counted(entries: list[str]) -> Counter[str]:
    """Read "host", "host:4" or "host slots=4"."""
    slots: Counter[str] = Counter()
    for entry in entries:
        if match := re.match(r"\s*([^\s:#]+)(?::(\d+)|[^#]*\sslots=(\d+))?", entry):
            slots[match[1]] += int(match[2] or match[3] or 1)
    return slots


def kept_to(launcher: Launcher, slots: Counter[str], ranks: int) -> Launcher:
    """Return a launcher that spreads the ranks over these hosts, in proportion to their slots."""
    words: list[str] = []
    rest = iter(launcher.words)
    for word in rest:
        if launcher.family and word in _LISTS + _FILES:
            next(rest, None)
        else:
            words.append(word)
    if launcher.is_srun:
        used = list(slots)[:ranks]
        words += ["--overcommit", f"--nodes={len(used)}", f"--nodelist={','.join(used)}"]
    else:
        shares = [f"{host}:{math.ceil(ranks * n / slots.total())}" for host, n in slots.items()]
        words += ["--host" if launcher.family == OPEN_MPI else "-hosts", ",".join(shares)]
    return Launcher(tuple(words), launcher.family)
