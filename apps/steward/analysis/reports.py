"""What `steward estimate` and `steward evaluate` print."""

import itertools
import json
from collections.abc import Iterable, Sequence

from pypilot.progress import format_table

from ..estimation.usage import Usage, mean_of_known
from . import display
from .forecast import Forecast, RunForecast, TaskForecast
from .replay import Run, Score, Scores

_MOST_LISTED = 20


def print_forecast_csv(forecast: Forecast) -> None:
    display.print_csv(TaskForecast._fields, forecast.tasks())


def print_forecast_json(forecast: Forecast, processes: Sequence[int]) -> None:
    # Task by task, since a million of them would take a gigabyte as one document.
    runs = [forecast.run(count)._asdict() for count in processes]
    print(display.as_json({"runs": runs}).removesuffix("}") + ', "tasks": [', end="")
    for number, task in enumerate(forecast.tasks()):
        fields = task._asdict() | {"outputs": forecast.outputs(number)}
        print(",\n" if number else "\n", json.dumps(fields), end="")
    print("\n]}")


def print_forecast(forecast: Forecast, processes: Sequence[int], every_task: bool) -> None:
    rows = [["task", "done", "input", "runtime", "written", "memory"]]
    for name, group in itertools.groupby(forecast.tasks(), key=lambda task: task.name):
        tasks = list(group)
        if every_task or len(tasks) <= _MOST_LISTED:
            rows += [_task_row(task.task, "yes" if task.done else "no", [task]) for task in tasks]
        else:
            done = sum(task.done for task in tasks)
            rows.append(_task_row(f"{name} (mean of {len(tasks):,})", f"{done:,}", tasks))
    print(format_table(rows))
    print()
    runs = [forecast.run(count) for count in processes]
    unknown = ", ".join(map(repr, forecast.unknown))
    if all(run.seconds is not None for run in runs):
        print(format_table([["processes", "whole run", "left"], *map(_run_row, runs)], ">"))
        if unknown:
            print(f"\nCounted at the mean of all tasks, for want of a record: {unknown}.")
    elif unknown and any(task.runtime is not None for task in forecast.tasks()):
        print(
            f"The run's time is not known, for want of a record of {unknown}.\n"
            "Run a few such tasks, name an earlier run with --history, or add --assume-mean."
        )
    else:
        print("There are no records yet. Run a few tasks, or name an earlier run with --history.")


def _task_row(label: str, done: str, tasks: Sequence[TaskForecast]) -> list[str]:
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


def print_scores_json(runs: Sequence[Run], ours: Scores, baseline: Scores) -> None:
    def errors(scores: Scores) -> dict[str, object]:
        return {mode: score.overall()._asdict() for mode, score in scores._asdict().items()}

    kinds = {kind: usage._asdict() for kind, usage in ours.online.by_kind().items()}
    document = {
        **errors(ours),
        "baseline": errors(baseline),
        "online_by_kind": kinds,
        "runs": len(runs),
        "tasks": _tasks(runs),
        "unestimated": {mode: score.unestimated for mode, score in ours._asdict().items()},
    }
    print(display.as_json(document))


def print_scores(runs: Sequence[Run], ours: Scores, baseline: Scores) -> None:
    def overall(estimator: str, scores: Scores) -> list[list[str]]:
        modes: dict[str, Score] = scores._asdict()
        return [
            _score_row(f"{estimator}, {mode}", score.overall()) for mode, score in modes.items()
        ]

    rows = [
        ["error, %", *Usage._fields],
        *overall("baseline", baseline),
        *overall("steward", ours),
        *[_score_row(f"  {kind}", errors) for kind, errors in ours.online.by_kind().items()],
    ]
    print(format_table(rows))
    print(f"\nRuns: {len(runs)}. Tasks: {_tasks(runs)}.")
    if ours.offline.unestimated:
        print(
            f"Left out for want of a record of their kind: {ours.offline.unestimated} offline, "
            f"{ours.online.unestimated} online."
        )
    if len(runs) == 1:
        print("Offline estimates and the baseline learn from other runs: name two or more.")


def _tasks(runs: Sequence[Run]) -> int:
    return sum(len(run.nodes) for run in runs)


def _score_row(label: str, errors: Usage) -> list[str]:
    return [label, *map(display.decimal, errors)]
