"""The bundles whose hub writes: broadcaster and scatterer."""

from collections.abc import Mapping
from typing import Any

from pypilot._api.bundle import Bundle
from pypilot._base.errors import FormatError
from pypilot._base.quoting import shown
from pypilot._format.layout import Message
from pypilot._protocol.collectives import send_to_all, send_to_each
from pypilot._protocol.node import CallSite

_UNORDERED = (Mapping, set, frozenset)


class _FanOut(Bundle):
    def _send(self, site: CallSite, common: Message | None, shares: list[Message] | None) -> None:
        context, outlets = self._context, []
        for channel in self._channels:
            if channel._outlet.closed:
                raise channel._closed_to(site[0])
            outlets.append(channel._outlet)
        if not outlets:
            return
        context.lock()
        try:
            if common is not None:
                send_to_all(outlets, common, self._members, site)
            elif shares is not None:
                send_to_each(outlets, shares, site)
            if not context.is_tended:
                context.settle(None)
        except BaseException as error:
            context.settle(error)
            raise
        finally:
            context.unlocked[None] = None


class Broadcaster(_FanOut):
    """Sends the same message to the whole rim. `Pilot.broadcaster` makes it."""

    _kind = "broadcaster"

    def broadcast(self, fmt: str, *values: Any) -> None:
        """Send one message to every process of the rim.

        It waits and raises as `Channel.write` does. From 64 KiB, no member's call returns before
        all have begun theirs.
        """
        self._require_hub("broadcast")
        if not self._context.observers:
            self._broadcast(fmt, values)
            return
        with self._observed("broadcast", fmt, values) as call:
            call.size = self._broadcast(fmt, values)

    def _broadcast(self, fmt: str, arguments: tuple[Any, ...]) -> int:
        codec, values = self._codecs.to_write(fmt, arguments)
        message = codec.encode(values)
        self._send(("broadcast", self._spec, fmt), message, None)
        return message[2] * len(self._channels)


class Scatterer(_FanOut):
    """Sends each process of the rim its own share. `Pilot.scatterer` makes it."""

    _kind = "scatterer"

    def scatter(self, fmt: str, *shares: Any) -> None:
        """Send the shares. Give one sequence of them for each term, in the rim's order.

        The format describes one share. This waits and raises as `Channel.write` does for each,
        but sends nothing unless all fit.
        """
        self._require_hub("scatter")
        if not self._context.observers:
            self._scatter(fmt, shares)
            return
        with self._observed("scatter", fmt, shares) as call:
            call.size = self._scatter(fmt, shares)

    def _scatter(self, fmt: str, arguments: tuple[Any, ...]) -> int:
        codec, sequences = self._codecs.to_write(fmt, arguments)
        columns = [self._one_share_each(sequence) for sequence in sequences]
        messages, size = [], 0
        for place in range(len(self._channels)):
            try:
                message = codec.encode(tuple([column[place] for column in columns]))
            except FormatError as error:
                reader = self._channels[place].reader
                raise FormatError(f"in the share of {reader.name}, {error}") from None
            messages.append(message)
            size += message[2]
        self._send(("scatter", self._spec, fmt), None, messages)
        return size

    def _one_share_each(self, sequence: Any) -> list[Any]:
        try:
            is_ordered = type(sequence) is list or not isinstance(sequence, _UNORDERED)
            shares = list(sequence) if is_ordered else None
        except TypeError:
            shares = None
        if shares is None or len(shares) != len(self._channels):
            found = shown(sequence) if shares is None else f"{len(shares)} shares"
            raise FormatError(
                f"scatter() on {self._spec} takes, for each term, a sequence of {len(self)} "
                f"shares, one for each process of the rim; not {found}."
            )
        return shares
