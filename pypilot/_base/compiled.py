"""Chooses between the compiled modules and their plain Python sources.

Python prefers a compiled module to a `.py` file of the same name. `PYPILOT_PLAIN=1` reverses that.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from types import ModuleType


def is_compiled(module: ModuleType) -> bool:
    return not str(module.__file__).endswith((".py", ".pyc"))


class _SourcesFirst:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, _: object = None) -> ModuleSpec | None:
        if not path or not name.startswith(("pypilot.", "pypilot_apps.")):
            return None
        spec = FileFinder(path[0], (SourceFileLoader, [".py"])).find_spec(name)
        return spec if spec and spec.loader else None


def prefer_sources() -> None:
    sys.meta_path.insert(0, _SourcesFirst)
