"""The bundles whose hub reads from the whole rim: gatherer and reducer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pypilot._core import wire
from pypilot._core.bundle import Bundle
from pypilot._core.channel import Channel, deadline_after
from pypilot._core.errors import FormatError, PilotError
from pypilot._core.fields import Misfit
from pypilot._core.node import Wait
from pypilot._core.plan import Plan, one_or_tuple, plan_to_read

if TYPE_CHECKING:
    from pypilot._core.fields import Part


class _NothingType:
    def __repr__(self) -> str:
        return "<nothing>"


_NOTHING = _NothingType()


def _values(plan: Plan, envelope: bytes, parts: list[Part]) -> Sequence[Any]:
    if envelope[0] != wire.SMALL:
        return plan.decode(parts)
    if plan.numbers:
        return plan.numbers.unpack_from(envelope, len(envelope) - plan.numbers.size)
    return plan.decode(wire.unseal(envelope)[0])


class _FanIn(Bundle):
    _hub_writes = False

    def _plan(self, fmt: str, args: tuple[Any, ...]) -> Plan:
        self._check_hub(self._hub_call)
        return plan_to_read(fmt, args, self._reduces, self._job.options.exact_dtypes)

    def _collect(self, plan: Plan, timeout: float | None) -> list[tuple[bytes, list[Part]]]:
        """Return one envelope from each channel in rim order, with its parts if it is LARGE.

        Messages are taken as they come, so that no writer waits for another. The inlets hold them
        until all have come, so that a timeout or a mismatch loses none.
        """
        deadline = deadline_after(timeout)
        missing = []
        for channel in self._channels:
            if held := channel._inlet.held:
                channel._check_format(held[0], plan)
            else:
                missing.append(channel)
        if missing:
            with missing[0]._inlet.node:
                self._take_from(missing, plan, deadline)
        if missing:
            late = ", ".join(channel.writer.name for channel in missing[:8])
            raise TimeoutError(f"on {self._label}, nothing came from {late} within {timeout} s.")
        messages = [channel._inlet.held for channel in self._channels if channel._inlet.held]
        for channel in self._channels:
            channel._inlet.held = None
        if plan.numbers:
            self._last_bytes = plan.numbers.size * len(messages)
        else:
            self._last_bytes = sum(wire.content_size(envelope) for envelope, _ in messages)
        return messages

    def _take_from(self, missing: list[Channel], plan: Plan, deadline: float | None) -> None:
        missing[0]._inlet.spin(1)
        self._take_arrived(missing, plan)
        if not missing:
            return
        wait = Wait(
            (self._hub_call, self._label, plan.text),
            lambda: [channel._inlet.need_message() for channel in missing],
            deadline,
            takes=lambda: [channel._inlet for channel in missing],
        )
        node = missing[0]._inlet.node
        while missing and node.wait(lambda: any(c._inlet.has_news for c in missing), wait):
            self._take_arrived(missing, plan)

    def _take_arrived(self, missing: list[Channel], plan: Plan) -> None:
        for channel in missing:
            inlet = channel._inlet
            if inlet.has_news:
                envelope = channel._next_envelope(plan)
                with self._job.unbreakable:
                    if envelope[0] == wire.LARGE:
                        inlet.held = envelope, inlet.take()
                    else:
                        inlet.held = inlet.take_envelope(), []
        missing[:] = [channel for channel in missing if not channel._inlet.held]


class Gatherer(_FanIn):
    """Collects one message from each process of the rim. `Pilot.gatherer` makes it."""

    _kind = "gatherer"
    _hub_call = "gather"

    def gather(self, fmt: str, *args: Any, timeout: float | None = None) -> Any:
        """Return a list of the rim's values, or a tuple of such lists for several terms."""
        plan = self._plan(fmt, args)
        rows = [_values(plan, *message) for message in self._collect(plan, timeout)]
        return one_or_tuple([[row[term] for row in rows] for term in range(len(plan.fields))])


class Reducer(_FanIn):
    """Combines one message from each process of the rim. `Pilot.reducer` makes it."""

    _kind = "reducer"
    _hub_call = "reduce"
    _reduces = True

    def reduce(
        self, fmt: str, *args: Any, own: Any = _NOTHING, timeout: float | None = None
    ) -> Any:
        """Combine `own`, if given, and then the rim's values in order, term by term."""
        plan = self._plan(fmt, args)
        # In a meeting, all members need the same folds. Plain numbers are never one.
        is_small = plan.numbers and not self._job.options.unbuffered
        plan = plan.for_the_hub if is_small else plan
        totals = self._lift_own(plan, own)
        messages = self._collect(plan, timeout)
        if messages and messages[0][0][0] == wire.MEETING:
            assert self._job.node
            with self._job.node, self._job.unbreakable:
                for channel in self._channels:
                    channel._inlet.send_go_ahead()
                totals = self._meet(plan, totals)
        else:
            for message in messages:
                values = plan.lift(_values(plan, *message), borrowed=False)
                totals = values if totals is None else plan.combine(totals, values)
        assert totals is not None

        results = []
        for field, fold, total in zip(plan.fields, plan.folds, totals, strict=True):
            try:
                results.append(fold.lower(total, borrowed=not messages))
            except Misfit as problem:
                raise plan.misfit(field, f"the result of {self._label}", problem) from None
        return one_or_tuple(results)

    def _lift_own(self, plan: Plan, own: Any) -> list[Any] | None:
        if own is _NOTHING:
            if not self._channels:
                raise PilotError(
                    f"{self._label} has an empty rim, so there is nothing to reduce. "
                    "Pass the hub's contribution as own=, or run with more processes."
                )
            return None
        if len(plan.fields) == 1:
            own = (own,)
        if not isinstance(own, (tuple, list)) or len(own) != len(plan.fields):
            raise FormatError(f'own= takes a tuple of {len(plan.fields)} values for "{plan.text}".')
        return plan.lift(own, borrowed=True)

    def _contribute(self, plan: Plan, parts: list[Part]) -> None:
        self._meet(plan, plan.lift(plan.decode(parts), borrowed=True))

    def _meet(self, plan: Plan, values: list[Any] | None) -> list[Any]:
        from pypilot._core.meeting import reduce_together

        assert self._job.node
        return reduce_together(self._job.node, self._members, self[0]._number, plan, values)
