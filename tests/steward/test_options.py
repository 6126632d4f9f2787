"""The options of `steward run`, and the keys that shape a command's surroundings."""

import os
import signal

import psutil
import pytest

from pypilot_apps.steward import printing, running
from pypilot_apps.steward.options import Options
from tests import support
from tests.steward.conftest import script

CHAIN = script("copy", "cat {f}", 'sweep.f.glob = "in/*"\nstdout = "out/{f:name}"') + script(
    "merge", "cat out/*", 'inputs = ["out/*"]\nstdout = "total"'
)


def test_a_dry_run_says_why_and_changes_nothing(folder, capsys):
    def dry_run(*force):
        capsys.readouterr()
        assert running.dry_run(folder.plan, Options(force)) == 0
        return [line for line in capsys.readouterr().out.splitlines() if line[0] != " "]

    folder.add({f"in/{name}": name for name in "abcde"}).write(CHAIN)
    first = folder.run("--dry-run").stdout
    assert "merge: it has not run yet\n    sh -c 'cat out/*' > total\n6 would run, 0 done" in first
    assert sorted(path.name for path in folder.path.iterdir()) == ["in", "plan.toml"]
    folder.run_here()
    assert dry_run() == ["0 would run, 6 done"]
    folder.add({"in/a": "changed", "out/b": ""})
    (folder / "out/c").unlink()
    journal = (folder / "plan.db").read_bytes()
    assert dry_run("copy[f=in/d]") == [
        "copy[f=in/a]: its input in/a has changed",
        "copy[f=in/b]: its output out/b has another size",
        "copy[f=in/c]: its output out/c is missing",
        "copy[f=in/d]: it is forced",
        "merge: it waits for copy[f=in/a], which runs",
        "5 would run, 1 done",
    ]
    assert (folder / "plan.db").read_bytes() == journal
    assert len(folder.run_here(force=["copy[f=in/d]"])) == 5


def test_force_reruns_a_name_and_what_waits_for_it(folder, capsys):
    folder.add({"in/a": "a"}).write(CHAIN + script("other", "true")).run_here()
    assert folder.run_here(force=["copy"]) == ["copy[f=in/a]", "merge"]
    assert folder.run_here() == []
    assert folder.run_here(force=["cpy"], status=1) == []
    assert "no task is named 'cpy'; did you mean 'copy'?" in capsys.readouterr().err


def test_only_runs_a_name_and_what_it_needs(folder, capsys):
    plan = CHAIN + script("last", "cat total", 'stdout = "last"') + script("bad", "false")
    folder.add({"in/a": "a", "in/b": "b", "last": "mine"}).write(plan)
    assert folder.run_here(only=["copy[f=in/a]"]) == ["copy[f=in/a]"]
    assert "4 waiting, 0 running; --only leaves out 4" in capsys.readouterr().err
    assert folder.run("--dry-run", "--only", "merge").stdout.endswith(
        "2 would run, 1 done; --only leaves out 2\n"
    )
    assert folder.run_here(only=["merge", "bad"], status=1) == ["bad", "copy[f=in/b]", "merge"]
    assert folder.run_here(only=["last"], overwrite=True) == ["last"]
    assert folder.status()["failed"] == 1
    assert folder.run_here(only=["mrge"], status=1) == []
    assert "did you mean 'merge'?" in capsys.readouterr().err


def test_what_only_leaves_out_is_neither_stale_nor_repeated_needlessly(folder):
    plan = CHAIN + script("next", "true", 'after = "copy"')
    folder.add({"in/a": "a"}).write(plan).run_here()
    assert folder.write(plan.replace("cat {f}", "cat -u {f}")).run_here(only=["copy"])
    assert folder.run_here() == ["next"]
    assert folder.add({"in/a": "new"}).run_here(only=["copy"]) == ["copy[f=in/a]"]
    assert folder.run_here() == ["merge", "next"]
    assert folder.run_here(only=["copy"], force=["copy"]) == ["copy[f=in/a]"]
    assert folder.run_here() == ["merge", "next"]


@pytest.mark.parametrize("archive", ["", '[archive]\nto = "archive"'])
def test_a_glob_gives_the_same_tasks_after_a_run_as_before(folder, archive):
    plan = script("make", "echo made", 'stdout = "made.txt"')
    plan += script("pack", 'cat "{f}"', 'sweep.f.glob = "**/*.txt"\nstdout = "{f:stem}.out.txt"')
    plan += script("last", "cat *.out.txt", 'inputs = ["*.out.txt"]\nstdout = "last.txt"')
    folder.add({"a [1].txt": "given\n", ".hidden.txt": ""}).write(plan + archive)
    assert folder.run_here() == ["last", "make", 'pack[f="a [1].txt"]', "pack[f=made.txt]"]
    assert (folder / ("archive/last.txt" if archive else "last.txt")).read_text() == "given\nmade\n"
    assert folder.run_here() == []


def test_a_glob_takes_files_of_any_name(folder):
    names = ["a b", "x[1]", "*", "new\nline", "{f}", "Zoë", os.fsdecode(b"caf\xe9")]
    folder.add({f"in/{name}": "1" for name in names})
    folder.write(CHAIN.replace("cat {f}", "echo 1") + '[archive]\nto = "kept"')
    assert len(folder.run_here()) == len(names) + 1
    assert folder.run_here() == []
    assert sorted(os.listdir(folder / "kept/out")) == sorted(names)
    ascii_only = {"PYTHONIOENCODING": "ascii"}
    assert "Zo\\xeb" in folder.run("--dry-run", "--force", "copy", env=ascii_only).stdout


def test_a_glob_of_folders_lets_tasks_write_in_them(folder):
    sweep = 'sweep.d.glob = "runs/*/"\n'
    plan = script("a", "echo a", sweep + 'stdout = "{d}/a"')
    plan += script("b", "cat {d}/a", sweep + 'inputs = ["{d}/a"]\nstdout = "{d}/b"')
    folder.add({"runs/1/setup": "", "runs/README": ""}).write(plan)
    assert folder.run_here() == ["a[d=runs/1]", "b[d=runs/1]"]
    assert folder.run_here() == []


def test_a_glob_cannot_look_into_a_folder_that_is_yet_to_be_filled(folder, capsys):
    plan = script("a", "true", 'outputs = ["out/"]') + script("b", "true", 'sweep.f.glob = "out/*"')
    folder.write(plan).run_here(status=1)
    assert "what a task will put in 'out' is not known" in capsys.readouterr().err


def test_stdin_is_an_input_and_env_is_part_of_the_command(folder):
    rest = 'sweep.n = [7]\nstdin = "words"\nstdout = "o"\ncores = 1\nenv = { N = "n={n}" }\n'
    plan = script("t", "cat; echo $N $OMP_NUM_THREADS", rest + 'validate = ["printenv", "N"]')
    plan += script("maker", "echo made", 'stdout = "words"')
    plan += script("next", "echo ${N-unset}", 'after = "t"\nstdout = "p"')
    folder.write(plan).run_here()
    assert folder.files() == {"words": "made\n", "o": "made\nn=7 1\n", "p": "unset\n"}
    assert folder.write(plan.replace("n={n}", "other")).run_here() == ["next", "t[n=7]"]
    assert len(folder.write(plan.replace("made", "anew")).run_here()) == 3


def test_a_program_is_looked_for_on_its_tasks_path(folder):
    folder.add({"bin/own": "#!/bin/sh\n"})
    (folder / "bin/own").chmod(0o755)
    folder.write('[[task]]\nname = "t"\ncommand = ["own"]\nenv.PATH = "bin"').run_here()


def test_stderr_is_a_log_that_outlives_a_failure(folder, capsys):
    plan = script("bad", "echo why >&2; exit 3", 'stderr = "logs/bad"\nretries = 1')
    plan += script("read", "cat logs/good", 'inputs = ["logs/good"]\nstdout = "copy"')
    plan += script("good", "echo note >&2", 'stderr = "logs/good"')
    plan += script("both", "echo 1; echo 2 >&2; echo 3", 'stdout = "both"\nstderr = "both"')
    folder.write(plan).run_here(status=1)
    assert "bad: exited with status 3\n    why\n" in capsys.readouterr().err
    logs = {"logs/bad": "why\n", "logs/good": "note\n"}
    assert folder.files() == logs | {"copy": "note\n", "both": "1\n2\n3\n"}
    (folder / "logs/good").unlink()
    assert folder.run_here(status=1) == ["bad", "bad"]


def test_after_waits_for_every_task_of_a_name(folder):
    plan = script("last", "cat 0 1 > all", 'after = ["first"]')
    plan += script("first", "echo {i} > {i}; test -e go", "sweep.i.range = [0, 2]")
    assert "last" not in folder.write(plan).run_here(status=1, jobs=3)
    assert folder.status()["skipped"] == 1
    folder.add({"go": ""}).run_here(jobs=3)
    assert (folder / "all").read_text() == "0\n1\n"
    assert folder.run_here() == []


@pytest.mark.parametrize(
    ("resource", "excess"),
    [
        ("disk", "seq 99999"),
        pytest.param("time", "test -e once || { touch once; sleep 99; }", marks=pytest.mark.long),
    ],
)
def test_auto_stops_a_try_far_above_the_records_and_retries_at_the_limit(folder, resource, excess):
    rest = f'sweep.i = [1, 2]\nstdout = "{{i}}"\nlimits.{resource} = "auto"'
    plan = f"limits.{resource} = 1000000\n" + script("t", f"test {{i}} = 1 || {excess}", rest)
    folder.write(plan).run_here()
    tries = [(each.outcome, each.extra["limits"][resource] < 1e6) for each in folder.attempts()]
    assert tries == [("done", False), (resource, True), ("done", False)]


@pytest.mark.long
@pytest.mark.parametrize(("ranks", "options"), [(None, []), (2, []), (None, ["--dry-run"])])
def test_sigterm_ends_planning(folder, ranks, options):
    rest = 'sweep.i.range = [0, 9_000_000]\noutputs = ["{i}"]'
    job = folder.write(script("t", "true", rest)).start(*options, ranks=ranks)

    def planner():
        processes = [psutil.Process(job.pid), *psutil.Process(job.pid).children(recursive=True)]
        return next((p for p in processes if p.memory_info().rss > 200 * 2**20), None)

    support.eventually(planner, 60)
    planner().send_signal(signal.SIGTERM)
    outcome = support.finish(job)
    if options:
        assert (outcome.status, outcome.stderr) == (-signal.SIGTERM, "")
    else:
        assert outcome.status == 143 and "stopped for SIGTERM" in outcome.stderr
    assert not (folder / "plan.db").exists()


@pytest.mark.parametrize(
    ("sweep", "word", "filled"),
    [
        ('{ f = ["a.txt"] }', "{f:stem}", None),
        ('"s.csv"', "{f:stem}", None),
        ('{ f = ["a.txt"] }', "{{f:stem}}", "{f:stem}"),
        ('{ f = { glob = "*.txt" } }', "{f:stem}", "a"),
        ('{ g = ["a.txt"] }', "{f:stem}", "{f:stem}"),
    ],
)
def test_a_part_of_a_path_is_filled_in_or_refused(folder, capfd, sweep, word, filled):
    folder.add({"a.txt": "", "s.csv": "f\na.txt\n"})
    folder.write(script("t", f"echo '{word}'", f'sweep = {sweep}\nstdout = "out"'))
    folder.run_here(status=0 if filled else 1)
    assert folder.files().get("out") == (filled and f"{filled}\n")
    assert ("line 3: task 't': {f:stem} needs a path" in capfd.readouterr().err) == (not filled)


@pytest.mark.parametrize(("ranks", "options"), [(None, ["-j", "2"]), (3, [])])
def test_the_lines_of_commands_that_run_together_stay_whole(folder, ranks, options):
    meet = "touch {c}; until test -e a -a -e b; do sleep 0.01; done"
    rows = "seq -f {c}%.0f 30000; head -c 200000 /dev/zero | tr -c {c} {c}; echo; printf {c}-end"
    folder.write(script("rows", f"{meet}; {rows}", 'sweep.c = ["a", "b"]'))
    lines = folder.run(*options, ranks=ranks).stdout.splitlines()
    assert len(lines) == 2 * 30002
    for c in "ab":
        expected = [*(f"{c}{n}" for n in range(1, 30001)), c * 200000, f"{c}-end"]
        assert [line for line in lines if line[0] == c] == expected


def test_an_endless_line_fails_its_task(folder, monkeypatch):
    monkeypatch.setattr(printing, "_LONGEST_LINE", 2**20)
    folder.write(script("zeros", "cat /dev/zero") + script("other", "true"))
    folder.run_here(jobs=2, status=1)
    [failure] = folder.status()["failures"]
    assert failure["error"] == "printed a line of over 1 MiB; give the task a file as stdout"
