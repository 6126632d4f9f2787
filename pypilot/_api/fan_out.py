"""The bundles whose hub writes: broadcaster and scatterer."""

from collections.abc import Mapping
from typing import Any

from pypilot._api.bundle import Bundle
from pypilot._base.errors import FormatError
from pypilot._base.quoting import shown
from pypilot._protocol import collectives
from pypilot._protocol.ends import Outlet


class _FanOut(Bundle):
    def _open_outlets(self) -> list[Outlet]:
        outlets = []
        for channel in self._channels:
            if channel._outlet.closed:
                raise channel._closed_to(self._spec.hub_call)
            outlets.append(channel._outlet)
        return outlets


class Broadcaster(_FanOut):
    """Sends the same message to the whole rim. `Pilot.broadcaster` makes it."""

    _kind = "broadcaster"

    def broadcast(self, fmt: str, *values: Any) -> None:
        """Send one message to every process of the rim.

        It waits and raises as `Channel.write` does. From 64 KiB, no member's call returns before
        all have begun theirs.
        """
        with self._hub_call("broadcast", fmt, values) as call:
            codec, given = self._codecs.to_write(fmt, values)
            message = codec.encode(given)
            if outlets := self._open_outlets():
                site = ("broadcast", self._spec, fmt)
                with self._context:
                    collectives.broadcast(outlets, message, self._members, site)
            call.size = message[2] * len(outlets)


class Scatterer(_FanOut):
    """Sends each process of the rim its own share. `Pilot.scatterer` makes it."""

    _kind = "scatterer"

    def scatter(self, fmt: str, *shares: Any) -> None:
        """Send the shares. Give one sequence of them for each term, in the rim's order.

        The format describes one share. This waits and raises as `Channel.write` does for each,
        but sends nothing unless all fit.
        """
        with self._hub_call("scatter", fmt, shares) as call:
            codec, sequences = self._codecs.to_write(fmt, shares)
            columns = [self._one_share_each(sequence) for sequence in sequences]
            messages = []
            for channel, values in zip(self, zip(*columns, strict=True), strict=True):
                try:
                    messages.append(codec.encode(values))
                except FormatError as error:
                    raise FormatError(f"in the share of {channel.reader.name}, {error}") from None
            if outlets := self._open_outlets():
                with self._context:
                    collectives.scatter(outlets, messages, ("scatter", self._spec, fmt))
            call.size = sum(size for _, _, size in messages)

    def _one_share_each(self, sequence: Any) -> list[Any]:
        try:
            shares = None if isinstance(sequence, (Mapping, set, frozenset)) else list(sequence)
        except TypeError:
            shares = None
        if shares is None or len(shares) != len(self):
            found = shown(sequence) if shares is None else f"{len(shares)} shares"
            raise FormatError(
                f"scatter() on {self._spec} takes, for each term, a sequence of {len(self)} "
                f"shares, one for each process of the rim; not {found}."
            )
        return shares
