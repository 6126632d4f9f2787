"""The tasks of a running job, as data and in words, from its pools' snapshots. Pure logic.

Any process may have a pool. Outside MAIN, a task's name begins with its pool's rank, so that no
two tasks of a job have one name.
"""

import re
import shlex
from collections import Counter
from collections.abc import Mapping
from typing import Any

from pypilot._base.tables import format_table
from pypilot._base.units import format_duration, format_size
from pypilot._base.words import counted, printable, without_middle

_COUNTS = ("done", "failed", "skipped", "running", "waiting", "reused")
_WITH_RANK = re.compile(r"rank(\d{1,9}):(.+)", re.DOTALL)
_MOST_ROWS = 40
_MOST_FAILURES = 5
_LONGEST_INPUT = 60
_LONGEST_ERROR = 200


def merged(snapshots: Mapping[int, Mapping[str, Any]]) -> dict[str, Any] | None:
    """Return the `tasks` of `pypilot status --json`, from each rank's snapshot."""
    if not snapshots:
        return None
    counts: Counter[str] = Counter()
    for snapshot in snapshots.values():
        # A pool counts by outcome, and also gives the sums of those that are done or failed.
        own = {**snapshot["counts"], **snapshot}
        counts.update({state: own.get(state, 0) for state in _COUNTS})
    totals = [snapshot["total"] for snapshot in snapshots.values()]
    times = [snapshot["seconds_left"] for snapshot in snapshots.values()]
    total = None if None in totals else sum(totals)
    begun = counts["running"] + sum(sum(each["counts"].values()) for each in snapshots.values())

    def named(key: str) -> list[dict[str, Any]]:
        return [
            {**task, "name": f"rank{rank}:" * bool(rank) + task["name"]}
            for rank, snapshot in sorted(snapshots.items())
            for task in snapshot[key]
        ]

    return {
        "counts": {**counts, "waiting": None if total is None else max(0, total - begun)},
        "total": total,
        "seconds_left": None if None in times else max(times),
        "failures": named("failures"),
        "running": sorted(named("tasks"), key=lambda task: -task["seconds"]),
    }


def locate(name: str) -> tuple[int, str]:
    """Return the rank of a task's pool, and the task's name there."""
    match = _WITH_RANK.fullmatch(name)
    return (int(match[1]), match[2]) if match else (0, name)


def task_lines(tasks: Mapping[str, Any]) -> list[str]:
    counts = tasks["counts"]
    parts = [f"{counts['done']:,}{_of(tasks['total'])} done"]
    parts += [f"{counts[state]:,} {state}" for state in _COUNTS[1:] if counts[state]]
    if (left := tasks["seconds_left"]) is not None:
        parts.append(f"about {_duration(left)} left")
    lines = [f"Tasks: {', '.join(parts)}"]
    for failure in (shown := tasks["failures"][:_MOST_FAILURES]):
        error = without_middle(failure["error"], _LONGEST_ERROR)
        lines.append(printable(f"  {failure['outcome']}: {_with_input(failure)}: {error}"))
    if (more := counts["failed"] - len(shown)) > 0:
        lines.append(f"  and {counted(more, 'more failure')}")
    return lines + running_lines(tasks)


def running_lines(tasks: Mapping[str, Any]) -> list[str]:
    """The oldest come first. A name is written as a shell needs it."""
    running = tasks["running"]
    rows = [
        (
            shlex.quote(t["name"]),
            _input(t),
            t["worker"],
            t["host"],
            _duration(t["seconds"]),
            _held(t),
        )
        for t in running[:_MOST_ROWS]
    ]
    heading = ("TASK", "INPUT", "WORKER", "HOST", "AGE", "HOLDS")
    table = format_table([heading, *rows], "<<<<><")
    lines = [f"  {line}" for line in table.splitlines() if rows]
    if (more := len(running) - len(rows)) > 0:
        lines.append(f"  and {more:,} more, which --json lists")
    return lines


def _of(total: int | None) -> str:
    return "" if total is None else f" of {total:,}"


def _input(task: Mapping[str, Any]) -> str:
    return without_middle(task["input"], _LONGEST_INPUT)


def _with_input(task: Mapping[str, Any]) -> str:
    name: str = task["name"]
    return name if task["input"] in name else f"{name} ({_input(task)})"


def _held(task: Mapping[str, Any]) -> str:
    held = [counted(task["cores"], "core")] if task["cores"] else []
    held += [format_size(task["memory"])] if task["memory"] else []
    held += [f"GPU {'+'.join(task['gpus'])}"] if task["gpus"] else []
    return ", ".join(held) or "-"


def _duration(seconds: float) -> str:
    return format_duration(max(1, round(seconds)))
