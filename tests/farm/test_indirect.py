"""Inputs that reach a task by an indirect way. Each task returns the project's version."""

import ast
import functools
import os
import shutil
import sys
import textwrap

import pytest

from pypilot._shipping.survey import survey
from tests import support

LIBRARY = """
    import dataclasses, functools, threading
    from pathlib import Path
    import numpy as np

    @functools.cache
    def unbounded(name): return int(Path(f"data/{name}.txt").read_text())
    @functools.lru_cache(4)
    def bounded(name): return int(Path(f"data/{name}.txt").read_text())
    @functools.singledispatch
    def dispatched(x): return 0
    class Base:
        @property
        def patched(self): return 0
    class Derived(Base):
        value = VERSION
    @dataclasses.dataclass
    class Row:
        size: int = dataclasses.field(metadata={"unit": VERSION})
    def _one(x): return VERSION
    ufunc = np.frompyfunc(_one, 1, 1)
    local = threading.local()
    local.value = VERSION
    UNSET = object()
    OPTIONS = {"limit": UNSET}
"""
SCRIPT = """
    import dataclasses, importlib.util, os, subprocess, sys, tempfile
    from pathlib import Path
    import duckdb, numpy as np, polars as pl, pypilot as pi, scipy.spatial
    import library

    HERE = Path(__file__).resolve().parent
    LAZY = pl.scan_csv("data/*.csv")
    TREE = scipy.spatial.KDTree(np.arange(60.0).reshape(30, 2), leafsize=2)
    LONG = np.ones(3, np.longdouble) / 3
    library.unbounded("a"), library.bounded("a")
    library.dispatched.register(int, lambda x: VERSION)
    library.Base.patched = property(lambda self: VERSION)
    library.OPTIONS["value"] = VERSION
    class Shape: pass
    class Square(Shape): value = VERSION

    def unbounded(name): return library.unbounded(name)
    def bounded(name): return library.bounded(name)
    def dispatched(_): return library.dispatched(1)
    def patched(_): return library.Base().patched
    def subclass(_): return library.Base.__subclasses__()[0].value
    def own_subclass(_): return Shape.__subclasses__()[0].value
    def metadata(_): return dataclasses.fields(library.Row)[0].metadata["unit"]
    def ufunc(_): return library.ufunc(0)
    def local(_): return library.local.value
    def sentinel(_): return library.OPTIONS["limit"] is library.UNSET and library.OPTIONS["value"]
    def above_script(name): return int((HERE.parent / "data" / f"{name}.txt").read_text())
    def lazy(_): return LAZY.collect().item()
    def computed(name): return pl.read_csv(f"data/{name}.csv").item()
    def pattern(name): return pl.scan_csv(f"data/{name}*.csv").collect().item()
    def query(_): return duckdb.connect().sql("select x from 'data/a.csv'").fetchall()[0][0]
    def child(_): return int(subprocess.check_output([sys.executable, "-B", "tool.py"]))
    def child_module(_): return int(subprocess.check_output([sys.executable, "-B", "-m", "tool"]))
    def from_path(name):
        spec = importlib.util.spec_from_file_location(name, f"{name}_settings.py")
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module.VALUE
    def linked(name):
        with tempfile.TemporaryDirectory() as scratch:
            os.symlink(os.path.abspath("data"), f"{scratch}/in")
            return int(Path(scratch, "in", f"{name}.txt").read_text())
    def padded(_): return TREE.n + LONG.size

    tasks = [unbounded, bounded, dispatched, patched, subclass, own_subclass, metadata, ufunc]
    tasks += [local, sentinel, above_script, lazy, computed, pattern, query, child, child_module]
    with pi.Farm(journal="j.db") as farm:
        futures = {f.__name__: farm.submit(f, "a") for f in [*tasks, from_path, linked]}
        assert farm.submit(padded, 0).result() == 33
        assert farm.submit(lambda x: x, library.UNSET).result() is library.UNSET
    print({name: future.result() for name, future in futures.items()})
"""
FILES = {
    "code/main.py": SCRIPT,
    "code/library.py": LIBRARY,
    "data/a.txt": "VERSION",
    "data/a.csv": "x\nVERSION\n",
    "tool.py": "import a_settings\nprint(a_settings.VALUE)",
    "a_settings.py": "VALUE = VERSION",
}


@pytest.mark.long
@pytest.mark.parametrize("ranks", [None, 2])
def test_an_edited_copy_of_a_project_has_no_stale_result(tmp_path, ranks):

    def run(folder, version):
        for name, text in FILES.items():
            os.makedirs((folder / name).parent, exist_ok=True)
            (folder / name).write_text(textwrap.dedent(text).replace("VERSION", str(version)))
        outcome = support.run([sys.executable, "-B", "code/main.py"], ranks=ranks, cwd=folder)
        assert outcome.status == 0, outcome.stderr
        results = ast.literal_eval(outcome.stdout)
        assert results == dict.fromkeys(results, version)
        return outcome.stderr

    run(tmp_path / "first", 1)
    assert "computed again" not in run(tmp_path / "first", 1)
    shutil.copytree(tmp_path / "first", tmp_path / "copy")
    assert "padded" not in run(tmp_path / "copy", 2)


CHANGES_BETWEEN_CALLS = """
    import functools, pandas as pd, pypilot as pi
    from pathlib import Path
    import settings

    @functools.cache
    def own(): return LEVEL
    def cached(): return settings.level(), own(), settings.unrelated()
    def queried(): return pd.DataFrame({"x": [1, 2, 3]}).query("x == @LEVEL").x.item()
    def late():
        import edited
        return edited.VALUE

    settings.level()
    with pi.Farm() as farm:
        for LEVEL in 1, 2, 3:
            settings.LEVEL = LEVEL
            assert farm.submit(cached).result() == (LEVEL, LEVEL, 0)
            assert farm.submit(queried).result() == LEVEL
    for value in 1, 22:
        Path("edited.py").write_text(f"VALUE = {value}")
        with pi.Farm(journal="j.db", isolate=True) as farm:
            assert farm.submit(late).result() == value
    print("the end")
"""
SETTINGS = """
import functools
LEVEL = 0
@functools.cache
def level(): return LEVEL
@functools.cache
def unrelated():
    with open("loads", "ab") as loads:
        return loads.write(b"x") and loads.tell() - 1
"""


@pytest.mark.parametrize("ranks", [None, 2])
def test_what_changes_between_calls_reaches_caches_queries_and_late_imports(tmp_path, ranks):
    (tmp_path / "settings.py").write_text(SETTINGS)
    (tmp_path / "main.py").write_text(textwrap.dedent(CHANGES_BETWEEN_CALLS))
    outcome = support.run([sys.executable, "-B", "main.py"], ranks=ranks, cwd=tmp_path)
    assert (outcome.status, outcome.stdout) == (0, "the end\n"), outcome.stderr


def test_a_value_too_deep_to_pickle_has_a_digest_of_all_its_data():
    def chain(last):
        return functools.reduce(lambda rest, n: Link([n, {"next": rest}]), range(3000), last)

    assert survey(chain(1)).digest == survey(chain(1)).digest != survey(chain(2)).digest


class Link:
    def __init__(self, held):
        self.held = held


POOL = """
    import multiprocessing, pathlib, pypilot as pi
    def task(name):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            return pool.apply(pathlib.Path.read_text, [pathlib.Path(f"{name}.txt")])
    for text in "aab":
        pathlib.Path("input.txt").write_text(text)
        with pi.Farm(journal="j.db", isolate=True) as farm:
            assert farm.submit(task, "input").result() == text
    print("the end")
"""


def test_a_file_that_a_forked_child_reads_counts(passes):
    assert passes(POOL).stderr.count("computed again, since") == 1
