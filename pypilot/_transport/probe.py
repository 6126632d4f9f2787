"""Learns which MPI library mpi4py loads, without starting MPI.

The answer comes from a child process. A broken library may crash whoever loads it, and a notebook's
kernel must stay free to load MPI in its own way.
"""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pathlib import Path


class Library(NamedTuple):
    vendor: str
    version: str
    path: Path
    # Whether messages take the compiled path with this library, in words.
    message_path: str = ""

    def __str__(self) -> str:
        return f"{self.vendor} {self.version} ({self.path})"


class NoLibrary(Exception):
    """mpi4py loads no MPI library. The text is its reason."""


# The process id of a child that is finding the answer, and the pipe from it.
_early: list[tuple[int, int]] = []


def begin_early() -> None:
    """Fork a child for the next `loaded_library`, which then gives no `message_path`.

    That spares the start of another Python. Only a process with one thread may call this.
    """
    reader, writer = os.pipe()
    if pid := os.fork():
        os.close(writer)
        _early.append((pid, reader))
        return
    try:
        os.dup2(writer, 1)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        _describe(with_message_path=False)
        os._exit(0)
    finally:
        os._exit(1)


def loaded_library() -> Library:
    from pathlib import Path

    answer = _early_answer() or _fresh_answer()
    vendor, version, path, message_path = os.fsdecode(answer).split("\0")[1:5]
    return Library(vendor, version, Path(path).resolve(), message_path)


def _early_answer() -> bytes | None:
    """After a failure there is none, and a fresh Python gives the reason."""
    if not _early:
        return None
    pid, reader = _early.pop()
    with open(reader, "rb") as pipe:
        answer = pipe.read()
    try:
        return None if os.waitpid(pid, 0)[1] else answer
    except ChildProcessError:  # SIGCHLD is ignored.
        return None


def _fresh_answer() -> bytes:
    import subprocess

    # -P keeps this folder's modules from shadowing the standard library's.
    child = subprocess.run(
        [sys.executable, "-P", __file__], stdin=subprocess.DEVNULL, capture_output=True
    )
    if child.returncode:
        reason = child.stderr.decode(errors="replace").strip()
        raise NoLibrary(reason or f"loading it ended with status {child.returncode}")
    return child.stdout


def _describe(with_message_path: bool) -> None:
    try:
        import mpi4py

        mpi4py.rc.initialize = False
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        sys.exit(str(error))
    message_path = ""
    if with_message_path:
        from pypilot._transport.mpi import best_mailbox

        message_path = best_mailbox()[1]
    vendor, version = MPI.get_vendor()
    facts = [vendor, ".".join(map(str, version)), _library_behind(MPI.__file__), message_path]
    # The zero bytes part these from anything that the library prints.
    os.write(1, os.fsencode("\0".join(["", *facts, ""])))


def _library_behind(extension: str) -> str:
    """Ask the dynamic loader which file gives an extension module its MPI functions."""
    import ctypes

    function = ctypes.CDLL(extension).MPI_Get_version
    dl_info = (ctypes.c_char_p * 4)()  # Four pointers, of which the first is the file's name.
    ctypes.CDLL(None).dladdr(ctypes.cast(function, ctypes.c_void_p), dl_info)
    return os.fsdecode(dl_info[0] or extension)


if __name__ == "__main__":
    _describe(with_message_path=True)
