"""Campaigns that the release began, in the places where steward sees more than it did."""

import pytest

from tests.steward.conftest import Folder, script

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


def test_a_checkpoint_is_continued(first_release, tmp_path):
    text = "echo step >> out; case $(wc -l < out) in 1) exit 85;; 2|3) exit 1;; esac"
    folder = Folder(tmp_path / "campaign").write(script("t", text, 'outputs = ["out"]'))
    first_release.command("steward", "run", folder.plan, status=1, cwd=tmp_path)
    folder.run_here(status=1)
    folder.run_here()
    assert folder.files() == {"out": "step\n" * 4}
