"""The release's own examples run on the working tree. Its campaign is in test_stored.py."""

import pytest

RESULTS = {
    "hello.py": "Hello from worker 2 on ",
    "sum.py": "3.33332833333",
    "pipeline.py": "peak at 5 Hz\npeak at 50 Hz\npeak at 120 Hz\n",
    "master_worker.py": "17984 primes\n",
    "farm_sweep.py": "chaos begins at 3.570\n",
}


def test_none_is_left_out(first_release):
    assert {path.name for path in (first_release.root / "examples").glob("*.py")} == set(RESULTS)


@pytest.mark.parametrize("name", RESULTS)
def test_example(first_release, head, tmp_path, name):
    outcome = head.python(first_release.root / "examples" / name, ranks=3, cwd=tmp_path)
    assert RESULTS[name] in outcome.stdout
