import pytest

from pypilot_apps.steward.analysis.replay import Run, Score, estimate_online
from pypilot_apps.steward.analysis.workflow import (
    FILES,
    Node,
    path_lengths,
    propagate,
    simulate,
)
from pypilot_apps.steward.estimation.estimator import Estimator
from pypilot_apps.steward.estimation.usage import Usage


def independent(kinds, seconds, **options):
    nodes = [Node(kind, 0) for kind in kinds]
    return Run(nodes, [0] * len(nodes), [Usage(value) for value in seconds], **options)


def online(run, workers=None):
    return [usage.runtime for usage in estimate_online(run, Estimator(), workers)]


def test_a_task_learns_only_from_those_that_ended_before_it_began():
    run = independent("aaa", [5, 2, 7], workers=2)
    assert online(run) == [None, None, 2]
    assert online(run, workers=3) == [None, None, None]
    assert online(run, workers=1) == [None, 5, 2]


def test_recorded_start_times_give_the_order():
    assert online(independent("aaa", [1, 50, 3], starts=[10, 0, 5])) == [3, None, None]


@pytest.mark.parametrize("starts", [None, [7]])
def test_a_task_that_takes_no_time_does_not_see_itself(starts):
    assert online(independent("a", [0], starts=starts)) == [None]


def test_errors_are_averaged_within_a_run_then_over_runs_then_over_kinds():
    score = Score()
    score.add(independent("aaab", [10, 10, 0, 10]), [Usage(11), Usage(13), Usage(5), Usage(20)])
    score.add(independent("ac", [10, 10]), [Usage(4), Usage()])
    assert score.by_kind() == {"a": Usage(40), "b": Usage(100)}
    assert score.overall() == Usage(70)
    assert score.unestimated == 1


def test_estimated_outputs_become_the_next_input():
    nodes = [
        Node("a", 10, outputs=2),
        Node("a", 20),
        Node(FILES, 1, ((0, (1,)), (1, (0,)))),
        Node("a", 0, ((2, (0,)),)),
    ]

    def input_sizes(*estimate_outputs):
        estimates = propagate(nodes, lambda _, size: Usage(1, 2 * size), *estimate_outputs)
        return [estimate.input_bytes for estimate in estimates]

    assert input_sizes() == [10, 20, 51, 51]
    assert input_sizes(lambda _kind, _size, count: [17, 3] if count == 2 else []) == [
        10,
        20,
        44,
        44,
    ]


def test_the_longest_path_goes_first_and_files_take_no_worker():
    nodes = [Node("short", 0)] * 3 + [Node("first", 0), Node(FILES, 0, ((3, (0,)),))]
    nodes += [Node("long", 0, ((4, (0,)),))] * 2
    seconds = [1, 1, 1, 1, 0, 5, 5]
    lengths = path_lengths(nodes, seconds)
    assert lengths == [1, 1, 1, 6, 5, 5, 5]
    starts = {e.task: e.time for e in simulate(nodes, seconds, 2, lengths) if not e.ended}
    assert starts == {3: 0, 0: 0, 5: 1, 6: 1, 1: 6, 2: 6}
