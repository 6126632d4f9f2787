"""Whatever is public must work in every later release, so nothing becomes public by accident."""

import pkgutil
import re

import pytest

import pypilot
from pypilot import classic
from tests.support import ROOT

RIM = "close has_data messages name read write"
MEMBERS = {
    "Pilot": "abort broadcaster channel elapsed gatherer is_main log process reducer run scatterer "
    "selector size start",
    "Process": "name rank",
    "Channel": f"{RIM} reader writer",
    "Bundle": RIM,
    "Broadcaster": f"{RIM} broadcast",
    "Scatterer": f"{RIM} scatter",
    "Gatherer": f"{RIM} gather",
    "Reducer": f"{RIM} reduce",
    "Selector": f"{RIM} select try_select",
}
OTHERS = "MAIN configure Farm TaskError PilotError FormatError FormatMismatch ChannelClosed"


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_the_package():
    assert set(pypilot.__all__) == {*MEMBERS, *OTHERS.split()}
    assert all(getattr(pypilot, name) for name in pypilot.__all__)
    modules = {m.name for m in pkgutil.iter_modules(pypilot.__path__) if m.name[0] != "_"}
    assert modules == {"classic", "journal", "measure", "progress"}


@pytest.mark.parametrize("name", MEMBERS)
def test_the_classes(name):
    assert public(getattr(pypilot, name)) == set(MEMBERS[name].split())


def test_classic_has_only_pi_names():
    assert all(name.startswith("PI_") for name in public(classic))


def files_matching(folder, pattern):
    paths = (ROOT / folder).rglob("*.py")
    return {path for path in paths if re.search(pattern, path.read_text(), re.MULTILINE)}


def test_only_the_transport_imports_mpi4py():
    pattern = r"^\s*(from|import) mpi4py"
    importers = files_matching("pypilot", pattern) | files_matching("apps", pattern)
    assert {path.parent.name for path in importers} == {"_transport"}


def test_apps_use_only_public_names():
    assert files_matching("apps", r"\b(pypilot|pi|pilot)\._[a-z]") == set()


def test_a_serial_program_loads_no_mpi(launch):
    outcome = launch("""
        import sys
        import pypilot as pi
        with pi.configure().start():
            print([name for name in ("mpi4py", "numpy") if name in sys.modules])
    """)
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "[]\n", "")
