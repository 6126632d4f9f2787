"""How far a campaign has come, whether or not it is running, and what a run would do next."""

import contextlib
import json
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pypilot import journal
from pypilot.progress import printable

from . import ownership, records
from .graph import Graph
from .options import Options
from .plan import Plan
from .records import DONE, FAILED, SKIPPED, STATES, UNKNOWN_VALIDATION, WAITING, Record
from .rules import Task
from .states import NOT_RUN, TaskStates

FAILURES_SHOWN = 20
_STDERR_LINES = 5
_JSON_FORMAT = 1


class FailedTask(NamedTuple):
    task: str
    error: str
    stderr: str


class Summary(NamedTuple):
    counts: Mapping[str, int]
    failures: Sequence[FailedTask]
    archive_error: str | None = None
    unarchived: int = 0
    signal: int = 0
    left_out: int = 0
    """The waiting tasks that `--only` has kept from running."""

    def counts_line(self) -> str:
        counts = ", ".join(f"{self.counts[state]:,} {state}" for state in STATES)
        return counts + _left_out(self.left_out)

    def failure_lines(self) -> list[str]:
        lines = []
        for failure in self.failures[:FAILURES_SHOWN]:
            lines.append(f"failed: {failure.task}: {failure.error}")
            lines += [
                f"    {line}" for line in failure.stderr.rstrip().splitlines()[-_STDERR_LINES:]
            ]
        if (more := self.counts[FAILED] - FAILURES_SHOWN) > 0:
            lines.append(f"and {more:,} more; `steward status --json` lists them all")
        return [printable(line.expandtabs()) for line in lines]

    def json(self) -> str:
        counts = {state: self.counts[state] for state in STATES}
        failures = [failure._asdict() for failure in self.failures]
        return json.dumps({"format": _JSON_FORMAT, **counts, "failures": failures}, indent=2)


def read_status(plan: Plan) -> Summary:
    counts: Counter[str] = Counter()
    failures = []

    def count(row: journal.Task, state: str) -> None:
        counts[state] += 1
        if state == FAILED:
            record = Record.of(row)
            failures.append(FailedTask(row.key, record.error, record.stderr))

    def count_as_found(task: int, row: journal.Task, record: Record, reason: str) -> None:
        unvalidated = task in states.unvalidated and record.validation != UNKNOWN_VALIDATION
        state = WAITING if reason or unvalidated else DONE
        count(row, row.state if row.state in (FAILED, SKIPPED) else state)

    if plan.journal.exists():
        with journal.JournalReader(plan.journal) as reader:
            records.check_format(reader)
            if reader.in_use():
                # The run has checked the files itself, and is moving them about.
                keys = set(plan.keys())
                for row in reader.tasks():
                    if row.key in keys:
                        count(row, row.state)
            else:
                states = TaskStates(Graph(plan))
                states.assess(reader, count_as_found)
    counts[WAITING] += len(plan) - counts.total()
    return Summary(counts, failures)


def dry_run(plan: Plan, options: Options) -> Iterator[str]:
    """Yield lines that say what would run, why, and with what command. Nothing is written."""
    forced = options.forced(plan)
    states = TaskStates(Graph(plan), options.targets(plan))
    reasons: dict[int, str] = {}
    with contextlib.ExitStack() as stack:
        if plan.journal.exists():
            reader = stack.enter_context(journal.JournalReader(plan.journal))
            records.check_format(reader)
            states.assess(reader, lambda task, _, __, why: reasons.update({task: why}), forced)
        ownership.check(states, overwrite=options.overwrite)
    count = 0
    for number in states.graph.order:
        if number < len(plan) and states.is_due(number):
            count += 1
            task = plan.task(number)
            yield printable(f"{task.key}: {reasons.get(number, NOT_RUN)}")
            yield printable(f"    {_as_in_a_shell(task)}")
    if states.unvalidated:
        yield f"the outputs of {len(states.unvalidated):,} done would be validated anew"
    done = states.done.count(True, 0, len(plan))
    yield f"{count:,} would run, {done:,} done{_left_out(len(plan) - count - done)}"


def _left_out(count: int) -> str:
    return f"; --only leaves out {count:,}" if count else ""


def _as_in_a_shell(task: Task) -> str:
    words = [f"{name}={shlex.quote(value)}" for name, value in task.env]
    words.append(shlex.join(task.command))
    for sign, path in (("<", task.stdin), (">", task.stdout), ("2>", task.stderr)):
        if path:
            words.append(
                "2>&1" if sign == "2>" and path == task.stdout else f"{sign} {shlex.quote(path)}"
            )
    return " ".join(words)
