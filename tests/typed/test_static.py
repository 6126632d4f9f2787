"""mypy and pyright find each planted mistake, and nothing in correct programs."""

import json
import re
import sys

import pytest

from tests import support

MISTAKES = "tests/typed/programs/mistakes.py"
FILES = [MISTAKES, "examples/master_worker.py", "examples/pipeline.py"]


def check_with(*words):
    return support.run(
        [sys.executable, "-m", *words, *FILES], cwd=support.ROOT, deadline=200
    ).stdout


def mypy():
    found = check_with("mypy", "--strict", "--follow-imports=silent")
    return {(file, int(line)) for file, line in re.findall(r"^(\S+):(\d+): error", found, re.M)}


def pyright():
    # With --outputjson its wrapper does not ask a registry for a newer version.
    found = json.loads(check_with("pyright", "--outputjson", "--pythonpath", sys.executable))
    return {
        (note["file"].removeprefix(f"{support.ROOT}/"), note["range"]["start"]["line"] + 1)
        for note in found["generalDiagnostics"]
    }


@pytest.mark.long
@pytest.mark.parametrize("checker", [mypy, pyright])
def test_the_planted_mistakes_are_all_that_is_found(checker):
    lines = (support.ROOT / MISTAKES).read_text().splitlines()
    planted = {(MISTAKES, at) for at, line in enumerate(lines, 1) if line.endswith("# wrong")}
    assert len(planted) > 20 and checker() == planted
