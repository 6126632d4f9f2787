"""The one count of the cores that a process may use, and their sharing among threads."""

import os

# Every BLAS falls back on one of these. Its own variable would overrule a script that sets them.
_GENERAL_THREAD_VARIABLES = ("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
THREAD_VARIABLES = (
    *_GENERAL_THREAD_VARIABLES,
    *("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS", "GOTO_NUM_THREADS"),
)
# Repeats the number that pypilot gave those, so that it is not taken for the user's choice.
SHARE = "_PYPILOT_THREADS"


def allowed_cpus(pid: int = 0) -> frozenset[int]:
    """Return the hardware threads on which a process may run."""
    if hasattr(os, "sched_getaffinity"):
        return frozenset(os.sched_getaffinity(pid))
    return frozenset(range(os.cpu_count() or 1))


def core_count(pid: int = 0, *, physical: bool = False, root: str = "") -> int:
    """Return how many cores a process can keep busy, given its affinity and its cgroups' quotas.

    With `physical`, the hardware threads of a core count as one. Tests give another `root`.
    """
    cpus = allowed_cpus(pid)
    siblings = root + "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    cores = {_text(siblings.format(cpu)) or cpu for cpu in cpus} if physical else cpus
    return min([len(cores), *_quotas(pid, root)])


def _quotas(pid: int, root: str) -> list[int]:
    """Return the limit of each cgroup above a process, of either version, rounded up to cores."""
    quotas = []
    for line in _text(f"{root}/proc/{pid or 'self'}/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        parts = group.rstrip("/").split("/")
        for depth in range(len(parts)):
            folder = f"{root}/sys/fs/cgroup/{controllers and 'cpu'}{'/'.join(parts[: depth + 1])}"
            words = " ".join(_text(f"{folder}/{name}") for name in files).split()
            if len(words) == 2 and words[0].isdecimal():
                quotas.append(-(-int(words[0]) // int(words[1])))
    return quotas


def _text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def thread_shares(cores: int) -> dict[str, str]:
    """Return the variables that hold BLAS and OpenMP to a share, unless the user has set one."""
    given = os.environ.get(SHARE, "")
    for name in THREAD_VARIABLES:
        if os.environ.get(name, "") not in ("", given if name in _GENERAL_THREAD_VARIABLES else ""):
            return {}
    if given.isdecimal():
        cores = min(cores, int(given))
    return dict.fromkeys((*_GENERAL_THREAD_VARIABLES, SHARE), str(max(1, cores)))
