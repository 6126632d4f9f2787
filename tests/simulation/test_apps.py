"""The programs that come with pypilot give the same answers when their processes are simulated."""

import pytest

from tests import support
from tests.condor.made_up import history, job

pytestmark = pytest.mark.long


def answers(outcome):
    assert outcome.status == 0, outcome.stderr
    # bang's $T lines hold times.
    return [line for line in outcome.stdout.splitlines() if not line.startswith("$T")]


@pytest.mark.parametrize(
    ("name", "sample", "words"),
    [
        ("bang", ["--records", 2000], ["input", 1, 2]),
        ("gtrace", ["--rows", 2000], ["input"]),
        ("condor-report", None, ["usage", "input"]),
    ],
)
def test_a_simulated_run_agrees_with_a_serial_one(command, tmp_path, name, sample, words):
    program = support.BIN / name
    if sample:
        answers(support.run([program, "--make-sample", "input", *sample], cwd=tmp_path))
    else:
        (tmp_path / "input").write_text(history(map(job, range(200))))
    serial = answers(support.run([program, *words], cwd=tmp_path))
    assert len(serial) > 1
    assert answers(command("simulate", "-n", 3, "--seed", 5, program, *words)) == serial
