"""What a replay does about an edited program, and about the files of the recorded run."""

import sys

import pytest

from tests import support
from tests.simulation.conftest import PROGRAMS, PYPILOT

SOURCE = (PROGRAMS / "team_calls.py").read_text()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("edited")
    (folder / "job.py").write_text(SOURCE)
    outcome = support.run([sys.executable, "./job.py", "-pisvc=r"], ranks=3, cwd=folder)
    assert outcome.status == 0, outcome.stderr
    (folder / "job.py").write_text("print('added')\n" + "\n" * 100 + SOURCE)
    return folder


def replay(folder, *words, then=""):
    return support.run([PYPILOT, "replay", *words], cwd=folder, env={"THEN": then})


@pytest.mark.uses_mpi
@pytest.mark.parametrize("rank", [0, 2])
def test_lines_may_be_added_above_any_call_of_a_team(folder, rank):
    outcome = replay(folder, "--process", rank)
    assert (outcome.status, outcome.stdout) == (0, "added\n"), outcome.stderr


@pytest.mark.uses_mpi
def test_lines_may_be_added_above_calls_by_index(tmp_path):
    source = (PROGRAMS / "peer_calls.py").read_text()
    (tmp_path / "job.py").write_text(source)
    outcome = support.run([sys.executable, "./job.py", "-pisvc=r"], ranks=3, cwd=tmp_path)
    assert outcome.status == 0, outcome.stderr
    (tmp_path / "job.py").write_text("\n" * 100 + source)
    for rank in range(3):
        outcome = replay(tmp_path, "--process", rank)
        assert outcome.status == 0 and "to its end, as recorded" in outcome.stderr, outcome.stderr


@pytest.mark.uses_mpi
def test_an_existing_file_is_changed_only_when_asked(folder):
    result = folder / "result.txt"
    result.write_text("real")
    then = "for name in ('new.txt', 'new.txt', 'result.txt'): np.savetxt(name, [1], '%d')"
    stopped = replay(folder, "--process", 0, then=then)
    assert stopped.status == 5 and f"{result}. That" in stopped.stderr, stopped.stderr
    assert "--write-files" in stopped.stderr and "numpy" not in stopped.stderr
    assert (result.read_text(), (folder / "new.txt").read_text()) == ("real", "1\n")
    assert replay(folder, "--process", 0, "--write-files", then=then).status == 0
    assert result.read_text() == "1\n"


CHANGES = {
    "open('old', 'a')": "old",
    "open(b'old', 'r+b')": "old",
    "os.open('old', os.O_RDONLY | os.O_TRUNC)": "old",
    "pathlib.Path('link').write_text('')": "old",
    "numpy.memmap('old', mode='r+')": "old",
    "shutil.copy('folder/inner', 'old')": "old",
    "open('draft', 'w').close(); os.replace('draft', 'old')": "old",
    "os.rename('old', 'other')": "old",
    "os.truncate('old', 0)": "old",
    "os.remove('link')": "link",
    "shutil.rmtree('folder')": "inner",
    "open('old').read(); os.makedirs('folder', exist_ok=True)": "-",
    "open(os.devnull, 'w'); open('/dev/stderr', 'a'); open(2, 'w', closefd=False)": "-",
    "tempfile.NamedTemporaryFile().close(); tempfile.TemporaryFile().close()": "-",
    "open('new', 'x').close(); open('new', 'a').close(); os.remove('new')": "-",
}


def test_each_way_to_change_a_file_is_seen_before_it_happens(python, tmp_path):
    (tmp_path / "folder").mkdir()
    for name in ("old", "folder/inner"):
        (tmp_path / name).write_text(name)
    (tmp_path / "link").symlink_to("old")
    outcome = python(PROGRAMS / "change_files.py", *CHANGES)
    assert outcome.stdout.split() == list(CHANGES.values()), outcome.stderr
    assert (tmp_path / "link").read_text() == "old" and (tmp_path / "folder/inner").exists()


@pytest.mark.long
def test_another_number_of_empty_polls_is_a_difference(python, command, tmp_path):
    source = """if True:
        import os, pypilot as pi
        pilot = pi.configure()
        silent = pilot.channel(pilot.process(int), pi.MAIN)
        pilot.run(lambda: [silent.has_data() for _ in range(int(os.environ["POLLS"]))])
    """
    (tmp_path / "polls.py").write_text(source)
    assert python("polls.py", "-pisvc=r", ranks=2, env={"POLLS": "5"}).status == 0
    for polls, words, status in (("5", [], 0), ("3", [], 4), ("8", ["--any-values"], 0)):
        outcome = command("replay", "--process", 0, *words, env={"POLLS": polls})
        assert outcome.status == status, outcome.stderr
