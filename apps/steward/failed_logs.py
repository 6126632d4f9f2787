"""Tells when the log of a try that did not succeed is about to be read as an input.

Unlike an output, a log stays after a failure. While its task is in the plan, its readers wait for
that task. Once the task has left the plan, only the journal can tell the log from a user's file.
"""

import os

from pypilot.journal import Journal, JournalReader
from pypilot_apps.common.text import tell

from .plan import Plan
from .records import digest
from .rules import Task
from .states import TaskStates

_ANY = "failed logs"


def remember(journal: Journal, plan: Plan, task: Task) -> None:
    """Call this after a try that did not succeed."""
    is_log = task.stderr not in (*task.outputs, os.devnull)
    if task.stderr and is_log and (name := _note_name(plan, task.stderr)):
        journal.set_note(_ANY, True)
        journal.set_note(name, task.key)


def warn_of_readers(states: TaskStates, journal: JournalReader) -> None:
    """Warn of the first such log in each input of the tasks that are left to run."""
    graph, plan = states.graph, states.plan
    for node in range(len(plan), graph.size) if journal.note(_ANY) else ():
        reader = next((task for task in graph.after(node) if not states.done[task]), None)
        if reader is None:
            continue
        for path in graph.given(node):
            if (name := _note_name(plan, path)) and (writer := journal.note(name)):
                problem = f"its input {path!r} is the log of {writer}, which did not succeed"
                tell("steward", f"warning: {plan.error(reader, 'inputs', problem)}")
                break


def _note_name(plan: Plan, path: str) -> str | None:
    """Stand for a file as it is now, whichever links to its folder lead there."""
    try:
        status = os.stat(plan.folder / path)
    except OSError:
        return None
    name = os.path.basename(path)
    return f"failed log {digest(name, status.st_size, status.st_mtime_ns):x}"
