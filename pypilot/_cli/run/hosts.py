"""Finds the hosts that a job may use, and keeps a launcher to those that still answer."""

import math
import os
import re
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pypilot._cli.launcher import OPEN_MPI, Job, Launcher, plan, slurm_cores
from pypilot._cli.supervise import supervise

_LISTS = ("-hosts", "--hosts", "-host", "--host", "-hostlist", "-H")
_FILES = ("-f", "-hostfile", "--hostfile", "-machinefile", "--machinefile")
_ANSWER_SECONDS = 10
_PROBES_AT_ONCE = 32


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
        if path := os.environ.get("PBS_NODEFILE") or os.environ.get("HYDRA_HOST_FILE"):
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


def silent_hosts(launcher: Launcher, hosts: list[str], known_to_answer: set[str]) -> list[str]:
    """Return those on which the launcher can no longer start a command."""
    if not (launcher.family or launcher.is_srun):
        return []
    doubtful = [host for host in hosts if host not in known_to_answer]
    jobs = [plan(kept_to(launcher, Counter([host]), 1), 1, ["echo", "up"]) for host in doubtful]
    with ThreadPoolExecutor(_PROBES_AT_ONCE) as pool:
        answers = list(pool.map(_answers, jobs))
    return [host for host, answers in zip(doubtful, answers, strict=True) if not answers]


def _answers(job: Job) -> bool:
    # A step of the lost job may still hold the host's cores.
    job.environment["SLURM_OVERLAP"] = "1"
    output: list[str] = []
    try:
        supervise(job, output.append, lambda _: None, timeout=_ANSWER_SECONDS)
    except TimeoutError:
        return False
    return "up" in "".join(output).split()
