"""Reads what workers send back: each attempt's outcome becomes a value, a retry or an error."""

import pickle
from collections.abc import Callable
from typing import Any

from pypilot._farm.draws import SAME_DRAWS
from pypilot._farm.ledger import LARGEST_RESULT_BYTES, Ledger
from pypilot._farm.messages import Measured, TaskFailure
from pypilot._farm.runner import WAS_STOPPED, describe
from pypilot._farm.tasks import Series, Task
from pypilot._farm.team_tasks import merged
from pypilot._pool.pool import Pool
from pypilot._pool.tasks import DONE, STOPPED, Ending, Report
from pypilot._shipping.large import PICKLES, load

_TOO_LARGE = TaskFailure(
    "error", "its result is too large for a journal; write it to a file, and return the file's name"
)
_NOT_VALUES = {*PICKLES, TaskFailure, Measured}


class Outcomes:
    def __init__(
        self,
        pool: Pool,
        split: Callable[[Series], list[Task]],
        names: list[str],
        ledger: Ledger | None,
        *,
        is_traced: bool,
        allows_same_draws: bool,
    ) -> None:
        """`names` has the name of each rank or thread."""
        self._pool, self._split, self._names, self._ledger = pool, split, names, ledger
        self._is_traced, self._allows_same_draws = is_traced, allows_same_draws
        self._draws: set[str] = ledger.draws if ledger else set()

    def take(self, report: Report) -> list[Task]:
        """Return the tasks that can be delivered now. Others wait for a retry or a commit."""
        worker, tasks, outcomes = report
        if tasks and type(tasks[0]) is Series:
            if _fill_series(tasks[0], outcomes):
                return self._pool.settle(report, {})
            tasks = self._split(tasks[0])
        endings: dict[Task, Ending] = {}
        team = self._pool.teams[worker]
        for task, outcome in zip(tasks, outcomes, strict=True):
            index, outcome = merged(outcome) if len(team) > 1 else (0, outcome)
            if type(outcome) not in _NOT_VALUES and not self._ledger:
                task.value = outcome
            elif ending := self._end_attempt(task, team[index], outcome):
                endings[task] = ending
        ended = self._pool.settle(Report(worker, tasks, outcomes), endings)
        return [] if self._ledger else ended

    def _end_attempt(self, task: Task, member: int, outcome: Any) -> Ending | None:
        ledger, name = self._ledger, self._names[member]
        if type(outcome) is Measured:
            result, cost, files, draws = outcome
        else:
            result, cost, files, draws = outcome, None, None, ()
        failure = cause = None
        if type(result) is TaskFailure:
            failure = result
            if task.is_stopped:
                failure = TaskFailure(STOPPED, WAS_STOPPED, result.traceback)
        elif draws and self._has_same_draws(task, draws):
            failure = SAME_DRAWS
        elif type(result) not in PICKLES:
            task.value = result
        elif ledger and len(result) > LARGEST_RESULT_BYTES:
            failure = _TOO_LARGE
        else:
            try:
                task.value, task.result_bytes = load(result), len(result)
            except BaseException as error:
                failure, cause = describe(error, "while unpickling its result"), error
        is_last = failure is None or failure is SAME_DRAWS or not self._pool.may_retry(task)
        if failure and is_last:
            task.fail(task.routine.name, failure, name, cause, attempts=task.failures + 1)
        if ledger:
            if files:
                ledger.note_files(task, files)
            ledger.attempted(task, name, self._pool.host_names[member], failure, cost)
            if is_last:
                pickled = result if type(result) is bytes else pickle.dumps(result)
                record = files.record if files else ""
                ledger.finished(task, None if failure else pickled, cost, record, draws)
        if not (failure or self._is_traced):
            return None
        word, summary, details = failure[:3] if failure else (DONE, "", "")
        started, seconds = cost[:2] if cost else (None, 0.0)
        return Ending(word, summary, details, started, seconds, False if is_last else None)

    def _has_same_draws(self, task: Task, draws: tuple[str, ...]) -> bool:
        # Under joblib's own backends, each task has always drawn from a copy.
        if self._allows_same_draws or task.routine.name == "BatchedCalls":
            return False
        is_repeat = not self._draws.isdisjoint(draws)
        self._draws.update(draws)
        return is_repeat


def _fill_series(series: Series, outcomes: list[Any]) -> bool:
    """Give a series its values, unless some call needs a record of its own."""
    kinds = _NOT_VALUES.intersection(map(type, outcomes))
    if not kinds:
        series.value = outcomes
        return True
    if not kinds <= PICKLES:
        return False
    try:
        series.value = [load(one) if type(one) in PICKLES else one for one in outcomes]
    except BaseException:
        return False
    series.result_bytes = sum([len(one) for one in outcomes if type(one) in PICKLES])
    return True
