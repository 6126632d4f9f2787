"""Makes joblib know the backend "pypilot", without importing joblib for a program that has not."""

import contextlib
import importlib
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType


def register() -> None:
    """Register the backend, if joblib has been imported."""
    if hasattr(sys.modules.get("joblib"), "register_parallel_backend"):
        importlib.import_module("pypilot._farm.joblib_backend")


@contextlib.contextmanager
def registered() -> Iterator[None]:
    """Register the backend now, or as soon as joblib is imported."""
    register()
    watcher = _Watcher()
    sys.meta_path.insert(0, watcher)
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):
            sys.meta_path.remove(watcher)


class _Watcher:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "joblib" else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == "joblib":
                    register()

            spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec
