import sys

import pytest

from pypilot.progress import LoadProgress, Progress


def show(seconds, **counts):
    now = 0.0
    progress = Progress("job", clock=lambda: now)
    for second in range(1, seconds + 1):
        now = float(second)
        progress.update(counts.get("reused", 0) + 2 * second, **counts)
    progress.close()


def test_a_log_gets_few_whole_lines(capsys):
    show(3600, total=7300, reused=100)
    lines = capsys.readouterr().err.split("\n")
    assert lines[0] == "job: 102 of 7,300 done (100 from the journal), 0 failed, 2/s, 1 h left"
    assert lines[-2].endswith("7,300 of 7,300 done (100 from the journal), 0 failed, 2/s, took 1 h")
    assert 60 < len(lines) < 80 and not any("\r" in line for line in lines)


def test_a_terminal_gets_one_line(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    show(3, running=4, seconds_left=90)
    text = capsys.readouterr().err
    assert text.startswith("\rjob: 2 done, 0 failed, 4 running, 2/s, 1.5 min left\r")
    assert text.count("\n") == 1


@pytest.fixture
def load(capsys):
    """Do four equal steps of so many seconds each, and return what was shown."""

    def load(show, seconds, total=4, step=1):
        now = 0.0
        with LoadProgress("load", total, show, clock=lambda: now) as progress:
            for _ in range(4):
                now += seconds
                progress.advance(step)
        return capsys.readouterr().err

    return load


def test_a_long_load_prints_whole_lines(load):
    assert load(None, 1.25) == "load: 50%, 2 s left\nload: 75%, 1 s left\nload: 100%, took 5 s\n"


def test_the_option_overrules_the_length(load):
    assert load(None, 0.1) == load(False, 60) == ""
    assert load(True, 0.1) == "load: 0%\nload: 100%, took 400 ms\n"


def test_a_pipe_shows_its_bytes(load):
    assert load(None, 0.5, total=0, step=2**20) == "load: 4 MiB read\nload: 100%, took 2 s\n"


def test_a_load_on_a_terminal_has_one_line_redrawn(load, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert load(None, 1) == "\rload: 50%, 2 s left\rload: 75%, 1 s left\rload: 100%, took 4 s\n"


def test_a_failed_load_claims_no_success(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with pytest.raises(OSError), LoadProgress("load", 4, True):
        raise OSError
    assert capsys.readouterr().err == "\rload: 0%\n"
