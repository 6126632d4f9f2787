"""Takes Ctrl-C past Open MPI's launcher, to the ranks themselves.

That launcher answers SIGINT by sending its ranks SIGTERM and dropping the rest of their output,
so a program can neither catch the interrupt nor report on it. It is therefore started with SIGINT
blocked, which it does not hand down. It stays in our process group, and so keeps the terminal.
"""

import contextlib
import os
import signal
from collections.abc import Iterator
from pathlib import Path

from pypilot._cli.launcher import Job

INTERRUPTED = 128 + signal.SIGINT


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


def shell_status(returncode: int) -> int:
    return returncode if returncode >= 0 else 128 - returncode
