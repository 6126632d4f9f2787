"""`steward evaluate`'s report."""

from collections.abc import Sequence

from . import display
from .replay import Run, Score, Scores
from .usage import Usage


def print_json(runs: Sequence[Run], ours: Scores, baseline: Scores) -> None:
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


def print_text(runs: Sequence[Run], ours: Scores, baseline: Scores) -> None:
    def overall(estimator: str, scores: Scores) -> list[list[str]]:
        modes: dict[str, Score] = scores._asdict()
        return [_row(f"{estimator}, {mode}", score.overall()) for mode, score in modes.items()]

    display.print_table(
        [
            ["error, %", *Usage._fields],
            *overall("baseline", baseline),
            *overall("steward", ours),
            *[_row(f"  {kind}", errors) for kind, errors in ours.online.by_kind().items()],
        ]
    )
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


def _row(label: str, errors: Usage) -> list[str]:
    return [label, *map(display.decimal, errors)]
