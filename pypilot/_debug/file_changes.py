"""Sees, through an audit hook, each file that Python is about to make, change or remove."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
# For each event, where its arguments have a path, and the descriptor of the folder that holds it.
_PATHS: dict[str, list[tuple[int, int | None]]] = {
    "open": [(0, None)],
    "os.truncate": [(0, None)],
    "os.remove": [(0, 1)],
    "os.rename": [(0, 2), (1, 3)],
    "os.mkdir": [(0, 2)],
    "os.link": [(1, 3)],
    "os.symlink": [(1, 2)],
}
_FOLLOW_LINKS = ("open", "os.truncate")
_ONLY_MAKE = ("os.mkdir", "os.link", "os.symlink")
_STARTS_A_CHILD = {"subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "os.forkpty"}


def watch_files(on_new: Callable[[str], object], on_existing: Callable[[str], object]) -> None:
    """Each is called with an absolute path, before the change. Devices and caches are left out."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _PATHS or (event == "open" and not arguments[2] & (_WRITING | os.O_CREAT)):
            return
        for path in _paths(event, arguments):
            if not os.path.lexists(path):
                on_new(path)
            elif event == "open":
                flags = arguments[2]
                if flags & _WRITING and not flags & os.O_EXCL and os.path.isfile(path):
                    on_existing(path)
            elif event not in _ONLY_MAKE:
                on_existing(path)

    sys.addaudithook(audit)


def watch_children(on_start: Callable[[], object]) -> None:
    sys.addaudithook(lambda event, _: on_start() if event in _STARTS_A_CHILD else None)


def _paths(event: str, arguments: tuple[Any, ...]) -> Iterator[str]:
    for at, folder_at in _PATHS[event]:
        # A descriptor was seen as it was opened, and the call itself will refuse a bad path.
        with contextlib.suppress(TypeError, ValueError, OSError):
            path = os.fsdecode(arguments[at])
            if path.startswith(("/dev/std", "/dev/fd/", "/proc/")) or "__pycache__" in path:
                continue
            if folder_at is not None and arguments[folder_at] >= 0:
                path = os.path.join(f"/proc/self/fd/{arguments[folder_at]}", path)
            folder, name = (path, "") if event in _FOLLOW_LINKS else os.path.split(path)
            yield os.path.normpath(os.path.join(os.path.realpath(folder), name))
