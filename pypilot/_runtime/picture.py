"""What each process of a running job is doing, as data and in words. Pure logic.

`pypilot status`, Ctrl-C and a job that only polls all print this picture.
"""

import functools
import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from pypilot._base.place import shortened
from pypilot._base.units import format_duration
from pypilot._base.words import counted, printable
from pypilot._deadlock.report import listed

COMPUTING, SILENT, POLLING, WAITING, FINISHED = STATES = (
    "computing",
    "silent",
    "polling",
    "waiting",
    "finished",
)
_MOST_ROWS = 16
_MOST_STACKS = 3
_MOST_FRAMES = 12
_LIBRARIES = (os.path.dirname(os.__file__), "<frozen")

Frame = tuple[str, int, str]  # the file, line and function


class Report(NamedTuple):
    """One process's account of itself. It travels as JSON too, which makes lists of its tuples."""

    rank: int
    name: str
    state: str
    seconds: float | None = None
    place: str = ""
    stack: Sequence[Frame] = ()
    call: str = ""
    subjects: Sequence[str] = ()
    waits_for: Sequence[int] = ()
    action: str = ""
    any_suffices: bool = False
    note: str = ""
    # Each of its teams, with the number of calls that it has begun there.
    begun: Sequence[tuple[int, int]] = ()
    # The team and number of the call in which it waits, and whom that needs. None means all ranks.
    team_call: tuple[int, int, Sequence[int] | None] | None = None


def place_in(stack: list[Frame]) -> str:
    """Return the innermost line that is not a library's, if there is one."""
    own = [f for f in stack if not f[0].startswith(_LIBRARIES) and "site-packages" not in f[0]]
    return "".join(f"{shortened(file)}:{line}" for file, line, _ in (own or stack)[-1:])


def with_absentees(reports: Sequence[Report]) -> list[Report]:
    """In a team's call a member waits on its partners. Name those who have stayed away instead."""
    begun = [dict(report.begun) for report in reports]

    @functools.cache
    def absent(team: int, number: int, members: tuple[int, ...] | None) -> list[int]:
        ranks = range(len(reports)) if members is None else members
        return [rank for rank in ranks if begun[rank].get(team, 0) < number]

    restated = list(reports)
    for report in reports:
        if report.team_call:
            team, number, members = report.team_call
            ranks = absent(team, number, None if members is None else tuple(members))
            restated[report.rank] = report._replace(waits_for=ranks or report.waits_for)
    return restated


def as_data(reports: Sequence[Report], hosts: Sequence[str]) -> list[dict[str, object]]:
    return [
        {
            "name": report.name,
            "rank": report.rank,
            "state": report.state,
            "place": report.place or None,
            "waits_for": [reports[rank].name for rank in report.waits_for],
            "seconds": report.seconds,
            "host": hosts[report.rank] or None,
            "call": _call([report]) or None,
            "note": report.note or None,
            "stack": [{"file": f, "line": n, "function": name} for f, n, name in report.stack],
        }
        for report in with_absentees(reports)
    ]


def picture(reports: Sequence[Report], stacks_of: Collection[str] = ()) -> list[str]:
    """Return the lines for all ranks' reports. First come those that hold up the others.

    These have their stacks, and so have all that are in one of the states in `stacks_of`.
    """
    reports = with_absentees(reports)
    awaited = {rank for report in reports for rank in report.waits_for}
    causes = {rank for rank in awaited if reports[rank].state not in (WAITING, POLLING)}
    shows_all = set(stacks_of) == set(STATES)
    rows: dict[object, list[Report]] = defaultdict(list)
    for one in sorted(reports, key=lambda r: (r.rank not in causes, STATES.index(r.state))):
        stack = str(one.stack) if shows_all else ""
        key = one.rank in causes, one.state, one.call, one.place, one.action, one.note, stack
        rows[key].append(one)

    groups = list(rows.values())
    most = len(groups) if shows_all else _MOST_ROWS
    lines, stacks_left = [], most if shows_all else _MOST_STACKS
    for group in groups[:most]:
        lines += _row(group, reports)
        longest = max(group, key=lambda report: report.seconds or 0)
        if longest.stack and stacks_left and (longest.rank in causes or longest.state in stacks_of):
            stacks_left -= 1
            lines += [f"    the stack of {longest.name}:"] * (len(group) > 1)
            lines += stack_lines(longest.stack, None if shows_all else _MOST_FRAMES)
    rest: Mapping[str, list[str]] = defaultdict(list)
    for group in groups[most:]:
        rest[group[0].state].extend(report.name for report in group)
    lines += [f"  {state} elsewhere: {listed(names)}" for state, names in rest.items()]
    return [printable(line) for line in lines]


def stack_lines(stack: Sequence[Frame], most: int | None = _MOST_FRAMES) -> list[str]:
    import linecache

    shown = stack[-most:] if most else stack
    hidden = len(stack) - len(shown)
    lines = [f"    ({counted(hidden, 'outer call')})"] if hidden else []
    for file, line, function in shown:
        lines.append(f'    File "{shortened(file)}", line {line}, in {function}')
        if text := linecache.getline(file, line).strip():
            lines.append(f"      {text}")
    return lines


def _call(group: Sequence[Report]) -> str:
    subjects = [subject for report in group for subject in report.subjects]
    return f"{group[0].call} on {listed(subjects)}" if subjects else group[0].call


def _row(group: Sequence[Report], reports: Sequence[Report]) -> list[str]:
    first = group[0]
    head = f"  {first.state}: {listed([report.name for report in group])}"
    head += f" in {_call(group)}" * bool(first.call) + f", at {first.place}" * bool(first.place)
    if times := [report.seconds for report in group if report.seconds is not None]:
        span = dict.fromkeys(_duration(seconds) for seconds in (min(times), max(times)))
        head += f", for {' to '.join(span)}"
    lines = [head]
    if peers := [reports[rank] for rank in sorted({r for one in group for r in one.waits_for})]:
        names = listed([peer.name for peer in peers], "or" if first.any_suffices else "and")
        text = f"    {'waits' if len(group) == 1 else 'wait'} for {names} {first.action}"
        if gone := [peer.name for peer in peers if peer.state == FINISHED]:
            text += f", but {listed(gone)} {'has' if len(gone) == 1 else 'have'} finished"
        lines.append(text)
    return lines + [f"    {first.note}"] * bool(first.note)


def _duration(seconds: float) -> str:
    return format_duration(round(seconds)) if seconds >= 1 else "under 1 s"
