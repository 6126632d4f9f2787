"""The calls that move values without combining them.

The heads of the parcels ride on the butterfly, each along the branch that leads to its receiver. So
small values cost each member log P messages, whatever the call. Large parts then go once, straight
from the giver's memory to the receiver's.
"""

from collections.abc import Sequence
from typing import Any

from pypilot._base.errors import FormatMismatch
from pypilot._base.quoting import shown
from pypilot._format import parcels
from pypilot._format.array_traits import in_order
from pypilot._format.padding import bytes_of
from pypilot._format.parcels import NOTHING, Parcel, lengths_of, pack, rooms_of, size_of, unpack
from pypilot._protocol.team import halving
from pypilot._protocol.team.blocks import Halo
from pypilot._protocol.team.member import Member
from pypilot._protocol.team.signature import Signature, heading_for, unpacked_place

# The giver, the receiver, the head, and the lengths of the parts.
_Item = tuple[int, int, bytes, list[int]]
_EVERYONE = -1


def barrier(member: Member, signature: Signature) -> None:
    member.begin(signature, 0)
    member.meet()
    member.end()


def scatter(member: Member, signature: Signature, shares: list[Any]) -> Any:
    """Only the root has any shares."""
    return deliver(member, signature, dict(enumerate(shares)))[0]


def gather(member: Member, signature: Signature, value: Any, root: int) -> list[Any] | None:
    return deliver(member, signature, {root: value}) or None


def alltoall(member: Member, signature: Signature, shares: list[Any]) -> list[Any]:
    return deliver(member, signature, dict(enumerate(shares)))


def deliver(member: Member, signature: Signature, values: dict[int, Any]) -> list[Any]:
    """Give each receiver its value. Return those that came, in the order of their givers."""
    given, size = {}, 0
    for receiver, value in values.items():
        given[receiver] = parcel = pack(value)
        size += size_of(parcel)
    member.begin(signature, size)
    own = given.pop(member.index, None)
    items = _carry(member, [_item(member, receiver, given[receiver]) for receiver in given])
    return _complete(member, given, items, own)


def allgather(member: Member, signature: Signature, value: Any) -> list[Any]:
    own = pack(value)
    member.begin(signature, size_of(own))
    items = _carry(member, [_item(member, _EVERYONE, own)])
    given = {index: own for index in range(member.size) if index != member.index} if own[1] else {}
    items = [item for item in items if item[0] != member.index]
    return _complete(member, given, items, own)


def broadcast(member: Member, signature: Signature, value: Any, root: int, out: Any) -> Any:
    is_root = member.index == root
    own = pack(value) if is_root else None
    member.begin(signature, size_of(own) if own else 0)
    parcel, place = spread(member, own, root, out)
    member.end()
    if out is None:
        return unpack(parcels.copied(parcel) if is_root else parcel)
    if is_root and out is value:
        return out
    if is_root or _landing(out, parcel[0], parcel[1]) is None:
        value = unpack(parcel)
        if not parcels.is_plain_array(value) or (value.dtype, value.shape) != (
            out.dtype,
            out.shape,
        ):
            raise FormatMismatch(_misfit(member, root, value, place, out))
        out[...] = value
    return out


def spread(member: Member, own: Parcel | None, root: int, out: Any = None) -> tuple[Parcel, bytes]:
    """Return the root's parcel and place on every member. A large array may land in `out`."""
    # The place is for the error of a member whose `out` does not fit.
    items = [] if own is None else [(root, _EVERYONE, own[0] + member.place, lengths_of(own[1]))]
    [(_, _, marked, lengths)] = _carry(member, items)
    head, place = marked[: -marked[-1] - 1], marked[-marked[-1] - 1 :]
    if own is not None:
        parts = own[1]
    elif (landing := _landing(out, head, lengths)) is not None:
        parts = [bytes_of(landing)]
    else:
        parts = rooms_of(lengths)
    for part in parts:
        halving.broadcast(member, part, root)
    return (head, parts), place


def shift(member: Member, signature: Signature, value: Any, by: int) -> Any:
    parcel = pack(value)
    receiver, giver = (member.index + by) % member.size, (member.index - by) % member.size
    member.begin(signature, size_of(parcel))
    if giver == member.index:
        parcel = parcels.copied(parcel)
    elif giver == receiver:
        [parcel] = member.swap_with_all([giver], [parcel])
    else:
        parcel, _ = member.swap_with_all([giver, receiver], [NOTHING, parcel])
    member.end()
    return unpack(parcel)


def exchange(member: Member, signature: Signature, array: Any, halo: Halo) -> None:
    member.begin(signature, halo.size)
    for neighbours, sent, filled, shape in halo.axes:
        faces = [parcels.pack_items(array[region]) for region in sent]
        if neighbours[0] != member.index:
            faces = member.swap_with_all(neighbours, faces)
        for side, region in enumerate(filled):
            array[region] = parcels.view_items(faces[side], halo.dtype, shape)
    member.end()


def _item(member: Member, receiver: int, parcel: Parcel) -> _Item:
    return member.index, receiver, parcel[0], lengths_of(parcel[1])


def _carry(member: Member, items: list[_Item]) -> list[_Item]:
    """Go through the butterfly, and return the items that are for this member."""
    butterfly = member.butterfly
    for step in butterfly.steps:
        partner = step.partner
        passed, kept = [], []
        for item in items:
            if item[1] == _EVERYONE:
                kept.append(item)
                if step.gives and item[0] != partner:
                    passed.append(item)
            else:
                (passed if butterfly.leads_to(step, item[1]) else kept).append(item)
        parcel = member.swap(partner, pack(passed) if passed else NOTHING)
        items = kept + unpack(parcel) if parcel and parcel[0] else kept
    member.require_agreement()
    return items


def _complete(
    member: Member, given: dict[int, Parcel], items: list[_Item], own: Parcel | None
) -> list[Any]:
    """Move the large parts, end the call, and return the values in the order of their givers."""
    taken: dict[int, Parcel] = {}
    for giver, _, head, lengths in items:
        taken[giver] = head, rooms_of(lengths) if lengths else ()
        if lengths:
            member.start_receiving(taken[giver][1], giver)
    # Each begins with the member after it, so that they do not all send to the same one.
    receivers = [(to < member.index, to) for to, parcel in given.items() if parcel[1]]
    receivers.sort()
    for _, receiver in receivers:
        member.start_sending(given[receiver][1], receiver)
    if own is not None:
        taken[member.index] = parcels.copied(own)
    member.finish_moving()
    member.end()
    return [unpack(taken[giver]) for giver in sorted(taken)]


def _landing(out: Any, head: bytes, parts: Sequence[Any]) -> Any:
    """Return a view of `out` that a large array can go straight into, or else None."""
    outline = parcels.outline_of(head) if out is not None and parts else None
    if outline is None or outline[:2] != (out.shape, out.dtype):
        return None
    view = in_order(out, outline.order)
    return view if view.flags.c_contiguous else None


def _misfit(member: Member, root: int, value: Any, place: bytes, out: Any) -> str:
    giver, taker = member.name_at(root), member.name_at(member.index)
    width = max(len(giver), len(taker))
    return (
        f"{heading_for(member.subject)}\n"
        f"  {giver:{width}}  calls broadcast() of {shown(value)}, at {unpacked_place(place)}\n"
        f"  {taker:{width}}  has out= {shown(out)}, at {unpacked_place(member.place)}\n"
        "Give out= an array of the root's shape and dtype, or leave it out to get a new one."
    )
