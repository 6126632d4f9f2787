"""`steward estimate`'s report."""

import itertools
import json
from collections.abc import Iterable, Sequence

from . import display
from .forecast import Forecast, RunForecast, TaskForecast
from .usage import mean_of_known

_MOST_LISTED = 20


def print_csv(forecast: Forecast) -> None:
    display.print_csv(TaskForecast._fields, forecast.tasks())


def print_json(forecast: Forecast, processes: Sequence[int]) -> None:
    # Task by task, since a million of them would take a gigabyte as one document.
    runs = [forecast.run(count)._asdict() for count in processes]
    print(display.as_json({"runs": runs}).removesuffix("}") + ', "tasks": [', end="")
    for number, task in enumerate(forecast.tasks()):
        print(",\n" if number else "\n", json.dumps(task._asdict()), end="")
    print("\n]}")


def print_text(forecast: Forecast, processes: Sequence[int], every_task: bool) -> None:
    rows = [["task", "done", "input", "runtime", "written", "memory"]]
    unknown = []
    for name, group in itertools.groupby(forecast.tasks(), key=lambda task: task.name):
        tasks = list(group)
        if every_task or len(tasks) <= _MOST_LISTED:
            rows += [_row(task.task, "yes" if task.done else "no", [task]) for task in tasks]
        else:
            done = sum(task.done for task in tasks)
            rows.append(_row(f"{name} (mean of {len(tasks):,})", f"{done:,}", tasks))
        if tasks[0].runtime is None:
            unknown.append(repr(name))
    display.print_table(rows)
    print()
    runs = [forecast.run(count) for count in processes]
    if any(run.seconds is None for run in runs):
        print("There are no records yet. Run a few tasks, or name an earlier run with --history.")
        return
    display.print_table([["processes", "whole run", "left"], *map(_run_row, runs)], left=())
    if unknown:
        print(f"\nCounted at the mean of all tasks, for want of a record: {', '.join(unknown)}.")


def _row(label: str, done: str, tasks: Sequence[TaskForecast]) -> list[str]:
    return [
        label,
        done,
        _mean((task.input_bytes for task in tasks), "bytes"),
        _mean((task.runtime for task in tasks), "seconds"),
        _mean((task.written for task in tasks), "bytes"),
        _mean((task.memory for task in tasks), "bytes"),
    ]


def _mean(values: Iterable[float | None], unit: str) -> str:
    return display.amount(mean_of_known(values), unit)


def _run_row(run: RunForecast) -> list[str]:
    times = (display.amount(seconds, "seconds") for seconds in (run.seconds, run.seconds_left))
    return [str(run.processes), *times]
