"""The bundles whose hub reads from the whole rim: gatherer and reducer."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from pypilot._api.bundle import Bundle
from pypilot._api.channel import Channel
from pypilot._api.observer import Call
from pypilot._api.port import next_message
from pypilot._base.errors import FormatError, FormatMismatch, PilotError
from pypilot._base.place import user_place
from pypilot._format.codec import Codec
from pypilot._format.layout import Part
from pypilot._format.reduction import (
    Reduction,
    Shapes,
    has_shapes,
    reduction_of,
    shapes_in,
    with_shapes,
)
from pypilot._protocol import collectives
from pypilot._protocol.ends import await_any
from pypilot._protocol.envelopes import MEETING

_MOST_NAMED = 8


class _NothingType:
    def __repr__(self) -> str:
        return "<nothing>"


_NOTHING = _NothingType()


class _FanIn(Bundle):
    def _collect(
        self,
        call: Call,
        codec: Codec,
        timeout: float | None,
        check: Callable[[], object] | None = None,
    ) -> list[tuple[int, bytes, Sequence[Part]]]:
        """Return one message from each channel, in the rim's order.

        Messages are taken as they come, so that no writer waits for another. The inlets hold them
        until all have come, so that a timeout, a mismatch or an error from `check` loses none.
        """
        context = self._context
        deadline = context.deadline_after(timeout)
        with context:
            missing = []
            for channel in self._channels:
                if not (held := channel._inlet.held):
                    missing.append(channel)
                elif not codec.accepts(held[1]):
                    raise channel._mismatch(held[1], codec)
            if missing:
                missing[0]._inlet.look_for_news()
            while missing := _still_missing(missing, codec):
                site = (call.name, self._spec, codec.note.text)
                if not await_any([channel._inlet for channel in missing], site, deadline, True):
                    late = ", ".join(channel.writer.name for channel in missing[:_MOST_NAMED])
                    context.found_nothing(call.name, self._spec)
                    raise TimeoutError(
                        f"on {self._spec}, nothing came from {late} within {timeout} s."
                    )
            if check:
                check()
            messages = []
            for channel in self._channels:
                if held := channel._inlet.held:
                    channel._inlet.held = None
                    messages.append(held)
        if context.observers:
            call.size = sum(codec.size_of(content) for _, content, _ in messages)
        return messages


def _still_missing(channels: list[Channel], codec: Codec) -> list[Channel]:
    """Take the message of each channel that has one, and return the other channels."""
    missing = []
    for channel in channels:
        inlet = channel._inlet
        if inlet.queue or inlet.closed:
            next_message(channel, codec)
            inlet.hold_next()
        else:
            missing.append(channel)
    return missing


class Gatherer(_FanIn):
    """Collects one message from each process of the rim. `Pilot.gatherer` makes it."""

    _kind = "gatherer"

    def gather(self, fmt: str, *args: Any, timeout: float | None = None) -> Any:
        """Wait for a message from each process of the rim, and return their values in a list.

        Several terms give a tuple of such lists. It raises as `Channel.read` does.
        """
        with self._hub_call("gather", fmt, args) as call:
            codec = self._codecs.to_read(fmt, args)
            messages = self._collect(call, codec, timeout)
            rows = [codec.decode(content, separate) for _, content, separate in messages]
            if codec.count == 1:
                call.result = rows
            else:
                call.result = tuple([row[term] for row in rows] for term in range(codec.count))
        return call.result


class Reducer(_FanIn):
    """Combines one message from each process of the rim. `Pilot.reducer` makes it."""

    _kind = "reducer"

    def reduce(
        self, fmt: str, *args: Any, own: Any = _NOTHING, timeout: float | None = None
    ) -> Any:
        """Wait for a message from each process of the rim, and combine them term by term.

        `own` comes first, if it is given, and then the rim's values in order. It raises as
        `Channel.read` does, `FormatMismatch` if the arrays of a `^` term differ in shape, and
        `FormatError` if the result does not fit its term. An array has the first's memory order.
        """
        with self._hub_call("reduce", fmt, args) as call:
            codec = self._codecs.to_read(fmt, args)
            self._check_own(codec, own)
            reduction = _reduction_for(codec, self._context.node.is_unbuffered)
            if reduction is None:
                reduction, totals, messages = self._collect_shaped(call, codec, own, timeout)
            else:
                totals = None if own is _NOTHING else reduction.lift(own, borrowed=True)
                messages = self._collect(call, codec, timeout)
            if messages and messages[0][0] == MEETING:
                inlets = [channel._inlet for channel in self._channels]
                with self._context:
                    totals = collectives.lead_reduce(inlets, reduction, totals, self._members)
            else:
                for _, content, separate in messages:
                    totals = reduction.add(totals, codec.decode(content, separate))
            assert totals is not None
            call.result = reduction.lower(totals, self._spec, borrowed=not messages)
        return call.result

    def _collect_shaped(
        self, call: Call, codec: Codec, own: Any, timeout: float | None
    ) -> tuple[Reduction, list[Any] | None, list[tuple[int, bytes, Sequence[Part]]]]:
        """Return a reduction for the shapes that all agree on, `own` lifted, and the messages."""
        given = []
        if own is not _NOTHING:
            own, shapes = with_shapes(codec, own)
            given.append((f"{self._context.graph.name_of(self._context.rank)} gave own=", shapes))
            reduction = reduction_of(codec, shapes)
            totals = reduction.lift(own, borrowed=True)

        def check() -> None:
            for channel in self._channels:
                assert channel._inlet.held
                shapes = shapes_in(codec, channel._inlet.held[1])
                given.append((f"{channel.writer.name} wrote", shapes))
                if _sides(shapes) != _sides(given[0][1]):
                    raise self._shapes_differ(codec, given[0], given[-1])

        messages = self._collect(call, codec, timeout, check)
        if own is _NOTHING:
            return reduction_of(codec, given[0][1]), None, messages
        return reduction, totals, messages

    def _shapes_differ(self, codec: Codec, *sides: tuple[str, Shapes]) -> FormatMismatch:
        width = max(len(who) for who, _ in sides)
        lines = [f"  {who:{width}}  {', '.join(map(str, _sides(own)))}\n" for who, own in sides]
        call = f'reduce("{codec.note.text}") on {self._spec}, at {user_place()}'
        return FormatMismatch(
            f"the shapes differ in {call}\n"
            f"{''.join(lines)}Give the same shape everywhere, or use a gatherer."
        )

    def _check_own(self, codec: Codec, own: Any) -> None:
        if own is _NOTHING:
            if not self._channels:
                raise PilotError(
                    f"{self._spec} has an empty rim, so there is nothing to reduce. "
                    "Pass the hub's contribution as own=, or run with more processes."
                )
        elif codec.count > 1 and not (isinstance(own, (tuple, list)) and len(own) == codec.count):
            raise FormatError(
                f'own= takes a tuple of {codec.count} values for "{codec.note.text}".'
            )


def _sides(shapes: Shapes) -> list[tuple[int, ...]]:
    return [outline.shape for _, outline in shapes]


@functools.lru_cache(maxsize=1024)
def _reduction_for(codec: Codec, is_unbuffered: bool) -> Reduction | None:
    """Return None if it depends on the shapes that come."""
    if has_shapes(codec):
        return None
    # Plain numbers are too few for a meeting, unless every message counts as large.
    only_numbers = all(field.python_type for field in codec.fields)
    return Reduction(codec, at_hub_only=only_numbers and not is_unbuffered)
