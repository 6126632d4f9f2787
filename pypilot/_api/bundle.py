"""What the five kinds of bundle have in common."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from pypilot._api.channel import Channel
from pypilot._api.context import Context
from pypilot._api.graph import BundleSpec
from pypilot._api.observer import Call
from pypilot._api.port import Codecs
from pypilot._base.errors import PilotError
from pypilot._base.quoting import shown
from pypilot._protocol.collectives import Members


class Bundle:
    """Channels that join one process, the hub, to others, the rim.

    On the rim, a bundle stands for the caller's own channel.
    """

    _kind = ""

    def __init__(self, context: Context, spec: BundleSpec, channels: Sequence[Channel]) -> None:
        self._context = context
        self._spec = spec
        self._channels = tuple(channels)
        self._is_hub = spec.hub is None or spec.hub.rank == context.rank
        self._own = [channels[at] for at, end in enumerate(spec.rim) if end.rank == context.rank]
        self._codecs = Codecs(context, spec.kind == "reducer")
        if spec.hub and channels and spec.kind != "selector":
            ranks = tuple([process.rank for process in (spec.hub, *spec.rim)])
            self._members = Members(ranks, spec.channels[0].number)
            for channel in channels if self._is_hub else self._own:
                channel._join(self._members, spec.kind == "reducer")

    @property
    def name(self) -> str:
        """Its name in errors, reports and traces."""
        return self._spec.name

    def __repr__(self) -> str:
        return f"<{self._spec}>"

    def __len__(self) -> int:
        return len(self._channels)

    def __getitem__(self, index: int) -> Channel:
        try:
            return self._channels[index]
        except IndexError:
            raise IndexError(
                f"{self._spec} has {len(self)} channels; none is {shown(index)}."
            ) from None

    def __iter__(self) -> Iterator[Channel]:
        return iter(self._channels)

    def read(self, fmt: str, *args: Any, timeout: float | None = None, out: Any = None) -> Any:
        """On the rim, read from the caller's channel, as `Channel.read` does."""
        return self._own_channel("read").read(fmt, *args, timeout=timeout, out=out)

    def write(self, fmt: str, *values: Any) -> None:
        """On the rim, write to the caller's channel, as `Channel.write` does."""
        self._own_channel("write").write(fmt, *values)

    def writing(self, fmt: str, *values: Any) -> AbstractContextManager[None, None]:
        """On the rim, write to the caller's channel around a block, as `Channel.writing` does."""
        return self._own_channel("writing").writing(fmt, *values)

    def messages(self, fmt: str, *args: Any) -> Iterator[Any]:
        """On the rim, yield the messages of the caller's channel until the hub closes it."""
        return self._own_channel("messages").messages(fmt, *args)

    def has_data(self) -> bool:
        """On the rim, return whether the caller's channel has a message. Never waits."""
        return self._own_channel("has_data").has_data()

    def is_closed(self) -> bool:
        """On the rim, return what `is_closed` of the caller's channel does. Never waits."""
        return self._own_channel("is_closed").is_closed()

    def close(self) -> None:
        """On the rim, close the caller's channel. At the hub, close all. Never waits."""
        if not self._is_hub:
            self._own_channel("close").close()
            return
        self._require_hub("close")
        if self._spec.hub_writes:
            for channel in self:
                channel.close()
            return
        with self._observed("close", "", ()):
            for channel in self:
                channel._inlet.abandon()

    def _observed(self, name: str, fmt: object, arguments: tuple[Any, ...]) -> Call:
        return Call(self._context.observers, name, self._spec, fmt, arguments)

    def _require_hub(self, call: str) -> None:
        if not self._context.is_running or not self._is_hub:
            raise self._context.wrong_caller(call, self._spec, "its hub", self._spec.hub)

    def _own_channel(self, call: str) -> Channel:
        if len(self._own) == 1:
            return self._own[0]
        self._context.require_running(f"{call}() on {self._spec}")
        caller = self._context.graph.name_of(self._context.rank)
        if self._is_hub:
            problem = f"is its hub, whose call is {self._spec.hub_call}()"
        elif self._own:
            problem = f"has {len(self._own)} channels in it. Use one of them directly"
        else:
            problem = "is not in it. Add it to the rim"
        raise PilotError(f"{call}() on {self._spec} is for the rim, but {caller} {problem}.")
