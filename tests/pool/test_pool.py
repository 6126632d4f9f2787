from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"


@pytest.mark.parametrize("ranks", [None, 3], ids=["threads", "ranks"])
def test_a_program_with_its_own_queue_gets_batches_retries_and_stopping(launch, ranks):
    outcome = launch(PROGRAMS / "own_queue.py", ranks=ranks)
    assert (outcome.status, outcome.stdout) == (0, "the end\n"), outcome.stderr
