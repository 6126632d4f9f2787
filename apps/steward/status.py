"""The state of a campaign, whether or not it is running."""

from collections import Counter

from pypilot import journal

from . import records
from .graph import Graph
from .plan import Plan
from .records import FAILED, SKIPPED, WAITING, Record
from .report import Failure, Summary
from .states import TaskStates


def read_status(plan: Plan) -> Summary:
    counts: Counter[str] = Counter()
    failures = []

    def count(row: journal.Task, state: str) -> None:
        counts[state] += 1
        if state == FAILED:
            record = Record.of(row)
            failures.append(Failure(row.key, record.error, record.stderr))

    def count_as_found(_task: int, row: journal.Task, _record: Record, state: str) -> None:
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
                TaskStates(Graph(plan)).survey(reader, count_as_found)
    counts[WAITING] += len(plan) - counts.total()
    return Summary(counts, failures)
