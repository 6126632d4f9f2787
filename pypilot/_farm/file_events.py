"""Hears what a task does to files, through Python's audit events.

Looking at a file with `os.stat` raises no event. So while a task whose code asks whether files
exist is running, that function is wrapped. So is `os.path.expanduser`, through which some libraries
pass each path on its way to their compiled code.
"""

import _thread
import contextlib
import functools
import glob
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import IO, Any

from pypilot._farm.file_states import FileStates, Status, status_of
from pypilot._shipping import ownership, references
from pypilot._shipping.routines import file_names, is_like_a_path
from pypilot._shipping.script import running_script

PROBES = {"exists", "lexists", "isfile", "is_file", "isdir", "is_dir"}
_COMPILED_READERS = ("polars", "pyarrow", "xarray")
LOOKS = {*PROBES, "stat", "getsize", "getmtime", *_COMPILED_READERS}
_SYSTEM = (
    "/proc/",
    "/sys/",
    "/etc/",
    "/bin/",
    "/sbin/",
    "/lib/",
    "/lib64/",
    "/var/cache/",
)
_SYSTEM_PARTS = ("bin", "sbin", "lib", "lib64", "libexec", "share", "etc", "include")
_GO_BETWEENS = ("genericpath", "posixpath", "pathlib")
_READERS_OF_SOURCE = ("importlib", "_frozen_importlib", "zipimport", "linecache", "tokenize")
_REPLACES = os.O_WRONLY | os.O_TRUNC | os.O_EXCL
_RUN_AS_MODULE = re.compile(r"python[\d.]* (?:-\w+ )*-m ([\w.]+)")
_SEPARATORS = re.compile(r"[\s=,:;<>|&()'\"]+")


@dataclass(slots=True)
class Use:
    kind: str
    """That of an `Entry`, or "updated" for a file that was opened to read and write."""
    before: Status | None
    is_relative: bool
    callers: tuple[CodeType, ...] = ()
    """The user's code that was running, innermost first."""
    pattern: Any = None
    names: list[str] | None = None


@dataclass(slots=True)
class Events:
    """What one task has done."""

    uses: dict[tuple[str, str], Use] = field(default_factory=dict)
    """By the path, and the pattern if it was listed."""
    made: set[str] = field(default_factory=set)
    """What it has made, changed or removed, with all that is inside."""
    appended: set[str] = field(default_factory=set)
    has_children: bool = False
    has_links: bool = False
    fork_log: IO[bytes] | None = None
    """Where its forked children, such as a pool's, write the paths that they use."""


class Listener:
    def __init__(self, states: FileStates, at_first_event: Callable[[], None]) -> None:
        self._states, self._at_first_event = states, at_first_event
        self.events: Events | None = None
        self._plain = os.stat, os.path.expanduser
        self._is_busy: set[int] = set()
        self._pid = os.getpid()
        _install_hook()

    def start(self, *, hears_looks: bool) -> None:
        _listening[:], self.events = [self], None
        if hears_looks:
            os.stat, os.path.expanduser = _watched_stat, _watched_expanduser

    def stop(self) -> None:
        _listening.clear()
        if os.stat is _watched_stat:
            os.stat, os.path.expanduser = self._plain
        if self.events and (log := self.events.fork_log) and os.getpid() == self._pid:
            self.events.fork_log = None
            with log:
                log.seek(0)
                for path in filter(None, set(log.read().split(b"\0"))):
                    self._use("named", path, sys._getframe())

    def counts(self, path: str) -> bool:
        if self._states.is_the_journals(path) or "__pycache__" in path:
            return False
        excluded = next((folder for folder in _not_inputs() if path.startswith(folder)), None)
        script = ownership.script_folders()[0]
        return not excluded or (script.startswith(excluded) and path.startswith(script))

    def hear(self, handler: Callable[..., object], arguments: tuple[Any, ...]) -> None:
        thread = _thread.get_ident()
        if thread not in self._is_busy and running_script():
            self._is_busy.add(thread)
            try:
                with contextlib.suppress(OSError, ValueError, TypeError):
                    handler(self, sys._getframe(2), *arguments)
            finally:
                self._is_busy.discard(thread)

    def _begun(self) -> Events:
        if self.events is None:
            self._at_first_event()
            self.events = Events()
        return self.events

    def _use(self, kind: str, given: Any, frame: FrameType, pattern: Any = None) -> None:
        text = os.fsdecode(given)
        # A link that the task has made is its own, but what the link leads to is not.
        resolve = os.path.realpath if self.events and self.events.has_links else os.path.abspath
        if not self.counts(path := resolve(text)):
            return
        if (log := self._begun().fork_log) and os.getpid() != self._pid:
            log.write(os.fsencode(path) + b"\0")
        key = path, repr(pattern) if kind in ("listing", "glob") else ""
        use = self._begun().uses.get(key)
        if use is None:
            use = self._begun().uses[key] = Use(kind, status_of(path), not os.path.isabs(text))
            if key[1]:
                use.pattern, use.names = pattern, self._states.names(path, pattern)
        elif use.kind == "exists" or kind == "updated" or (use.kind, kind) == ("named", "read"):
            use.kind = kind
        use.callers += _users_code(frame)

    def _made(self, given: Any, folder: int | None = None) -> None:
        if folder is None or folder < 0:  # or else the path is from a folder that is not known
            path = os.path.abspath(os.fsdecode(given))
            if self.counts(path):
                self._begun().made.add(path)

    def _on_open(self, frame: FrameType, path: Any, _mode: Any, flags: int) -> None:
        is_source = os.fsdecode(path).endswith((".py", ".pyc")) or ".pyc." in os.fsdecode(path)
        if is_source and _home(frame) in _READERS_OF_SOURCE:
            return
        if flags & _REPLACES or (flags & os.O_CREAT and status_of(path) is None):
            self._made(path)
            if flags & os.O_APPEND and self.events:
                self.events.appended.add(os.path.abspath(os.fsdecode(path)))
        else:
            self._use("updated" if flags & os.O_RDWR else "read", path, frame)

    def _on_stat(self, frame: FrameType, path: Any) -> None:
        kind = "named"
        while frame.f_back and _home(frame) in _GO_BETWEENS:
            kind = "exists" if frame.f_code.co_name in PROBES else kind
            frame = frame.f_back
        if references.is_users(frame.f_globals.get("__name__")):
            self._use(kind, path, frame)

    def _on_listing(self, frame: FrameType, path: Any) -> None:
        is_globbing = _home(frame) == "pathlib" and frame.f_code.co_name not in ("iterdir", "walk")
        if not is_globbing and _home(frame) not in (*_READERS_OF_SOURCE, "glob", "shutil"):
            self._use("listing", "." if path is None else path, frame)
        elif frame.f_code.co_name == "copytree":
            self._use("listing", path, frame)

    def _on_glob(self, frame: FrameType, text: Any, recursive: bool, root: Any, *_: Any) -> None:
        parts = os.path.join(os.fsdecode(root or ""), os.fsdecode(text)).split(os.sep)
        at = next((n for n, part in enumerate(parts) if glob.has_magic(part)), len(parts) - 1)
        folder = os.sep.join(parts[:at]) or (os.sep if at else ".")
        self._use("glob", folder, frame, [os.sep.join(parts[at:]), recursive])

    def _on_path_glob(self, frame: FrameType, folder: Any, pattern: Any, prefix: str = "") -> None:
        self._use("glob", folder, frame, [prefix + os.fsdecode(pattern), "pathlib"])

    def _on_database(self, frame: FrameType, name: Any) -> None:
        text = os.fsdecode(name)
        path = text.removeprefix("file:").partition("?")[0] if text.startswith("file:") else text
        if path not in ("", ":memory:"):
            self._use("named", path, frame)

    def _on_child(self, frame: FrameType, command: Any, folder: Any = None) -> None:
        self._begun().has_children = True
        whole = [command] if isinstance(command, str | bytes | os.PathLike) else command
        words = set(map(os.fsdecode, whole))
        for text in [*words]:
            words.update(_SEPARATORS.split(text))
            with contextlib.suppress(ValueError):
                words.update(shlex.split(text))
        words.update(filter(None, map(shutil.which, [w for w in words if w.isidentifier()])))
        words -= {sys.executable}
        folder = os.fsdecode(folder or "")
        for word in file_names(words):
            path = os.path.join(folder, word)
            if glob.has_magic(word) or is_like_a_path(word) or status_of(path):
                self._on_name(frame, path)
            if word.endswith(".py") and self.counts(os.path.abspath(path)):
                self._on_program(frame, os.path.dirname(path), os.path.basename(path))
        for module in _RUN_AS_MODULE.findall(" ".join(map(os.fsdecode, whole))):
            self._on_program(frame, folder, module)

    def _on_fork(self, _frame: FrameType) -> None:
        events = self._begun()
        events.has_children = True
        events.fork_log = events.fork_log or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115

    def _on_name(self, frame: FrameType, path: str, recursive: bool = False) -> None:
        """Other code than Python's is given a path or a pattern."""
        if glob.has_magic(path) and not status_of(path):
            self._on_glob(frame, path, recursive, None)
            for match in glob.glob(path, recursive=recursive):
                self._use("named", match, frame)
        else:
            self._use("named", path, frame)

    def _on_expanduser(self, frame: FrameType, path: Any) -> None:
        if _home(frame) in _COMPILED_READERS:
            self._on_name(frame, os.fsdecode(path), recursive=True)

    def _on_program(self, frame: FrameType, folder: str, name: str) -> None:
        for file in _modules_of(os.path.abspath(folder), name):
            self._use("code", os.path.join(folder, file), frame)

    def _on_exec(self, frame: FrameType, code: Any) -> None:
        """A module that is loaded from a path need not be in `sys.modules`."""
        is_module = _home(frame) in _READERS_OF_SOURCE and self.counts(code.co_filename)
        if is_module and os.path.isfile(code.co_filename):
            known = map(ownership.file_of, ownership.loaded_modules())
            if code.co_filename not in known:
                self._use("code", code.co_filename, frame)

    def _on_link(self, frame: FrameType, source: Any, path: Any, *folders: int) -> None:
        if all(folder < 0 for folder in folders):
            # A symbolic link, which has one folder, leads on from where it lies.
            start = os.path.dirname(os.fsdecode(path)) if len(folders) == 1 else ""
            self._use("named", os.path.join(start, os.fsdecode(source)), frame)
        self._made(path, folders[-1])
        self._begun().has_links = True

    def _on_class(self, frame: FrameType, module: str, _name: str) -> None:
        """A pickle that a task loads may bring code that the walk has not seen."""
        if module != "__main__" and ownership.is_users(module):
            self._use("code", ownership.file_of(module), frame)


_HANDLERS: dict[str, Callable[..., object]] = {
    "open": Listener._on_open,
    "os.listdir": Listener._on_listing,
    "os.scandir": Listener._on_listing,
    "glob.glob/2": Listener._on_glob,
    "pathlib.Path.glob": Listener._on_path_glob,
    "pathlib.Path.rglob": functools.partial(Listener._on_path_glob, prefix="**/"),
    "sqlite3.connect": Listener._on_database,
    "ctypes.dlopen": lambda self, frame, name: self._use("named", name, frame),
    "exec": Listener._on_exec,
    "pickle.find_class": Listener._on_class,
    "subprocess.Popen": lambda self, frame, _, *rest: self._on_child(frame, *rest[:2]),
    "os.posix_spawn": lambda self, frame, _, words, *rest: self._on_child(frame, words),
    "os.system": Listener._on_child,
    "os.fork": Listener._on_fork,
    "os.mkdir": lambda self, _, path, mode, folder: status_of(path) or self._made(path, folder),
    "os.remove": lambda self, _, path, folder: self._made(path, folder),
    "os.rmdir": lambda self, _, path, folder: self._made(path, folder),
    "os.truncate": lambda self, _, path, size: self._made(path),
    "os.utime": lambda self, _, path, *rest: self._made(path, rest[-1]),
    "os.link": Listener._on_link,
    "os.symlink": Listener._on_link,
    "os.rename": lambda self, _, old, new, *at: (self._made(old, at[0]), self._made(new, at[1])),
    "shutil.rmtree": lambda self, _, path, *folder: self._made(path, *folder),
}
_listening: list[Listener] = []


@functools.cache
def _install_hook() -> None:
    """A hook cannot be removed, and hears every call of `id`, so it does next to nothing."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _HANDLERS:
            for listener in _listening[:]:
                listener.hear(_HANDLERS[event], arguments)

    sys.addaudithook(hook)
    for abilities in os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks:
        abilities.update([_watched_stat] if os.stat in abilities else [])


@functools.wraps(os.stat)
def _watched_stat(path: Any, *, _plain: Any = os.stat, **options: Any) -> Any:
    for listener in _listening[:] if options.get("dir_fd") is None else ():
        listener.hear(Listener._on_stat, (path,))
    return _plain(path, **options)


@functools.wraps(os.path.expanduser)
def _watched_expanduser(path: Any, *, _plain: Any = os.path.expanduser) -> Any:
    expanded = _plain(path)
    for listener in _listening[:]:
        listener.hear(Listener._on_expanduser, (expanded,))
    return expanded


@functools.lru_cache(maxsize=256)
def _modules_of(folder: str, name: str) -> list[str]:
    """Return the files in a folder that a Python script or module there may import."""
    from modulefinder import ModuleFinder

    finder: Any = ModuleFinder([folder])
    with contextlib.suppress(Exception):  # Whatever is wrong, the child will report it.
        if name.endswith(".py"):
            finder.run_script(os.path.join(folder, name))
        else:
            finder.import_hook(name, None, ["__main__"])
    files = filter(None, (module.__file__ for module in finder.modules.values()))
    return [os.path.relpath(file, folder) for file in files]


@functools.cache
def _not_inputs() -> tuple[str, ...]:
    """Return the folders of the system, the installation and caches."""
    prefixes = {"/usr", "/usr/local", sys.prefix, sys.base_prefix}
    folders = [os.path.join(prefix, part, "") for prefix in prefixes for part in _SYSTEM_PARTS]
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    ours = os.path.dirname(os.path.dirname(__file__))
    return *_SYSTEM, *folders, *ownership.installation(), f"{cache}/", f"{ours}/"


def _home(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0].removesuffix("_external")


def _users_code(frame: FrameType | None) -> tuple[CodeType, ...]:
    found = []
    # The frames that called the runner are the script's, and are no part of the task.
    while frame and frame.f_globals.get("__package__") != __package__:
        if references.is_users(frame.f_globals.get("__name__")):
            found.append(frame.f_code)
        frame = frame.f_back
    return tuple(found)
