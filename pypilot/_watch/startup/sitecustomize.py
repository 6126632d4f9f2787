"""Waits for the program to import `mpi4py.MPI`, and then starts the watch.

Python imports this by itself, so the program is started as it would be unwatched. The module takes
itself out of the environment, and lets the installation's own `sitecustomize` run. Any Python may
come here, even an old one or one without pypilot, so it uses only what is loaded already.
"""

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any

_FOLDER = os.path.dirname(__file__)
_PACKAGE = os.path.dirname(os.path.dirname(_FOLDER))
_OLDEST_PYTHON = (3, 11)


class _Finder:
    def __init__(self, hub: str) -> None:
        self._hub = hub
        self._at_exit: list[Callable[[], None]] = []
        # The first to be registered runs last, after any of the program's that use MPI.
        atexit.register(lambda: [handler() for handler in self._at_exit])

    def find_spec(self, name: str, path: "Any", target: "Any" = None) -> "ModuleSpec | None":
        if name != "mpi4py.MPI":
            return None
        # mpi4py has a finder of its own, which chooses the build for the MPI library.
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_watch(module: "Any") -> None:
                trigger = self in sys.meta_path and _with_pythons_own_modules(_load_trigger)
                if not trigger:
                    return execute(module)
                trigger.load(execute, module, self._hub, self._at_exit, _with_pythons_own_modules)
                sys.meta_path.remove(self)

            spec.loader.exec_module = execute_and_watch  # type: ignore[method-assign]
        return spec


def _load_trigger() -> "Any":
    """Return None if this Python has another copy of pypilot, which the program may need."""
    from importlib import util

    opening = os.path.join(_PACKAGE, "__init__.py")
    if spec := util.find_spec("pypilot"):
        if os.path.realpath(spec.origin or "") != os.path.realpath(opening):
            return None
    else:
        spec = util.spec_from_file_location("pypilot", opening)
        assert spec and spec.loader
        sys.modules["pypilot"] = util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["pypilot"])
    from pypilot._watch.rank import trigger

    return trigger


def _with_pythons_own_modules(function: "Callable[[], Any]") -> "Any":
    """A program may have a `signal.py` or a `queue.py`. It keeps those, and the watch Python's."""
    folder = sys.path[0]
    try:
        files = [] if folder == os.path.dirname(os.__file__) else os.listdir(folder or ".")
    except OSError:
        files = []
    names = {file.removesuffix(".py") for file in files} & sys.stdlib_module_names
    if not names:
        return function()

    def take_out() -> "dict[str, Any]":
        """Remove the modules of those names, but for Python's own that were there at first."""
        found = [name for name in sys.modules if name.partition(".")[0] in names - kept]
        return {name: sys.modules.pop(name) for name in found}

    inside = os.path.join(os.path.abspath(folder), "")
    homes = {name: getattr(sys.modules[name], "__file__", "") for name in names & {*sys.modules}}
    kept = {name for name, home in homes.items() if not (home or "").startswith(inside)}
    programs_own = take_out()
    sys.path.append(sys.path.pop(0))
    try:
        return function()
    finally:
        sys.path.insert(0, sys.path.pop())
        take_out()
        sys.modules.update(programs_own)


def _start() -> None:
    sys.path[:] = [folder for folder in sys.path if folder != _FOLDER]
    others = [f for f in os.environ.pop("PYTHONPATH", "").split(os.pathsep) if f != _FOLDER]
    if any(others):
        os.environ["PYTHONPATH"] = os.pathsep.join(others)
    hub = os.environ.pop("_PYPILOT_HUB", None)
    if hub is not None and sys.version_info >= _OLDEST_PYTHON:
        sys.meta_path.insert(0, _Finder(hub))
    # If there is no other, `site` takes the ImportError to mean just that.
    del sys.modules["sitecustomize"]
    __import__("sitecustomize")


if __name__ == "sitecustomize":
    _start()
