"""A file is the same file by whatever links it is reached."""

import os

import pytest

from pypilot_apps.common.errors import InputError
from pypilot_apps.steward.graph import Graph
from pypilot_apps.steward.plan import load_plan
from tests.steward.conftest import script


def link(folder, links):
    for name, target in links.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(target)


@pytest.mark.parametrize(
    ("links", "output", "needed"),
    [
        ({"l": "out"}, "out/f", "l/f"),
        ({"l": "out"}, "out/f", "l/*"),
        ({"l": "out"}, "out/f", "l"),
        ({"l": "out"}, "out/f", "[l]/f"),
        ({"l": "out"}, "out/", "l/f*"),
        ({"l": "real"}, "l/f", "real/*"),
        ({"l": "m", "m": "out/f"}, "out/f", "l"),
        ({"in/f": "../out/f"}, "out/f", "in/*"),
        ({"in/deep/l": "../../out", "in/up": ".."}, "out/f", "in"),
        ({"in/deep/l": "../../out", "in/self": "."}, "out/f", "in/**/f"),
        ({}, "out/f", "../campaign/out/*"),
    ],
)
def test_a_task_waits_for_a_file_that_it_reaches_by_a_link(folder, links, output, needed):
    (folder / "real").mkdir()
    link(folder, links)
    path = f"{output}f" if output.endswith("/") else output
    plan = script("read", f"cat {path}", f'inputs = ["{needed}"]\nstdout = "copy"')
    plan += script("make", f"mkdir -p out; echo made > {path}", f'outputs = ["{output}"]')
    folder.write(plan).run_here()
    assert (folder / "copy").read_text() == "made\n"
    assert folder.run_here() == []
    assert folder.run_here(force=["make"]) == ["make", "read"]


def test_a_change_in_a_linked_folder_is_seen(folder):
    folder.add({"../far/f": "one"})
    link(folder, {"data/sub": "../../far", "data/loop": ".", "../far/back": "../campaign/data"})
    folder.write(script("t", "cat data/sub/f", 'inputs = ["data"]\nstdout = "o"')).run_here()
    assert folder.run_here() == []
    assert folder.add({"../far/f": "other"}).run_here() == ["t"]


@pytest.mark.parametrize("archive", ["", '[archive]\nto = "archive"'])
def test_a_change_behind_an_output_that_is_a_link_is_seen(folder, archive):
    plan = script("link", "ln -s data l", 'outputs = ["l"]')
    plan += script("read", "cat l", 'inputs = ["l"]\nstdout = "copy"')
    folder.add({"data": "one"}).write(plan + archive).run_here()
    assert folder.run_here() == []
    assert folder.add({"data": "other"}).run_here() == ["read"]


@pytest.mark.parametrize(
    ("second", "message"),
    [("l/f", "a link makes 'out/f', and a makes that too"), ("here/plan.toml", "holds the plan")],
)
def test_a_link_cannot_hide_a_clash(folder, second, message):
    link(folder, {"l": "out", "here": os.curdir})
    plan = script("a", "true", 'outputs = ["out/f"]')
    with pytest.raises(InputError, match=message):
        Graph(load_plan(folder.write(plan + script("b", "true", f'outputs = ["{second}"]')).plan))
