"""The bundles whose hub reads from the whole rim: gatherer and reducer."""

from collections.abc import Sequence
from typing import Any

from pypilot._api.bundle import Bundle
from pypilot._api.channel import Channel
from pypilot._api.context import Context
from pypilot._api.graph import BundleSpec
from pypilot._api.observer import Call
from pypilot._api.port import next_message
from pypilot._base.errors import FormatError, FormatMismatch, PilotError
from pypilot._base.mismatch import side_by_side
from pypilot._base.place import user_place
from pypilot._format.codec import Codec
from pypilot._format.layout import Part
from pypilot._format.reduction import Reduction, Reductions, reductions_of
from pypilot._protocol.collectives import lead_reduce
from pypilot._protocol.ends import await_any
from pypilot._protocol.envelopes import MEETING

# A message's kind, its content and its separate parts.
_Taken = tuple[int, bytes, Sequence[Part]]
_MOST_NAMED = 8


class _NothingType:
    def __repr__(self) -> str:
        return "<nothing>"


_NOTHING = _NothingType()


class _FanIn(Bundle):
    def _collect(
        self, name: str, codec: Codec, timeout: float | None, call: Call | None, wanted: Any
    ) -> list[_Taken]:
        """Return one message from each channel, in the rim's order.

        Messages are taken as they come, so that no writer waits for another. The inlets hold them
        until all have come, so that a timeout, a mismatch or an error from `_check` loses none.
        """
        context, messages = self._context, []
        deadline = None if timeout is None else context.deadline_after(timeout)
        context.lock()
        try:
            self._hold_all(name, codec, timeout, deadline)
            self._check(wanted)
            for channel in self._channels:
                if (held := channel._inlet.held) is not None:
                    channel._inlet.held = None
                    messages.append(held)
            if not context.is_tended:
                context.settle(None)
        except BaseException as error:
            context.settle(error)
            raise
        finally:
            context.unlocked[None] = None
        if call is not None:
            call.size = sum([codec.size_of(message[1]) for message in messages])
        return messages

    def _hold_all(
        self, name: str, codec: Codec, timeout: float | None, deadline: float | None
    ) -> None:
        missing = []
        for channel in self._channels:
            if (held := channel._inlet.held) is None:
                missing.append(channel)
            elif not codec.accepts(held[1]):
                raise channel._mismatch(held[1], codec)
        if missing:
            channel = missing[0]
            channel._inlet.look_for_news()
        while missing := _still_missing(missing, codec):
            site = (name, self._spec, codec.note.text)
            if not await_any([it._inlet for it in missing], site, deadline, True):
                late = ", ".join([it.writer.name for it in missing[:_MOST_NAMED]])
                self._context.found_nothing(name, self._spec)
                raise TimeoutError(f"on {self._spec}, nothing came from {late} within {timeout} s.")

    def _check(self, wanted: Any) -> None:
        """Raise if the held messages do not go together."""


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
        self._require_hub("gather")
        if not self._context.observers:
            return self._gather(fmt, args, timeout, None)
        with self._observed("gather", fmt, args) as call:
            call.result = self._gather(fmt, args, timeout, call)
        return call.result

    def _gather(
        self, fmt: str, args: tuple[Any, ...], timeout: float | None, call: Call | None
    ) -> Any:
        codec = self._codecs.to_read(fmt, args)
        messages = self._collect("gather", codec, timeout, call, None)
        rows = [codec.decode(message[1], message[2]) for message in messages]
        if codec.count == 1:
            return rows
        return tuple([[row[term] for row in rows] for term in range(codec.count)])


class Reducer(_FanIn):
    """Combines one message from each process of the rim. `Pilot.reducer` makes it."""

    _kind = "reducer"

    def __init__(self, context: Context, spec: BundleSpec, channels: Sequence[Channel]) -> None:
        _FanIn.__init__(self, context, spec, channels)
        # Those of the latest format.
        self._reductions: Reductions | None = None

    def reduce(
        self, fmt: str, *args: Any, own: Any = _NOTHING, timeout: float | None = None
    ) -> Any:
        """Wait for a message from each process of the rim, and combine them term by term.

        `own` comes first, if it is given, and then the rim's values in order. It raises as
        `Channel.read` does, `FormatMismatch` if the arrays of a `^` term differ in shape, and
        `FormatError` if the result does not fit its term. An array has the first's memory order.
        """
        self._require_hub("reduce")
        if not self._context.observers:
            return self._reduce(fmt, args, own, timeout, None)
        with self._observed("reduce", fmt, args) as call:
            call.result = self._reduce(fmt, args, own, timeout, call)
        return call.result

    def _reduce(
        self, fmt: str, args: tuple[Any, ...], own: Any, timeout: float | None, call: Call | None
    ) -> Any:
        codec = self._codecs.to_read(fmt, args)
        self._check_own(codec, own)
        reductions = self._reductions
        if reductions is None or reductions.codec is not codec:
            reductions = self._reductions = reductions_of(codec, self._context.node.is_unbuffered)
        reduction, totals = (None, None) if own is _NOTHING else reductions.for_own(own)
        messages = self._collect("reduce", codec, timeout, call, (reductions, reduction))
        if reduction is None:
            reduction = reductions.for_message(messages[0][1])
        if messages and messages[0][0] == MEETING:
            inlets = [channel._inlet for channel in self._channels]
            with self._context:
                totals = lead_reduce(inlets, reduction, totals, self._members)
        else:
            for message in messages:
                totals = reduction.add(totals, codec.decode(message[1], message[2]))
        assert totals is not None
        return reduction.lower(totals, self._spec, not messages)

    def _check(self, wanted: Any) -> None:
        """`wanted` holds the format's reductions, and that for `own` if there is one."""
        reductions, first = wanted
        giver = None
        for channel in self._channels:
            held = channel._inlet.held
            assert held is not None
            reduction = reductions.for_message(held[1])
            if first is None:
                first, giver = reduction, channel
            elif reduction is not first and reduction.sides != first.sides:
                raise self._shapes_differ(reductions.codec, (giver, first), (channel, reduction))

    def _shapes_differ(
        self, codec: Codec, *given: tuple[Channel | None, Reduction]
    ) -> FormatMismatch:
        hub = self._context.graph.name_of(self._context.rank)
        sides = [
            (f"{hub} gave own=" if channel is None else f"{channel.writer.name} wrote", it.sides)
            for channel, it in given
        ]
        call = f'reduce("{codec.note.text}") on {self._spec}, at {user_place()}'
        rows = [(who, ", ".join(map(str, shapes))) for who, shapes in sides]
        advice = "Give the same shape everywhere, or use a gatherer."
        return FormatMismatch(side_by_side(f"the shapes differ in {call}", rows, advice))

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
