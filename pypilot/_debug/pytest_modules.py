"""Lets a rank import a module of tests as pytest did: from its file, with asserts that explain."""

import ast
import functools
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from types import CodeType


def modules_of_pytest() -> dict[str, str]:
    """Return the file of each module that pytest has loaded in this process."""
    specs = [
        vars(module).get("__spec__")
        for module in list(sys.modules.values())
        if type(module) is type(sys)
    ]
    return {
        spec.name: spec.origin
        for spec in specs
        if spec and spec.origin and type(spec.loader).__name__ == "AssertionRewritingHook"
    }


def import_as_pytest_did(files: Mapping[str, str], first: str) -> None:
    """`first` will be imported by every rank, and so is compiled now."""
    if files:
        sys.meta_path.insert(0, _Files(files))
        sys.meta_path.append(_MissingParents(files))
    if first in files:
        _compiled(files[first])


@functools.cache
def _compiled(path: str) -> CodeType:
    with open(path, "rb") as file:
        source = file.read()
    tree = ast.parse(source, path)
    # pytest offers no public way to do this. Without it, an assert only explains less.
    if rewrite := getattr(_rewriter(), "rewrite_asserts", None):
        rewrite(tree, source, path)
    return compile(tree, path, "exec", dont_inherit=True)


def _rewriter() -> object:
    __import__("pytest")
    return sys.modules.get("_pytest.assertion.rewrite")


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        return _compiled(self.path)


class _Files:
    def __init__(self, files: Mapping[str, str]) -> None:
        self._files = files

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        path = self._files.get(name)
        return spec_from_file_location(name, path, loader=_Loader(name, path)) if path else None


class _MissingParents(_Files):
    """With --import-mode=importlib, a module's packages need not be on the path."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        is_parent = any(other.startswith(f"{name}.") for other in self._files)
        return ModuleSpec(name, None, is_package=True) if is_parent else None
