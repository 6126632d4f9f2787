"""Sends to a whole rim, and moves the data of a meeting: a large broadcast or reduce.

In a meeting, the envelopes go over the channels first, so formats are compared and a missing member
is a deadlock like any other. Data moves only after the hub's go-ahead, when all are known to be
there.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pypilot._format.codec import Codec
from pypilot._format.layout import Message, Part, rooms_for
from pypilot._format.padding import as_sent, bytes_of, bytes_to_send
from pypilot._format.reduction import Reduction, shapes_in
from pypilot._protocol.ends import Inlet, Outlet, await_readers
from pypilot._protocol.envelopes import MEETING, SMALL
from pypilot._protocol.node import CallSite, Node


class Members(NamedTuple):
    # The hub first, and then the rim in order.
    ranks: tuple[int, ...]
    # A channel of the bundle, under whose number the members send to one another.
    channel: int


def scatter(outlets: Sequence[Outlet], messages: Sequence[Message], site: CallSite) -> None:
    node = outlets[0].node
    waiting = []
    for outlet, message in zip(outlets, messages, strict=True):
        kind = node.kind_of_message(message[2], False)
        outlet.post(kind, message, site)
        if kind != SMALL:
            waiting.append(outlet)
    if waiting:
        await_readers(waiting, site)
    node.is_committed = False


def broadcast(
    outlets: Sequence[Outlet], message: Message, members: Members, site: CallSite
) -> None:
    node = outlets[0].node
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
    inlet: Inlet, members: Members, site: CallSite, rooms: Sequence[Part] | None
) -> Sequence[Part]:
    """Take the meeting that is first on the inlet, and return its separate parts."""
    node = inlet.node
    separate = rooms_for(inlet.queue[0][1]) if rooms is None else rooms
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
    reduction = Reduction(codec, False, shapes_in(codec, message[0]))
    own = reduction.lift(codec.decode(message[0], message[1]), borrowed=True)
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
    for term, fold in enumerate(reduction.folds):
        total = None if own is None else own[term]
        if fold.native_operator and transport.has_own_reduce:
            mine = (
                fold.identity() if total is None else np.require(as_sent(total), requirements="A")
            )
            total = fold.empty() if transport.rank == members.ranks[0] else None
            node.complete(transport.reduce(mine, total, fold.native_operator, members.ranks))
        else:
            total = _reduce_over_a_tree(node, reduction, term, total, members)
        totals.append(total)
    node.is_committed = False
    return totals


def _reduce_over_a_tree(
    node: Node, reduction: Reduction, term: int, total: Any, members: Members
) -> Any:
    """Combine neighbours, then neighbouring pairs, and so on, which keeps the members' order."""
    transport, (ranks, channel) = node.transport, members
    place = ranks.index(transport.rank)
    step = 1
    while step < len(ranks):
        if place & step:
            items = bytes_to_send(total)
            node.complete(transport.send_bulk([items], ranks[place - step], channel))
            return None
        if place + step < len(ranks):
            other = reduction.folds[term].empty()
            room = bytes_of(other)
            node.complete(transport.receive_bulk([room], ranks[place + step], channel))
            total = other if total is None else reduction.combine(term, total, other)
        step *= 2
    return total
