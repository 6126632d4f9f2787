"""The bundles whose hub writes: broadcaster and scatterer."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pypilot._core import wire
from pypilot._core.bundle import Bundle
from pypilot._core.ends import CallSite, Inlet, Outlet, await_readers
from pypilot._core.errors import FormatError
from pypilot._core.fields import shown
from pypilot._core.plan import Encoded, Plan, plan_to_write
from pypilot._core.shortcuts import DECLINED, Packer

if TYPE_CHECKING:
    from pypilot._core.channel import Channel
    from pypilot._core.fields import Part
    from pypilot._core.graph import Process
    from pypilot._core.job import Job

    _Route = tuple[Outlet, Packer, Callable[[bytes], None]]


class _FanOut(Bundle):
    _hub_writes = True

    def _plan(self, fmt: str, arguments: tuple[Any, ...]) -> tuple[Plan, Sequence[Any]]:
        self._check_hub(self._hub_call)
        return plan_to_write(fmt, arguments, False, self._job.options.exact_dtypes)

    def _send(self, plan: Plan, messages: Sequence[Encoded], *, may_meet: bool) -> list[bytes]:
        """Send each channel its message. Nothing goes until all are known to be sound."""
        if not self._channels:
            return []
        outlets = [channel._open_outlet(self._hub_call) for channel in self]
        kinds = [self._job.kind_of_message(size, may_meet) for _, size in messages]
        sealed = [
            wire.seal(kind, outlet.channel, plan.packed_signature, message.parts)
            for kind, outlet, message in zip(kinds, outlets, messages, strict=True)
        ]
        call = (self._hub_call, self._label, plan.text)
        node = outlets[0].node
        with node, self._job.unbreakable:
            for outlet, (envelope, separate) in zip(outlets, sealed, strict=True):
                outlet.send(envelope, separate, call)
            if waiting := [o for o, kind in zip(outlets, kinds, strict=True) if kind != wire.SMALL]:
                await_readers(waiting, call)
            if kinds[0] == wire.MEETING:
                for outlet in outlets:
                    outlet.send_go_ahead()
                node.complete(node.link.broadcast(sealed[0][1], self._members))
        return [envelope for envelope, _ in sealed]


class Broadcaster(_FanOut):
    """Sends the same message to the whole rim. `Pilot.broadcaster` makes it."""

    _kind = "broadcaster"
    _hub_call = "broadcast"

    def __init__(
        self, job: Job, hub: Process | None, channels: Sequence[Channel], name: str
    ) -> None:
        super().__init__(job, hub, channels, name)
        self._previous: tuple[Plan, int] | None = None
        self._repeats: dict[str, tuple[int, list[_Route]]] = {}

    def broadcast(self, fmt: str, *values: Any) -> None:
        if self._job.is_running and self._repeat(fmt, values):
            return
        plan, given = self._plan(fmt, values)
        message = plan.encode(given)
        self._last_bytes = message.size
        envelopes = self._send(plan, [message] * len(self), may_meet=True)
        if envelopes and envelopes[0][0] == wire.SMALL and plan.is_numeric:
            self._learn(plan, envelopes, values)

    def _learn(self, plan: Plan, envelopes: list[bytes], values: tuple[Any, ...]) -> None:
        """Keep a shortcut for each channel, once a format has come twice at one size."""
        previous, self._previous = self._previous, (plan, len(envelopes[0]))
        if previous != self._previous or not self._job.may_shortcut(len(self._repeats)):
            return
        from pypilot._core.numeric_shortcuts import numeric_packer

        routes = []
        for channel, envelope in zip(self, envelopes, strict=True):
            if (pack := numeric_packer(plan, envelope, values)) is None:
                return
            outlet = channel._outlet
            routes.append((outlet, pack, outlet.node.link.sender(outlet.peer, len(envelope))))
        self._repeats[plan.text] = self._last_bytes, routes

    def _repeat(self, fmt: str, values: tuple[Any, ...]) -> bool:
        """Send by the shortcuts, if there are some and no channel would wait."""
        try:
            size, routes = self._repeats.get(fmt) or (0, [])
            envelopes = [pack(*values) for _, pack, _ in routes]
        except DECLINED:
            return False
        if not routes or envelopes[0] is None:
            return False
        with routes[0][0].node, self._job.unbreakable:
            for outlet, _, _ in routes:
                if outlet.closed or outlet.sent >= outlet.window_end:
                    return False
            for (outlet, _, send), envelope in zip(routes, envelopes, strict=True):
                send(envelope)  # type: ignore[arg-type]
                outlet.sent += 1
        self._last_bytes = size
        return True

    def _attend(self, inlet: Inlet, call: CallSite) -> list[Part]:
        parts, unfilled = wire.unseal(inlet.queue.popleft())
        inlet.acknowledge()
        inlet.await_go_ahead(call)
        inlet.node.complete(inlet.node.link.broadcast(unfilled, self._members))
        return parts


class Scatterer(_FanOut):
    """Sends each process of the rim its own share. `Pilot.scatterer` makes it."""

    _kind = "scatterer"
    _hub_call = "scatter"

    def scatter(self, fmt: str, *shares: Any) -> None:
        """The format describes one share. Give one sequence of shares a term, in rim order."""
        plan, sequences = self._plan(fmt, shares)
        columns = [self._one_share_each(sequence) for sequence in sequences]
        messages = []
        for channel, values in zip(self, zip(*columns, strict=True), strict=True):
            try:
                messages.append(plan.encode(values))
            except FormatError as error:
                raise FormatError(f"in the share of {channel.reader.name}, {error}") from None
        self._last_bytes = sum(size for _, size in messages)
        self._send(plan, messages, may_meet=False)

    def _one_share_each(self, sequence: Any) -> list[Any]:
        try:
            shares = None if isinstance(sequence, (Mapping, set, frozenset)) else list(sequence)
        except TypeError:
            shares = None
        if shares is None or len(shares) != len(self):
            found = shown(sequence) if shares is None else f"{len(shares)} shares"
            raise FormatError(
                f"scatter() on {self._label} takes, for each term, a sequence of {len(self)} "
                f"shares, one for each process of the rim; not {found}."
            )
        return shares
