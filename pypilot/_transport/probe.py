"""Learns which MPI library mpi4py loads, without starting MPI.

The answer comes from a child process. A broken library may crash whoever loads it, and a notebook's
kernel must stay free to load MPI in its own way.
"""

import contextlib
import os
import sys
from pathlib import Path
from typing import NamedTuple

_LOADERS_VARIABLES = ("MPI4PY_", "LD_", "DYLD_", "PYTHON", "I_MPI_")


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


def loaded_library(cache: Path | None = None) -> Library:
    """Loading MPI is a third of a short run, so the answer may be kept in the file `cache`."""
    facts = cache and _kept_answer(cache)
    if not facts:
        facts = os.fsdecode(_fresh_answer()).split("\0")[1:5]
        with contextlib.suppress(OSError):
            if cache:
                for folder in (cache.parent.parent, cache.parent):
                    folder.mkdir(0o700, exist_ok=True)
                cache.write_bytes(os.fsencode("\0".join([*facts, _circumstances(facts[2])])))
    vendor, version, path, message_path = facts
    return Library(vendor, version, Path(path).resolve(), message_path)


def _kept_answer(cache: Path) -> list[str] | None:
    with contextlib.suppress(OSError):
        *facts, then = os.fsdecode(cache.read_bytes()).split("\0")
        is_own = cache.stat().st_uid == os.geteuid()
        if is_own and len(facts) == 4 and then == _circumstances(facts[2]):
            return facts
    return None


def _circumstances(library: str) -> str:
    """Describe all that mpi4py and the dynamic loader consult when they choose a library."""
    variables = sorted(
        pair for pair in os.environ.items() if pair[0].startswith(_LOADERS_VARIABLES)
    )
    prefixes = (sys.prefix, sys.base_prefix, os.path.expanduser("~/.local"))
    places = [library, "/etc/ld.so.cache", *sys.path, *(f"{prefix}/lib" for prefix in prefixes)]
    places += [place for _, value in variables for place in value.split(os.pathsep)]
    times = {place: os.stat(place).st_ctime_ns for place in places if os.path.exists(place)}
    return repr([sys.executable, os.uname(), variables, times])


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


def _describe() -> None:
    try:
        import mpi4py

        mpi4py.rc.initialize = False
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        sys.exit(str(error))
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
    _describe()
