"""Campaigns that a release began resume with nothing repeated, and under the present rules."""

import os
import shutil

import pytest

from tests.steward.conftest import Folder, script, task

pytestmark = pytest.mark.long


def test_inputs_behind_links_are_computed_again_only_if_they_changed(first_release, tmp_path):
    folder = Folder(tmp_path / "campaign")
    folder.add({"far/f": "one", "edited/f": "one", "plain/f": "one", "a/own": "", "b/own": ""})
    for name, target in {"a/sub": "../far", "b/sub": "../edited", "alias": "out"}.items():
        (folder / name).symlink_to(target)
    plan = script("make", "echo made", 'stdout = "out/f"')
    plan += script("link", "ln -s far/f l", 'outputs = ["l"]')
    first_release.command("steward", "run", folder.write(plan).plan, cwd=tmp_path)
    for number, path in enumerate(["a", "b", "plain", "alias/f", "alias/*", "l", "a/**/f"]):
        plan += script(f"t{number}", "true", f'inputs = ["{path}"]')
    first_release.command("steward", "run", folder.write(plan).plan, cwd=tmp_path)
    folder.add({"edited/f": "other"})
    assert folder.status()["waiting"] == 1
    assert folder.run_here() == ["t1"]
    assert folder.run_here() == []
    assert folder.add({"far/f": "other"}).run_here() == ["t0", "t5", "t6"]


def test_a_failed_tasks_fragment_does_not_pass_for_an_old_output(first_release, tmp_path):
    plan = script("t", "echo {x}; test {x} = a", 'sweep.x = ["a", "b"]\nstdout = "{x}"')
    folder = Folder(tmp_path / "campaign").write(plan)
    first_release.command("steward", "run", folder.plan, status=1, cwd=tmp_path)
    assert folder.files() == {"a": "a\n", "b": "b\n"}
    assert folder.run_here(status=1) == ["t[x=b]"]
    assert folder.files() == {"a": "a\n"}


def test_a_checkpoint_is_continued(release, tmp_path):
    text = "echo step >> out; case $(wc -l < out) in 1) exit 85;; 2|3) exit 1;; esac"
    folder = Folder(tmp_path / "campaign").write(script("t", text, 'outputs = ["out"]'))
    release.command("steward", "run", folder.plan, status=1, cwd=tmp_path)
    folder.run_here(status=1)
    folder.run_here()
    assert folder.files() == {"out": "step\n" * 4}


def campaign(values=(1, 2, 3), archive=""):
    rest = f'sweep.n = {list(values)}\nstdout = "out/{{n}}"\nvalidate = ["test", "-s", "out/{{n}}"]'
    plan = task("sim", ["sh", "sim.sh", "{n}", "runs.log"], rest)
    plan += script("tree", "mkdir tree; cp given tree", 'inputs = ["given"]\noutputs = ["tree/"]')
    plan += script("merge", "cat out/* tree/*", 'inputs = ["out/*", "tree"]\nstdout = "total"')
    return plan + task("show", ["cat", "total", "given"], 'inputs = ["total"]') + archive


def begin(release, tmp_path, plan):
    folder = Folder(tmp_path / "campaign").write(plan)
    folder.add({"sim.sh": 'echo "$1" | tee -a "$2"', "given": "given\n"})
    release.command("steward", "run", folder.plan, cwd=tmp_path)
    return folder


@pytest.mark.parametrize("archive", ["", '[archive]\nto = "archive"'])
def test_a_campaign_goes_on_by_content(release, tmp_path, archive):
    folder = begin(release, tmp_path, campaign(archive=archive))
    before = folder.files()
    assert folder.status()["done"] == 6 and folder.run_here() == []
    for name in before:
        os.utime(folder / name)
    assert folder.run_here() == [] and folder.files() == before
    # The validation may have been edited too, so it is run, but no task that is done.
    assert folder.write(campaign([1, 2, 3, 4], archive)).run_here() == ["merge", "show", "sim[n=4]"]
    assert folder.add({"given": "other\n"}).run_here() == ["merge", "show", "tree"]
    assert len(folder.add({"sim.sh": "echo new"}).run_here()) == 6
    assert folder.files()["archive/total" if archive else "total"] == "new\n" * 4 + "other\n"


def add_just_after_the_run(folder, name):
    """So soon after the last try, only the old journal's time shows whose a file is."""
    moment = (folder / "plan.db").stat().st_mtime_ns + 10**6
    os.utime(folder.add({name: "mine\n"}) / name, ns=(moment, moment))


def test_a_refused_run_does_not_make_a_file_pass_for_a_fragment(release, tmp_path, capsys):
    folder = Folder(tmp_path / "campaign").write(script("t", "false", 'outputs = ["a"]'))
    release.command("steward", "run", folder.plan, status=1, cwd=tmp_path)
    add_just_after_the_run(folder, "a")
    for _ in range(2):
        assert folder.run_here(status=1) == []
        assert "would replace 'a'" in capsys.readouterr().err
    assert folder.files() == {"a": "mine\n"}


def test_what_changed_before_the_upgrade_is_seen(release, tmp_path, capsys):
    folder = begin(release, tmp_path, campaign())
    add_just_after_the_run(folder, "tree/mine")
    folder.add({"sim.sh": "echo new"}).write(campaign([1, 2]))
    assert folder.run_here(status=1) == []
    assert "'out/3', which sim[n=3] left behind" in capsys.readouterr().err
    assert folder.clean() == ["out/3  (from sim[n=3])", "1 removed"]
    assert folder.run_here(force=["tree"], status=1) == []
    assert "would replace 'tree/mine'" in capsys.readouterr().err
    assert folder.run_here() == ["merge", "show", "sim[n=1]", "sim[n=2]"]
    assert (folder / "total").read_text() == "new\nnew\ngiven\nmine\n"


def test_a_copy_without_the_times_repeats_no_more_than_it_did(release, tmp_path):
    folder = begin(release, tmp_path, campaign().partition('[[task]]\nname = "tree"')[0])
    copy = Folder(tmp_path / "copy")
    shutil.copytree(folder.path, copy.path, copy_function=shutil.copy, dirs_exist_ok=True)
    assert copy.status()["done"] == 3 and copy.run_here() == []
    assert len(copy.run_here(force=["sim"])) == 3


def test_a_campaign_that_was_killed_goes_on(release, tmp_path):
    find_steward = '$(cut -d" " -f4 /proc/$PPID/stat)'  # the parent of the keeper
    kills = (
        f"echo half; test -e once || {{ touch once; kill -9 {find_steward}; sleep 99; }}; echo x"
    )
    plan = script("first", "echo a", 'stdout = "a"')
    plan += script("second", kills, 'inputs = ["a"]\nstdout = "b"')
    folder = Folder(tmp_path / "campaign").write(plan)
    release.command("steward", "run", folder.plan, status=-9, cwd=tmp_path)
    assert "second" in folder.run_here()
    assert folder.files() == {"a": "a\n", "b": "half\nx\n", "once": ""}


def test_logs_and_links_of_the_last_release(last_release, tmp_path, capsys):
    def plan(values):
        logs = script(
            "t", "echo {x} >&2; test {x} = a", f'sweep.x = {values}\nstderr = "log/{{x}}"'
        )
        link = script("link", "ln -s given l", 'outputs = ["l"]\nstderr = "link.log"')
        show = script("show", "cat l", 'inputs = ["l"]\nafter = "link"\nstdin = "given"')
        return logs + link + show + script("merge", "cat log/*", 'inputs = ["log"]')

    folder = Folder(tmp_path / "campaign").add({"given": "1"}).write(plan(["a", "b"]))
    last_release.command("steward", "run", folder.plan, status=1, cwd=tmp_path)
    assert folder.write(plan(["a"])).run_here(status=1) == []
    assert "'log/b', which t[x=b] left behind" in capsys.readouterr().err
    assert folder.clean()[-1] == "1 removed" and folder.run_here() == ["merge"]
    assert folder.run_here(force=["t", "link"]) == ["link", "merge", "show", "t[x=a]"]
