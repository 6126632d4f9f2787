"""Puts a disagreement into words."""

from collections.abc import Mapping, Sequence

from pypilot._base.failure import MISMATCH_STATUS, Failure, Kind
from pypilot._base.mismatch import members_disagree, side_by_side
from pypilot._base.subject import COMMUNICATOR, Subject
from pypilot._base.words import counted
from pypilot._watch import entries
from pypilot._watch.hub.ledger import Account, Disagreement

_ADVICE = {
    "call": "Every member must make the same collective calls, in the same order.",
    "root": "Give every member the same root.",
    "operator": "Give every member the same operator.",
    "size": "Give the buffers the same size. One for all members holds such a part for each.",
    "type": "Give both buffers the same type.",
}
_SHARES_ADVICE = "The counts must say just how much each member gives or gets."
_PICKLE_ADVICE = "What a lower-case call sends is pickled. Receive it with recv() or irecv()."


def mismatch_failure(
    account: Account, found: Disagreement, places: Mapping[int, Sequence[str]]
) -> Failure:
    subject = Subject(COMMUNICATOR, account.name)
    is_message = found.tag not in (None, entries.SHARES_TAG)
    verbs = ("calls", "calls") if found.tag is None else ("sends", "receives")
    sides = []
    for member, entry, verb in zip(found.members, found.sides, verbs, strict=True):
        rank = account.ranks[member]
        place = f"at {places[rank][entry.site]}"
        if found.tag is None:
            sides.append([f"rank {rank}", f"{verb} {_call(entry)}", _data(entry), place])
        else:
            sides.append([f"rank {rank}", verb, _data(entry), f"with {entry.call}", place])
    if found.tag is None:
        sides = [side for _, side in sorted(zip(found.members, sides, strict=True))]
    advice = _ADVICE[found.matter]
    if found.sides[0].type == entries.PICKLE:
        advice = _PICKLE_ADVICE
    elif found.tag == entries.SHARES_TAG and found.matter == "size":
        advice = _SHARES_ADVICE
    if is_message:
        heading = f"a message with tag {found.tag} on {subject} is received as another type"
        text = side_by_side(heading, sides, advice)
    else:
        text = members_disagree(subject, sides, advice)
    heading, _, details = text.partition("\n")
    return Failure(Kind.MISMATCH, "", f"mismatch: {heading}", details, MISMATCH_STATUS)


def _call(entry: entries.Entry) -> str:
    terms = [f"op={entry.operator}"] * bool(entry.operator)
    terms += [f"root={entry.root}"] * entries.has_root(entry.call)
    return f"{entry.call}({', '.join(terms)})"


def _data(entry: entries.Entry) -> str:
    kind = entries.TYPES[entry.type] if entry.type else ""
    size = counted(entry.size, "byte") if entry.size >= 0 else ""
    return " of ".join(filter(None, [size, kind]))
