"""Random mpi4py programs, against an oracle that knows where they get stuck."""

import re

import pytest

from tests import support
from tests.watch.helpers import run, side_by_side
from tests.watch.random_programs import RANKS, program, source, stuck

pytestmark = pytest.mark.uses_mpi


@pytest.mark.parametrize("seeds", [range(60), pytest.param(range(60, 900), marks=pytest.mark.long)])
def test_programs_that_can_finish_do(seeds, tmp_path):
    programs = [steps for steps in map(program, seeds) if not stuck(steps)]
    assert len(seeds) / 3 < len(programs) < len(seeds)
    (script := tmp_path / "correct.py").write_text(source(programs))
    outcome = run(script, deadline=120)
    assert (outcome.status, outcome.stderr, outcome.stdout) == (0, "", "done\n" * RANKS)


@pytest.mark.parametrize("seeds", [range(6), pytest.param(range(6, 70), marks=pytest.mark.long)])
def test_each_stuck_rank_is_reported_at_its_line(seeds, tmp_path):
    def check(seed):
        (script := tmp_path / f"seed{seed}.py").write_text(source([steps := program(seed)]))
        outcome = run(script)
        assert outcome.status == 24, (seed, outcome)
        for rank, number in stuck(steps).items():
            line = support.line_of(script, f"# {rank}.{number}.")
            assert re.search(rf"rank {rank} in .*{script.name}:{line}\b", outcome.stderr), seed

    assert side_by_side(check, [seed for seed in seeds if stuck(program(seed))])
