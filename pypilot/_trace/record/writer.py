"""Writes one rank's two files, so that whatever was written outlives the process.

Calls go into a window of a mapped file. Rarer entries are appended as lines of JSON, unbuffered.
After any failure the writer warns once and writes to scratch memory, so its callers never need to
check.
"""

import _thread
import contextlib
import dataclasses
import json
import os
import platform
from collections.abc import Callable, Iterator
from pathlib import Path
from time import sleep

from pypilot._base.lease import Lease
from pypilot._base.stderr import warn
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
from pypilot._trace.record.mapped_file import MappedFile, create, write_all
from pypilot._trace.record.stamps import Window

WINDOW_SIZE = 256 * 1024
_PULSE_SECONDS = 0.25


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
        self._calls: MappedFile | None = None
        self._entries: int | None = None
        self._lease: Lease | None = None
        try:
            header = HEADER.pack(MAGIC, VERSION, rank, bytes.fromhex(run), False, zero)
            self._calls = MappedFile(calls_file(folder, rank), header, STOPPED_AT)
            hold_while_alive(self._calls.descriptor, True)
            self._entries = create(entries_file(folder, rank), flags=os.O_APPEND)
            self._append({"format": FORMAT, "run": run, "zero": zero, "host": platform.node()})
            if self._calls is not None:
                self.window = self._calls.window(0, WINDOW_SIZE)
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
        self.declare("site", **dataclasses.asdict(site))
        return self._sites

    def declare(self, entry_type: str, **fields: object) -> None:
        self._append({"type": entry_type, **fields})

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
                self.window = self._calls.window(self._window_at, WINDOW_SIZE)
            except OSError as error:
                self._stop(error)

    def close(self) -> None:
        if self._calls is not None:
            self.window, self._is_complete = bytearray(WINDOW_SIZE), True
            self._calls.cut_to(self._window_at + self.offset)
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
            self._calls.mark_stopped()
        self.window = bytearray(WINDOW_SIZE)
        self._release()

    def _release(self) -> None:
        calls, entries, self._calls, self._entries = self._calls, self._entries, None, None
        if self._lease:
            self._lease.release()
        if calls is not None:
            # A mapping or a forked child may share the lock, so closing would not be enough.
            hold_while_alive(calls.descriptor, False)
            calls.close()
        if entries is not None:
            with contextlib.suppress(OSError):
                os.close(entries)
