"""Keeps whole the lines of commands that share steward's standard output."""

import os
import select
from collections.abc import Callable

from pypilot.progress import format_size

_LONGEST_LINE = 2**26
_PIPE_BYTES = 2**16


class Printer:
    """Writes what any worker's `LinePipe` has passed on.

    Only MAIN prints, since a launcher would mix the lines of several ranks.
    """

    def __init__(self) -> None:
        self._line_open = False

    def print(self, lines: bytes) -> None:
        rest = memoryview(b"\n" + lines if self._line_open else lines)
        self._line_open = not lines.endswith(b"\n")
        while rest:
            try:
                rest = rest[os.write(1, rest) :]
            except BlockingIOError:
                select.select([], [1], [])


class LinePipe:
    """A command's standard output, which is passed on in whole lines."""

    def __init__(self, pass_on: Callable[[bytes], None]) -> None:
        self._pass_on = pass_on
        reading, writing = os.pipe()
        self._reader = os.fdopen(reading, "rb", buffering=0)
        self.writer = os.fdopen(writing, "wb", buffering=0)
        self._poller = select.poll()
        self._poller.register(reading, select.POLLIN)
        self._held = bytearray()
        self.ended = False

    def pump(self, timeout: float) -> bool:
        """Return whether anything came in time. Raises ValueError for an endless line."""
        if self.ended or not self._poller.poll(timeout * 1000):
            return False
        data = self._reader.read(_PIPE_BYTES)
        self.ended = not data
        lines, line_end, rest = data.rpartition(b"\n")
        if line_end:
            self._pass_on(bytes(self._held + lines + line_end))
            self._held.clear()
        self._held += rest
        if len(self._held) > _LONGEST_LINE:
            longest = format_size(_LONGEST_LINE)
            raise ValueError(f"printed a line of over {longest}; give the task a file as stdout")
        return True

    def drain(self) -> None:
        """Call this once the command has ended."""
        while self.pump(0):
            pass
        if self._held:
            self._pass_on(bytes(self._held))

    def close(self) -> None:
        self._reader.close()
        self.writer.close()
