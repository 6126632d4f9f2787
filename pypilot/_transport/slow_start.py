"""Lets a rank that has waited long for the others to start say what it waits for."""

import contextlib
import sys
from collections.abc import Iterator

_PATIENCE = 10
_SIGEV_THREAD = 2


def patience(rank: int) -> int:
    """Return the seconds after which to speak. Later ranks wait longer, so that few do."""
    return _PATIENCE + rank**2 // 4


@contextlib.contextmanager
def said_after(seconds: int, text: str) -> Iterator[None]:
    """Print a line if the block is still running by then.

    No Python runs while mpi4py starts MPI, so a timer of the C library calls C's `warnx`.
    """
    if sys.platform != "linux":
        yield
        return
    import ctypes

    class Event(ctypes.Structure):
        _fields_ = (
            ("argument", ctypes.c_char_p),
            ("signal", ctypes.c_int),
            ("kind", ctypes.c_int),
            ("function", ctypes.c_void_p),
            ("rest", ctypes.c_char * 64),
        )

    library, timer = ctypes.CDLL("librt.so.1"), ctypes.c_void_p()
    say = ctypes.cast(library.warnx, ctypes.c_void_p)
    event = Event(text.replace("%", "%%").encode(errors="replace"), 0, _SIGEV_THREAD, say)
    with contextlib.ExitStack() as undo:
        if library.timer_create(0, ctypes.byref(event), ctypes.byref(timer)) == 0:
            undo.callback(library.timer_delete, timer)
            library.timer_settime(timer, 0, (ctypes.c_long * 4)(0, 0, seconds, 0), None)
        yield
