"""The calls that combine the members' values.

They combine in the butterfly's order: neighbours, then neighbouring pairs, and so on. So a result
does not depend on the root, the size of an array, the MPI or the run.
"""

from typing import Any

from pypilot._base.errors import FormatError
from pypilot._format.combiners import Combiner, Copying
from pypilot._format.parcels import NOTHING, Parcel, is_plain_array
from pypilot._format.reused import reused_buffer
from pypilot._protocol.team import halving
from pypilot._protocol.team.member import Member
from pypilot._protocol.team.moves import spread
from pypilot._protocol.team.signature import Signature

_FIRST_PROBLEM = Copying(Combiner(lambda left, right: left or right, "", ""))


class _AnyDoubt(Combiner):
    """Tells whether any member gave True. If none did, its messages are those of a `meet`."""

    def pack(self, total: bool) -> Parcel:
        return (b"?", ()) if total else NOTHING

    def unpack(self, parcel: Parcel) -> bool:
        return bool(parcel[0])

    def combine(self, left: bool, right: bool) -> bool:
        return left or right


_ANY_DOUBT = _AnyDoubt(max, "", "")
# The members have agreed on the whole nest in its first stage.
_LATER_STAGE = Signature("allreduce", "each=True", "", None)


def allreduce(
    member: Member, signature: Signature, value: Any, combiner: Combiner, out: Any
) -> Any:
    if combiner.has_stages:
        return _allreduce_in_stages(member, signature, combiner, out)
    total = combiner.lift(value)
    if combiner.is_split:
        return _reduce_in_halves(member, signature, total, combiner, None, out)
    member.begin(signature, combiner.size_of(total))
    if combiner.is_repeatable:
        total = member.fold(total, combiner)
    else:
        # Only one member computes the result, since a function might answer each differently.
        total = _fold_towards(member, total, combiner, 0)
        total = combiner.unpack(
            spread(member, None if total is None else combiner.pack(total), 0)[0]
        )
    member.end()
    return combiner.lower(total) if out is None else combiner.lower_into(total, out)


def _allreduce_in_stages(member: Member, signature: Signature, nest: Any, out: Any) -> Any:
    sizes: list[int] = []

    def stage(value: Any, combiner: Combiner, buffer: Any) -> Any:
        result = allreduce(member, _LATER_STAGE if sizes else signature, value, combiner, buffer)
        sizes.append(member.given)
        return result

    result = nest.in_stages(stage, out)
    member.given = sum(sizes)
    return result


def reduce(member: Member, signature: Signature, value: Any, combiner: Combiner, root: int) -> Any:
    total = combiner.lift(value)
    if combiner.is_split:
        return _reduce_in_halves(member, signature, total, combiner, root, None)
    member.begin(signature, combiner.size_of(total))
    total = _fold_towards(member, total, combiner, root)
    member.end()
    return combiner.lower(total) if member.index == root else None


def scan(member: Member, signature: Signature, value: Any, combiner: Combiner) -> Any:
    # `total` is that of the run for which this member speaks, and `before` of those before it.
    own = total = combiner.lift(value)
    before = None
    steps, rounds = member.butterfly.steps, member.butterfly.rounds
    member.begin(signature, combiner.size_of(total))
    for step in steps:
        is_last = bool(rounds) and step is rounds[-1]
        if step.is_outcome and step.gives:
            said = own if before is None else combiner.combine(before, own)
        elif step.gives and not (is_last and step.partner < member.index):
            said = total
        else:
            said = None
        parcel = member.swap(step.partner, NOTHING if said is None else combiner.pack(said))
        if parcel is None or not step.takes:
            continue
        if step.partner < member.index:
            theirs = combiner.unpack(parcel)
            before = theirs if before is None else combiner.combine(theirs, before)
            if not (is_last or step.is_outcome):
                total = combiner.combine(theirs, total)
        elif not is_last:
            total = combiner.combine(total, combiner.unpack(parcel))
    member.require_agreement()
    member.end()
    return combiner.lower(own if before is None else combiner.combine(before, own))


def _fold_towards(member: Member, total: Any, combiner: Combiner, root: int) -> Any:
    """Go through the butterfly, using only its branches that lead to the root. Others get None."""
    for step in member.butterfly.steps:
        hands_on = total is not None and member.butterfly.leads_to(step, root)
        parcel = member.swap(step.partner, _marked(combiner, total) if hands_on else NOTHING)
        if hands_on:
            total = None
        elif parcel is not None and parcel[0]:
            theirs = combiner.unpack((parcel[0][1:], parcel[1]))
            pair = (theirs, total) if step.partner < member.index else (total, theirs)
            total = theirs if step.is_outcome else combiner.combine(pair[0], pair[1])
    member.require_agreement()
    return total


def _marked(combiner: Combiner, total: Any) -> Any:
    # Without a first byte, an empty array would look like NOTHING.
    head, parts = combiner.pack(total)
    return b"+" + head, parts


def _reduce_in_halves(
    member: Member, signature: Signature, own: Any, combiner: Any, root: int | None, out: Any
) -> Any:
    import numpy as np

    flat = combiner.flat
    fills_out = flat is combiner and is_plain_array(out) and out.flags.c_contiguous
    result = np.asarray(out).reshape(-1) if fills_out else _buffer(flat.count, flat.dtype)
    is_widened = flat.working != flat.dtype
    total = _buffer(len(own), own.dtype) if is_widened else result
    if np.may_share_memory(own, total):
        own = total if own.ctypes.data == total.ctypes.data else own.copy()

    has_doubt = flat.may_wrap and not flat.is_safe(own, member.size)
    member.begin(signature, combiner.size_of(own))
    if member.fold(has_doubt, _ANY_DOUBT):
        # Bare stretches could not say that they have wrapped, so the arrays go whole.
        whole = member.fold(own, combiner)
        member.end()
        if root not in (None, member.index):
            return None
        return combiner.lower(whole) if out is None else combiner.lower_into(whole, out)
    stretch = halving.reduce_scatter(member, own, total, combiner)
    if is_widened:
        problem = ""
        try:
            narrow = flat.narrowed(total[stretch])
        except FormatError as error:
            problem = str(error)
        if problem := _FIRST_PROBLEM.lower(
            member.fold(_FIRST_PROBLEM.lift(problem), _FIRST_PROBLEM)
        ):
            member.end()
            if root in (None, member.index):
                raise FormatError(problem)
            return None
        result[stretch] = narrow
    halving.gather_stretches(member, result, root)
    member.end()
    if root not in (None, member.index):
        return None
    if out is None:
        return combiner.shaped(result)
    return out if fills_out else combiner.filled(out, combiner.shaped(result))


def _buffer(count: int, dtype: Any) -> Any:
    return reused_buffer(count * dtype.itemsize).view(dtype)
