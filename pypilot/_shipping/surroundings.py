"""Carries MAIN's surroundings to tasks.

Those are its folder, environment, `sys.path`, warning filters, logging levels, `decimal` context
and NumPy error state. Of the first three only changes travel, since a launcher may give each rank
values of its own.
"""

import contextlib
import ctypes
import functools
import importlib
import logging
import operator
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

_CLONE_FS = 0x200
_LONGEST_PATH = 4096
_EVERY_LOGGER = "*"
_DECIMAL_FIELDS = ("prec", "rounding", "Emin", "Emax", "capitals", "clamp")
_DECIMAL = operator.attrgetter(*_DECIMAL_FIELDS)
_NUMPY_ERRORS = {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"}


class Origin(NamedTuple):
    """The surroundings from which changes are counted."""

    folder: str
    variables: dict[str, str]
    path: list[str]

    @classmethod
    def now(cls) -> "Origin":
        return cls(_folder(), dict(os.environ), list(sys.path))


class Changes(NamedTuple):
    folder: str
    """Empty if it is unchanged."""
    variables: dict[str, str | None]
    path: list[str] | None
    filters: list[tuple[Any, ...]]
    """Each names its category, which a worker may not have imported."""
    levels: dict[str, int]
    has_handlers: bool
    arithmetic: "Arithmetic"


class Arithmetic(NamedTuple):
    """Each is None while it has its default."""

    decimal: dict[str, Any] | None = None
    numpy: dict[str, str] | None = None

    @classmethod
    def now(cls) -> "Arithmetic":
        context = errors = None
        # Another thread may be in the middle of importing either module.
        if read := getattr(sys.modules.get("decimal"), "getcontext", None):
            found, default = read(), _default_decimal()
            if _DECIMAL(found) != _DECIMAL(default) or found.traps != default.traps:
                context = dict(zip(_DECIMAL_FIELDS, _DECIMAL(found), strict=True))
                context["traps"] = [trap for trap, is_set in found.traps.items() if is_set]
        if read := getattr(sys.modules.get("numpy"), "geterr", None):
            errors = read()
        return cls(context, None if errors == _NUMPY_ERRORS else errors)

    def apply(self) -> None:
        """It holds for this thread alone."""
        if self.decimal or "decimal" in sys.modules:
            import decimal

            decimal.setcontext(decimal.Context(**self.decimal or {}))
        if self.numpy or hasattr(sys.modules.get("numpy"), "seterr"):
            import numpy

            numpy.seterr(**self.numpy or _NUMPY_ERRORS)  # type: ignore[arg-type]


class Watch:
    """Tells what has changed on MAIN. While nothing does, that is the same object."""

    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._seen: tuple[Any, ...] = ()
        self._folder = _folder_reader()
        self.now = origin
        """The surroundings to which the latest changes lead."""

    def changes(self) -> Changes:
        # Reading os.environ through its interface takes longer than all the rest of a `submit`.
        variables = getattr(os.environ, "_data", os.environ)
        folder, levels, has_handlers = self._folder(), _levels(), bool(logging.root.handlers)
        filters: Any = warnings.filters
        arithmetic = Arithmetic.now()
        if (folder, variables, sys.path, filters, levels, has_handlers, arithmetic) != self._seen:
            origin, path, filters = self._origin, list(sys.path), list(filters)
            self._seen = folder, dict(variables), path, filters, levels, has_handlers, arithmetic
            self.now = Origin.now()
            self._changes = Changes(
                "" if _folder() == origin.folder else _folder(),
                _changed_variables(origin.variables),
                None if path == origin.path else path,
                [(*entry[:2], class_name(entry[2]), *entry[3:]) for entry in filters],
                levels,
                has_handlers,
                arithmetic,
            )
        return self._changes


class Mirror:
    """Gives a worker's process MAIN's changes, except where the initializer has made its own."""

    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self.folder = origin.folder
        """Where each task begins. Empty if that is not the worker's to choose."""
        self._own_folder = ""
        self._applied: Changes | None = None
        self._own_variables: dict[str, str | None] = {}
        self._own_path: list[str] = []
        self._own_filters: list[Any] = []
        self._own_levels: dict[str, int] = {}
        self._own_arithmetic, self._first_arithmetic = Arithmetic(), Arithmetic.now()
        self._first_filters, self._first_levels = list(warnings.filters), _levels()
        # With it, `logging.info` does not add a handler of its own, just as it would not on MAIN.
        self._placeholder = logging.NullHandler()

    def can_follow(self, changes: Changes) -> bool:
        return True

    def follow(self, changes: Changes) -> None:
        self._follow_arithmetic(changes.arithmetic)
        if changes == self._applied:
            return
        self.folder = self._folder_for(changes)
        self.return_to_folder()
        before = self._applied.variables if self._applied else {}
        undone = {name: self._origin.variables.get(name) for name in before}
        _set_variables(undone | changes.variables | self._own_variables)
        path = self._origin.path if changes.path is None else changes.path
        sys.path[:] = self._own_path + path
        importlib.invalidate_caches()
        filters = [(*entry[:2], _category(entry[2]), *entry[3:]) for entry in changes.filters]
        _set_filters(self._own_filters + filters)
        undone_levels = dict.fromkeys(self._applied.levels if self._applied else (), 0)
        _set_levels(undone_levels | changes.levels | self._own_levels)
        logging.root.removeHandler(self._placeholder)
        if changes.has_handlers:
            logging.root.addHandler(self._placeholder)
        self._applied = changes

    def _folder_for(self, changes: Changes) -> str:
        return self._own_folder or changes.folder or self._origin.folder

    def _follow_arithmetic(self, mains: Arithmetic) -> None:
        own = self._own_arithmetic
        if (wanted := Arithmetic(own[0] or mains[0], own[1] or mains[1])) != Arithmetic.now():
            wanted.apply()

    def return_to_folder(self) -> None:
        if self.folder and _folder() != self.folder:
            os.chdir(self.folder)

    @contextlib.contextmanager
    def initializing(self) -> Iterator[None]:
        before, filters, levels = Origin.now(), list(warnings.filters), _levels()
        logging.root.removeHandler(self._placeholder)
        arithmetic = Arithmetic.now()
        yield
        pairs = zip(Arithmetic.now(), arithmetic, strict=True)
        self._own_arithmetic = Arithmetic(*[None if new == old else new for new, old in pairs])
        self._own_folder = "" if _folder() == before.folder else _folder()
        self._own_variables = _changed_variables(before.variables)
        self._own_path = [entry for entry in sys.path if entry not in before.path]
        self._own_filters = [f for f in warnings.filters if not any(f is old for old in filters)]
        self._own_levels = dict(_levels().items() - levels.items())
        # So that the next `follow` puts the placeholder back.
        self._applied = self._applied and self._applied._replace(filters=[()])

    def restore(self) -> None:
        """Leave the process as it was found, for the next farm or the rest of the script."""
        with contextlib.suppress(OSError):
            os.chdir(self._origin.folder)
        changed = _changed_variables(self._origin.variables)
        _set_variables({name: self._origin.variables.get(name) for name in changed})
        sys.path[:] = self._origin.path
        self._first_arithmetic.apply()
        _set_filters(self._first_filters)
        _set_levels(dict.fromkeys(_levels(), 0) | self._first_levels)
        logging.root.removeHandler(self._placeholder)


class ThreadMirror(Mirror):
    """For a worker that is a thread of MAIN's, and so shares all but perhaps its folder."""

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        self._has_folder = take_own_folder()
        self.folder = origin.folder if self._has_folder else ""

    def can_follow(self, changes: Changes) -> bool:
        """Say whether the process still is as it was at the call."""
        wanted = changes.variables | self._own_variables
        if any(os.environ.get(name) != value for name, value in wanted.items()):
            return False
        return self._has_folder or self._folder_for(changes) == _folder()

    def follow(self, changes: Changes) -> None:
        self._follow_arithmetic(changes.arithmetic)
        if self._has_folder:
            self.folder = self._folder_for(changes)
            self.return_to_folder()

    def restore(self) -> None:
        """Nothing outlasts the thread."""


def take_own_folder() -> bool:
    """Give this thread a current folder of its own, if the system allows that."""
    return sys.platform == "linux" and not ctypes.CDLL(None).unshare(_CLONE_FS)


def class_name(cls: type) -> tuple[str, str]:
    return cls.__module__, cls.__qualname__


class _ByName(type):
    """Its classes stand in a filter for whichever class has their name."""

    def __subclasscheck__(cls, other: type) -> bool:
        return class_name(cls) in map(class_name, other.__mro__)


@functools.cache
def _category(name: tuple[str, str]) -> type:
    return _ByName(name[1], (Warning,), {"__module__": name[0], "__qualname__": name[1]})


@functools.cache
def _default_decimal() -> Any:
    import decimal

    traps = [decimal.InvalidOperation, decimal.DivisionByZero, decimal.Overflow]
    return decimal.Context(28, decimal.ROUND_HALF_EVEN, -999999, 999999, 1, 0, [], traps)


def _folder() -> str:
    try:
        return os.getcwd()
    except OSError:
        return ""


def _folder_reader() -> Callable[[], object]:
    """`os.getcwd` gives up the GIL, and so would make each `submit` wait for the dispatcher."""
    if os.name != "posix":
        return _folder
    getcwd, text = ctypes.PyDLL(None).getcwd, ctypes.create_string_buffer(_LONGEST_PATH)
    getcwd.restype, size = ctypes.c_char_p, ctypes.c_size_t(_LONGEST_PATH)
    return lambda: getcwd(text, size) or _folder()


def _changed_variables(before: dict[str, str]) -> dict[str, str | None]:
    now = dict(os.environ)
    return {name: now.get(name) for name in now | before if now.get(name) != before.get(name)}


def _set_variables(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _set_filters(filters: list[Any]) -> None:
    warnings.resetwarnings()
    warnings.filters.extend(filters)  # type: ignore[attr-defined]


def _levels() -> dict[str, int]:
    manager = logging.root.manager
    levels = {"": logging.root.level, _EVERY_LOGGER: manager.disable}
    for logger in list(manager.loggerDict.values()):
        if isinstance(logger, logging.Logger) and logger.level:
            levels[logger.name] = logger.level
    return levels


def _set_levels(levels: dict[str, int]) -> None:
    for name, level in levels.items():
        if name == _EVERY_LOGGER:
            logging.disable(level)
        else:
            logging.getLogger(name).setLevel(level)
