"""Writes one rank's two files, so that whatever was written outlives the process.

Calls go into a window of a mapped file. Touching a mapped page that the disk has no room for
raises SIGBUS, so each window's room is claimed before it is mapped. Rarer entries are appended as
lines of JSON, unbuffered. After any failure the writer warns once and writes to scratch memory, so
its callers never need to check.
"""

import _thread
import contextlib
import dataclasses
import json
import mmap
import os
import platform
from collections.abc import Callable, Iterator
from pathlib import Path
from time import sleep

from pypilot._base.lease import Lease
from pypilot._base.stderr import warn
from pypilot._trace.folder import make_way
from pypilot._trace.format import (
    ALIVE,
    ALIVE_AT,
    BEGIN,
    END,
    END_AT,
    FORMAT,
    HEADER,
    LEASE,
    MAGIC,
    RECORD_SIZE,
    STOPPED_AT,
    VERSION,
    Site,
    TraceError,
    calls_file,
    entries_file,
)
from pypilot._trace.record.exit_entry import enter_exit_in
from pypilot._trace.record.last_marks import mark_the_end_in
from pypilot._trace.record.locks import hold_while_alive, lease_while_alive
from pypilot._trace.record.stamps import Window

WINDOW_SIZE = 256 * 1024
_PULSE_SECONDS = 0.25


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


class Writer:
    """`window[offset:]` is free for records; once it is used up, `advance` maps the next.

    Times are on the rank's own clock, which reads `zero` at time 0 of the trace.
    """

    def __init__(self, folder: Path, run: str, rank: int, zero: int) -> None:
        self.window: Window = bytearray(WINDOW_SIZE)
        self.offset = HEADER.size
        self._folder = folder
        self._run, self._rank = run, rank
        self._is_complete = False
        self._sites = 0
        self._window_at = 0
        self._calls: int | None = None
        self._entries: int | None = None
        self._lease: Lease | None = None
        try:
            self._calls = _create(calls_file(folder, rank))
            hold_while_alive(self._calls, True)
            header = HEADER.pack(MAGIC, VERSION, rank, bytes.fromhex(run), False, zero)
            write_all(self._calls, header)
            self._entries = _create(entries_file(folder, rank), os.O_APPEND)
            self._append({"format": FORMAT, "run": run, "zero": zero, "host": platform.node()})
            if self._calls is not None:
                self.window = _map_window(self._calls, 0)
        except (OSError, TraceError) as error:
            self._stop(error)

    @property
    def count(self) -> int:
        return (self._window_at + self.offset - HEADER.size) // RECORD_SIZE

    def hold_lease(self, renews: bool) -> None:
        if self._calls is not None:
            self._lease = lease_while_alive(self._folder / LEASE, renews)

    def start_pulse(self, clock: Callable[[], int]) -> None:
        """Keep the time in the header, since a process that is killed cannot say when it was.

        Call this before any record is written, while the window still holds the header.
        """

        def pulse(header: Window) -> None:
            while self._calls is not None:
                ALIVE.pack_into(header, ALIVE_AT, clock())
                sleep(_PULSE_SECONDS)

        # A bare thread stays out of the program's list of threads, and is one line in a stack dump.
        with contextlib.suppress(RuntimeError):
            _thread.start_new_thread(pulse, (self.window,))

    def mark_the_end(self) -> None:
        """Have a crash of this process, or the status with which it exits, put in the header."""
        if self._calls is not None:
            with contextlib.suppress(OSError):
                mark_the_end_in(calls_file(self._folder, self._rank))

    def enter_exit_later(self) -> bool:
        return self._entries is not None and enter_exit_in(entries_file(self._folder, self._rank))

    @contextlib.contextmanager
    def even_if_closed(self) -> Iterator[None]:
        """Take entries after the job's end, unless another run has replaced the trace."""
        if self._is_complete:
            path = entries_file(self._folder, self._rank)
            with contextlib.suppress(OSError), path.open("rb") as file:
                if self._run.encode() in file.readline():
                    self._entries = os.open(path, os.O_WRONLY | os.O_APPEND)
        yield
        if self._is_complete:
            self._release()

    def define(self, site: Site) -> int:
        """Return the number, from 1, by which records name this site."""
        self._sites += 1
        self._append({"type": "site", **dataclasses.asdict(site)})
        return self._sites

    def enter(self, kind: str, time: int, **fields: object) -> None:
        self._append({"type": kind, "time": time, **fields})

    def finish(self, time: int) -> None:
        self.enter("finished", time, calls=self.count)

    def begin(self, site: int, time: int, preview: bytes = b"") -> tuple[Window, int]:
        if self.offset == WINDOW_SIZE:
            self.advance()
        window, offset = self.window, self.offset
        self.offset = offset + RECORD_SIZE
        BEGIN.pack_into(window, offset, time, preview, site)
        return window, offset

    @staticmethod
    def end(record: tuple[Window, int], time: int, outcome: int, size: int = 0) -> None:
        END.pack_into(record[0], record[1] + END_AT, outcome, size, time)

    def advance(self) -> None:
        self.offset = 0
        self._window_at += WINDOW_SIZE
        if self._calls is not None:
            try:
                self.window = _map_window(self._calls, self._window_at)
            except OSError as error:
                self._stop(error)

    def close(self) -> None:
        if self._calls is not None:
            self.window, self._is_complete = bytearray(WINDOW_SIZE), True
            with contextlib.suppress(OSError):
                os.ftruncate(self._calls, self._window_at + self.offset)
        self._release()

    def _append(self, entry: dict[str, object]) -> None:
        if self._entries is not None:
            try:
                write_all(self._entries, json.dumps(entry).encode() + b"\n")
            except OSError as error:
                self._stop(error)

    def _stop(self, error: Exception) -> None:
        warn(
            f"rank {self._rank} stops recording in {self._folder}: {error}. The program carries on."
        )
        if self._calls is not None:
            with contextlib.suppress(OSError):
                os.pwrite(self._calls, b"\1", STOPPED_AT)
        self.window = bytearray(WINDOW_SIZE)
        self._release()

    def _release(self) -> None:
        calls, entries, self._calls, self._entries = self._calls, self._entries, None, None
        if self._lease:
            self._lease.release()
        if calls is not None:
            # A mapping or a forked child may share the lock, so closing would not be enough.
            hold_while_alive(calls, False)
        for descriptor in (calls, entries):
            if descriptor is not None:
                with contextlib.suppress(OSError):
                    os.close(descriptor)


def _create(path: Path, flags: int = 0) -> int:
    make_way(path)
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | flags, 0o600)


def _map_window(descriptor: int, start: int) -> mmap.mmap:
    # Unlike fallocate, zeros work anywhere, and make the first touch of each page cheaper.
    end = os.lseek(descriptor, 0, os.SEEK_END)
    write_all(descriptor, bytes(start + WINDOW_SIZE - end))
    return mmap.mmap(descriptor, WINDOW_SIZE, offset=start)
