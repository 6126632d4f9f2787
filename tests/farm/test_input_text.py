"""A task's input is written briefly, and never cut where it differs from its neighbours'."""

from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest

from pypilot._base.words import abridged
from pypilot._farm.input_text import input_text

INPUTS = {
    "dict": lambda n: [{f"key {k}": n if k == 150 else "same" for k in range(300)}],
    "list": lambda n: [[*range(5000), n, *range(5000)]],
    "set": lambda n: [{*range(500), n}],
    "nest": lambda n: [{"a": [{"b": ({"c": {"d": n, "e": np.zeros(9)}},)}]}],
    "path": lambda n: [Path("/", *["folder"] * 80, f"run{n}", *["deeper"] * 80)],
    "text": lambda n: [f"{'a' * 10**6} {n} {'z' * 10**6}"],
    "object": lambda n: [Namespace(**{f"option{k}": n * (k == 50) for k in range(100)})],
    "array": lambda n: [np.where(np.arange(10**4) == 5000, n, np.nan).reshape(100, 100)],
    "many arguments": lambda n: [*["x" * 300] * 20, n, *["y" * 300] * 20],
}


@pytest.mark.parametrize("kind", INPUTS)
def test_what_differs_is_kept(kind):
    numbers = 70701, 70702, 70703
    calls = [(tuple(INPUTS[kind](n)), {"same": 1}) for n in numbers]
    texts = [input_text(call, [other for other in calls if other is not call]) for call in calls]
    short = abridged(texts, 50)
    for number, text in zip(numbers, texts, strict=True):
        assert str(number) in text and len(text) <= 900
        assert str(number) in short[text] and len(short[text]) <= 60


def test_a_short_input_is_written_as_python_would():
    args = 1.5, "a", (1,), [], {"b": [None], "a": {2}}, frozenset({1}), set(), b"x"
    assert input_text((args, {"k": 2})) == f"{repr(args)[1:-1]}, k=2"


def test_a_value_that_holds_itself_is_cut():
    loops = [[], []]
    for loop in loops:
        loop += [loop] * 50
    assert len(input_text(((loops[0],), None), [((loops[1],), None)])) <= 900


def test_texts_that_differ_nearly_everywhere_are_still_told_apart():
    texts = ["a," * 200 + "1" + ",a" * 200, "a," * 200 + "2" + ",a" * 200, "b" * 900]
    assert len(set(abridged(texts, 50).values())) == 3


def test_an_error_names_what_sets_its_task_apart(launch):
    program = """
        import pypilot as pi
        with pi.Farm() as farm:
            list(farm.map(lambda row: 1 / row[50], ([*[7] * 50, n, 7] for n in (2, 1, 0))))
    """
    assert "7, ..., [50]=0, ...]) failed" in launch(program).stderr
