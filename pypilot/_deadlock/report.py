"""Puts a deadlock into words."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import dropwhile, takewhile
from typing import NamedTuple

from pypilot._base.failure import DEADLOCK_STATUS, Failure, Kind
from pypilot._base.subject import COMMUNICATOR, TEAM
from pypilot._deadlock import mpi_advice
from pypilot._deadlock.analysis import (
    BEGUN,
    GO_AHEADS,
    SENT,
    TAKEN,
    Call,
    Need,
    Snapshot,
    blocking_needs,
    waits_of,
)
from pypilot._deadlock.causes import Cycle, find_causes

_MOST_LISTED_APART = 12
_MOST_NAMED = 8
_MOST_CYCLES = 3
_CYCLE = "They wait in a cycle"
_CONSEQUENCES = "The others wait as a result:"
# A write that overlaps a block waits only at the block's end.
_OVERLAPS = {"write": "writing", "send": "sending"}
_WRITES = ("broadcast", "scatter", *_OVERLAPS, *_OVERLAPS.values())
ACTIONS = {
    SENT: "to write",
    TAKEN: "to read",
    GO_AHEADS: "to bring all members together",
    BEGUN: "to join the call",
}
_BY_INDEX = {SENT: "to send", TAKEN: "to receive"}


class Names(NamedTuple):
    processes: Sequence[str]
    channels: Sequence[str]
    finished: str = "finished"
    """What a process has done that will make no more calls."""


def deadlock_failure(stuck: Mapping[int, Snapshot], names: Names, unbuffered: bool) -> Failure:
    """The causes come first, with their advice, and then those who are stuck behind them."""
    blocking, causes = blocking_needs(stuck), find_causes(waits_of(stuck))
    count = "1 process waits" if len(stuck) == 1 else f"{len(stuck)} processes wait"
    event = f"deadlock: {count} for something that can never happen"
    lines: list[str] = []
    leading = set(causes.processes or stuck)
    order = dict.fromkeys([*causes.processes, *sorted(stuck)])
    behind: list[str] = []
    for group in _groups([stuck[rank] for rank in order], blocking):
        is_cause = any(snapshot.rank in leading for snapshot in group)
        (lines if is_cause else behind).extend(_wait_lines(group, blocking, names))

    cycles = causes.cycles[:_MOST_CYCLES]
    lines += [f"{_CYCLE}: {_path(cycle, names)}." for cycle in cycles]
    if more := len(causes.cycles) - len(cycles):
        lines[-1] += f" There {'is 1 more cycle' if more == 1 else f'are {more} more cycles'}."
    advice = list(
        dict.fromkeys(
            _cycle_advice([stuck[rank] for rank in cycle], unbuffered) for cycle in cycles
        )
    )
    hopeless = [(stuck[r], need) for r in causes.deserted for need in blocking[r] if need.hopeless]
    in_mpi = [need for by, need in hopeless if by.call.subject.kind == COMMUNICATOR]
    for action in dict.fromkeys(need.counter[1] for need in in_mpi):
        who = listed([names.processes[need.peer] for need in in_mpi if need.counter[1] == action])
        advice.append(mpi_advice.on_finished(who, action))
    hopeless = [(by, need) for by, need in hopeless if by.call.subject.kind != COMMUNICATOR]
    advice += _abandonment_advice([need for by, need in hopeless if not _is_by_index(by)], names)
    advice += _advice_by_index([need for by, need in hopeless if _is_by_index(by)], names)
    details = "\n".join([*lines, *advice, *([_CONSEQUENCES, *behind] if behind else [])])
    return Failure(Kind.DEADLOCK, "", event, details, DEADLOCK_STATUS, advice="\n".join(advice))


def advice_in(report: str) -> str:
    """A trace of version 1 or 2 stores only the whole report, in which the waits are indented."""
    lines = dropwhile(lambda line: line.startswith((" ", _CYCLE)), report.splitlines()[1:])
    return "\n".join(takewhile(lambda line: line != _CONSEQUENCES, lines))


def call_text(call: Call) -> str:
    return f"{call.name}({(call.format or '') if call.subject.is_team else _shown_format(call)})"


def action_in(call: Call, counted: int) -> str:
    """Say what the call waits for its peers to do."""
    return (call.subject.is_team and _BY_INDEX.get(counted)) or ACTIONS[counted]


def listed(names: Sequence[str], conjunction: str = "and") -> str:
    names = list(dict.fromkeys(names))
    if len(names) > _MOST_NAMED:
        return f"{', '.join(names[:3])}, ... {names[-1]} ({len(names)} in all)"
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _path(cycle: Cycle, names: Names) -> str:
    path = [names.processes[rank] for rank in [*cycle, cycle[0]]]
    if len(path) > 2 * _MOST_NAMED:
        path[_MOST_NAMED:-2] = [f"({len(path) - _MOST_NAMED - 2} more)"]
    return " -> ".join(path)


def _groups(snapshots: Sequence[Snapshot], needs: Mapping[int, list[Need]]) -> list[list[Snapshot]]:
    """Return those who share a line of the report."""
    groups: dict[object, list[Snapshot]] = defaultdict(list)
    for snapshot in snapshots:
        call = snapshot.call
        state = {(need.counter[1], need.hopeless) for need in needs[snapshot.rank]}
        alike = (call.name, call.format, call.place, frozenset(state))
        if snapshot.attendance:
            groups[call, *(need.peer for need in snapshot.needs)].append(snapshot)
        else:
            groups[alike if len(snapshots) > _MOST_LISTED_APART else snapshot.rank].append(snapshot)
    return [sorted(group, key=lambda snapshot: snapshot.rank) for group in groups.values()]


def _wait_lines(
    group: Sequence[Snapshot], needs: Mapping[int, list[Need]], names: Names
) -> list[str]:
    call = group[0].call
    who = listed([names.processes[snapshot.rank] for snapshot in group])
    subjects = listed([str(snapshot.call.subject) for snapshot in group])
    lines = [f"  {who} in {call_text(call)} on {subjects}, at {call.place}"]
    if held_by := [need for snapshot in group for need in needs[snapshot.rank]]:
        lines.append(f"    {_what_is_awaited(group, held_by, names)}")
    notes = dict.fromkeys(snapshot.note for snapshot in group if snapshot.note)
    return lines + [
        f"    {line}" for note in list(notes)[:_MOST_NAMED] for line in note.split("\n")
    ]


def _shown_format(call: Call) -> str:
    """Return a format in quotes, and a type's name without."""
    return f'"{call.format}"' if "%" in (call.format or "") else call.format or ""


def _what_is_awaited(group: Sequence[Snapshot], needs: Sequence[Need], names: Names) -> str:
    conjunction = "or" if group[0].any_suffices else "and"
    peers = listed([names.processes[need.peer] for need in needs], conjunction)
    action = action_in(group[0].call, needs[0].counter[1])
    text = f"{'waits' if len(group) == 1 else 'wait'} for {peers} {action}"
    if group[0].call.subject.is_bundle:
        text += f" on {listed([repr(names.channels[n.counter[0]]) for n in needs], conjunction)}"
    if finished := sorted({need.peer for need in needs if need.hopeless}):
        who = listed([names.processes[rank] for rank in finished])
        text += f", but {who} {'has' if len(finished) == 1 else 'have'} {names.finished}"
    return text


def _cycle_advice(cycle: Sequence[Snapshot], unbuffered: bool) -> str:
    if any(snapshot.call.subject.kind == COMMUNICATOR for snapshot in cycle):
        return mpi_advice.on_cycle(cycle, unbuffered)
    if any(snapshot.attendance for snapshot in cycle):
        return (
            "No member returns from a team's call before the others have begun it.\n"
            "Likely fix: let every member make that call, at the same point among its other calls."
        )
    if all(map(_is_by_index, cycle)):
        return _cycle_advice_by_index(cycle, unbuffered)
    if on_queues := [snapshot.call for snapshot in cycle if snapshot.call.is_on_queue]:
        return _queue_advice(on_queues)
    writers = [snapshot for snapshot in cycle if snapshot.call.name in _WRITES]
    if not writers:
        return "Likely fix: each of them reads first, so let one of them write before it reads."
    why = (
        "Under -pisvc=d every write waits until it is read, as a large one always does."
        if unbuffered
        else "A write waits if it is over 4 KiB, or if 64 messages are unread on its channel."
    )
    if len(writers) == len(cycle):
        return f"{why}\n{_swap_advice([snapshot.call for snapshot in writers])}"
    return f"{why}\nLikely fix: use the channels in the same order at both ends."


def _is_by_index(snapshot: Snapshot) -> bool:
    return snapshot.call.subject.kind == TEAM and snapshot.attendance is None


def _cycle_advice_by_index(cycle: Sequence[Snapshot], unbuffered: bool) -> str:
    if all(snapshot.needs[0].counter[1] == SENT for snapshot in cycle):
        return "Likely fix: send before you receive, with the same team and tag at both ends."
    why = (
        "Under -pisvc=d every send waits until it is received, as a large one always does."
        if unbuffered
        else "A send waits if it is over 4 KiB, or if 64 messages with its tag are unreceived."
    )
    return (
        f"{why}\nLikely fix: use the same tag at both ends, and receive while you are sending:\n"
        "  sending = team.begin_send(x, to)\n"
        "  arrived = team.receive(source)\n"
        "  sending.result()"
    )


def _advice_by_index(hopeless: Sequence[Need], names: Names) -> list[str]:
    return [
        f"Likely fix: let {listed(who)} {action} the message before finishing, with the same team "
        "and tag at both ends."
        for counted, action in ((SENT, "send"), (TAKEN, "receive"))
        if (who := [names.processes[need.peer] for need in hopeless if need.counter[1] == counted])
    ]


def _swap_advice(writes: Sequence[Call]) -> str:
    advice = "Likely fix: let one of them read before it writes."
    if plain := next((call for call in writes if call.name in _OVERLAPS), None):
        is_typed = plain.name == "send"
        arguments = "value" if is_typed else f"{_shown_format(plain)}, ..."
        return (
            f"{advice} Or let each read while it is writing:\n"
            f"  with outgoing.{_OVERLAPS[plain.name]}({arguments}):\n"
            f"      arrived = incoming.{'receive()' if is_typed else 'read(...)'}"
        )
    if any(call.name in _OVERLAPS.values() for call in writes):
        return "Likely fix: move each read into its `with` block, whose end waits for the reader."
    return advice


def _queue_advice(calls: Sequence[Call]) -> str:
    for call in calls:
        if call.name in _WRITES:
            return (
                f"A send waits while {call.subject} holds as many items as its capacity.\n"
                "Likely fix: give it a larger capacity, or none, or read results between sends."
            )
        if call.name != "receive":
            return (
                f"The writer of {call.subject} has done its work, and cannot finish until the "
                "items that it holds are taken.\n"
                "Likely fix: let it first read, write or close() what the others wait for."
            )
    return (
        f"Likely fix: {calls[0].subject} is empty and still open, so close() it once its last "
        "item is sent."
    )


def _abandonment_advice(hopeless: Sequence[Need], names: Names) -> list[str]:
    lines = []
    if absent := [names.processes[need.peer] for need in hopeless if need.counter[1] == BEGUN]:
        lines.append(
            f"Likely fix: let {listed(absent)} make the call too. Every member must make each of "
            "a team's calls, whether or not it has anything to give or to get."
        )
        hopeless = [need for need in hopeless if need.counter[1] != BEGUN]
    if readers := [names.processes[need.peer] for need in hopeless if need.counter[1] != SENT]:
        lines.append(f"Likely fix: let {listed(readers)} read every message before finishing.")
    if writers := [names.processes[need.peer] for need in hopeless if need.counter[1] == SENT]:
        lines.append(
            f"Likely fix: let {listed(writers)} write what is awaited, or close() the channel "
            "before finishing; a process that returns does not close its channels."
        )
    return lines
