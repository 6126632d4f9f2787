import re

import pytest

from tests import support

PAGE = (support.ROOT / "docs" / "farm.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
OUTPUTS = [
    r"331835499\n",
    r"328350 from 2 workers\n24502500 from 2 workers\n",
    r"1.0\n\(0,\) failed on worker \d with ZeroDivisionError.*\n0.5\n",
    r"\[9, 16\]\n",
    r"\[-?\d+, -?\d+, -?\d+\]\n",
    r"\[6, 22, 38\]\n",
    r"\{'done': 1\}\ndone \S+ \d+\n",
]


@pytest.mark.parametrize(
    ("example", "output"), list(zip(EXAMPLES, OUTPUTS, strict=True)), ids=range(len(OUTPUTS))
)
def test_the_examples_run(launch, example, output):
    outcome = launch(example, ranks=3)
    assert outcome.status == 0, outcome.stderr
    assert re.fullmatch(output, outcome.stdout)
