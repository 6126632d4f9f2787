"""Notices when C or Fortran code ends the process, which passes by all of Python's exit hooks.

MPICH's launcher can take a rank that leaves this way with status 0 for a success.
"""

import ctypes
import os
from collections.abc import Callable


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
