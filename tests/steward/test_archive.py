import random
import resource
import shutil
import sys
import time

import pytest

from tests import support
from tests.steward.conftest import PROGRAMS, Folder, script

PLAN = """
    [[task]]
    name = "make"
    sweep = {{ i = {numbers} }}
    command = ["sh", "-c", "echo {{i}} >> out/{{i}}; sleep {pause}; echo end >> out/{{i}}"]
    outputs = ["out/{{i}}"]

    [[task]]
    name = "tree"
    command = ["sh", "-c", "mkdir tree tree/sub; echo a > tree/a; echo b > tree/sub/b"]
    outputs = ["tree/"]

    [[task]]
    name = "merge"
    command = ["sh", "-c", "cat out/1* tree/sub/b >> total"]
    inputs = ["out/1*", "tree"]
    outputs = ["total"]

    [archive]
    to = "archive"
    batch = 3
"""


def plan(count=4, pause=0):
    return PLAN.format(numbers=list(range(count)), pause=pause)


def finished(count=4):
    outputs = {f"archive/out/{i}": f"{i}\nend\n" for i in range(count)}
    total = "".join(text for name, text in sorted(outputs.items()) if "/1" in name) + "b\n"
    return outputs | {"archive/tree/a": "a\n", "archive/tree/sub/b": "b\n", "archive/total": total}


def test_results_move_count_as_existing_and_come_back_when_needed(folder):
    folder.write(plan()).run_here()
    assert folder.files() == finished()
    assert folder.run_here() == []
    folder.write(plan().replace("cat ", "cat -u "))
    assert folder.run_here() == ["merge"]
    assert folder.files() == finished()
    assert folder.status()["done"] == 6
    (folder / "archive/out/2").unlink()
    assert folder.run_here() == ["make[i=2]"]


@pytest.mark.parametrize(
    ("budget", "limit", "most"), [(3500, "", 3), (4500, "limits.disk = 2000", 3), (10, "", 1)]
)
def test_a_budget_bounds_the_bytes_that_wait(folder, capsys, budget, limit, most):
    text = "printf %1000s $(ls out | wc -l)"
    rest = f'sweep.i.range = [0, 12]\nstdout = "out/{{i}}"\n{limit}'
    folder.write(script("t", text, rest) + f'[archive]\nto = "kept"\nbudget = {budget}')
    folder.run_here(jobs=6)
    files = folder.files()
    assert set(files) == {f"kept/out/{i}" for i in range(12)}
    assert max(map(int, files.values())) <= most
    assert capsys.readouterr().err.count("of the archive's budget") == 1


def test_only_keeps_an_archived_file_that_was_edited(folder):
    folder.write(plan()).run_here()
    folder.add({"archive/total": "mine"}).write(plan().replace("cat ", "cat -u "))
    assert folder.run_here(only=["tree"]) == []
    assert folder.run_here() == ["merge"]
    assert folder.files() == finished() | {"plan.db.edited/total": "mine"}


def test_working_storage_holds_two_batches_at_most(folder):
    folder.write(f"""
        [[task]]
        name = "count"
        sweep = {{ i = {list(range(40))} }}
        command = ["ls", "out"]
        stdout = "out/{{i}}"
        [archive]
        to = "archive"
        batch = 3
    """).run_here(jobs=2)
    seen = [len(listing.split()) for listing in folder.files().values()]
    assert len(seen) == 40 and 3 <= max(seen) <= 6


@pytest.mark.long
def test_a_missing_archive_loses_nothing(folder, capsys):
    folder.write(plan()).run_here()
    (folder / "archive").rename(folder / "unmounted")
    folder.run_here(status=1)
    assert "the archive is missing" in capsys.readouterr().err
    (folder / "unmounted").rename(folder / "archive")
    assert folder.run_here() == []


@pytest.mark.long
def test_an_archive_that_vanishes_is_not_made_anew(folder, capsys):
    text = plan().replace("mkdir tree", "test -e once || rmdir archive; touch once; mkdir tree")
    folder.write(text).run_here(status=1)
    assert "No result is lost" in capsys.readouterr().err
    assert not (folder / "archive").exists()
    folder.run_here()
    assert folder.files() == finished() | {"once": ""}
    assert len(folder.attempts()) == 6


def test_a_full_archive_loses_nothing(folder):
    """The run may write no file as large as the output, so its copy fails half-way."""
    size = 2**20

    def fill_up():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size // 2, resource.RLIM_INFINITY))

    folder.write(f"""
        [[task]]
        name = "large"
        command = ["sh", "-c", "ulimit -f unlimited; yes | head -c {size}"]
        stdout = "large"
        [archive]
        to = "archive"
    """)
    assert "cannot use the archive" in folder.run(status=1, preexec_fn=fill_up).stderr
    assert folder.files() == {"large": "y\n" * (size // 2)}
    assert folder.run_here() == []
    assert folder.files() == {"archive/large": "y\n" * (size // 2)}


def test_the_archive_replaces_only_what_this_campaign_put_there(folder, capsys):
    (folder / "archive").mkdir()
    (folder / "archive/total").write_text("of another campaign")
    folder.write(plan()).run_here(status=1)
    assert "did not put it there" in capsys.readouterr().err
    assert (folder / "archive/total").read_text() == "of another campaign"
    (folder / "archive/total").unlink()
    assert "merge" not in folder.run_here()
    folder.write(plan().replace("cat ", "tac ").replace('"merge"', '"renamed"')).run_here()
    assert folder.files() == finished() | {"archive/total": "end\n1\nb\n"}


@pytest.mark.long
def test_a_damaged_copy_is_never_used(folder, capsys):
    folder.write(plan()).run_here()
    (folder / "archive/out/1").write_text("7\nend\n")
    (folder / "archive/total").unlink()
    folder.run_here(status=1)
    assert "does not match its checksum" in capsys.readouterr().err
    assert folder.run_here() == ["make[i=1]", "merge"]
    assert folder.files() == finished() | {"plan.db.edited/out/1": "7\nend\n"}


@pytest.mark.long
@pytest.mark.parametrize("step", ["os.fsync", "Archive.flush", "Archive.release", "os.rmdir"])
def test_kill_9_after_each_step_of_archiving_changes_no_file(folder, step):
    program = PROGRAMS / "killed_after.py"
    folder.write(plan())
    assert support.run([sys.executable, program, step, "run", folder.plan]).status == -9
    folder.run_here()
    assert folder.files() == finished()


@pytest.mark.long
@pytest.mark.parametrize("ranks", [None, 3])
def test_kill_9_at_20_random_moments_changes_no_file(tmp_path, ranks):
    count = 24
    calm = Folder(tmp_path / "calm").write(plan(count, pause=0.01))
    calm.run(ranks=ranks)
    assert calm.files() == finished(count)
    starts = [attempt.started for attempt in calm.attempts()]
    span = max(starts) - min(starts)
    moments = random.Random(ranks)
    kills = 0
    while kills < 20:
        folder = Folder(tmp_path / "disturbed").write(plan(count, pause=0.01))
        # Twice, so that recovery is interrupted too.
        for _ in range(2):
            job = folder.start(ranks=ranks)
            lock = folder / "plan.db.lock"
            holder = lock.read_text() if lock.exists() else ""
            while job.poll() is None and (not lock.exists() or lock.read_text() == holder):
                time.sleep(0.005)
            time.sleep(moments.uniform(0, 1.2 * span))
            if job.poll() is None:
                support.kill_tree(job)
            kills += support.finish(job).status != 0
        folder.run(ranks=ranks)
        assert folder.files() == calm.files()
        shutil.rmtree(folder.path)
