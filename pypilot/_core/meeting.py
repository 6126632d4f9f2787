"""Moves the data of a large reduce, once all members have the go-ahead."""

from typing import Any

import numpy as np

from pypilot._core.arrays import raw_bytes
from pypilot._core.fitting import Array
from pypilot._core.node import Node
from pypilot._core.plan import Plan


def reduce_together(
    node: Node, members: tuple[int, ...], channel: int, plan: Plan, values: list[Any] | None
) -> list[Any]:
    """Return the totals at the first member, the hub. Only it may have no `values`."""
    is_hub = node.link.rank == members[0]
    totals = []
    for term, fold in enumerate(plan.folds):
        own = None if values is None else values[term]
        # MPI's algorithms spare the network, but on one host a plain tree is quicker.
        if fold.native_operator and not node.link.is_on_one_host:
            total = fold.empty() if is_hub else None
            contribution = fold.identity() if own is None else np.require(own, requirements="A")
            node.complete(node.link.reduce(contribution, total, fold.native_operator, members))
        else:
            total = _over_a_tree(node, members, channel, plan, term, own)
        totals.append(total)
    return totals


def _over_a_tree(
    node: Node, members: tuple[int, ...], channel: int, plan: Plan, term: int, total: Array | None
) -> Array | None:
    """Combine neighbours, then neighbouring pairs, and so on, which keeps the members' order."""
    link = node.link
    place = members.index(link.rank)
    step = 1
    while step < len(members):
        if place & step:
            assert total is not None
            node.complete(link.send_bulk([raw_bytes(total)], members[place - step], channel))
            return None
        if place + step < len(members):
            other = plan.folds[term].empty()
            node.complete(link.receive_bulk([other.view(np.uint8)], members[place + step], channel))
            total = other if total is None else plan.combine_term(term, total, other)
        step *= 2
    return total
