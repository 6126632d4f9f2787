"""Gives a new output the permissions that the user gave to the one that it replaces."""

import contextlib
import os
import stat

from .contents import is_folder

# Read once, since reading it means setting it, which other threads must not see.
_UMASK = os.umask(0o022)
os.umask(_UMASK)
_PLAIN, _EXECUTABLE = 0o666 & ~_UMASK, 0o777 & ~_UMASK


def start_mode(old: str, file: int) -> None:
    """Keep a new open file from those who could not read the old one."""
    with contextlib.suppress(OSError):
        os.fchmod(file, _narrowed(os.stat(old).st_mode))


def keep_mode(old: str, new: str) -> None:
    """Folders are gone through. A mode that the command itself has chosen stays."""
    # Some file systems have no modes, and there may be no old file.
    with contextlib.suppress(OSError):
        before, now = os.lstat(old).st_mode, os.lstat(new).st_mode
        if stat.S_IFMT(before) != stat.S_IFMT(now) or stat.S_ISLNK(now):
            return
        for name in os.listdir(new) if is_folder(new) else ():
            keep_mode(os.path.join(old, name), os.path.join(new, name))
        if before != now and now & 0o777 in (_PLAIN, _EXECUTABLE, _narrowed(before)):
            executable = 0 if before & 0o111 else now & 0o111 & before >> 2
            os.chmod(new, stat.S_IMODE(before) | executable)


def _narrowed(mode: int) -> int:
    return _PLAIN & (mode | 0o600)
