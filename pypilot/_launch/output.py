"""Prints what the ranks write, in whole lines.

A launcher passes on whatever bytes it has read, so it mixes the lines of different ranks. Instead,
each stream of each rank comes here on a connection of its own. A thread does the writing, so that
a reader who is slow, such as a pager, does not keep `pypilot run` from following the job.
"""

import codecs
import io
import math
import os
import select
import selectors
import socket
import threading
import time
from collections.abc import Callable

from pypilot._base.stderr import say

Sink = Callable[[str], object]
_Source = socket.socket | io.FileIO

_CHUNK = 1 << 16
# Anything longer is data, and is passed on in parts.
_LONGEST_LINE = 1 << 24
# An unfinished line that someone may be waiting to see, such as a prompt, is held for this long.
_PROMPT_SECONDS = 0.5
# After the job, a connection stays open if its host is cut off, or a daemon has inherited it.
_LAST_WAIT_SECONDS = 1.0


class _Stream:
    def __init__(self, descriptor: int, patience: float) -> None:
        self.descriptor, self.patience = descriptor, patience
        self.held = bytearray()
        self.due = math.inf
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")


class Output:
    def __init__(self, has_input: bool, sinks: tuple[Sink, Sink] | None = None) -> None:
        """`sinks` take the text in place of our own standard output and error."""
        self._has_input = has_input
        self.sinks = sinks
        self._streams: dict[_Source, _Stream] = {}
        self._selector = selectors.DefaultSelector()
        self._job_is_over, self._job_is_running = socket.socketpair()
        self._selector.register(self._job_is_over, selectors.EVENT_READ)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self.errors: dict[int, OSError] = {}
        """Why a descriptor could not be written."""

    def start(self) -> None:
        self._thread.start()

    def add(self, link: _Source, rank: int, descriptor: int) -> None:
        may_prompt = self.sinks or os.isatty(descriptor) or (rank == 0 and self._has_input)
        self._streams[link] = _Stream(descriptor, _PROMPT_SECONDS if may_prompt else math.inf)
        self._selector.register(link, selectors.EVENT_READ, link)

    def inlet(self, descriptor: int) -> int | None:
        """Return where the launcher itself must write, if that is not our own stream."""
        if not self.sinks:
            return None
        ours, theirs = os.pipe()
        self.add(io.FileIO(ours), 0, descriptor)
        return theirs

    def say(self, news: str) -> None:
        if self.sinks:
            self.sinks[1](f"pypilot: {news}\n")
        else:
            say(news)

    def finish(self, seconds: float) -> bool:
        """The job has ended. Wait for the rest of its output, and say if all has been printed."""
        self._job_is_running.close()
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def _serve(self) -> None:
        wait_left, next_look = math.inf, 0.0
        while wait_left == math.inf or (self._streams and wait_left > 0):
            began = time.monotonic()
            events = self._selector.select(_PROMPT_SECONDS / 4)
            now = time.monotonic()
            wait_left -= now - began
            for key, _ in events:
                if key.data:
                    self._read(key.data)
                else:
                    self._selector.unregister(self._job_is_over)
                    wait_left = _LAST_WAIT_SECONDS
            if now > next_look:
                next_look = now + _PROMPT_SECONDS / 4
                for stream in list(self._streams.values()):
                    if stream.due < now:
                        self._print(stream, len(stream.held))
        for link in list(self._streams):
            self._drop(link)
        self._selector.close()
        self._job_is_over.close()

    def _read(self, link: _Source) -> None:
        stream = self._streams[link]
        try:
            chunk = os.read(link.fileno(), _CHUNK)
        except BlockingIOError:
            return
        except OSError:
            chunk = b""
        start = len(stream.held)
        stream.held += chunk
        # A progress bar ends its lines with a carriage return. The last may be half of "\r\n".
        end = stream.held.rfind(b"\n", start) + 1
        end = end or stream.held.rfind(b"\r", max(0, start - 1), -1) + 1
        self._print(stream, len(stream.held) if len(stream.held) > _LONGEST_LINE else end)
        if stream.held:
            stream.due = min(stream.due, time.monotonic() + stream.patience)
        if not chunk or stream.descriptor in self.errors:
            self._drop(link)  # The rank's next writes then fail, as they would on a closed pipe.

    def _print(self, stream: _Stream, count: int) -> None:
        if count:
            stream.due = math.inf
        rest = memoryview(stream.held[:count])
        del stream.held[:count]
        if self.sinks and rest:
            try:
                self.sinks[stream.descriptor - 1](stream.decoder.decode(rest))
            except OSError as error:
                self.errors[stream.descriptor] = error
            return
        while rest and stream.descriptor not in self.errors:
            try:
                rest = rest[os.write(stream.descriptor, rest) :]
            except BlockingIOError:  # A launcher may put the terminal in that mode.
                select.select([], [stream.descriptor], [])
            except OSError as error:
                self.errors[stream.descriptor] = error

    def _drop(self, link: _Source) -> None:
        stream = self._streams.pop(link)
        self._print(stream, len(stream.held))
        self._selector.unregister(link)
        link.close()
