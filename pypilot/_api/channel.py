"""A one-way channel between two processes."""

from collections.abc import Iterator
from typing import Any

from pypilot._api.graph import Process
from pypilot._api.observer import Call
from pypilot._api.port import Port, require_reader, require_writer
from pypilot._base.errors import ChannelClosed


class Channel(Port):
    """Carries messages from one process to another, in order. `Pilot.channel` makes it.

    A call at the wrong end, or while the job is not running, raises `PilotError`.
    """

    @property
    def name(self) -> str:
        """Its name in errors, reports and traces."""
        return self._spec.name

    @property
    def writer(self) -> Process:
        """The process that may write and close."""
        return self._spec.writer

    @property
    def reader(self) -> Process:
        """The process that may read."""
        return self._spec.reader

    def __repr__(self) -> str:
        return f"<{self._spec}>"

    def has_data(self) -> bool:
        """Return whether a message is there to be read. Never waits."""
        require_reader(self, "has_data")
        with Call(self._context.observers, "has_data", self._spec, "", ()) as call:
            if not self._inlet.queue:
                with self._context:
                    self._context.node.catch_up()
            call.result = found = bool(self._inlet.queue)
        return found

    def close(self) -> None:
        """Tell the reader that no more messages will come. Never waits, and may be repeated."""
        require_writer(self, "close")
        with Call(self._context.observers, "close", self._spec, "", ()), self._context:
            self._outlet.close()

    def messages(self, fmt: str, *args: Any) -> Iterator[Any]:
        """Yield each message's value, as `read` would return it, until the writer closes."""
        require_reader(self, "messages")
        if self._is_hubs:
            raise self._kept_for_the_bundle("read")
        self._codecs.to_read(fmt, args)
        return self._messages(fmt, args)

    def _messages(self, fmt: str, args: tuple[Any, ...]) -> Iterator[Any]:
        while True:
            try:
                value = self.read(fmt, *args)
            except ChannelClosed:
                return
            yield value
