"""Learns which MPI library mpi4py loads, without starting MPI.

The answer comes from a child process that runs this file. A broken library may crash whoever
loads it, and a notebook's kernel must stay free to load MPI in its own way.
"""

import ctypes
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Library:
    vendor: str
    version: str
    path: Path
    # Whether messages take the compiled path with this library, in words.
    message_path: str = ""

    def __str__(self) -> str:
        return f"{self.vendor} {self.version} ({self.path})"


class NoLibrary(Exception):
    """mpi4py loads no MPI library. The text is its reason."""


def loaded_library() -> Library:
    # -P keeps this folder's modules from shadowing the standard library's.
    child = subprocess.run(
        [sys.executable, "-P", __file__],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if child.returncode:
        raise NoLibrary(child.stderr.strip() or f"loading it ended with status {child.returncode}")
    vendor, version, path, message_path = json.loads(child.stdout.splitlines()[-1])
    return Library(vendor, version, Path(path).resolve(), message_path)


def _describe() -> None:
    try:
        import mpi4py

        mpi4py.rc.initialize = False
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        sys.exit(str(error))
    from pypilot._transport.mpi import best_mailbox

    vendor, version = MPI.get_vendor()
    path = _library_behind(MPI.__file__)
    print(json.dumps([vendor, ".".join(map(str, version)), path, best_mailbox()[1]]))


def _library_behind(extension: str) -> str:
    """Ask the dynamic loader which file gives an extension module its MPI functions."""
    function = ctypes.CDLL(extension).MPI_Get_version
    dl_info = (ctypes.c_char_p * 4)()  # Four pointers, of which the first is the file's name.
    ctypes.CDLL(None).dladdr(ctypes.cast(function, ctypes.c_void_p), dl_info)
    return os.fsdecode(dl_info[0] or extension)


if __name__ == "__main__":
    _describe()
