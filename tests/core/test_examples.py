import sys

import pytest

from tests import support

EXAMPLES = sorted((support.ROOT / "examples").glob("*.py"))


def output_of(name, ranks):
    outcome = support.run([sys.executable, support.ROOT / "examples" / name], ranks=ranks)
    assert (outcome.status, outcome.stderr) == (0, "")
    return outcome.stdout


@pytest.mark.parametrize("ranks", [None, 4])
def test_hello(ranks):
    senders = [line.split(" on ")[0] for line in output_of("hello.py", ranks).splitlines()]
    workers = [f"Hello from worker {number}" for number in range(1, ranks or 1)]
    assert senders == [f"Hello from MAIN, one of {ranks or 1}", *workers]


@pytest.mark.parametrize("ranks", [None, 1, 5])
def test_sum(ranks):
    expected = sum(n * n for n in range(10**6))
    assert float(output_of("sum.py", ranks)) == pytest.approx(expected, rel=1e-11)


def test_pipeline():
    assert output_of("pipeline.py", 5) == "peak at 5 Hz\npeak at 50 Hz\npeak at 120 Hz\n"
    code = (support.ROOT / "examples" / "pipeline.py").read_text().rpartition('"""')[2]
    assert len(list(filter(None, code.splitlines()))) <= 16


@pytest.mark.long
@pytest.mark.uses_mpi
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_every_example_can_be_traced(tmp_path, example):
    outcome = support.run([sys.executable, example, "-pisvc=j"], ranks=3, cwd=tmp_path)
    assert outcome.status == 0 and outcome.stdout, outcome
    summary = support.run([support.BIN / "pypilot", "summary", "pilot.trace"], cwd=tmp_path)
    assert summary.status == 0 and example.name in summary.stdout, summary
    assert "The program finished" in summary.stdout and "Warning" not in summary.stdout


def test_master_worker():
    assert output_of("master_worker.py", 4) == "17984 primes\n"


def test_master_worker_is_simulated_when_alone():
    outcome = support.run([sys.executable, support.ROOT / "examples" / "master_worker.py"])
    assert (outcome.status, outcome.stdout) == (0, "17984 primes\n")
    assert outcome.stderr.count("\n") == 1 and "simulat" in outcome.stderr
