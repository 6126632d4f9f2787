"""What a stored result depends on, and what the farm says when it is not reused."""

import ast
import contextlib
import os
import shutil
import sqlite3
import sys
import time

import pytest

from pypilot._farm import file_states
from pypilot._farm.keys import Ignored
from pypilot._shipping.bytecode import facts_of
from tests import support
from tests.farm.conftest import PROGRAMS

FILES = {
    **dict.fromkeys(["argument.dat", "parameters.dat", "table.txt", "start.txt"], "a"),
    **dict.fromkeys(["own-0.txt", "own-1.txt", "own-2.txt", "folder/1.in", "shell-input"], "a"),
    "array.bin": "a",
    "plugin_a.py": "VALUE = 1",
    "models.py": "class Model:\n    def predict(self): return 1",
    "model.pickle": "cmodels\nModel\n(tR.",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize("ranks", [pytest.param(None, marks=pytest.mark.long), 2])
def test_each_way_of_using_a_file_counts(tmp_path, ranks):
    def run(*ignored, content="a"):
        command = [sys.executable, "-B", "file_users.py", *ignored]
        outcome = support.run(command, ranks=ranks, cwd=tmp_path, env={"CONTENT": content})
        assert outcome.status == 0, outcome.stderr
        lines = outcome.stdout.splitlines()
        [results] = [line for line in lines if line.startswith("[")]
        return [line.removeprefix("computed ") for line in lines if line != results], results

    def set_version(number):
        with contextlib.closing(sqlite3.connect(tmp_path / "rows.db")) as database:
            database.execute(f"PRAGMA user_version = {number}")

    shutil.copy(PROGRAMS / "file_users.py", tmp_path)
    write(tmp_path, FILES)
    set_version(1)
    computed, first = run()
    assert len(computed) == 17

    write(tmp_path, FILES | {"plugin_a.py": "VALUE = 1  # a comment"})
    assert run() == ([], first)

    write(tmp_path, dict.fromkeys(["argument.dat", "own-0.txt", "folder/notes", "array.bin"], "b"))
    write(tmp_path, {"plugin_a.py": "VALUE = 2", "start.txt": "b", "shell-input": "b"})
    (tmp_path / "1.out").unlink()
    assert run()[0] == [
        *("argument", "listing", "cached_and_own 0", "shell", "output 1", "plugin", "mapped"),
        "initialized",
    ]

    write(tmp_path, dict.fromkeys(["parameters.dat", "table.txt", "extra.txt", "folder/2.in"], "b"))
    write(tmp_path, {"models.py": FILES["models.py"].replace("1", "2")})
    set_version(2)
    computed, last = run("extra.txt", content="b")
    assert computed == [
        *("named_by_a_global", "listing", "pattern", *(f"cached_and_own {n}" for n in range(3))),
        *("database", "output 1", "pickled_model"),
    ]
    assert ast.literal_eval(last) == [
        *("b", "b", "none", ["1.in", "2.in", "notes"], ["1.in", "2.in"], "bb", "ba", "ba", 2, "b"),
        *({"file": "1.out"}, None, None, 2, 2, ord("b"), "b"),
    ]

    # The old result of `output` is there again, but its file has been written over.
    assert run()[0] == ["absent", "output 1"]
    assert (tmp_path / "1.out").read_text() == "a"


START = """
    import sys, time, pypilot as pi
    START = time.time()
    def task(x):
        print("computed")
        return x + (START < 0)
    with pi.Farm(journal="j.db", ignore=sys.argv[1:]) as farm:
        print(sum(farm.map(task, range(3))))
"""


def test_a_restart_does_not_begin_afresh_and_ignoring_the_cause_finds_the_results(launch):
    assert launch(START).stdout == "computed\n" * 3 + "3\n"
    again = launch(START)
    assert (
        again.stderr == "pypilot: 3 results of task are computed again, since START has changed\n"
    )
    for variable in "PYPILOT_RESTART", "SLURM_RESTART_COUNT":
        restarted = launch(START, env={variable: "1"})
        assert (restarted.status, restarted.stdout) == (1, "")
        assert "results of task afresh, since START has changed" in restarted.stderr
    ignoring = launch(START, "START", env={"PYPILOT_RESTART": "1"})
    assert (ignoring.stdout, ignoring.stderr) == ("3\n", "")


def test_each_value_of_a_loop_variable_has_its_own_results(launch):
    program = """
        import sys, pypilot as pi
        with pi.Farm(journal="j.db") as farm:
            for T in map(int, sys.argv[1:]):
                print(*farm.map(lambda x: print("computed") or x * T, [1]))
    """
    assert launch(program, 3, 4).stdout.split() == ["computed", "3", "computed", "4"]
    restarted = launch(program, 3, 4, 5, env={"PYPILOT_RESTART": "1"})
    assert restarted.stdout.split() == ["3", "4", "computed", "5"]
    assert launch(program, 2, 4, 3).stdout.split() == ["computed", "2", "4", "3"]


def test_only_the_word_of_the_command_line_that_a_task_reads_counts(launch):
    program = """
        import sys, pypilot as pi
        with pi.Farm(journal="j.db") as farm:
            print(farm.submit(lambda: print("computed") or sys.argv[1]).result())
    """
    outputs = [launch(program, *words).stdout.split() for words in ("ax", "ay", "bx")]
    assert outputs == [["computed", "a"], ["a"], ["computed", "b"]]


def test_a_setting_that_the_script_assigns_in_a_library_arrives_and_counts(launch, tmp_path):
    (tmp_path / "site-packages").mkdir()
    library = "options = {'digits': 15}\ndef digits(): return options['digits']"
    (tmp_path / "site-packages/precise.py").write_text(library)
    program = """
        import sys, precise, pypilot as pi
        from precise import options
        options["digits"] = int(sys.argv[1])
        with pi.Farm(journal="j.db", isolate=True) as farm:
            print(farm.submit(lambda: precise.digits()).result())
    """
    first, second = (launch(program, n, env={"PYTHONPATH": "site-packages"}) for n in (50, 60))
    assert (first.stdout, second.stdout) == ("50\n", "60\n")
    assert "since precise.options['digits'] has changed" in second.stderr


def test_a_file_that_one_lambda_writes_is_another_lambdas_input(launch):
    program = """
        import ctypes, pathlib, sys, pypilot as pi
        TEXT = sys.argv[1]
        def first_byte(path):
            libc = ctypes.CDLL(None)
            libc.fopen.restype = ctypes.c_void_p
            return chr(libc.fgetc(ctypes.c_void_p(libc.fopen(path.encode(), b"r"))))
        with pi.Farm(journal="j.db") as farm:
            farm.submit(lambda: pathlib.Path("mesh.dat").write_text(TEXT)).result()
            print(farm.submit(lambda _: first_byte("mesh.dat"), 0).result())
    """
    assert [launch(program, text).stdout for text in "ab"] == ["a\n", "b\n"]


def test_a_package_counts_by_its_version_and_is_not_entered(launch, tmp_path):
    def install(version, value, origin=None):
        files = {
            "lib.py": f"def f(): return {value}",
            "a_lib-0.dist-info/RECORD": f"lib.py,{value},",
        }
        files["a_lib-0.dist-info/METADATA"] = f"Name: a-lib\nVersion: {version}\n"
        files |= {"a_lib-0.dist-info/direct_url.json": origin} if origin else {}
        write(tmp_path / "target", files)
        return launch(program, *ignored, env=variables).stdout

    program = """
        import sys, lib, pypilot as pi
        with pi.Farm(journal="j.db", ignore=sys.argv[1:]) as farm:
            print(farm.submit(lambda: lib.f()).result())
    """
    (tmp_path / "target").mkdir()
    variables, ignored = {"PYTHONPATH": "target", "PYTHONDONTWRITEBYTECODE": "1"}, []
    assert [install(1, 1), install(1, 2), install(2, 3)] == ["1\n", "1\n", "3\n"]
    assert [install(2, 4, "{}"), install(2, 5, "{}")] == ["4\n", "5\n"]
    ignored = ["a-lib"]
    assert install(3, 6) == "5\n"


def test_a_child_refuses_code_that_was_edited_during_the_run(launch, tmp_path):
    (tmp_path / "model.py").write_text("def f(): return 1")
    program = """
        import pathlib, time, model, pypilot as pi
        with pi.Farm(max_tasks_per_child=1) as farm:
            print(farm.submit(model.f).result())
            pathlib.Path("model.py").write_text("def f(): return 1000")
            print(farm.submit(model.f).exception())
    """
    assert "model.py has been edited since the program imported it" in launch(program).stdout


def test_a_file_is_read_again_only_if_its_status_has_changed(tmp_path, monkeypatch):
    path = tmp_path / "input"
    path.write_text("one")
    time.sleep(0.05)
    states = file_states.FileStates("j.db", {})
    first = states.now("read", str(path))
    resumed = file_states.FileStates("j.db", dict(states.fresh))
    assert resumed.now("read", str(path)) == first and not resumed.fresh
    before = path.stat()
    path.write_text("two")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert resumed.now("read", str(path)) != first
    path.write_text("one")
    assert resumed.now("read", str(path)) == first
    monkeypatch.setattr(file_states, "LARGEST_READ_BYTES", 2)
    large = resumed.now("read", str(path))
    os.utime(path, (0, 0))
    assert resumed.now("read", str(path)) not in (first, large)


@pytest.mark.parametrize(
    ("name", "hidden", "kept"),
    [
        ("START", ["START", "helpers.START", "$START", "START['a']"], ["STARTED", "RESTART"]),
        ("helpers", ["helpers", "helpers.scale", "pkg.helpers.Model.rate"], ["helpers2.scale"]),
        ("args.out", ["args.out"], ["args.steps", "args"]),
        ("scikit-learn", ["the package sklearn"], ["the package numpy"]),
    ],
)
def test_what_a_name_ignores(name, hidden, kept):
    assert list(filter(Ignored([name]).hides, hidden + kept)) == hidden


def code_of(source):
    return facts_of(compile(source, "a.py", "exec").co_consts[0])


def test_code_is_known_by_what_it_does():
    source = "def f(x):\n    class A:\n        pass\n    return g(x, a=1) if x in {'p', 'q'} else 2"
    same = ["\n\n" + source, source.replace("\n    class", "\n    'Words.'\n    # more\n    class")]
    edits = [("a=1", "b=1"), ("a=1", "a=1.0"), ("'q'", "'r'"), (" in ", " not in "), ("g(", "h(")]
    assert {code_of(text).digest for text in same} == {code_of(source).digest}
    assert len({code_of(source.replace(*edit)).digest for edit in [("", ""), *edits]}) == 6


def test_what_code_looks_up_is_read_from_it():
    facts = code_of(
        "def f(x):\n    import a.b as c, d\n    from . import e\n"
        "    return lambda: (c.one, e, d, G.two['k'].three, H[x])"
    )
    assert set(facts.globals) == {("G", "two", ("k",), "three"), ("H",)}
    assert {(0, "a.b", ("one",)), (0, "d", ()), (1, "", ("e",))} <= set(facts.imports)
