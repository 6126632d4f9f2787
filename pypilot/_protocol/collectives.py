"""Sends to a whole rim, and moves the data of a meeting: a large broadcast or reduce.

In a meeting, the envelopes go over the channels first, so formats are compared and a missing member
is a deadlock like any other. Data moves only after the hub's go-ahead, when all are known to be
there.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pypilot._format.codec import Codec
from pypilot._format.layout import Message, Part, buffers_for
from pypilot._format.padding import as_sent, bytes_of, bytes_to_send
from pypilot._format.reduction import Reduction, reductions_of
from pypilot._format.reused import reused_buffer
from pypilot._protocol.ends import Inlet, Outlet, await_readers
from pypilot._protocol.envelopes import MEETING, SMALL
from pypilot._protocol.node import CallSite, Node

# A total that begins with this number, or with as many of its top bytes as an item has, stands
# for one that has wrapped, whose two arrays follow.
ESCAPE = 0x6A09_E667_F3BC_C908


class Members(NamedTuple):
    # The hub first, and then the rim in order.
    ranks: tuple[int, ...]
    # A channel of the bundle, under whose number the members send to one another.
    channel: int


def send_to_each(outlets: list[Outlet], messages: list[Message], site: CallSite) -> None:
    waiting = []
    for place, outlet in enumerate(outlets):
        node, message = outlet.node, messages[place]
        kind = node.kind_of_message(message[2], False)
        outlet.post(kind, message, site)
        if kind != SMALL:
            waiting.append(outlet)
    if waiting:
        await_readers(waiting, site)
    node.is_committed = False


def send_to_all(outlets: list[Outlet], message: Message, members: Members, site: CallSite) -> None:
    outlet = outlets[0]
    node = outlet.node
    kind = node.kind_of_message(message[2], True)
    for outlet in outlets:
        outlet.post(kind, message, site)
    if kind != SMALL:
        await_readers(outlets, site)
    if kind == MEETING:
        for outlet in outlets:
            outlet.send_go_ahead()
        node.complete(node.transport.broadcast(message[1], members.ranks))
    node.is_committed = False


def attend_broadcast(
    inlet: Inlet, members: Members, site: CallSite, buffers: Sequence[Part] | None
) -> Sequence[Part]:
    """Take the meeting that is first on the inlet, and return its separate parts."""
    node = inlet.node
    separate = buffers_for(inlet.queue[0][1]) if buffers is None else buffers
    node.is_committed = True
    inlet.take()
    inlet.node.must_deliver = True
    inlet.send_credit()
    inlet.await_go_ahead(site)
    node.complete(node.transport.broadcast(separate, members.ranks))
    node.is_committed = False
    return separate


def attend_reduce(
    outlet: Outlet, codec: Codec, message: Message, members: Members, site: CallSite
) -> None:
    reduction = reductions_of(codec, True).for_message(message[0])
    own = reduction.lift(codec.decode(message[0], message[1]), True)
    outlet.post(MEETING, message, site)
    outlet.await_go_ahead(site)
    _reduce(outlet.node, reduction, own, members)


def lead_reduce(
    inlets: Sequence[Inlet], reduction: Reduction, own: list[Any] | None, members: Members
) -> list[Any]:
    """At the hub, which has taken every member's envelope, return the totals."""
    node = inlets[0].node
    node.is_committed = True
    for inlet in inlets:
        inlet.send_go_ahead()
    return _reduce(node, reduction, own, members)


def _reduce(node: Node, reduction: Reduction, own: list[Any] | None, members: Members) -> list[Any]:
    import numpy as np

    transport = node.transport
    totals = []
    operands: list[Any] = reduction.operands
    for term, operand in enumerate(operands):
        total, combiner = None if own is None else own[term], operand.combiner
        if type(total) is bytes:
            total = combiner.array_of(total)
        if combiner.native_operator and transport.has_own_reduce:
            mine = combiner.identity() if total is None else np.require(as_sent(total), None, "A")
            total = _buffer_for(operand) if transport.rank == members.ranks[0] else None
            node.complete(transport.reduce(mine, total, combiner.native_operator, members.ranks))
        else:
            total = _reduce_over_a_tree(node, reduction, term, total, members)
        totals.append(total)
    node.is_committed = False
    return totals


def _reduce_over_a_tree(
    node: Node, reduction: Reduction, term: int, total: Any, members: Members
) -> Any:
    """Combine neighbours, then neighbouring pairs, and so on, which keeps the members' order."""
    (ranks, channel), operand = members, reduction.operands[term]
    place = ranks.index(node.transport.rank)
    step = 1
    while step < len(ranks):
        if place & step:
            for array in _escaped(total) if operand.combiner.may_wrap else [total]:
                items = bytes_to_send(array)
                node.complete(node.transport.send_bulk([items], ranks[place - step], channel))
            return None
        if place + step < len(ranks):
            other = _receive_total(node, operand, ranks[place + step], channel)
            total = other if total is None else reduction.combine(term, total, other)
        step *= 2
    return total


def _escaped(total: Any) -> list[Any]:
    if isinstance(total, tuple):
        marked = total[0].copy()
        marked[0] = _escape_for(marked)
        return [marked, *total]
    return [total, total, total.astype(float)] if _is_escape(total) else [total]


def _is_escape(total: Any) -> bool:
    return len(total) > 0 and bool(total[0] == _escape_for(total))


def _escape_for(total: Any) -> int:
    return int(ESCAPE >> 64 - 8 * total.itemsize)


def _buffer_for(operand: Any) -> Any:
    return reused_buffer(operand.field.count * operand.working.itemsize).view(operand.working)


def _receive_total(node: Node, operand: Any, rank: int, channel: int) -> Any:
    def filled(buffer: Any) -> Any:
        node.complete(node.transport.receive_bulk([bytes_of(buffer)], rank, channel))
        return buffer

    total = filled(_buffer_for(operand))
    if not (operand.combiner.may_wrap and _is_escape(total)):
        return total
    from pypilot._format.overflow import judged

    return judged(filled(total), filled(total.astype(float)))
