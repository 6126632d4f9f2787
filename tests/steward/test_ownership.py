"""The user's files are never replaced, and what a task left behind is never read."""

import json
import sys

import pytest

from pypilot_apps.steward import running
from pypilot_apps.steward.options import Options
from tests import support
from tests.steward.conftest import PROGRAMS, STEWARD, script, task

ARCHIVE = '[archive]\nto = "archive"\n'


@pytest.mark.parametrize("key", ["stdout", "stderr", "outputs"])
def test_a_file_of_the_users_is_replaced_only_with_overwrite(folder, capsys, key):
    plan = script("other", "true") + script("t", "echo new > data", f'{key} = "data"')
    folder.add({"data": "mine"}).write(plan)
    assert running.dry_run(folder.plan, Options()) == 1
    assert folder.run_here(status=1) == [] and folder.files() == {"data": "mine"}
    assert capsys.readouterr().err.count("line 8: task 't': t would replace 'data'") == 2
    folder.run_here(overwrite=True)
    assert folder.run_here(force=["t"]) == ["t"] and folder.files() == {"data": "new\n"}


def test_nor_is_one_that_appears_during_the_run(folder):
    plan = script("user", "echo mine > b") + script("t", "echo x", 'after = "user"\nstdout = "b"')
    assert folder.write(plan + ARCHIVE).run_here(status=1) == ["user"]
    assert folder.files() == {"b": "mine\n"}
    assert "would replace 'b'" in folder.status()["failures"][0]["error"]


@pytest.mark.parametrize(("archive", "mine"), [("", "d/mine"), (ARCHIVE, "archive/d/mine")])
def test_nor_is_one_in_an_output_folder(folder, capsys, archive, mine):
    folder.write(script("t", "mkdir d; echo > d/a", 'outputs = ["d/"]') + archive).run_here()
    assert folder.add({mine: "mine"}).run_here(force=["t"], status=1) == []
    assert f"would replace {mine!r}" in capsys.readouterr().err
    assert folder.status()["done"] == (not archive) and (folder / mine).exists()


def test_a_file_added_to_an_output_folder_repeats_only_its_readers(folder):
    plan = script("make", "mkdir d; echo a > d/a", 'outputs = ["d/"]')
    folder.write(plan + script("read", "cat d/*", 'inputs = ["d"]\nstdout = "all"')).run_here()
    assert folder.add({"d/b": "b\n"}).run_here() == ["read"]
    assert (folder / "all").read_text() == "a\nb\n" and folder.run_here() == []


def parts(values, key="stdout"):
    text = "echo {x}; echo {x} >&2; test {x} != bad"
    return script("part", text, f'sweep.x = {json.dumps(values)}\n{key} = "parts/{{x}}"')


@pytest.mark.parametrize(
    "reader",
    [
        script("read", "cat parts/*", 'inputs = ["parts/*"]'),
        script("read", "true", 'inputs = ["alias"]'),
        script("read", "true", 'sweep.f.glob = "parts/*"'),
        task("read", ["true", "parts/b"]),
        task("read", ["ls", "alias"], 'after = "part"'),
        script("read", "cat parts/*", 'after = "part"'),
    ],
)
def test_a_removed_tasks_output_is_not_read(folder, capsys, reader):
    (folder / "alias").symlink_to("parts")
    folder.write(parts(["a", "b"]) + reader).run_here()
    (folder / "parts/b").touch()
    assert folder.write(parts(["a"]) + reader).run_here(status=1) == []
    assert "/b', which part[x=b] left behind" in capsys.readouterr().err
    assert folder.clean() == ["parts/b  (from part[x=b])", "1 removed"]
    assert folder.run_here() == ([] if "glob" in reader else ["read"])


def test_tasks_may_be_given_the_folder_in_which_a_removed_one_wrote(folder):
    plan = task(
        "t", ["sh", "-c", "echo > $0/{x}", "out"], 'outputs = ["out/{x}"]\nsweep.x = [1, 2]'
    )
    folder.write(plan).run_here()
    assert folder.write(plan.replace("1, 2", "1, 3")).run_here() == ["t[x=3]"]


def test_overwrite_reaches_the_archive(folder):
    folder.add({"archive/f": "mine"}).write(script("t", "echo new", 'stdout = "f"') + ARCHIVE)
    folder.run_here(status=1)
    assert folder.run_here(overwrite=True) == [] and folder.files() == {"archive/f": "new\n"}


def test_nor_is_a_failed_tasks_log_unless_the_user_takes_it(folder):
    merge = script("merge", "cat parts/*", 'inputs = ["parts"]\nstdout = "total"')
    folder.write(parts(["a", "b", "bad"], "stderr") + merge).run_here(status=1)
    folder.add({"parts/b": "rewritten\n"}).write(parts(["a"], "stderr") + merge)
    assert folder.run_here(status=1) == []
    assert folder.clean(dry_run=True) == ["parts/bad  (from part[x=bad])", "1 would be removed"]
    assert folder.run_here(status=1) == []
    assert folder.clean(keep=True)[-1] == "1 kept"
    folder.run_here()
    assert (folder / "total").read_text() == "a\nrewritten\nbad\n"


def test_clean_removes_all_that_was_left_and_nothing_of_the_users(folder):
    text = "mkdir -p whole/sub mixed; echo | tee whole/sub/a mixed/a kept/new file edited"
    gone = script("gone", text, 'outputs = ["whole/", "mixed/", "kept", "file", "edited"]')
    gone += script("saved", "test -e s && exit 1; echo > s; exit 85", 'outputs = ["s"]')
    stays = script("stays", "echo", 'stdout = "stays"')
    folder.add({"kept/mine": "1"}).write(gone + stays).run_here(status=1)
    folder.add({"mixed/mine": "2", "edited": "3"}).write(stays)
    listed = support.run([STEWARD, "clean", folder.plan]).stdout.splitlines()
    assert [line.split()[0] for line in listed[:4]] == [
        "file",
        "kept/new",
        "mixed/a",
        "whole/sub/a",
    ]
    assert listed[4].endswith("(a checkpoint of saved)") and listed[5:] == ["5 removed"]
    assert folder.files() == {"kept/mine": "1", "mixed/mine": "2", "edited": "3", "stays": "\n"}
    assert not (folder / "whole").exists() and folder.run_here() == []


def test_a_result_that_a_crash_kept_from_the_journal_is_still_the_campaigns(folder):
    folder.write(parts(["a", "b"]))
    killed = [
        sys.executable,
        PROGRAMS / "killed_after.py",
        "OutputGuard.accept",
        "run",
        folder.plan,
    ]
    assert support.run(killed).status == -9
    assert (folder / "parts/a").exists() and not folder.attempts()
    assert folder.write(parts(["b"])).clean(dry_run=True)[0] == "parts/a  (from part[x=a])"
    assert len(folder.write(parts(["a", "b"])).run_here()) == 2
