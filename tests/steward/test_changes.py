"""Which changes to files repeat a task, and which do not."""

import os
import shutil
import threading
import time

import pytest

from pypilot_apps.steward import contents, named
from pypilot_apps.steward.words import paths_in
from tests import support
from tests.steward.conftest import Folder, script, task

ARCHIVE = '[archive]\nto = "archive"\n'


def swap(path, text):
    """Change a file and leave its size, time and inode as they were."""
    before = path.stat()
    path.write_text(text)
    while True:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        if path.stat().st_ctime_ns != before.st_ctime_ns:
            break
    assert path.stat().st_size == before.st_size


@pytest.mark.parametrize(
    ("command", "paths"),
    [
        (["./sim", "--in=/top/a/../b", "/dev/null"], {"sim", "--in=/top/b", "b"}),
        (["sh", "-c", "./sim 'a b.txt' < c.in 0.5 > d.out 2>&1"], {"sim", "a b.txt", "c.in"}),
        (["sh", "-c", "sort params | uniq; cd run && ./sim"], {"params", "sim", "run/sim"}),
        (["awk", "-fa.awk", "@list", "-vx"], {"awk", "-fa.awk", "a.awk", "@list", "list", "-vx"}),
        (["sh", "-c", "python -m a.b"], {"-m", "a.b", "a/b.py", "a/b/__main__.py"}),
        (["python", "-m", "a"], {"python", "-m", "a", "a.py", "a/__main__.py"}),
        (["sh", "-ec", 'if test -e a.b; then echo x.y "$(cat c.d)"; fi', "sh", "e"], {"c.d", "e"}),
        (["python", "-c", "import a.b"], {"python", "import a.b"}),
    ],
)
def test_the_paths_in_a_command(command, paths):
    assert paths_in(command, "/top/").keys() - {"sh", "-c", "-ec"} == paths


def test_files_are_compared_by_content(folder):
    folder.add(dict.fromkeys(("job.sh", "word", "listed", "in/a", "piped.txt"), "echo 1\n"))
    plan = task("program", ["sh", "job.sh"], 'stdout = "out/1"')
    plan += task("word", ["dd", "if=word"], 'stdout = "out/2"')
    plan += script("listed", "cat listed", 'inputs = ["listed"]\nstdout = "out/3"')
    plan += script("pattern", "cat in/*", 'inputs = ["in/*"]\nstdout = "out/4"')
    plan += script("script", "cat piped.txt | cat", 'stdout = "out/5"')
    folder.write(plan).run_here()
    for name in folder.files():
        os.utime(folder / name, (5, 5))
    assert folder.run_here() == []
    for name in ("job.sh", "word", "listed", "in/a", "piped.txt"):
        swap(folder / name, "echo 2\n")
    assert folder.status()["waiting"] == len(folder.run_here()) == 5
    assert all("2" in (folder / f"out/{n}").read_text() for n in range(1, 6))


@pytest.mark.parametrize("archive", ["", ARCHIVE])
def test_a_copy_repeats_nothing_and_unchanged_files_are_not_read(folder, monkeypatch, archive):
    plan = script("tree", "mkdir t; cp in/a t", 'inputs = ["in/*"]\noutputs = ["t/"]')
    plan += task("read", ["cat", "t/a", "word"], 'stdout = "out"')
    folder.add({"in/a": "a", "word": "b"}).write(plan + archive).run_here()
    copy = Folder(folder.path.with_name("copy"))
    shutil.copytree(folder.path, copy.path, copy_function=shutil.copy, dirs_exist_ok=True)
    # Otherwise files as new as these are read once more.
    monkeypatch.setattr(contents, "_FINE_TICK_NS", -1)
    monkeypatch.setattr(contents, "_COARSE_TICK_NS", -1)
    assert copy.run_here() == []
    monkeypatch.setattr(contents.hashlib, "sha256", None)
    assert copy.run_here() == []


def test_a_file_that_a_command_writes_is_no_input(folder):
    add = ["sh", "-c", 'echo {i} >> "$1"; test {i} != 2 || echo {i} >> "$2"; echo > "$3"', "sh"]
    plan = task("t", [*add, "old.log", "rare.log", "{i}.out"], "sweep.i = [1, 2, 3]")
    folder.add({"old.log": "begun\n", "1.out": "old"}).write(plan).run_here()
    assert folder.run_here() == []
    assert folder.write(plan.replace("3]", "3, 4]")).run_here() == ["t[i=4]"]
    assert folder.run_here() == []


def test_a_named_file_that_comes_or_goes_repeats_its_task(folder):
    folder.write(task("t", ["true", "local.cfg"])).run_here()
    assert folder.add({"local.cfg": ""}).run_here() == ["t"]
    (folder / "local.cfg").unlink()
    assert folder.run_here() == ["t"]


@pytest.mark.parametrize(("edited", "count"), [("job.sh", 1), ("settings", 2)])
def test_a_file_that_is_edited_during_a_try_repeats_it(folder, edited, count):
    def edit():
        support.eventually((folder / "begun").exists)
        (folder / "new").write_text("echo new")
        (folder / "new").rename(folder / edited)
        (folder / "go").touch()

    waits = "echo > begun; until test -e go; do sleep 0.01; done"
    folder.add({"job.sh": waits, "settings": "old"})
    folder.write(task("t", ["sh", "job.sh", "settings"], f"sweep.i.range = [0, {count}]"))
    (editor := threading.Thread(target=edit)).start()
    folder.run_here()
    editor.join()
    assert folder.run_here() == ["t[i=0]"]
    assert folder.run_here() == []


@pytest.mark.parametrize("archive", ["", ARCHIVE])
def test_a_task_waits_for_the_output_that_its_command_names(folder, archive):
    plan = task("use", ["sh", "built"], 'stdout = "result"')
    plan += task("build", ["sh", "-c", "echo echo 1"], 'stdout = "built"')
    # A word that would close a cycle is just a word.
    plan += task("first", ["echo", "last"], 'stdout = "first"')
    plan += task("last", ["cat", "first"], 'stdout = "last"')
    folder.write(plan + archive).run_here()
    assert folder.write(plan.replace("echo 1", "echo 2") + archive).run_here() == ["build", "use"]
    files = {os.path.basename(name): text for name, text in folder.files().items()}
    assert (files["result"], files["last"]) == ("2\n", "last\n")


def test_a_changed_output_is_made_anew_and_the_change_is_kept(folder, capsys):
    plan = script("t", "mkdir d; echo a | tee d/f", 'outputs = ["d/"]\nstdout = "f"')
    folder.write(plan).run_here()
    for name in ("f", "d/f"):
        swap(folder / name, "b\n")
        assert folder.run_here() == ["t"]
        assert (folder / name).read_text() == "a\n"
        assert (folder / "plan.db.edited" / name).read_text() == "b\n"
        assert f"copied to plan.db.edited and made anew: {name!r}" in capsys.readouterr().err


def test_a_change_in_the_archive_is_seen(folder, capsys):
    folder.write(script("t", "echo a", 'stdout = "f"') + ARCHIVE).run_here()
    swap(folder / "archive/f", "b\n")
    assert folder.run_here(status=1) == []
    assert "does not match its checksum" in capsys.readouterr().err
    assert folder.run_here() == ["t"]
    assert folder.files() == {"archive/f": "a\n", "plan.db.edited/f": "b\n"}


def test_a_change_in_the_archive_is_kept_when_the_command_changes_too(folder):
    plan = script("t", "echo a | tee g", 'stdout = "f"\noutputs = ["g"]') + ARCHIVE
    folder.write(plan).run_here()
    folder.add({"archive/f": "mine"}).write(plan.replace("echo a", "echo c")).run_here()
    assert folder.files() == {"archive/f": "c\n", "archive/g": "c\n", "plan.db.edited/f": "mine"}


@pytest.mark.parametrize("archive", ["", ARCHIVE])
def test_a_new_validate_is_run_on_finished_outputs(folder, archive):
    def plan(rest):
        make = script("make", "echo {x}", f'sweep.x = [1, 2]\nstdout = "out/{{x}}"\n{rest}')
        return make + script("sum", "cat out/*", 'inputs = ["out/*"]\nstdout = "all"') + archive

    folder.add({"check.sh": 'echo >> "$2"; test -s "$1"'}).write(plan("")).run_here()
    folder.write(plan('validate = ["sh", "check.sh", "out/{x}", "checks"]'))
    assert folder.status()["waiting"] == 2
    before = folder.files()
    assert folder.run_here(jobs=2) == folder.run_here() == []
    assert folder.files() == before | {"checks": "\n\n"}
    assert folder.add({"check.sh": 'grep -q 1 "$1"'}).run_here(status=1) == ["make[x=2]"]
    assert [folder.status()[state] for state in ("done", "failed", "skipped")] == [1, 1, 1]


def test_a_file_that_a_variable_names_is_an_input(folder):
    plan = script("t", 'cat "$CONFIG"', 'env.CONFIG = "a.cfg"\nstdout = "out"')
    folder.add({"a.cfg": "1"}).write(plan).run_here()
    assert folder.add({"a.cfg": "22"}).run_here() == ["t"]


def test_a_file_that_a_command_has_used_up_is_new_when_it_comes_again(folder):
    folder.add({"a": "1"}).write(task("t", ["mv", "a", "b"], 'outputs = ["b"]')).run_here()
    assert folder.run_here() == []
    for text in "23":
        assert folder.add({"a": text}).run_here() == ["t"]
        assert folder.files() == {"b": text}


@pytest.mark.parametrize(
    ("text", "age", "edited"),
    [
        ("dt=0.05\n", 9, True),
        ("dt=1\n", 9, True),
        ("dt=0.1\nmore", 9, False),
        ("x", 0, False),
        ("\0", 9, False),
    ],
)
def test_an_edit_is_told_from_a_log_and_a_result(tmp_path, text, age, edited):
    (file := tmp_path / "f").write_text("dt=0.1\n")
    watch = named.FileWatch(str(tmp_path), ["f"], {})
    file.write_text(text)
    assert watch.observations(file.stat().st_mtime + age, read=True)["f"].rewritten_early == edited


def test_a_file_that_each_task_of_a_sweep_rewrites_early_repeats_nothing(folder):
    plan = script("t", "echo {i} > state; touch -t 20010{i}010000 state", "sweep.i = [1, 2]")
    folder.add({"state": "new"}).write(plan).run_here()
    assert folder.run_here() == []


def test_settings_that_are_edited_during_a_talkative_tasks_only_try_repeat_it(folder):
    def edit():
        support.eventually((folder / "begun").exists)
        (folder / "settings").write_text("newer")
        os.utime(folder / "settings", (time.time() - 30,) * 2)
        (folder / "go").touch()

    waits = 'cat "$1"; echo busy >&2; echo > begun; until test -e go; do sleep 0.01; done'
    folder.add({"settings": "old"})
    folder.write(task("t", ["sh", "-c", waits, "sh", "settings"], 'stdout = "out"'))
    (editor := threading.Thread(target=edit)).start()
    folder.run_here()
    editor.join()
    assert [folder.run_here(), folder.run_here()] == [["t"], []]
    assert (folder / "out").read_text() == "newer"


@pytest.mark.parametrize("archive", ["", ARCHIVE + "batch = 1"])
def test_an_input_that_is_made_anew_alike_repeats_nothing(folder, archive):
    plan = task("make", ["sh", "make.sh", "{i}"], 'sweep.i = [1, 2]\nstdout = "made/{i}"')
    plan += task("use", ["cat", "made/{i}"], 'sweep.i = [1, 2]\nstdout = "used/{i}"')
    plan += script("sum", "cat used/*", 'inputs = ["used/*"]\nstdout = "sum"')
    folder.add({"make.sh": "echo $1"}).write(plan + archive).run_here()
    before, makers = folder.files(), ["make[i=1]", "make[i=2]"]
    assert folder.add({"make.sh": "echo $1 # tidied"}).run_here(jobs=2) == makers
    assert folder.files() == before | {"make.sh": "echo $1 # tidied"}
    assert folder.status()["done"] == 5 and folder.run_here() == []
    assert folder.add({"make.sh": "echo $(($1 * $1))"}).run_here() == [*makers, "sum", "use[i=2]"]
    assert folder.files()["archive/sum" if archive else "sum"] == "1\n4\n"
    assert folder.run_here(force=["make[i=1]"]) == ["make[i=1]", "sum", "use[i=1]"]


@pytest.mark.parametrize(
    "reader",
    [
        script("t", "cat sid?", 'after = ["make"]'),
        script("t", "cat lo?", 'inputs = ["log"]'),
        task("t", ["cat", "same", "side"]),
    ],
)
def test_what_else_a_maker_has_changed_repeats_its_readers(folder, reader):
    def plan(text):
        make = f"echo {text} > side; echo {text} >&2"
        return script("make", make, 'stdout = "same"\nstderr = "log"') + reader + 'stdout = "out"'

    folder.write(plan("old")).run_here()
    assert folder.write(plan("new")).run_here() == ["make", "t"]
    assert (folder / "out").read_text() == "new\n"
