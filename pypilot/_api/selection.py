"""Finds which of a selector's channels has a message. Ready channels take turns."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pypilot._api.context import Context
from pypilot._api.graph import BundleSpec
from pypilot._api.observer import Call
from pypilot._base.errors import ChannelClosed
from pypilot._protocol.ends import Inlet, await_any

# How many envelopes a select sorts as they come, before it begins a wait, which minds the timeout.
_QUICK_LOOKS = 8


class Selection:
    """The hub's side of a selector."""

    def __init__(self, context: Context, spec: BundleSpec, inlets: list[Inlet]) -> None:
        self._context = context
        self._spec = spec
        self._inlets = inlets
        self._next = 0

    def select(self, timeout: float | None) -> int:
        context = self._context
        if not context.is_running:
            context.require_running(f"select() on {self._spec}")
        if not context.observers:
            return self._select(timeout)
        with Call(context.observers, "select", self._spec, "", ()) as call:
            call.result = index = self._select(timeout)
        return index

    def messages(
        self, reads: Sequence[Callable[..., Any]], arguments: tuple[Any, ...]
    ) -> Iterator[tuple[int, Any]]:
        while True:
            try:
                index = self.select(None)
            except ChannelClosed:
                return
            yield index, reads[index](*arguments)

    def first_ready(self) -> int:
        """Return -1 if no channel has a message."""
        count = len(self._inlets)
        for step in range(self._next, self._next + count):
            inlet = self._inlets[step % count]
            if inlet.queue:
                self._next = step % count + 1
                return step % count
        return -1

    def _select(self, timeout: float | None) -> int:
        context = self._context
        node, deadline = context.node, context.deadline_after(timeout)
        if not self._inlets:
            raise ChannelClosed(f"{self._spec} has no channels.")
        index, looks = -1, _QUICK_LOOKS
        # This spells out `with context`, as a read does.
        context.lock()
        try:
            node.receive()
            while (index := self.first_ready()) < 0:
                if looks and node.receive_soon():
                    looks -= 1
                elif not self._await_news(deadline):
                    context.found_nothing("select", self._spec)
                    raise TimeoutError(f"no message came on {self._spec} within {timeout} s.")
            if looks < _QUICK_LOOKS and node.handed_out:
                # A worker's request for an item follows its result, and should not wait for it.
                node.receive()
            if not context.is_tended:
                context.settle(None)
        except BaseException as error:
            context.settle(error)
            raise
        finally:
            context.unlocked[None] = None
        return index

    def _await_news(self, deadline: float | None) -> bool:
        inlets = [inlet for inlet in self._inlets if not inlet.closed]
        if not inlets:
            raise ChannelClosed(f"every channel of {self._spec} is closed, and has been read.")
        return await_any(inlets, ("select", self._spec, None), deadline, False)
