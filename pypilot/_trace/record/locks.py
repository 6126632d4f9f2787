"""File locks, which are a help where the system and its disks have them, and never a need."""

import contextlib
from pathlib import Path

from pypilot._base.lease import Lease


def lease_while_alive(path: Path, renews: bool) -> Lease | None:
    """Show the hosts that `flock` does not reach that the job runs. A later job takes over."""
    with contextlib.suppress(OSError):
        path.unlink(missing_ok=True)
        return Lease(path, renews=renews)
    return None


def hold_while_alive(descriptor: int, is_held: bool) -> None:
    """The lock ends with the process, which tells a running job from a killed one."""
    with contextlib.suppress(ImportError, OSError):
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if is_held else fcntl.LOCK_UN)


def hold_for_append(descriptor: int, is_held: bool) -> None:
    """Over NFS, appends from different hosts overwrite one another unless they take turns."""
    with contextlib.suppress(ImportError, OSError):
        import fcntl

        fcntl.lockf(descriptor, fcntl.LOCK_EX if is_held else fcntl.LOCK_UN)
