"""What to do about a deadlock in mpi4py's calls."""

from collections.abc import Sequence

from pypilot._base.subject import COMMUNICATOR
from pypilot._deadlock.analysis import BEGUN, SENT, TAKEN, Snapshot

_TO_DO = {
    SENT: "send the message before finishing, with the tag that is awaited",
    TAKEN: "receive the message before finishing",
    BEGUN: "make the call too. Every member must make each collective call",
}


def on_cycle(cycle: Sequence[Snapshot], unbuffered: bool) -> str:
    if any(snapshot.call.subject.kind != COMMUNICATOR for snapshot in cycle):
        return "Likely fix: let all of them make pypilot's calls and mpi4py's in the same order."
    actions = {snapshot.needs[0].counter[1] for snapshot in cycle}
    if BEGUN in actions:
        fix = "let every member make that call, at the same point among its other calls"
        if actions != {BEGUN}:
            fix = "finish the messages before that call, with the same tag at both ends"
        return f"A collective call may wait until every member has begun it.\nLikely fix: {fix}."
    if TAKEN not in actions:
        return "Likely fix: send before you receive, with the same tag at both ends."
    why = (
        "Under -pisvc=d every send waits until it is received, as a large one always does."
        if unbuffered
        else "A send may wait until it is received, and a large or synchronous one always does."
    )
    return f"{why}\nLikely fix: use Sendrecv or Isend, and the same tag at both ends."


def on_finished(who: str, action: int) -> str:
    return f"Likely fix: let {who} {_TO_DO[action]}."
