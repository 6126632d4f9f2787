import pytest

from pypilot_apps.steward.estimation.estimator import Estimator
from pypilot_apps.steward.estimation.usage import Usage
from pypilot_apps.steward.graph import Graph
from pypilot_apps.steward.ordering import ReadyQueue
from pypilot_apps.steward.plan import load_plan

PLAN = """
    [[task]]
    name = "lone"
    command = ["true"]
    sweep = { i = [0, 1] }
    [[task]]
    name = "head"
    command = ["true"]
    sweep = { i = [2, 3] }
    outputs = ["{i}"]
    [[task]]
    name = "tail"
    command = ["true"]
    inputs = ["3"]
"""


def queue(folder, **seconds):
    graph = Graph(load_plan(folder.write(PLAN).plan))
    estimator = Estimator()
    for name, runtime in seconds.items():
        estimator.learn(name, 0, Usage(runtime))
    ready = ReadyQueue(graph, bytes([True]) * graph.size, estimator)
    ready.records = [int(rule.name in seconds) for rule in graph.plan.rules]
    for task, size in enumerate([0, 9, 0, 0]):
        ready.push(task, size)
    ready.refresh()
    return ready


def drain(ready):
    while ready:
        yield ready.peek()
        ready.pop()


@pytest.mark.parametrize(
    ("seconds", "order"),
    [
        ({}, [3, 1, 0, 2]),
        ({"lone": 5, "head": 1, "tail": 10}, [3, 1, 0, 2]),
        ({"lone": 5, "head": 1, "tail": 1}, [1, 0, 3, 2]),
        ({"lone": 5, "tail": 1}, [3, 2, 1, 0]),
    ],
)
def test_the_longest_path_goes_first(folder, seconds, order):
    assert list(drain(queue(folder, **seconds))) == order


def test_the_time_left_is_the_shared_work_or_the_longest_path(folder):
    assert queue(folder).seconds_left(1, []) is None
    ready = queue(folder, lone=5, head=1, tail=10)
    assert ready.seconds_left(1, []) == pytest.approx(22)
    assert ready.seconds_left(8, []) == pytest.approx(11)
    task = ready.peek()
    ready.pop()
    assert ready.seconds_left(8, [(task, 0.5)]) == pytest.approx(10.5)
