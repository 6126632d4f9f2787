import pytest

from tests.core.test_on_ranks import assert_passes


@pytest.mark.uses_mpi
def test_the_suites_in_on_ranks():
    assert_passes([f"tests/typed/on_ranks/{suite}.py" for suite in ("channels", "queues")], 4)
