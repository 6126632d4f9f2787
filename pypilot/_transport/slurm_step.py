"""Tells a task that `srun` started from a process that has only inherited a task's variables.

Slurm describes a step in its tasks' environment. A shell from `srun --pty` or `salloc` hands that
description on to every command, and so to later steps and batch jobs.
"""

import os
from collections.abc import Mapping

_SHELLS = {"bash", "sh", "dash", "zsh", "ksh", "csh", "tcsh", "fish"}
_INTERFACES = ("PMI_", "PMIX_")
_DESCRIPTION = (
    *_INTERFACES,
    *("SLURM_STEP", "SLURM_PTY_", "SLURM_PMI", "SLURM_SRUN_COMM_", "SLURM_CPU_BIND"),
    *("SLURM_MEM_BIND", "SLURM_PROCID", "SLURM_LOCALID", "SLURM_GTIDS", "SLURM_TASK_PID"),
)
# Any other launcher changes one of these for its ranks.
_CHANGED_BY_A_LAUNCHER = ("PMI_FD", "PMI_PORT", "PMI_RANK", "PMIX_NAMESPACE", "MPI_LOCALNRANKS")


def outside_step(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the environment without the description of any step. That of the job stays."""
    if "SLURM_STEP_NUM_TASKS" not in environment:
        return dict(environment)
    return {
        name: value
        for name, value in environment.items()
        if not name.startswith(_DESCRIPTION) or name.startswith("PMIX_MCA_")
    }


def tasks_started_with_us(environment: Mapping[str, str]) -> int | None:
    """Return how many copies of this program `srun` started, or None if it is not the launcher.

    A command that is typed into a shell, or is a line of a batch script, is the only copy.
    """
    size, task = environment.get("SLURM_STEP_NUM_TASKS", ""), environment.get("SLURM_TASK_PID", "")
    if not (size.isdecimal() and task.isdecimal()):
        return None
    try:
        command = _words(f"/proc/{task}/cmdline")
        inherited = dict(word.partition("=")[::2] for word in _words(f"/proc/{task}/environ"))
        has_own_group = os.getpgid(int(task)) != os.getpgrp()
        has_terminal = os.readlink(f"/proc/{task}/fd/0").startswith("/dev/pts/")
    except OSError:
        return None
    if any(environment.get(name) != inherited.get(name) for name in _CHANGED_BY_A_LAUNCHER):
        return None
    program, *arguments = [os.path.basename(word) for word in command] or [""]
    is_bare_shell = program.lstrip("-") in _SHELLS and all(a.startswith("-") for a in arguments)
    # Whatever its name, a shell on a terminal gives each command a process group of its own.
    is_interactive = has_terminal and (is_bare_shell or has_own_group)
    runs_once = program == "salloc" or "slurm_script" in (program, *arguments)
    return 1 if is_interactive or runs_once else int(size)


def offers_pmix(environment: Mapping[str, str]) -> bool:
    return environment.get("PMIX_NAMESPACE", "").startswith("slurm.pmix.")


def stale_variables(environment: Mapping[str, str]) -> list[str]:
    """Return those that lead to an earlier step, with which MPI would abort or hang."""
    step = f"{environment.get('SLURM_JOB_ID')}.{environment.get('SLURM_STEP_ID')}"
    stale = []
    if "." in environment.get("PMI_JOBID", "") and environment["PMI_JOBID"] != step:
        stale.append("PMI_")
    if offers_pmix(environment) and environment["PMIX_NAMESPACE"] != f"slurm.pmix.{step}":
        stale.append("PMIX_")
    return [name for name in environment if name.startswith(tuple(stale))]


def _words(path: str) -> list[str]:
    with open(path, "rb") as file:
        return os.fsdecode(file.read()).split("\0")[:-1]
