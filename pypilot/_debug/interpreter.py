"""Begins and ends a program as Python does, in a process that Python started for something else."""

import atexit
import contextlib
import ctypes
import gc
import io
import os
import sys
import threading
from collections.abc import Callable, Iterable
from typing import NoReturn

from pypilot._base import stderr
from pypilot._base.failure import INTERRUPT_STATUS
from pypilot._base.place import is_internal
from pypilot._runtime.exit_hooks import hooks
from pypilot._runtime.output import flush_output

_libc = ctypes.PyDLL(None)
_c_exit, _c_flush = _libc.exit, _libc.fflush
_BUFFERED_FILES = frozenset({io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom})


def run_as_python_does(
    program: Callable[[], object], on_uncaught: Callable[[BaseException], None]
) -> int:
    """Run a program, print what it raises, and return its exit status."""
    try:
        program()
    except SystemExit as request:
        if request.code is None or isinstance(request.code, int):
            return (request.code or 0) % 256
        stderr.write(f"{request.code}\n")
        return 1
    except BaseException as error:
        trace = error.__traceback__
        while trace and is_internal(trace.tb_frame.f_code.co_filename):
            trace = trace.tb_next
        sys.last_value = error.with_traceback(trace)
        sys.excepthook(type(error), error, trace)
        on_uncaught(error)
        return INTERRUPT_STATUS if isinstance(error, KeyboardInterrupt) else 1
    hooks.note_return()
    return 0


def finish_as_python_does(own_modules: Iterable[str]) -> None:
    """Run the exit handlers and write out open files, but leave the inherited modules alone.

    Taking those apart would copy the server's memory, and take longer than a small job.
    """
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    # The server's objects are frozen, and so are not among these.
    for file in [thing for thing in gc.get_objects() if type(thing) in _BUFFERED_FILES]:
        with contextlib.suppress(OSError, ValueError):
            file.flush()
    for name in ("__main__", *own_modules):
        sys.modules.pop(name, None)
    gc.collect()
    flush_output()
    _c_flush(None)


def exit_as_c_does(status: int) -> NoReturn:
    """C and Fortran libraries have their own handlers and buffers."""
    _c_exit(status)
    os._exit(status)
