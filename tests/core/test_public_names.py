"""Whatever is public must work in every later release, so nothing becomes public by accident."""

import ast
import importlib
import inspect
import pkgutil
from collections import defaultdict

import pytest

import pypilot
from pypilot import classic
from tests.support import ROOT

RIM = "close has_data is_closed messages name read write writing"
# Some of these only raise an error that shows the right call.
EITHER_KIND = f"{RIM} receive send sending writer"
MEMBERS = {
    "Pilot": "abort allows_threads broadcaster channel elapsed gatherer is_main log process "
    "queue reducer run scatterer selector size start task_log team",
    "Team": "allgather allreduce alltoall barrier broadcast communicator gather grid index name "
    "begin_allreduce begin_barrier begin_send deliver has_data receive receive_any send split "
    "load save split_by_host "
    "reduce scan scatter shift size",
    "Pending": "done result",
    "Grid": "along begin_exchange coords exchange gather inner scatter slices",
    "Process": "name rank",
    "Channel": f"{EITHER_KIND} reader",
    "TypedChannel": f"{EITHER_KIND} reader",
    "Queue": f"{EITHER_KIND} discard readers",
    "Bundle": RIM,
    "Broadcaster": f"{RIM} broadcast",
    "Scatterer": f"{RIM} scatter",
    "Gatherer": f"{RIM} gather",
    "Reducer": f"{RIM} reduce",
    "Selector": f"{RIM} select send sending try_select",
}
OTHERS = (
    "MAIN configure spmd Farm Shared task "
    "TaskError PilotError FormatError FormatMismatch ChannelClosed Deadlock"
)


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_the_package():
    assert set(pypilot.__all__) == {*MEMBERS, *OTHERS.split()}
    assert all(getattr(pypilot, name) for name in pypilot.__all__)
    modules = {m.name for m in pkgutil.iter_modules(pypilot.__path__) if m.name[0] != "_"}
    assert modules == {"classic", "journal", "measure", "pool", "progress", "testing", "watch"}


@pytest.mark.parametrize("name", MEMBERS)
def test_the_classes(name):
    assert public(getattr(pypilot, name)) == set(MEMBERS[name].split())


def test_classic_has_only_pi_names():
    assert all(name.startswith("PI_") for name in public(classic))


@pytest.mark.parametrize(
    "path", ["", ".classic", ".journal", ".measure", ".pool", ".progress", ".testing"]
)
def test_every_public_name_has_a_docstring(path):
    module = importlib.import_module(f"pypilot{path}")
    things = [getattr(module, name) for name in getattr(module, "__all__", public(module))]
    for kind in filter(inspect.isclass, list(things)):
        ours = [base for base in kind.__mro__ if base.__module__.startswith("pypilot")]
        things += [v for base in ours for name, v in vars(base).items() if name[0] != "_"]
    explained = [thing for thing in things if callable(thing) or isinstance(thing, property)]
    assert explained and [thing for thing in explained if not thing.__doc__] == []


def test_a_serial_program_loads_no_mpi(launch):
    outcome = launch("""
        import sys
        import pypilot as pi
        with pi.configure().start():
            print([name for name in ("mpi4py", "numpy") if name in sys.modules])
    """)
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "[]\n", "")


def layer_of(path):
    return path.relative_to(ROOT / "pypilot").parts[0]


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def test_no_layer_uses_a_private_name_of_another():
    defined, used = defaultdict(set), []
    for path in (ROOT / "pypilot").rglob("*.py"):
        layer = layer_of(path)
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                    defined[name].add(layer)
                case ast.Name(id=name, ctx=ast.Store()):
                    defined[name].add(layer)
                case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()):
                    defined[name].add(layer)
                case ast.Attribute(attr=name):
                    used.append((path, name))
                case ast.ImportFrom(module=str(module), names=names) if module != "pypilot":
                    used += [(path, alias.name) for alias in names]
    # These two are also the standard library's: `os._exit`, and a named tuple's.
    del defined["_exit"], defined["_fields"]
    ours = [(path, name) for path, name in used if is_private(name) and defined[name]]
    foreign = [(path.name, name) for path, name in ours if layer_of(path) not in defined[name]]
    assert ours and foreign == [], foreign
