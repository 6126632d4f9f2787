"""How many processes can compute at once."""

import os
from pathlib import Path


def available_cores() -> int:
    """Return the size of the batch job that we are in, or else this machine's share of cores."""
    tasks, each = os.environ.get("SLURM_NTASKS", ""), os.environ.get("SLURM_CPUS_PER_TASK", "1")
    if tasks.isdecimal() and each.isdecimal():
        return int(tasks) * int(each)
    if os.path.isfile(node_file := os.environ.get("PBS_NODEFILE", "")):
        return max(1, len(Path(node_file).read_bytes().split()))
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    return len({_core_of(cpu) for cpu in os.sched_getaffinity(0)})


def _core_of(cpu: int) -> str:
    """Return a name that the hardware threads of one core have in common."""
    try:
        return Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()
    except OSError:
        return str(cpu)
