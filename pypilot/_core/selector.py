"""The bundle whose hub reads from whichever channel is ready."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pypilot._core.bundle import Bundle
from pypilot._core.channel import Channel, deadline_after
from pypilot._core.errors import ChannelClosed
from pypilot._core.node import Node, Wait

if TYPE_CHECKING:
    from pypilot._core.graph import Process
    from pypilot._core.job import Job


class Selector(Bundle):
    """Tells which of several channels has a message. `Pilot.selector` makes it."""

    _kind = "selector"
    _hub_call = "select"
    _hub_writes = False

    def __init__(
        self, job: Job, hub: Process | None, channels: Sequence[Channel], name: str
    ) -> None:
        super().__init__(job, hub, channels, name)
        self._next = 0

    def select(self, timeout: float | None = None) -> int:
        """Wait for a channel with a message, and return its index. Ready channels take turns.

        Raises `TimeoutError` if none is ready in time, and `ChannelClosed` if none is left open.
        """
        self._check_hub("select")
        deadline = deadline_after(timeout)
        if not self._channels:
            raise ChannelClosed(f"{self._label} has no channels.")
        with (node := self._channels[0]._inlet.node):
            node.receive()
            while (index := self._first_ready()) is None:
                if not self._await_news(node, deadline):
                    raise TimeoutError(f"no message came on {self._label} within {timeout} s.")
            return index

    def try_select(self) -> int | None:
        """Return what `select` would, or None if no channel has a message. Never waits."""
        self._check_hub("try_select")
        if not self._channels:
            return None
        with (node := self._channels[0]._inlet.node):
            node.catch_up()
            return self._first_ready()

    def _first_ready(self) -> int | None:
        channels = self._channels
        for index in itertools.chain(range(self._next, len(channels)), range(self._next)):
            if channels[index]._inlet.queue:
                self._next = index + 1
                return index
        return None

    def _await_news(self, node: Node, deadline: float | None) -> bool:
        inlets = [channel._inlet for channel in self._channels if not channel._inlet.closed]
        if not inlets:
            raise ChannelClosed(f"every channel of {self._label} is closed, and has been read.")
        wait = Wait(
            ("select", self._label, None),
            lambda: [inlet.need_message() for inlet in inlets],
            deadline,
            any_suffices=True,
        )
        return node.wait(lambda: any(inlet.queue or inlet.closed for inlet in inlets), wait)

    def _check_channel_call(self, call: str) -> None:
        """A selector's channels stay ordinary."""
