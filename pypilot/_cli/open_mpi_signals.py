"""Takes Ctrl-C past Open MPI's launcher, to the ranks themselves.

That launcher answers SIGINT by sending its ranks SIGTERM and dropping the rest of their output,
so a program can neither catch the interrupt nor report on it. It is therefore started with SIGINT
blocked, which it does not hand down. It stays in our process group, and so keeps the terminal.
"""

import contextlib
import ctypes
import math
import os
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from pypilot._cli.launcher import Job

INTERRUPTED = 128 + signal.SIGINT

_PASSED_ON = {signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM}
# `timeout` and its like signal both a process and its group, which is still one request.
_ECHO_SECONDS = 0.2
_PR_SET_PDEATHSIG = 1


@contextlib.contextmanager
def blocked_for(job: Job) -> Iterator[None]:
    """Keep SIGINT from a launcher that is started in this block, if its job needs that."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT] if job.bypassed else [])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def interrupt_ranks(launcher: int) -> bool:
    """Interrupt the launcher's ranks on this host, and tell whether there were any."""
    found = False
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # It has ended, or is another user's.
            _, parent, group, *_ = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            if int(parent) == launcher and _is_rank(folder):
                # As from a terminal, the commands that a rank is running get it too.
                send = os.killpg if int(group) == int(folder.name) else os.kill
                send(int(folder.name), signal.SIGINT)
                found = True
    return found


def _is_rank(folder: Path) -> bool:
    """Tell a rank from the ssh or srun through which the launcher reaches other hosts."""
    return b"OMPI_COMM_WORLD_RANK=" in (folder / "environ").read_bytes()


def run_in_foreground(job: Job) -> int:
    """Run a job on our own streams, and return its status. A second Ctrl-C terminates it."""
    awaited = {signal.SIGINT, signal.SIGCHLD, *_PASSED_ON}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)

    def prepare() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, {*before, signal.SIGINT})
        # Even SIGKILL to us then ends the job.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))

    launcher = subprocess.Popen(
        job.command, env=job.environment, close_fds=False, preexec_fn=prepare
    )
    handled: dict[int, float] = {}
    forced = False
    while launcher.poll() is None:
        number = signal.sigwait(awaited)
        now = time.monotonic()
        if number == signal.SIGCHLD or now < handled.get(number, -math.inf) + _ECHO_SECONDS:
            continue
        if number != signal.SIGINT:
            launcher.send_signal(number)
        elif number in handled or not interrupt_ranks(launcher.pid):
            launcher.terminate()
            forced = True
        handled[number] = now
    return INTERRUPTED if forced else shell_status(launcher.returncode)


def shell_status(returncode: int) -> int:
    return returncode if returncode >= 0 else 128 - returncode
