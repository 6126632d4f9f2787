import pytest

from tests.simulation.conftest import PROGRAMS

pytestmark = pytest.mark.uses_mpi
PROGRAM = PROGRAMS / "uses_mpi4py.py"
REFUSAL = "uses mpi4py's COMM_WORLD.size at"


@pytest.mark.parametrize(
    ("words", "use", "status", "shown"),
    [
        (["simulate", "-n", 2], "none", 0, ""),
        (["simulate", "-n", 1], "call", 0, ""),
        (["check", "-n", 2], "call", 1, REFUSAL),
        (["simulate", "-n", 2], "handle", 1, "has taken mpi4py's COMM_WORLD"),
    ],
)
def test_a_simulation_refuses_only_a_use_that_would_be_wrong(command, words, use, status, shown):
    outcome = command(*words, PROGRAM, env={"USE": use})
    assert outcome.status == status and shown in outcome.stderr, outcome.stderr
    assert outcome.stdout == ("of 1\n" if words[-1] == 1 else "")


@pytest.mark.long
def test_a_replay_and_a_program_with_no_launcher_refuse_it_too(python, command):
    assert python(PROGRAM, "-pisvc=r", ranks=2, env={"USE": "call"}).stdout.count("of 2") == 2
    for outcome in (
        command("replay", "--process", 1, env={"USE": "call"}),
        python(PROGRAM, env={"USE": "call", "DECLARED": "1"}),
    ):
        assert (outcome.status, outcome.stdout) == (1, "") and REFUSAL in outcome.stderr
