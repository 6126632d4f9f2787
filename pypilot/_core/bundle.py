"""What the five kinds of bundle have in common."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from pypilot._core.errors import PilotError

if TYPE_CHECKING:
    from pypilot._core.channel import Channel
    from pypilot._core.ends import CallSite, Inlet
    from pypilot._core.fields import Part
    from pypilot._core.graph import Process
    from pypilot._core.job import Job
    from pypilot._core.plan import Plan


class Bundle:
    """Channels that join one process, the hub, to others, the rim.

    On the rim, a bundle stands for the caller's own channel.
    """

    _kind: ClassVar[str]
    _hub_call: ClassVar[str]
    _hub_writes: ClassVar[bool]
    _reduces: ClassVar[bool] = False

    def __init__(
        self, job: Job, hub: Process | None, channels: Sequence[Channel], name: str
    ) -> None:
        self._job = job
        self._hub = hub
        self._channels = tuple(channels)
        self._name = name
        self._number = len(job.graph.bundles)
        self._last_bytes = 0
        rim = [(channel.reader if self._hub_writes else channel.writer).rank for channel in self]
        self._is_hub = hub is None or hub.rank == job.rank
        self._members = (hub.rank if hub else 0, *rim)
        self._own = [channel for channel, rank in zip(self, rim, strict=True) if rank == job.rank]

        if self._kind != "selector" and len(set(rim)) < len(rim):
            twice = next(rank for place, rank in enumerate(rim) if rank in rim[:place])
            raise PilotError(
                f"{job.graph.name_of(twice)} is on the rim of {self._label} twice. List it once."
            )
        seen = set()
        for channel in self:
            if channel._bundle is not None or channel in seen:
                holder = self if channel._bundle is None else channel._bundle
                raise PilotError(
                    f"{channel._label} is already in {holder._label}, and can be in one bundle "
                    "only. Make another channel."
                )
            seen.add(channel)
        for channel in self:
            channel._bundle = self
        job.graph.bundles.append(self)
        job.prepare_to_record(self)

    @property
    def name(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"<{self._label}>"

    def __len__(self) -> int:
        return len(self._channels)

    def __getitem__(self, index: int) -> Channel:
        try:
            return self._channels[index]
        except IndexError:
            raise IndexError(f"{self._label} has {len(self)} channels; none is {index}.") from None

    def __iter__(self) -> Iterator[Channel]:
        return iter(self._channels)

    def read(self, fmt: str, *args: Any, timeout: float | None = None) -> Any:
        return self._own_channel("read").read(fmt, *args, timeout=timeout)

    def write(self, fmt: str, *values: Any) -> None:
        self._own_channel("write").write(fmt, *values)

    def messages(self, fmt: str, *args: Any) -> Iterator[Any]:
        return self._own_channel("messages").messages(fmt, *args)

    def has_data(self) -> bool:
        return self._own_channel("has_data").has_data()

    def close(self) -> None:
        """On the rim, close the caller's channel. At the hub, close all."""
        if not self._is_hub:
            self._own_channel("close").close()
            return
        self._check_hub("close")
        for channel in self:
            if self._hub_writes:
                channel.close()
            else:
                channel._forget_shortcuts()
                channel._inlet.abandon()

    @property
    def _label(self) -> str:
        return f"{self._kind} {self._name!r}"

    def _check_hub(self, call: str) -> None:
        if not self._job.is_running or not self._is_hub:
            raise self._job.wrong_caller(call, self._label, "its hub", self._hub)

    def _check_channel_call(self, call: str) -> None:
        if self._is_hub:
            raise PilotError(
                f"the hub cannot {call} one channel of {self._label}. Call {self._hub_call}(), "
                "or make a plain channel."
            )

    def _attend(self, inlet: Inlet, call: CallSite) -> list[Part]:
        """Take a reader through the meeting that its first envelope announces."""
        raise NotImplementedError

    def _contribute(self, plan: Plan, parts: list[Part]) -> None:
        """Take a writer through a meeting for which it has the go-ahead."""
        raise NotImplementedError

    def _own_channel(self, call: str) -> Channel:
        if len(self._own) == 1:
            return self._own[0]
        self._job.require_running(f"{call}() on {self._label}")
        caller = self._job.graph.name_of(self._job.rank)
        if self._is_hub:
            problem = f"is its hub, whose call is {self._hub_call}()"
        elif self._own:
            problem = f"has {len(self._own)} channels in it. Use one of them directly"
        else:
            problem = "is not in it. Add it to the rim"
        raise PilotError(f"{call}() on {self._label} is for the rim, but {caller} {problem}.")
