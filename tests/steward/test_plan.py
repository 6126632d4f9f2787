import pytest

from pypilot_apps.common.errors import InputError
from pypilot_apps.steward.graph import Graph
from pypilot_apps.steward.patterns import PathIndex
from pypilot_apps.steward.plan import load_plan
from pypilot_apps.steward.templates import Template

TASK = '[[task]]\nname = "a"\ncommand = ["true"]\n'
OTHER = TASK.replace('"a"', '"b"')
CSV_TASK = '[[task]]\nname = "a"\nsweep = "s.csv"\ncommand = ["run", "{x}", "{wave length}"]\n'


def tasks(folder, text):
    plan = load_plan(folder.write(text).plan)
    return [plan.task(number) for number in range(len(plan))]


def waits(folder, *files):
    """Given each task's inputs and outputs, return the tasks that each waits for."""
    text = "".join(
        f'[[task]]\nname = "t{i}"\ncommand = ["true"]\ninputs = {inputs}\noutputs = {outputs}\n'
        for i, (inputs, outputs) in enumerate(files)
    )
    graph = Graph(load_plan(folder.write(text).plan))
    return [
        sorted(maker for needed in graph.before(task) for maker in graph.before(needed))
        for task in range(len(files))
    ]


@pytest.mark.parametrize(
    ("word", "filled"),
    [
        ("out/{x}.dat", "out/7.dat"),
        ("{x:03d} {x:.1f} {y}", "007 7.0 {x}"),
        ("{{x}}", "{x}"),
        ("{print $1} ${HOME} {}", "{print $1} ${HOME} {}"),
        ('{"a": {"b": {x}}}', '{"a": {"b": 7}}'),
    ],
)
def test_templates(word, filled):
    assert Template(word, ["x", "y"]).fill(["7", "{x}"]) == filled


def test_a_sweep_is_all_combinations_and_repeats_stay_apart(folder):
    found = tasks(
        folder,
        '[[task]]\nname = "a"\nsweep = {y = [1, 1], x = [true, "p q"]}\ncommand = ["{x}", "{y}"]',
    )
    assert [task.command for task in found] == [("true", "1"), ("p q", "1")] * 2
    keys = ["a[x=true,y=1]", 'a[x="p q",y=1]']
    assert [task.key for task in found] == keys + [f"{key}#2" for key in keys]


@pytest.mark.parametrize(
    "data",
    [
        'x,wave length\n"é; ""b""",007\n$c,\n'.encode(),
        '\ufeffx;wave length;note\r\n"é; ""b""";007;n\r\n$c;;\r\n;;\r\n'.encode(),
        'Runs of May\t\n\nWave Length\tX\r\n007\t"é; ""b"""\r\n\t$c'.encode("utf-16"),
        'sep=;\rx;wave length\r"é; ""b""";007\r$c;\r'.encode("cp1252"),
    ],
)
def test_a_spreadsheets_csv_is_a_sweep(folder, data):
    (folder / "s.csv").write_bytes(data)
    commands = [task.command[1:] for task in tasks(folder, CSV_TASK)]
    assert commands == [('é; "b"', "007"), ("$c", "")]


def test_one_column_keeps_its_commas_and_semicolons(folder, capsys):
    (folder / "s.csv").write_text('x\na;b\n0,5\n"c,d"\nx\n')
    assert [task.command[1] for task in tasks(folder, CSV_TASK)] == ["a;b", "0,5", "c,d", "x"]
    assert "'0,5' reaches the command as it is" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "no row below"),
        ("y,z\n1,2\n", "line 1: the plan needs a column 'x', but the header has 'y', 'z'"),
        ("x,x\n1,2\n", "two columns are named 'x'"),
        ("y,x\n1,2\n1,2,3\n", "line 3: this row has 3 cells"),
        ("y,x\n1\n", "line 2: this row has 1 cells"),
    ],
)
def test_a_bad_csv_is_refused(folder, data, message):
    (folder / "s.csv").write_text(data)
    with pytest.raises(InputError, match=message):
        tasks(folder, CSV_TASK)


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("", 1, "no [[task]]"),
        (TASK + OTHER + "retrys = 2", 7, "task 'b': unknown key 'retrys'; did you mean 'retries'?"),
        ("[limits]\ntime = 1\ncores = 2\n" + TASK, 3, "limits: unknown key 'cores'"),
        (TASK + 'limits = { memory = "lots" }', 4, "'lots' is not a size"),
        (TASK + "retries = -1", 4, "whole number"),
        (TASK + TASK, 5, "an earlier task has this name"),
        ('[[task]]\nname = "a"\ncommand = "ls -l"', 3, "expected a list"),
        ('[[task]]\nname = "a"', 1, "'command' is missing"),
        (TASK + 'outputs = ["{sed}"]\nsweep = { seed = [1] }', 4, "the sweep has no {sed}"),
        (TASK + 'outputs = ["{x:03d}"]\nsweep = { x = ["a"] }', 4, "'a' is not a number"),
        (TASK + "sweep = { x = [] }", 4, "expected a list"),
        (TASK + 'inputs = ["nothing"]', 4, "a needs 'nothing', which no task makes"),
        (TASK + 'inputs = ["*.dat"]', 4, "a needs '*.dat', which no task makes"),
        (TASK + 'outputs = ["o"]\nsweep = { x = [1, 2] }', 4, "which a[x=1] makes too"),
        (TASK + 'outputs = ["./"]', 4, "holds the plan"),
        (TASK + 'outputs = ["/dev/stdout"]', 4, "is a device"),
        (TASK + 'outputs = ["o/", "o/p"]', 4, "inside an output of a"),
        (TASK + 'outputs = ["../o"]\n[archive]\nto = "z"', 4, "only the plan's folder"),
        (TASK + '[archive]\nto = "."', 5, "the plan's own folder"),
        (
            TASK + 'inputs = ["q"]\noutputs = ["p"]\n' + OTHER + 'inputs = ["p"]\noutputs = ["q"]',
            4,
            "cycle: a needs 'q' from b needs 'p' from a",
        ),
    ],
)
def test_a_bad_plan_is_refused_with_its_place(folder, text, line, message):
    with pytest.raises(InputError) as caught:
        Graph(load_plan(folder.write(text).plan))
    assert message in str(caught.value)
    assert f"plan.toml, line {line}: " in str(caught.value)


def test_a_sweeps_file_cannot_be_an_output(folder):
    (folder / "s.csv").write_text("x\n1\n")
    with pytest.raises(InputError, match="holds the plan, a sweep"):
        Graph(load_plan(folder.write(CSV_TASK + 'outputs = ["s.csv"]').plan))


def test_stdout_may_be_thrown_away(folder):
    [task] = tasks(folder, TASK + 'stdout = "/dev/null"')
    assert (task.stdout, task.outputs) == ("/dev/null", ())


def test_a_tasks_own_limits_win(folder):
    text = f'[limits]\ntime = "1h"\nmemory = "2G"\n{TASK}limits = {{time = 5, memory = "auto"}}\n'
    own, shared = load_plan(folder.write(text + OTHER).plan).rules
    assert (own.limits.time, own.limits.memory, own.auto_memory) == (5, 2**31, True)
    assert (shared.limits.time, shared.auto_memory) == (3600, False)


def test_files_give_the_dependencies(folder):
    (folder / "given[1].txt").touch()
    assert waits(
        folder,
        (["given[1].txt"], ["out/a.dat"]),
        ([], ["out/deep/b.dat"]),
        ([], ["runs/1/"]),
        (["out/*.dat"], ["out/total.dat"]),
        (["out/**/[ab].dat"], []),
        (["./out"], []),
        (["runs/*/log", str(folder / "out/a.dat")], []),
        (["runs/1/log"], []),
    ) == [[], [], [], [0], [0, 1], [0, 1, 3], [0, 2], [2]]


@pytest.mark.parametrize("inside", [False, True])
def test_the_index_finds_what_a_scan_finds(inside):
    paths = [f"out/{a}_{b}.dat" for a in range(60) for b in range(60)] + ["out/.0_0.dat", "top"]
    index = PathIndex(paths)
    index.match("")
    counts = {"out/7_*": 60, "out/*_0.dat": 60, "**/top": 1, "*/?_[!0].dat": 90, "out/**": 3600}
    for pattern, count in counts.items():
        found = sorted(index.match(pattern, inside=inside))
        assert found == sorted(PathIndex(paths).match(pattern, inside=inside))
        assert len(found) == count
