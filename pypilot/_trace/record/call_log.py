"""The text log of -pisvc=c: one file, to which every rank appends whole lines, unbuffered."""

import contextlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from time import perf_counter_ns as clock

from pypilot._api.context import Context
from pypilot._api.observer import Call, Observer, Tag
from pypilot._base.failure import Failure
from pypilot._base.quoting import shown
from pypilot._base.stderr import warn
from pypilot._base.words import printable
from pypilot._deadlock.analysis import Snapshot
from pypilot._trace.folder import RUN, boundary_at, open_private
from pypilot._trace.format import TraceError, address
from pypilot._trace.previews import describe_all
from pypilot._trace.record.locks import hold_for_append
from pypilot._trace.record.mapped_file import write_all
from pypilot._trace.record.places import users_frame
from pypilot._trace.record.sites import gives_values, is_poll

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
    # A program's later jobs and restarts add to its log, each after a heading of its own.
    if boundary_at(path) == RUN or not path.exists():
        open_private(path).close()
    with path.open("ab") as log:
        log.write(_HEADING)


class CallLog(Observer):
    def __init__(self, path: Path, context: Context, zero: int, across_hosts: bool) -> None:
        self._logs_calls = context.options.call_log
        self._path = path
        self._name_of = context.graph.name_of
        self._process = self._name_of(context.rank)
        self._zero = zero
        self._across_hosts = across_hosts
        self._fruitless: set[tuple[str, str]] = set()
        self._file: int | None = None
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        except OSError as error:
            self._stop(error)

    def begin(self, call: Call) -> None:
        if self._logs_calls and not is_poll(call):
            fmt = call.format if isinstance(call.format, str) else ""
            values = describe_all(call.arguments) if gives_values(call) else ""
            ends = [self._address("to", *sent[:2]) for sent in call.sends if not call.is_collective]
            ends += [self._address("from", *call.expects)] if call.expects else []
            text = "; ".join(filter(None, [*ends, values]))
            self.write(call.name, call.subject.name, _here(), fmt, text)

    def end(self, call: Call, token: None) -> None:
        if not self._logs_calls or call.error is not None:
            return
        for begun in (call, *call.completes):
            for peer, tag, _ in begun.received if begun.expects else ():
                if (peer, tag) != begun.expects:
                    text = self._address("from", peer, tag)
                    self.write("received", begun.subject.name, _here(), text=text)
        if not is_poll(call):
            return
        found, poll = call.result, (call.subject.name, _here())
        if found is not None and found is not False:
            self.write(call.name, *poll, text=str(found))
        elif poll not in self._fruitless:
            streak = self._fruitless | {poll}
            self.write(call.name, *poll, text=str(found))
            self._fruitless = streak

    def note(self, text: str) -> None:
        self.write("note", at=_here(), text=text)

    def failed(self, failure: Failure) -> None:
        self.write("failed", text=failure.report)

    def deadlocked(self, stuck: Mapping[int, Snapshot], failure: Failure) -> None:
        self.write("deadlock", text=failure.report)

    def finished(self) -> None:
        self.write("finished")

    def write(self, event: str, on: str = "", at: str = "", fmt: str = "", text: str = "") -> None:
        self._fruitless = set()
        if (file := self._file) is None:
            return
        fields = (f"{(clock() - self._zero) / 1e9:.6f}", self._process, event, on, at, fmt, text)
        line = "\t".join(map(printable, fields)).encode() + b"\n"
        try:
            self._lock(file, True)
            write_all(file, line)
        except OSError as error:
            self._stop(error)
        else:
            self._lock(file, False)

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with contextlib.suppress(OSError):
                os.close(file)

    def _address(self, way: str, peer: int | None, tag: Tag) -> str:
        name = None if peer is None else self._name_of(peer)
        return address(way, name, None if tag is None else shown(tag))

    def _lock(self, file: int, is_held: bool) -> None:
        if self._across_hosts:
            hold_for_append(file, is_held)

    def _stop(self, error: OSError) -> None:
        warn(f"{self._process} stops logging to {self._path}: {error}. The program carries on.")
        self.close()


def _here() -> str:
    frame = users_frame(sys._getframe(1))
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
