"""Notices when C, Fortran or `os._exit` ends the process, which passes by Python's exit hooks.

MPICH's launcher can take a rank that leaves this way with status 0 for a success.
"""

import ctypes
import functools
import os
from collections.abc import Callable
from typing import NoReturn

from pypilot._runtime.output import flush_output


def watch_os_exit(on_exit: Callable[[int], None]) -> Callable[[], None]:
    """Call `on_exit` with the status from within `os._exit`. Return what ends the watch."""
    plain_exit, watching = os._exit, {os.getpid()}

    @functools.wraps(plain_exit, assigned=("__name__", "__qualname__", "__doc__"))
    def noticing_exit(status: int) -> NoReturn:
        if os.getpid() in watching and isinstance(status, int):
            watching.clear()
            on_exit(status)
        plain_exit(status)

    def stop() -> None:
        watching.clear()
        if os._exit is noticing_exit:
            os._exit = plain_exit

    noticing_exit.__module__ = "os"  # It is pickled by that name, as the plain one would be.
    os._exit = noticing_exit
    return stop


def change_exit_status(status: int) -> None:
    """From an exit handler, make the process end with this status.

    glibc lets a handler of `exit` call `exit` again, and goes on with the other handlers. So
    Python, MPI and C libraries still close their files. Elsewhere the process ends at once.
    """
    libc = ctypes.CDLL(None) if os.name == "posix" else None
    if libc and hasattr(libc, "gnu_get_libc_version"):
        libc["__cxa_atexit"](libc.exit, ctypes.c_void_p(status), None)
    else:
        flush_output()
        os._exit(status)


def watch_c_exit(on_exit: Callable[[int], None]) -> Callable[[], None]:
    """Call `on_exit` with the status from within C's `exit`. Return what ends the watch.

    The watch must be ended before Python is. Only glibc is known to let a handler be taken back.
    """
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "gnu_get_libc_version"):
        return lambda: None
    watching = {os.getpid()}

    def notice(_: object, status: int) -> None:
        if os.getpid() in watching:
            watching.clear()
            libc.fflush(None)
            on_exit(status)

    handler = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int)(notice)

    def stop() -> None:
        watching.clear()
        # This runs and removes the handlers whose third argument was the given address.
        libc["__cxa_finalize"](handler)

    libc["__cxa_atexit"](handler, None, handler)
    return stop
