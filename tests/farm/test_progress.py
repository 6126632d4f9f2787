import sys

from pypilot.progress import Progress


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
    assert lines[0] == "job: 102 of 7,300 done (100 from the journal), 0 failed, 2/s, 0:59:59 left"
    assert lines[-2].endswith(
        "7,300 of 7,300 done (100 from the journal), 0 failed, 2/s, took 1:00:00"
    )
    assert 60 < len(lines) < 80 and not any("\r" in line for line in lines)


def test_a_terminal_gets_one_line(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    show(3, running=4, seconds_left=90)
    text = capsys.readouterr().err
    assert text.startswith("\rjob: 2 done, 0 failed, 4 running, 2/s, 0:01:30 left\r")
    assert text.count("\n") == 1
