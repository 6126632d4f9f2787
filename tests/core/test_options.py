import pytest

from pypilot import PilotError
from pypilot._base.options import Options, take_options


def test_options_are_removed_in_place_and_override_keywords():
    argv = ["prog", "-pisvc=Dj", "data", "-picheck=3", "-pilog=run", "-pifoo", "--", "-pisvc=c"]
    options = take_options(argv, check=0, services="c", log="other")
    assert argv == ["prog", "data", "-pifoo", "--", "-pisvc=c"]
    assert options == Options(True, True, True, False, "run")


def test_keywords_apply_without_options():
    assert take_options([], 3, "c", "x") == Options(exact_dtypes=True, call_log=True, log_name="x")


@pytest.mark.parametrize("word", ["-picheck=4", "-picheck=", "-pisvc=x", "-pisvc", "-pilog="])
def test_a_bad_value_names_its_option(word):
    with pytest.raises(PilotError, match=word.partition("=")[0]):
        take_options([word])


def test_the_command_line_holds_for_every_job(launch):
    source = """
        import sys
        from pypilot.classic import PI_Configure, PI_IsLogging
        for _ in range(2):
            PI_Configure()
            print(sys.argv[1:], PI_IsLogging())
    """
    outcome = launch(source, "-pisvc=c", "-pixels=5", "-pilogs", "data")
    assert (outcome.stdout, outcome.stderr) == ("['-pixels=5', '-pilogs', 'data'] 1\n" * 2, "")


@pytest.mark.parametrize("argument", ["", "sys.argv", "sys.argv[1:]"])
def test_options_are_gone_once_pypilot_is_imported_and_still_hold(launch, argument):
    source = f"""
        import sys
        from pypilot.classic import PI_Configure, PI_IsLogging
        print(sys.argv[1:])
        PI_Configure({argument})
        print(PI_IsLogging())
    """
    assert launch(source, "-pisvc=c", "data").stdout == "['data']\n1\n"


def test_a_simulated_rank_does_not_meet_the_options(launch, tmp_path):
    source = "import sys, pypilot as pi; print(sys.argv[1:]); pi.spmd(id)"
    outcome = launch(source, "-pisvc=j", "data", ranks=2, simulated=[])
    assert outcome.stdout == "['data']\n" * 2 and (tmp_path / "pilot.trace").exists()
