"""Tells the user's code from the standard library and the installed packages."""

import contextlib
import functools
import importlib.util
import os
import site
import sys
import sysconfig
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

import xxhash

_OURS = ("pypilot", "pypilot_apps")
_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}
_users: dict[str, bool] = {}
_script_folders: list[str] = []


def is_users(module: str | None) -> bool:
    """Say whether a module is the script or the user's own. It need not have been imported."""
    if not isinstance(module, str):
        return False
    top = module.partition(".")[0]
    if top not in _users:
        if top == "__main__" or top in _OURS:
            return top == "__main__"
        places = _places(top)
        if not places and top not in sys.modules:
            return False  # sys.path may yet change
        _users[top] = any(not _is_installed(Path(place)) for place in places)
    return _users[top]


def loaded_modules() -> list[str]:
    """Return the user's modules that this process has imported, without the script."""
    script, modules = sys.modules["__main__"], dict(sys.modules)
    return sorted(name for name in modules if is_users(name) and modules[name] is not script)


def file_of(module: str) -> str | None:
    """Return a module's file, without importing it or its packages."""
    if module in sys.modules:
        return getattr(sys.modules[module], "__dict__", {}).get("__file__")
    spec = spec_of(module)
    return spec.origin if spec and spec.has_location else None


def spec_of(module: str) -> ModuleSpec | None:
    parent = module.rpartition(".")[0]
    with contextlib.suppress(ImportError, ValueError, KeyError):
        if not parent or module in sys.modules:
            return importlib.util.find_spec(module)
        if (package := spec_of(parent)) and package.submodule_search_locations:
            return PathFinder.find_spec(module, list(package.submodule_search_locations))
    return None


@functools.cache
def version_of(package: str) -> str | None:
    """Return what identifies an installed package, or None for one that does not count."""
    if package in _OURS or package in sys.stdlib_module_names or not _places(package):
        return None
    from importlib import metadata

    try:
        found = [metadata.distribution(package)]
    except metadata.PackageNotFoundError:  # The search below reads every package's record.
        found = [metadata.distribution(name) for name in _distributions().get(package, ())]
    versions = set()
    for one in found:
        # The version of a package from a folder or a repository need not change with its code.
        record = (one.read_text("direct_url.json") and one.read_text("RECORD")) or ""
        own = sorted(line for line in record.splitlines() if _is_content(line))
        versions.add(xxhash.xxh3_64_hexdigest("\n".join(own).encode()) if own else one.version)
    return " ".join(sorted(versions))


def packages_of(distribution: str) -> list[str]:
    """Return the names by which a distribution is imported, as sklearn for scikit-learn."""
    from importlib import metadata

    try:
        name = metadata.distribution(distribution).name
    except (metadata.PackageNotFoundError, ValueError):
        return []
    return [package for package, names in _distributions().items() if name in names]


def script_folders() -> list[str]:
    """Return the script's folder as it was named and without links, each ending in a slash.

    A process that does not run the script fills this list with MAIN's.
    """
    if not _script_folders:
        script = file_of("__main__")
        folder = os.path.dirname(os.path.abspath(script)) if script else os.getcwd()
        _script_folders.extend(os.path.join(f, "") for f in (folder, os.path.realpath(folder)))
    return _script_folders


@functools.cache
def installation() -> tuple[str, ...]:
    """Return the folders of Python and its packages, each ending in a slash."""
    paths = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    paths += *site.getsitepackages(), site.getusersitepackages()
    return tuple({os.path.join(p, "") for path in paths for p in (path, os.path.realpath(path))})


@functools.cache
def _distributions() -> dict[str, list[str]]:
    from importlib import metadata

    return dict(metadata.packages_distributions())


def _is_content(record_line: str) -> bool:
    """Launchers, bytecode and the installer's notes differ from one installation to the next."""
    path = record_line.partition(",")[0]
    return not (path.startswith("..") or path.endswith(".pyc") or ".dist-info/" in path)


def _places(package: str) -> list[str]:
    """Return the file of a top-level module, or the folders of a package."""
    if package in sys.modules:
        facts = getattr(sys.modules[package], "__dict__", {})
        folders, file = facts.get("__path__"), facts.get("__file__")
    elif spec := spec_of(package):
        folders, file = spec.submodule_search_locations, spec.has_location and spec.origin
    else:
        return []
    return [place for place in (list(folders or ()) or [file]) if isinstance(place, str)]


def _is_installed(place: Path) -> bool:
    if str(place).startswith(installation()) or _PACKAGE_FOLDERS & set(place.parts):
        return True
    # `pip install --target` makes a folder of any name.
    lines = f"\n{place.name}/", f"\n{place.name},"
    records = place.parent.glob("*.dist-info/RECORD")
    return any(line in f"\n{r.read_text(errors='replace')}" for r in records for line in lines)
