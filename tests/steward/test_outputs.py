"""What is under an output's name after a try that did not succeed."""

import itertools
import os

import pytest

from pypilot.journal import Journal
from pypilot_apps.steward import outputs
from pypilot_apps.steward.plan import load_plan
from tests import support
from tests.measure.processes import eventually, gone, pids_in
from tests.steward.conftest import script

MERGE = script("merge", "find parts -type f | xargs cat", 'inputs = ["parts"]\nstdout = "total"')


def parts(values, ending):
    text = f"printf {{x}}; test {{x}} = a || {{ {ending}; }}; echo -whole"
    return script("part", text, f'sweep = {{ x = {values} }}\nstdout = "parts/{{x}}"') + MERGE


def test_a_failed_tasks_fragment_is_never_merged(folder):
    folder.write(parts(["a", "b"], "exit 1")).run_here(status=1)
    assert folder.files() == {"parts/a": "a-whole\n"}
    assert folder.write(parts(["a"], "exit 1")).run_here() == ["merge"]
    assert (folder / "total").read_text() == "a-whole\n"


def test_nor_is_one_that_kill_9_left(folder):
    ending = "echo $$ > pids; sleep 99"
    job = folder.write(parts(["a", "b"], ending)).start()
    try:
        pids = pids_in(folder / "pids", 1)
    finally:
        job.kill()
        support.finish(job)
    eventually(lambda: gone(pids))
    assert (folder / "parts/b").read_text() == "b"
    folder.write(parts(["a"], ending)).run_here()
    assert (folder / "total").read_text() == "a-whole\n"


@pytest.mark.parametrize(
    ("ending", "rest"),
    [
        ("exit 1", "retries = 1"),
        ("kill -9 $$", ""),
        ("sleep 99", "limits = { time = 0.2 }"),
        ("true", 'validate = ["false"]'),
        ("rm new", ""),
    ],
)
def test_good_old_outputs_outlive_a_failed_rerun(folder, ending, rest):
    names = ["file", "slashed/a", "plain/a"]
    fill = "mkdir -p slashed plain; for f in {}; do echo {} >> $f; done"
    declared = '"file", "slashed/", "plain"'
    folder.write(script("t", fill.format(" ".join(names), "good"), f"outputs = [{declared}]"))
    folder.run_here()
    text = fill.format(" ".join([*names, "plain/b", "new"]), "bad")
    folder.write(script("t", f"{text}; {ending}", f'outputs = [{declared}, "new"]\n{rest}'))
    folder.run_here(status=1)
    assert folder.files() == dict.fromkeys(names, "good\n")


def test_a_program_that_does_not_start_harms_no_file(folder):
    folder.add({"r": "precious"}).write('[[task]]\nname = "t"\ncommand = ["./no"]\nstdout = "r"')
    assert folder.run_here(status=1, overwrite=True) == ["t"]
    assert folder.files() == {"r": "precious"}


def test_a_try_starts_without_old_outputs_but_with_a_folder_that_has_no_slash(folder):
    folder.add({"file": "old\n", "plain/a": "old\n"})
    folder.write(script("t", "echo new | tee -a file >> plain/a", 'outputs = ["file", "plain"]'))
    folder.run_here(overwrite=True)
    assert folder.files() == {"file": "new\n", "plain/a": "old\nnew\n"}


def test_only_a_folder_that_the_campaign_made_is_removed(folder, capsys):
    folder.add({"results/thesis": "mine"})
    text = "mkdir results; echo step >> results/new; test -e go"
    folder.write(script("a", text, 'outputs = ["results/"]')).run_here(status=1)
    assert "line 4: task 'a': a would replace 'results/thesis'" in capsys.readouterr().err
    (folder / "results/thesis").rename(folder / "thesis")
    folder.run_here(status=1)
    folder.add({"go": ""}).run_here()
    assert folder.files() == {"thesis": "mine", "go": "", "results/new": "step\n"}


STEPS = "echo step >> out; case $(wc -l < out) in 1) exit 85;; 2) exit 1;; esac; echo new >> last"


def test_a_checkpoint_outlives_a_failure_beside_the_old_outputs(folder):
    folder.add({"out": "old\n", "last": "old\n"})
    folder.write(script("t", STEPS, 'outputs = ["out", "last"]')).run_here(status=1, overwrite=True)
    assert [(folder / name).read_text() for name in ("out", "last")] == ["old\n"] * 2
    folder.run_here(overwrite=True)
    assert folder.outcomes("t") == ["checkpointed", "failed", "done"]
    assert folder.files() == {"out": "step\n" * 3, "last": "new\n"}


def test_force_discards_a_checkpoint(folder):
    folder.write(script("t", STEPS, 'outputs = ["out", "last"]')).run_here(status=1)
    folder.run_here(status=1, force=["t"])
    assert folder.outcomes("t") == ["checkpointed", "failed"] * 2


class Crash(BaseException):
    pass


def test_a_crash_between_any_two_renames_loses_nothing(folder, monkeypatch):
    """A try is begun, hidden as a checkpoint, begun again and undone."""
    plan = load_plan(folder.write(script("t", "true", 'outputs = ["a", "b", "new"]')).plan)
    folder.add({"a": "old", "b": "old"})
    plan.tries.mkdir()
    guard, rename = outputs.OutputGuard(outputs.Workspace.of(plan), "t"), os.rename
    for last in itertools.count():
        renames = iter(range(last))

        def rename_or_crash(*paths, renames=renames):
            if next(renames, None) is None:
                raise Crash
            rename(*paths)

        monkeypatch.setattr(os, "rename", rename_or_crash)
        try:
            for continues in (False, True):
                guard.begin(plan.task(0), continues=continues)
                folder.add({"a": "half", "new": "half"})
                guard.undo(keep_checkpoint=not continues)
            break
        except Crash:
            monkeypatch.undo()
        with Journal(plan.journal) as journal:
            outputs.undo_unfinished(plan, journal)
        visible = {name: text for name, text in folder.files().items() if len(name) < 4}
        assert visible == {"a": "old", "b": "old"}
    assert last > 10 and folder.files() == {"a": "old", "b": "old"}


def test_an_output_keeps_its_mode_unless_the_command_sets_one(folder):
    text = "mkdir d; touch d/f plain run own; stat -c %a printed > during; "
    rest = 'outputs = ["d/", "plain", "run", "own"]\nstdout = "printed"'
    folder.write(script("t", text, rest)).run_here()
    given = {"d": 0o700, "d/f": 0o640, "plain": 0o444, "printed": 0o600, "run": 0o640, "own": 0o666}
    for name, mode in given.items():
        (folder / name).chmod(mode)
    assert folder.run_here() == []
    folder.write(script("t", f"{text}chmod +x run; chmod 400 own", rest)).run_here()
    modes = {name: (folder / name).stat().st_mode & 0o777 for name in given}
    assert modes == given | {"run": 0o750, "own": 0o400}
    assert (folder / "during").read_text() == "600\n"
