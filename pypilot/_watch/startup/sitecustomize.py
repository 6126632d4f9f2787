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
                execute(module)
                if self in sys.meta_path:
                    sys.meta_path.remove(self)
                    self._watch(module)

            spec.loader.exec_module = execute_and_watch  # type: ignore[method-assign]
        return spec

    def _watch(self, module: "Any") -> None:
        if _load_pypilot():
            from pypilot._watch.rank.trigger import on_import

            on_import(module, self._hub, self._at_exit)


def _load_pypilot() -> bool:
    """Return False if this Python has another copy of pypilot, which the program may need."""
    from importlib import util

    opening = os.path.join(_PACKAGE, "__init__.py")
    if spec := util.find_spec("pypilot"):
        return os.path.realpath(spec.origin or "") == os.path.realpath(opening)
    spec = util.spec_from_file_location("pypilot", opening)
    assert spec and spec.loader
    sys.modules["pypilot"] = util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["pypilot"])
    return True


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
