"""Moves a large array in halves, so that no member sends or receives much more than two copies.

In each round of the butterfly, a member keeps half of its stretch of the array, and its partner the
other half. Going back through the rounds, the stretches double until each member has the whole.
The members have met already, so the bytes need no envelopes.
"""

from typing import Any

from pypilot._format.layout import Part
from pypilot._format.padding import bytes_of, bytes_to_send
from pypilot._format.reused import reused_buffer
from pypilot._protocol.team.butterfly import Step
from pypilot._protocol.team.member import Member

# A step, and the stretches that this member keeps, gives, and has before it.
_Halves = tuple[Step, slice, slice, slice]


def _halves(member: Member, length: int) -> list[_Halves]:
    found = []
    start, stop = 0, length
    for step in member.butterfly.rounds:
        middle = (start + stop) // 2
        low, high = slice(start, middle), slice(middle, stop)
        kept, given = (low, high) if member.index < step.partner else (high, low)
        found.append((step, kept, given, slice(start, stop)))
        start, stop = kept.start, kept.stop
    return found


def _trade(member: Member, partner: int, sent: Any = None, buffer: Any = None) -> None:
    if buffer is not None:
        member.start_receiving([buffer], partner)
    if sent is not None:
        member.start_sending([sent], partner)
    member.finish_moving()


def _trade_items(member: Member, partner: int, sent: Any = None, buffer: Any = None) -> None:
    sent = None if sent is None else bytes_to_send(sent)
    _trade(member, partner, sent, None if buffer is None else bytes_of(buffer))


def broadcast(member: Member, part: Part, root: int) -> None:
    """Fill each member's part from the root's. No byte reaches a member twice."""
    butterfly, view = member.butterfly, memoryview(part)
    companion = butterfly.companion
    if butterfly.is_guest:
        assert companion is not None
        is_root = member.index == root
        _trade(member, companion, view if is_root else None, None if is_root else view)
        return
    if companion == root:
        _trade(member, root, None, view)
    # A member gets its first stretch in the round of the highest bit in which it is not the root.
    distance = butterfly.seat ^ butterfly.seat_of(root)
    halves = _halves(member, len(view))
    for step, kept, given, whole in halves:
        if step is butterfly.rounds[-1]:
            # This round's second half would follow its first at once, so the two go as one.
            kept = given = whole
        if distance < step.bit:
            _trade(member, step.partner, view[given])
        elif distance < 2 * step.bit:
            _trade(member, step.partner, None, view[kept])
    for step, kept, given, _ in reversed(halves[:-1]):
        sent = None if distance ^ step.bit < step.bit else view[kept]
        _trade(member, step.partner, sent, None if distance < step.bit else view[given])
    if companion is not None and companion != root:
        _trade(member, companion, view)


def reduce_scatter(member: Member, own: Any, total: Any, combiner: Any) -> slice:
    """Combine all members' `own` into a stretch of each one's `total`, and return the stretch.

    The two are flat arrays, which are the same object or do not overlap.
    """
    butterfly = member.butterfly
    work = _halves(member, len(own))
    if butterfly.companion is not None:
        if butterfly.is_guest:
            _trade_items(member, butterfly.companion, own)
            return slice(0, 0)
        whole = slice(0, len(own))
        work.insert(0, (butterfly.steps[0], whole, slice(0, 0), whole))
    if not work:
        total[:] = own
    kept, spare = slice(0, len(own)), None
    for step, kept, given, _ in work:
        buffer = total[kept]
        if own is total:
            spare = reused_buffer(buffer.nbytes).view(buffer.dtype) if spare is None else spare
            buffer = spare[: len(buffer)]
        _trade_items(member, step.partner, own[given], buffer)
        pair = (own[kept], buffer) if member.index < step.partner else (buffer, own[kept])
        combiner.function(*pair, out=total[kept])
        own = total
    return kept


def gather_stretches(member: Member, items: Any, root: int | None) -> None:
    """Complete the root's flat array, or everyone's, from the stretches of `reduce_scatter`."""
    butterfly = member.butterfly
    distance = 0 if root is None else butterfly.seat ^ butterfly.seat_of(root)
    for step, kept, given, _ in reversed(_halves(member, len(items))):
        if root is None:
            _trade_items(member, step.partner, items[kept], items[given])
        elif distance & step.bit:
            _trade_items(member, step.partner, items[kept])
            break
        else:
            _trade_items(member, step.partner, None, items[given])
    if butterfly.companion is None:
        return
    if butterfly.is_guest and root in (None, member.index):
        _trade_items(member, butterfly.companion, None, items)
    elif not butterfly.is_guest and root in (None, butterfly.companion):
        _trade_items(member, butterfly.companion, items)
