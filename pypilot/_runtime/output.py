"""Gets a rank's output, and its last words, to the user before the job is ended."""

import contextlib
import functools
import gc
import io
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TextIO

from pypilot._base.stderr import write_unbuffered


class _Capture(NamedTuple):
    """pytest's capture of output, and the descriptors that lead past it."""

    manager: Any
    stdout: int
    stderr: int


@functools.cache
def _pytests_capture() -> _Capture | None:
    # pytest shows what it has captured when a test ends, which it never does in a job that fails.
    kind = getattr(sys.modules.get("_pytest.capture"), "CaptureManager", None)
    for manager in gc.get_referrers(kind) if kind else ():
        if type(manager) is kind:
            with contextlib.suppress(Exception), manager.global_and_fixture_disabled():
                return _Capture(manager, os.dup(1), os.dup(2))
    return None


def real_stderr() -> int:
    """Return a descriptor for reports. The first call must be in the main thread."""
    capture = _pytests_capture()
    return capture.stderr if capture else 2


def buffer_by_line() -> None:
    # An abort, a crash or SIGTERM loses what is buffered.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__):
        with contextlib.suppress(Exception):
            stream.flush()  # type: ignore[union-attr]


def rescue_output() -> None:
    """The job is about to be ended, so let out all that the program has printed."""
    usage.release()
    flush_output()
    if capture := _pytests_capture():
        with contextlib.suppress(Exception):
            printed, errors = capture.manager.read_global_capture()
            write_unbuffered(printed, capture.stdout)
            write_unbuffered(errors, capture.stderr)


def print_last_words(report: str) -> None:
    rescue_output()
    write_unbuffered(f"{report}\n", real_stderr())


class UsageText:
    """Holds back a usage text, which every rank would print, until it is known who prints it.

    It begins with the word "usage", or is anything from argparse, and runs to the program's exit.
    """

    def __init__(self) -> None:
        self._streams: list[TextIO] = []
        self._held: list[tuple[Callable[[str], int], str]] = []

    @property
    def text(self) -> str:
        return "".join(text for _, text in self._held)

    def watch(self) -> None:
        self.release()
        for stream in {sys.stdout, sys.stderr}:
            if isinstance(stream, io.TextIOWrapper) and "write" not in vars(stream):
                vars(stream)["write"] = functools.partial(self._write, stream.write)
                self._streams.append(stream)

    def release(self, prints: bool = True) -> None:
        streams, held, self._streams, self._held = self._streams, self._held, [], []
        for stream in streams:
            vars(stream).pop("write", None)
        for write, text in held if prints else ():
            with contextlib.suppress(OSError, ValueError):
                write(text)

    def _write(self, write: Callable[[str], int], text: str) -> int:
        is_usage = isinstance(text, str) and (
            self._held
            or text.lstrip()[:6].lower() == "usage:"
            or sys._getframe(1).f_globals.get("__name__") == "argparse"
        )
        if not (is_usage and self._streams):
            return write(text)
        self._held.append((write, text))
        return len(text)


usage = UsageText()
