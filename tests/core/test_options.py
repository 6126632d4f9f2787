import pytest

from pypilot import PilotError
from pypilot._base.options import Options, take_options


def test_options_are_removed_in_place_and_override_keywords():
    argv = ["prog", "-pisvc=Dj", "data", "-picheck=3", "-pilog=run", "-pifoo", "--", "-pipe"]
    options = take_options(argv, check=0, services="c", log="other")
    assert argv == ["prog", "data", "--", "-pipe"]
    assert options == Options(True, True, True, False, "run", ("-pifoo",))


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
    outcome = launch(source, "-pisvc=c", "-pixel", "data")
    assert outcome.stdout == "['data'] 1\n" * 2
    assert outcome.stderr.count("ignoring -pixel") == 1
