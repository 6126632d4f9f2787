"""Finds what else in this process could call MPI: other threads, and native code."""

import contextlib
import gc
import os
import sys
import threading
from types import FrameType

from mpi4py import MPI

from pypilot import _base, _runtime, _trace, _watch
from pypilot._base.place import is_internal

# The threads that begin in these folders never run the program's code.
_OWN_FOLDERS = tuple(layer.__path__[0] + os.sep for layer in (_base, _runtime, _trace, _watch))
_PARTS_OF_MPI = ("libmpi", "libpmpi", "libopen-", "libmca_", "mca_", "libompi", "libopen_mpi")
_CFFI = ("cffi.api", "_cffi_backend")
_was_native = False


def has_active_threads(apart_from: int) -> bool:
    threads = sys._current_frames()
    return not all(thread == apart_from or _is_passive(frame) for thread, frame in threads.items())


def _is_passive(innermost: FrameType) -> bool:
    # An executor's idle thread does nothing until another gives it work.
    code = innermost.f_code
    if code.co_name == "_worker" and code.co_filename.endswith("concurrent/futures/thread.py"):
        return True
    frame: FrameType | None = innermost
    outermost = ""
    while frame:
        if frame.f_code.co_filename != threading.__file__:
            outermost = frame.f_code.co_filename
        frame = frame.f_back
    return outermost.startswith(_OWN_FOLDERS) or outermost.endswith("tqdm/_monitor.py")


def has_native_code() -> bool:
    """Return whether anything but mpi4py has a way to MPI's functions."""
    global _was_native
    _was_native = (
        _was_native
        or _is_called_through_ctypes()
        or _is_called_through_cffi()
        or _is_linked_elsewhere()
    )
    return _was_native


def _is_called_through_ctypes() -> bool:
    ctypes = sys.modules.get("ctypes")
    kinds = (ctypes.CDLL, ctypes.PyDLL) if ctypes else ()
    # A library keeps each function that it has looked up.
    libraries = gc.get_referrers(*kinds) if kinds else ()
    return any(_names_mpi(list(vars(library))) for library in libraries if type(library) in kinds)


def _is_called_through_cffi() -> bool:
    things = gc.get_objects() if "_cffi_backend" in sys.modules else ()
    # A library lists each function that has been declared for it.
    return any(_names_mpi(dir(it)) for it in things if getattr(type(it), "__module__", "") in _CFFI)


def _names_mpi(functions: list[str]) -> bool:
    """mpi4py asks MPI's library only what it is."""
    return any(
        name.lower().startswith(("mpi_", "pmpi_")) and not name.startswith(("MPI_Get_", "MPI_Abi"))
        for name in functions
    )


def _is_linked_elsewhere() -> bool:
    import _ctypes

    try:
        with open("/proc/self/maps", errors="surrogateescape") as mappings:
            paths = {line.split(None, 5)[-1].strip() for line in mappings if " r-xp " in line}
    except OSError:
        return True
    for path in paths - {os.path.realpath(MPI.__file__)}:
        name = os.path.basename(path)
        if ".so" in name and not name.startswith(_PARTS_OF_MPI) and not is_internal(path):
            # The search covers all that the library is linked with.
            with contextlib.suppress(OSError):
                _ctypes.dlsym(_ctypes.dlopen(path, os.RTLD_NOLOAD), "MPI_Send")
                return True
    return False
