import fnmatch
import gzip
import random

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
        'sep=;\rx;wave length\r"é; ""b""";007\r$c;\r'.encode(),
    ],
)
def test_a_spreadsheets_csv_is_a_sweep(folder, data):
    (folder / "s.csv").write_bytes(data)
    commands = [task.command[1:] for task in tasks(folder, CSV_TASK)]
    assert commands == [('é; "b"', "007"), ("$c", "")]


def values(folder, keys=""):
    return [task.command[1] for task in tasks(folder, CSV_TASK + keys)]


@pytest.mark.parametrize(
    ("rows", "refusal"),
    [
        ("a,1\ntotal,2\nc,3", ""),
        ("a,low\nb,2\nc,high", ""),
        ("a,inf\nb,2\nc,3", ""),
        ("min,a\nmax,b\nsum,c", ""),
        (",kg\na,1\nb,2", "line 2: this row looks like units"),
        ("[s],\n1,a\n2,b", "line 2: this row looks like units"),
        ("a,1\nb,2\nTotal,3", "line 4: this row looks like totals"),
        ("a,1\nb,2\nc,1 300", "line 4, column x: '1 300' has a separator"),
        ('a,1\nb,"0,5"\nc,1', "line 3, column x: '0,5' has a comma"),
    ],
)
def test_a_doubtful_row_is_refused_unless_the_plan_vouches_for_it(folder, capsys, rows, refusal):
    folder.add({"s.csv": f"label,x\n{rows}"})
    if refusal:
        with pytest.raises(InputError, match=f"(?s){refusal}.*verbatim = true"):
            values(folder)
    assert len(values(folder, "verbatim = true" * bool(refusal))) == 3
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("mark", "cells"),
    [
        (",", ["0,5", "-1.300,25", "1 300", "2,5e-3"]),
        (".", ["0.5", "-1,300.25", "1,300", "2.5e-3"]),
    ],
)
def test_a_decimal_mark_gives_plain_numbers(folder, mark, cells):
    folder.add({"s.csv": "".join(f"a;{cell}\n" for cell in ["x", *cells, "007", "v1,2"])})
    expected = ["0.5", "-1300.25", "1300", "2.5e-3", "007", "v1,2"]
    assert values(folder, f'decimal = "{mark}"') == expected
    other = ",.".replace(mark, "")
    with pytest.raises(InputError, match="has a comma"):
        values(folder, f'decimal = "{other}"')


def test_one_column_keeps_its_commas_and_semicolons(folder):
    (folder / "s.csv").write_text('x\na;b\n0,5\n"c,d"\nx\n')
    assert values(folder, "verbatim = true") == ["a;b", "0,5", "c,d", "x"]


@pytest.mark.parametrize(("city", "encoding"), [("Тверь", "cp1251"), ("Málaga", "cp1252")])
def test_guessed_text_never_reaches_a_command(folder, city, encoding):
    (folder / "s.csv").write_bytes(f"x,note\nRome,a\n{city},b\n".encode(encoding))
    with pytest.raises(InputError, match=r"line 3, column x: .*\n.*`encoding = "):
        values(folder, "verbatim = true")
    assert values(folder, f'encoding = "{encoding}"') == ["Rome", city]
    (folder / "s.csv").write_bytes(f"x,note\nRome,{city}\n".encode(encoding))
    assert values(folder) == ["Rome"]


def test_nor_does_that_of_a_plan(folder):
    folder.plan.write_bytes(f"# Málaga\n{TASK}".encode("cp1252"))
    assert len(load_plan(folder.plan)) == 1
    folder.plan.write_bytes(f'# Málaga\n{TASK}stdout = "Málaga"'.encode("cp1252"))
    with pytest.raises(InputError, match=r"line 5: .*save it as UTF-8"):
        load_plan(folder.plan)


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
        (TASK + 'after = ["aa"]', 4, "no task is named 'aa'; did you mean 'a'?"),
        (TASK + 'after = "b"\n' + OTHER + 'after = "a"', 4, "a comes after b comes after a"),
        (TASK + 'stdin = "nothing"', 1, "a needs 'nothing', which no task makes"),
        (TASK + 'stderr = "log"\nsweep = { x = [1, 2] }', 4, "which a[x=1] makes too"),
        (TASK + 'env = { "A=B" = "c" }', 4, "cannot be the name of a variable"),
        (TASK + 'env = { A = "{b}" }', 4, "the sweep has no {b}"),
        (TASK + 'encoding = "cp1251"', 4, "only for a sweep that is read from a file"),
        (CSV_TASK + 'encoding = "klingon"', 5, "'klingon' is not an encoding"),
        (CSV_TASK + 'decimal = ";"', 5, 'expected "." or ","'),
        (CSV_TASK + 'verbatim = "yes"', 5, "expected true or false"),
        (TASK + "cores = 0", 4, "whole number from 1"),
        (TASK + "sweep = { x = { range = [1, 1] } }", 4, "the stop is left out"),
        (TASK + "sweep = { x = { range = [1, 5, 0] } }", 4, "the step cannot be 0"),
        (TASK + "sweep = { x = { range = [1, inf] } }", 4, "expected the numbers"),
        (TASK + "sweep = { x = { rnage = [1, 5] } }", 4, "did you mean 'range'?"),
        (TASK + 'sweep = { x = { glob = "*.dat" } }', 4, "'*.dat' matches no file"),
        (TASK + 'sweep = { glob = "*.dat" }', 4, "give the files a name"),
        (TASK + 'outputs = ["{x:base}"]\nsweep.x.glob = "*.toml"', 4, "is none of :name, :stem"),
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
    own, shared = (rule.resources(0) for rule in load_plan(folder.write(text + OTHER).plan).rules)
    assert (own.limits.time, own.limits.memory, own.auto) == (5, 2**31, {"memory"})
    assert (shared.limits.time, shared.auto) == (3600, set())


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


def test_patterns_match_as_a_plain_search_does():
    def matches(segments, names):
        if not segments or not names:
            return not segments and not names
        visible = not names[0].startswith(".")
        if segments[0] == "**":
            return matches(segments[1:], names) or (visible and matches(segments, names[1:]))
        allowed = visible or segments[0][0] not in "*?["
        return (
            allowed
            and fnmatch.fnmatchcase(names[0], segments[0])
            and matches(segments[1:], names[1:])
        )

    draw = random.Random(1)

    def path(pieces):
        words = ["".join(draw.choices(pieces, k=draw.randint(1, 3))) for _ in range(4)]
        return words[: draw.randint(1, 4)]

    paths = {"/".join(path("aab.")) for _ in range(200)}
    for _ in range(200):
        *folders, name = path(["a", "b", ".", "*", "*", "?", "[!a]"])
        segments = [
            *(draw.choice([folder, "**"]) for folder in folders),
            "*" if name == "**" else name,
        ]
        expected = {each for each in paths if matches(segments, each.split("/"))}
        assert set(PathIndex(paths).match("/".join(segments))) == expected


@pytest.mark.parametrize("pattern", ["*a" * 40 + "b", "**/a/" * 40 + "b"])
def test_many_wildcards_take_no_longer_than_few(pattern):
    assert PathIndex(["a" * 200, "a/" * 100 + "c"]).match(pattern, inside=True) == []


def test_a_value_is_text_before_it_is_a_pattern(folder, capsys):
    reader = TASK + 'sweep = { f = ["run[1]", "set[2]"] }\ninputs = ["data/{f}"]\n'
    maker = OTHER + 'outputs = ["data/set[2]/part"]'
    folder.add({"data/run[1]": "", "data/run1": "", "data/set2": ""})
    graph = Graph(load_plan(folder.write(reader + maker).plan))
    assert [list(graph.given(node)) for node in (3, 4)] == [["data/run[1]"], []]
    assert list(graph.before(4)) == [2] and not capsys.readouterr().err
    (folder / "data/run[1]").unlink()
    with pytest.raises(InputError, match=r"no file 'data/run\[1\]'.*\n.*wildcards = true"):
        Graph(load_plan(folder.plan))
    folder.write(reader + "wildcards = true\n" + maker)
    assert list(Graph(load_plan(folder.plan)).given(3)) == ["data/run1"]


@pytest.mark.parametrize(
    ("sweep", "values"),
    [
        ("x.range = [0, 3]", "0 1 2"),
        ("x.range = [10, 0, -5]", "10 5"),
        ("x.range = [0, 0.4, 0.1]", "0.0 0.1 0.2 0.3"),
        ("x.range = [1, 2.5]", "1 2"),
        ("x = [7]\nrange = [1, 9, 2]", "7 7 7"),
    ],
)
def test_a_range_leaves_its_stop_out(folder, sweep, values):
    found = tasks(folder, TASK.replace("true", "{x}") + f"[task.sweep]\n{sweep}")
    assert [task.command[0] for task in found] == values.split()
    assert list(load_plan(folder.plan).keys()) == [task.key for task in found]


HUNDRED = f"{list(range(100))}"
PAST_A_LIMIT = {
    "nested more than 32 deep": "x = " + "[" * 5000 + "]" * 5000,
    "tables are nested more than 32": "x = " + "{a=" * 40 + "1" + "}" * 40,
    "dotted key has more than 32 parts": ".".join("a" * 30_000) + " = 1",
    "line 4: a dotted key": "[" + " . ".join(['"a"'] * 30_000) + "]",
    "more than 1000 digits": "retries = " + "9" * 100_000,
    "a number has more than": "retries = 0x" + "f" * 100_000,
    "too large": "limits.time = " + "9" * 400,
    "is wider than 999": 'sweep.x = [1]\nstdout = "{x:09999999999d}{x:02d}"',
    "wider than": 'sweep.x = [1]\nvalidate = ["{x:.9999999999f}"]',
    "more than 10,000,000 tasks": "\n".join(f"sweep.{name} = {HUNDRED}" for name in "abcd"),
    "more than 10,000,000 values": "sweep.x.range = [0, 1e300]",
    "ends are too large": f"sweep.x.range = [0.5, {10**900}, {10**899}]",
    "more than 10,000,000 commas": f"sweep.x = [{'1,' * 10**7}1,]",
    "tasks over 10,000,000": f"sweep.x.range = [0, 9e6]\n{OTHER}sweep.x.range = [0, 9e6]",
    "words are longer than 64 MiB": f'sweep.x = ["{"a" * 10**4}"]\nenv.A = "{"{x}" * 10**4}"',
    "paths longer than 4 GiB": f'sweep.x.range = [0, 9e6]\nstderr = "{"a/" * 1000}{{x}}"',
    "a path is longer than 4,096": f'inputs = ["{"a" * 5000}"]',
    "more than 100 wildcards": f'inputs = ["{"*a" * 101}"]',
}


@pytest.mark.parametrize("message", PAST_A_LIMIT)
def test_what_is_past_a_limit_is_refused(folder, message):
    with pytest.raises(InputError, match=message):
        Graph(load_plan(folder.write(TASK + PAST_A_LIMIT[message]).plan))


def test_huge_files_are_refused_unread(folder):
    (folder / "s.csv").write_bytes(gzip.compress(b"x\n" * 2**19) * 4096)
    with pytest.raises(InputError, match="more than 10,000,000 lines"):
        tasks(folder, CSV_TASK)
    with folder.plan.open("wb") as file:
        file.write(b"# a comment\n" * 3_000_000)
        file.truncate(2**32)
    with pytest.raises(InputError, match="longer than 32 MiB"):
        load_plan(folder.plan)


@pytest.mark.parametrize(
    ("value", "name"), [('\xa0"a"', "NO-BREAK SPACE"), ("\u201ca\u201d", "DOUBLE QUOTATION MARK")]
)
def test_a_character_pasted_from_a_document_is_named(folder, value, name):
    with pytest.raises(InputError, match=f"line 2, .*{name}"):
        load_plan(folder.write(f"[[task]]\nname ={value}\n").plan)
