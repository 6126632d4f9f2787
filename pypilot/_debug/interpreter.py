"""Begins and ends a program as Python does, in a process that Python started for something else."""

import atexit
import contextlib
import ctypes
import gc
import io
import os
import sys
import threading
from collections.abc import Callable, Container
from typing import NoReturn

from pypilot._base.place import is_internal
from pypilot._runtime.exit_hooks import hooks
from pypilot._runtime.failure import INTERRUPT_STATUS
from pypilot._runtime.output import flush_output

_c_exit = ctypes.PyDLL(None).exit


def run_as_python_does(
    program: Callable[[], object], on_uncaught: Callable[[BaseException], None]
) -> int:
    """Run a program, print what it raises, and return its exit status."""
    try:
        program()
    except SystemExit as request:
        if request.code is None or isinstance(request.code, int):
            return (request.code or 0) % 256
        print(request.code, file=sys.stderr)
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


def exit_as_python_does(status: int, inherited: Container[str]) -> NoReturn:
    """Run the exit handlers and write out open files, but leave the inherited modules alone.

    Taking those apart would copy the server's memory, and take longer than a small job.
    """
    try:
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
        flush_output()
        own = [name for name in sys.modules if name not in inherited or name == "__main__"]
        # An object that is freed may still import, so only the script and open files go first.
        del sys.modules["__main__"]
        _flush_files()
        gc.collect()
        for name in own:
            sys.modules.pop(name, None)
        gc.collect()
        _flush_files()
        flush_output()
        # C and Fortran libraries have their own handlers and buffers.
        _c_exit(status)
    finally:
        os._exit(status)


def _flush_files() -> None:
    # The server's objects are frozen, and so are not among these.
    for thing in gc.get_objects():
        if type(thing) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with contextlib.suppress(OSError, ValueError):
                thing.flush()
