"""Runs a job on our own streams, and starts it again after a loss, on the hosts that answer."""

import contextlib
import os
import shlex
from collections import Counter
from collections.abc import Sequence

from pypilot._base import options
from pypilot._base.stderr import say
from pypilot._base.words import counted, listed
from pypilot._launch import hosts
from pypilot._launch.attempt import Attempt, Launch, Signals, capture
from pypilot._launch.launcher import Launcher, LaunchError, available_cores, choose_launcher
from pypilot._os.invitation import RESTART

_LOST_AFTER_SECONDS = 60.0
_ANSWER_SECONDS = 10
_PROBES_AT_ONCE = 32


def run_job(
    command: Sequence[str],
    size: int | None,
    restarts: int = 0,
    lost_after: float | None = None,
    watches: bool = True,
) -> int:
    """Return the job's status. With no `size` there is a rank for each core."""
    program = list(command)
    pi_options = options.remove_options(program)
    ranks = size or available_cores()
    launcher = choose_launcher(ranks)
    lost_after = lost_after or (_LOST_AFTER_SECONDS if restarts else None)
    signals = Signals()
    for restart in range(restarts + 1):
        variables = {options.VARIABLE: shlex.join(pi_options)} if pi_options else {}
        if restarts:
            variables[RESTART] = str(restart)
        if restart and "SLURM_JOB_ID" in os.environ:
            # A step with a task on a lost node never ends, and so never gives back its cores.
            variables["SLURM_OVERLAP"] = "1"
        launch = Launch(launcher, ranks, program or command, variables, _has_input(), lost_after)
        attempt = Attempt(launch._replace(watches=watches), signals)
        ending = attempt.run()
        if not ending.is_loss or not restarts:
            break
        if restart == restarts:
            say(f"giving up after {counted(restarts, 'restart')}.")
            break
        if launcher:
            launcher, ranks = _regroup(launcher, ranks, bool(size), attempt)
        signals.take()
        if signals.request:
            return 128 + signals.request
        say(f"starting the program again (restart {restart + 1} of {restarts}).")
    return ending.status


def _regroup(
    launcher: Launcher, ranks: int, size_is_fixed: bool, attempt: Attempt
) -> tuple[Launcher, int]:
    """Return a launcher for the hosts that still answer, and the number of ranks to start."""
    slots = hosts.slots_of(launcher)
    if len(slots) < 2:
        return launcher, ranks
    silent = _silent_hosts(launcher, list(slots), attempt.hosts_that_answered)
    if not silent:
        return launcher, ranks
    left = Counter({host: count for host, count in slots.items() if host not in silent})
    if not left:
        raise LaunchError(f"none of the job's hosts answers: {listed(silent)}.")
    if not size_is_fixed:
        ranks = max(1, ranks * left.total() // slots.total())
    say(f"no answer from {listed(silent)}; going on with {listed(list(left))}.")
    return hosts.kept_to(launcher, left, ranks), ranks


def _silent_hosts(launcher: Launcher, names: list[str], known_to_answer: set[str]) -> list[str]:
    """Return those on which the launcher can no longer start a command."""
    from concurrent.futures import ThreadPoolExecutor

    def answers(host: str) -> bool:
        output: list[str] = []
        # A step of the lost job may still hold the host's cores.
        variables = {"SLURM_OVERLAP": "1"}
        there = hosts.kept_to(launcher, Counter([host]), 1)
        launch = Launch(there, 1, ["echo", "up"], variables, timeout=_ANSWER_SECONDS)
        with contextlib.suppress(TimeoutError):
            capture(launch, output.append, lambda _: None)
        return "up" in "".join(output).split()

    if not (launcher.family or launcher.is_srun):
        return []
    doubtful = [host for host in names if host not in known_to_answer]
    with ThreadPoolExecutor(_PROBES_AT_ONCE) as pool:
        found = list(pool.map(answers, doubtful))
    return [host for host, is_up in zip(doubtful, found, strict=True) if not is_up]


def _has_input() -> bool:
    try:
        return not os.path.samestat(os.fstat(0), os.stat(os.devnull))
    except OSError:
        return False
