"""The calls that move values without combining them.

The heads of the parcels ride on the butterfly, each along the branch that leads to its receiver. So
small values cost each member log P messages, whatever the call. Large parts then go once, straight
from the giver's memory to the receiver's.
"""

from collections.abc import Sequence
from typing import Any

from pypilot._base.errors import FormatMismatch
from pypilot._base.mismatch import members_disagree, team_mismatch
from pypilot._base.quoting import shown
from pypilot._format.layout import Part
from pypilot._format.out_arrays import fill
from pypilot._format.parcels import (
    NOTHING,
    Parcel,
    buffers_of,
    copied,
    lengths_of,
    pack,
    pack_list,
    parts_within,
    size_of,
    unpack,
)
from pypilot._format.raw_bytes import Item, cut, joined
from pypilot._protocol.team import halving
from pypilot._protocol.team.member import Member
from pypilot._protocol.team.signature import Signature, unpacked_place

_EVERYONE = -1
# Stands for an array that goes straight into the one that was given for it.
_IN_PLACE: Parcel = (b"in place", ())


def barrier(member: Member, signature: Signature) -> None:
    member.begin(signature, 0)
    member.meet()
    member.end()


def scatter(member: Member, signature: Signature, shares: list[Any]) -> Any:
    """Only the root has any shares."""
    return alltoall(member, signature, shares)[0]


def gather(member: Member, signature: Signature, value: Any, root: int) -> list[Any] | None:
    return deliver(member, signature, {root: value}) or None


def alltoall(member: Member, signature: Signature, shares: list[Any]) -> list[Any]:
    return deliver(member, signature, {to: shares[to] for to in range(len(shares))})


def deliver_by_giver(member: Member, signature: Signature, values: dict[int, Any]) -> Any:
    givers = [member.index] if member.index in values else []
    came = deliver(member, signature, values, givers)
    givers.sort()
    return {giver: came[place] for place, giver in enumerate(givers)}


def deliver(
    member: Member, signature: Signature, values: dict[int, Any], givers: list[int] | None = None
) -> list[Any]:
    """Give each receiver its value. Return those that came, in the order of their givers.

    The other members that gave one are added to `givers`.
    """
    own = pack(values[member.index]) if member.index in values else None
    large: dict[int, Sequence[Part]] = {}
    items = _begin_delivery(member, signature, values, large, 0 if own is None else size_of(own))
    if givers is not None:
        givers.extend([item[0] for item in items])
    return _complete(member, items, own, large)


def deliver_into(
    member: Member, signature: Signature, arrays: dict[int, Any], targets: dict[int, Any]
) -> None:
    """Give each receiver its array. Put each that comes into the target for its giver."""
    large: dict[int, Sequence[Part]] = {}
    items = _begin_delivery(member, signature, arrays, large, 0)
    taken = _start_moving(member, items, large, targets)
    if member.index in arrays:
        targets[member.index][...] = arrays[member.index]
    member.finish_moving()
    member.end()
    for place, parcel in enumerate(taken):
        if parcel is not _IN_PLACE:
            targets[items[place][0]][...] = unpack(parcel)


def _begin_delivery(
    member: Member,
    signature: Signature,
    values: dict[int, Any],
    large: dict[int, Sequence[Part]],
    size: int,
) -> list[Item]:
    """Begin a call, carry the others' values, and return the items for this member.

    The parts that are still to be sent are added to `large`. `size` is that of its own value.
    """
    items = []
    for receiver, value in values.items():
        if receiver != member.index:
            parcel = pack(value)
            size += size_of(parcel)
            items.append(_item(member, receiver, parcel))
            if parcel[1]:
                large[receiver] = parcel[1]
    member.begin(signature, size)
    return _carry(member, items)


def allgather(member: Member, signature: Signature, value: Any) -> list[Any]:
    own = pack(value)
    member.begin(signature, size_of(own))
    items = _carry(member, [_item(member, _EVERYONE, own)])
    large = {to: own[1] for to in range(member.size if own[1] else 0) if to != member.index}
    # The first is this member's own.
    del items[0]
    return _complete(member, items, own, large)


def broadcast(member: Member, signature: Signature, value: Any, root: int, out: Any) -> Any:
    own = pack(value) if member.index == root else None
    member.begin(signature, 0 if own is None else size_of(own))
    parcel, place = spread(member, own, root, out)
    member.end()
    if out is None:
        return unpack(parcel if own is None else copied(parcel))
    if parcel is not _IN_PLACE and (own is None or out is not value):
        value = unpack(parcel)
        if not fill(out, value):
            raise _misfit(member, root, value, place, out)
    return out


def spread(member: Member, own: Parcel | None, root: int, out: Any = None) -> tuple[Parcel, bytes]:
    """Return the root's parcel and place on every member. An array may go straight into `out`."""
    if own is not None:
        # The place is for the error of a member whose `out` does not fit.
        _carry(member, [_item(member, _EVERYONE, (joined(own[0], member.place, b""), own[1]))])
        parcel, parts, place = own, own[1], member.place
    else:
        _, _, marked, lengths = _carry(member, [])[0]
        end = len(marked) - marked[-1] - 1
        head, place = cut(marked, 0, end), cut(marked, end, len(marked))
        within = None if out is None else parts_within(out, head, bool(lengths))
        parts = buffers_of(lengths) if within is None else within
        parcel = (head, parts) if within is None else _IN_PLACE
    for part in parts:
        halving.broadcast(member, part, root)
    return parcel, place


def shift(member: Member, signature: Signature, value: Any, by: int) -> Any:
    parcel = pack(value)
    receiver, giver = (member.index + by) % member.size, (member.index - by) % member.size
    member.begin(signature, size_of(parcel))
    if giver == member.index:
        parcel = copied(parcel)
    elif giver == receiver:
        parcel = member.swap_with_all([giver], [parcel])[0]
    else:
        parcel, _ = member.swap_with_all([giver, receiver], [NOTHING, parcel])
    member.end()
    return unpack(parcel)


def _item(member: Member, receiver: int, parcel: Parcel) -> Item:
    return member.index, receiver, parcel[0], lengths_of(parcel[1])


def _carry(member: Member, items: list[Item]) -> list[Item]:
    """Go through the butterfly, and return the items that are for this member."""
    butterfly = member.butterfly
    for step in butterfly.steps:
        passed, kept = [], []
        for item in items:
            receiver = item[1]
            if receiver == _EVERYONE:
                kept.append(item)
                if step.gives and item[0] != step.partner:
                    passed.append(item)
            elif butterfly.leads_to(step, receiver):
                passed.append(item)
            else:
                kept.append(item)
        parcel = member.swap(step.partner, pack_list(passed) if passed else NOTHING)
        items = kept
        if parcel is not None and parcel[0]:
            items.extend(unpack(parcel))
    member.require_agreement()
    return items


def _complete(
    member: Member, items: list[Item], own: Parcel | None, large: dict[int, Sequence[Part]]
) -> list[Any]:
    """Move the large parts, end the call, and return the values in the order of their givers."""
    taken = _start_moving(member, items, large, None)
    if own is not None:
        before = 0
        for item in items:
            before += item[0] < member.index
        taken.insert(before, copied(own))
    member.finish_moving()
    member.end()
    return [unpack(parcel) for parcel in taken]


def _start_moving(
    member: Member,
    items: list[Item],
    large: dict[int, Sequence[Part]],
    targets: dict[int, Any] | None,
) -> list[Parcel]:
    """Sort the items by giver, start all large parts on their way, and return the parcels."""
    taken: list[Parcel] = []
    items.sort()
    for item in items:
        giver, _, head, lengths = item
        within = None if targets is None else parts_within(targets[giver], head, bool(lengths))
        parts = within if within is not None else buffers_of(lengths) if lengths else ()
        taken.append((head, parts) if within is None else _IN_PLACE)
        if lengths:
            member.start_receiving(parts, giver)
    if large:
        # Each begins with the member after it, so that they do not all send to the same one.
        for _, to in sorted([(to < member.index, to) for to in large]):
            member.start_sending(large[to], to)
    return taken


def _misfit(member: Member, root: int, value: Any, place: bytes, out: Any) -> FormatMismatch:
    given = f"calls broadcast() of {shown(value)}, at {unpacked_place(place)}"
    wanted = f"has out= {shown(out)}, at {unpacked_place(member.place)}"
    sides = [(member.name_at(root), given), (member.name_at(member.index), wanted)]
    advice = "Give out= an array of the root's shape and dtype, or leave it out to get a new one."
    team = member.subject.as_subject()
    return team_mismatch(team, members_disagree(team, sides, advice))
