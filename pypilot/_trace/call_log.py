"""The text log of -pisvc=c: one file, to which every rank appends whole lines, unbuffered."""

import contextlib
import fcntl
import os
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter_ns as clock
from typing import Any

from pypilot._base.words import printable
from pypilot._trace.format import POLLS, WRITES, TraceError
from pypilot._trace.places import users_frame
from pypilot._trace.previews import describe_all
from pypilot._trace.writer import warn, write_all

_OPENING = b"# pypilot call log"
_HEADING = _OPENING + b", version 1\n# seconds\tprocess\tevent\ton\tat\tformat\ttext\n"


def begin_log(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists():
        with path.open("rb") as file:
            if not _OPENING.startswith(file.read(len(_OPENING))):
                raise TraceError(
                    f"{path} is in the way and is no call log; move it, or use -pilog="
                )
    path.write_bytes(_HEADING)


class CallLog:
    def __init__(self, path: Path, process: str, zero: int, across_hosts: bool) -> None:
        self._path = path
        self._process = process
        self._zero = zero
        self._across_hosts = across_hosts
        self._fruitless: set[tuple[str, str]] = set()
        self._file: int | None = None
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        except OSError as error:
            self._stop(error)

    def wrap(self, inner: Callable[..., Any], call: str, on: str) -> Callable[..., Any]:
        def before(*args: Any, **keywords: Any) -> Any:
            fmt = args[0] if args and isinstance(args[0], str) else ""
            self.write(call, on, here(), fmt, describe_all(args[1:]) if call in WRITES else "")
            return inner(*args, **keywords)

        def after() -> Any:
            found, at = inner(), here()
            if found is not None and found is not False:
                self.write(call, on, at, text=str(found))
            elif (on, at) not in self._fruitless:
                streak = self._fruitless | {(on, at)}
                self.write(call, on, at, text=str(found))
                self._fruitless = streak
            return found

        return after if call in POLLS else before

    def write(self, event: str, on: str = "", at: str = "", fmt: str = "", text: str = "") -> None:
        self._fruitless = set()
        if (file := self._file) is None:
            return
        fields = (f"{(clock() - self._zero) / 1e9:.6f}", self._process, event, on, at, fmt, text)
        line = "\t".join(map(printable, fields)).encode() + b"\n"
        try:
            self._lock(file, fcntl.LOCK_EX)
            write_all(file, line)
        except OSError as error:
            self._stop(error)
        else:
            self._lock(file, fcntl.LOCK_UN)

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with contextlib.suppress(OSError):
                os.close(file)

    def _lock(self, file: int, operation: int) -> None:
        # Over NFS, appends from different hosts overwrite one another unless they take turns.
        if self._across_hosts:
            with contextlib.suppress(OSError):
                fcntl.lockf(file, operation)

    def _stop(self, error: OSError) -> None:
        warn(f"{self._process} stops logging to {self._path}: {error}. The program carries on.")
        self.close()


def here() -> str:
    frame = users_frame(sys._getframe(1))
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
