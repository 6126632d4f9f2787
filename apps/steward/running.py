"""MAIN's part of `steward run`, from reading the plan to the last line and the exit status."""

import contextlib
import functools
import signal
import sys
from collections.abc import Callable
from pathlib import Path

import pypilot as pi
from pypilot.journal import Journal, JournalError
from pypilot.pool import Workers
from pypilot.progress import Progress
from pypilot_apps.common.errors import InputError

from . import outputs, records, signals, status, upgrade
from .campaign import Campaign
from .dispatch import Capacity
from .execution import CHECKPOINT_STATUS
from .file_index import FileIndex
from .graph import Graph
from .options import Options
from .plan import Plan, load_plan
from .records import FAILED, WAITING

_REFUSALS = (InputError, JournalError, OSError, MemoryError)


def run(workers: Workers, path: Path, options: Options, pilot: pi.Pilot | None = None) -> int:
    """Run a plan, report on stderr, and return the exit status."""
    capacity = Capacity(workers)
    log = pilot.task_log(workers.names) if pilot else None
    try:
        with contextlib.ExitStack() as stack:
            with signals.stopping_at_once():
                begin = _prepare(stack, path, capacity, options)
                campaign = begin()
            if campaign.must_revalidate:
                if not campaign.revalidate(workers):
                    raise signals.Stopped
                with signals.stopping_at_once():
                    campaign = begin()
            progress = Progress("steward") if options.shows_progress else None
            summary = campaign.run(workers, progress, log)
    except signals.Stopped:
        code = _stopped(signals.received())
    except _REFUSALS as error:
        if pilot:
            pilot.log(str(error))
        code = _refuse(error)
    else:
        if progress:
            progress.close()
        code = _report(summary)
    workers.close()
    return code


def dry_run(path: Path, options: Options) -> int:
    """Print what a run would do, and return the exit status."""
    try:
        for line in status.dry_run(load_plan(path), options):
            print(line)
    except BrokenPipeError:
        raise
    except _REFUSALS as error:
        return _refuse(error)
    return 0


def _prepare(
    stack: contextlib.ExitStack, path: Path, capacity: Capacity, options: Options
) -> Callable[[], Campaign]:
    plan = load_plan(path)
    # A bad plan is refused before a journal is made for it. But while an earlier run's tries
    # are open, their fragments would be taken for files of the user's.
    graph = None if plan.tries.exists() else Graph(plan)
    for name in (*options.force, *options.only):
        plan.tasks_named(name)
    plan.journal.parent.mkdir(parents=True, exist_ok=True)
    journal = stack.enter_context(Journal(plan.journal))
    records.check_format(journal)
    if (recovered := recover(plan, journal)) is not plan:
        plan, graph = recovered, None
    return functools.partial(Campaign, graph or Graph(plan), journal, capacity, options)


def recover(plan: Plan, journal: Journal) -> Plan:
    """Clear up after a run that was killed. Return the plan, read again if that matters."""
    upgrade.note_last_run(plan, journal)
    FileIndex(plan, journal).save(journal)
    if outputs.undo_unfinished(plan, journal) and any(rule.globs for rule in plan.rules):
        return load_plan(plan.path)
    return plan


def _report(summary: status.Summary) -> int:
    for line in summary.failure_lines():
        print(line, file=sys.stderr)
    _say(summary.counts_line())
    if summary.archive_error:
        _say(summary.archive_error)
        return 1
    if summary.counts[WAITING] > summary.left_out or summary.unarchived:
        return _stopped(summary.signal)
    return 1 if summary.counts[FAILED] else 0


def _stopped(number: int) -> int:
    cause = signal.Signals(number).name if number else "--max-time"
    _say(f"stopped for {cause}; run again to go on")
    return 128 + number if number else CHECKPOINT_STATUS


def _refuse(error: Exception) -> int:
    _say(
        "there is not enough memory for this plan" if isinstance(error, MemoryError) else str(error)
    )
    return 1


def _say(text: str) -> None:
    print(f"steward: {text}", file=sys.stderr)
