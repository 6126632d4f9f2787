"""The bundle whose hub reads from whichever channel is ready."""

import itertools

from pypilot._api.bundle import Bundle
from pypilot._base.errors import ChannelClosed
from pypilot._protocol.ends import await_any


class Selector(Bundle):
    """Tells which of several channels has a message. `Pilot.selector` makes it."""

    _kind = "selector"
    _next = 0

    def select(self, timeout: float | None = None) -> int:
        """Wait for a channel with a message, and return its index. Ready channels take turns.

        Raises `TimeoutError` if none is ready in time, and `ChannelClosed` if none is left open.
        """
        with self._hub_call("select", "", ()) as call:
            deadline = self._context.deadline_after(timeout)
            if not self._channels:
                raise ChannelClosed(f"{self._spec} has no channels.")
            with self._context:
                self._context.node.receive()
                while (index := self._first_ready()) is None:
                    if not self._await_news(deadline):
                        raise TimeoutError(f"no message came on {self._spec} within {timeout} s.")
            call.result = index
        return index

    def try_select(self) -> int | None:
        """Return what `select` would, or None if no channel has a message. Never waits."""
        with self._hub_call("try_select", "", ()) as call, self._context:
            self._context.node.catch_up()
            call.result = index = self._first_ready()
        return index

    def _first_ready(self) -> int | None:
        channels = self._channels
        for index in itertools.chain(range(self._next, len(channels)), range(self._next)):
            if channels[index]._inlet.queue:
                self._next = index + 1
                return index
        return None

    def _await_news(self, deadline: float | None) -> bool:
        inlets = [channel._inlet for channel in self._channels if not channel._inlet.closed]
        if not inlets:
            raise ChannelClosed(f"every channel of {self._spec} is closed, and has been read.")
        return await_any(inlets, ("select", self._spec, None), deadline, False)
