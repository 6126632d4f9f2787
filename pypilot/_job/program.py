"""Reads a command line that starts Python, and runs its program inside this process."""

import builtins
import os
import sys
import types
from collections.abc import Sequence
from typing import Literal, NamedTuple

from pypilot._base.options import claim_options

_OPTIONS_WITH_VALUES = "cmWX"
# With this -X option, Python runs code that gives a notebook's cell its variables, and then the
# cell, from a script that does not outlast the job.
CELL_OPTION = "pypilot_cell"


class Program(NamedTuple):
    words: tuple[str, ...]
    # A "command" is anything but a program for this Python, and can only be started afresh.
    kind: Literal["file", "module", "code", "command"] = "command"
    options: tuple[str, ...] = ()
    target: str = ""
    arguments: tuple[str, ...] = ()

    def source(self) -> bytes:
        if self.kind == "file":
            with open(self.target, "rb") as file:
                return file.read()
        return os.fsencode(self.target) if self.kind == "code" else b""

    def as_typed(self) -> list[str]:
        """Return the shortest words by which `pypilot run` would start it."""
        if self.kind == "file" and not self.options:
            folder, name = os.path.split(self.target)
            is_installed = folder == os.path.dirname(sys.executable)
            return [name if is_installed else self.target, *self.arguments]
        return list(self.words if self.kind == "command" else ["python", *self.words[1:]])

    def run(self, code: types.CodeType | None = None) -> None:
        """Run it as `__main__`, as Python would. `code` is its source, if that is compiled."""
        sys.orig_argv = list(self.words)
        sys.argv = ["-c" if self.kind == "code" else self.target, *self.arguments]
        claim_options()
        if not sys.flags.safe_path:
            script_folder = os.path.dirname(os.path.realpath(self.target))
            sys.path.insert(0, {"file": script_folder, "module": os.getcwd()}.get(self.kind, ""))
        main = sys.modules["__main__"] = types.ModuleType("__main__")
        vars(main)["__builtins__"] = builtins
        if self.kind == "module":
            import runpy

            runpy.run_module(self.target, run_name="__main__", alter_sys=True)
            return
        if self.kind == "file":
            main.__file__ = os.path.abspath(self.target)
        exec(code or self.compiled(), vars(main))

    def compiled(self) -> types.CodeType:
        name = os.path.abspath(self.target) if self.kind == "file" else "<string>"
        return compile(self.source(), name, "exec", dont_inherit=True)


def program_of(words: Sequence[str]) -> Program:
    words = tuple(words)
    if _is_this_python(words[0]):
        return _python_program(words)
    try:
        with open(words[0], "rb") as file:
            opening = os.fsdecode(file.readline(4096)).strip()
    except OSError:
        return Program(words)
    if opening.startswith("#!") and _is_this_python(opening[2:]):
        return _python_program((sys.executable, *words))
    return Program(words)


def is_a_cell() -> bool:
    return CELL_OPTION in sys._xoptions


def started_program() -> Program:
    return _python_program((sys.executable, *sys.orig_argv[1:]))


def own_program() -> Program:
    """Return the program of this process, without a debugger or profiler that has started it."""
    program = started_program()
    script = sys.argv[0] if sys.argv else ""
    if script != program.target and script in program.arguments:
        own = program.arguments[program.arguments.index(script) :]
        return _python_program((sys.executable, *program.options, *own))
    return program


def starting_folder() -> str:
    """Python has joined it to the script's name, so it is known even after a change of folder."""
    script = str(getattr(sys.modules.get("__main__"), "__file__", ""))
    program = own_program()
    if program.kind == "file" and script.endswith(os.sep + program.target):
        return script.removesuffix(os.sep + program.target) or os.sep
    try:
        return os.getcwd()
    except OSError:
        return ""


def _is_this_python(path: str) -> bool:
    # A virtual environment's Python is a link to another's, so the folder counts too.
    is_beside = os.path.dirname(path) == os.path.dirname(sys.executable)
    return is_beside and os.path.realpath(path) == os.path.realpath(sys.executable)


def _python_program(words: tuple[str, ...]) -> Program:
    options: list[str] = []
    rest = list(words[1:])
    while rest and rest[0].startswith("-"):
        word = rest.pop(0)
        if word == "-" or word.startswith("--"):
            return Program(words)
        for place, letter in enumerate(word[1:], 2):
            if letter not in _OPTIONS_WITH_VALUES:
                options.append(f"-{letter}")
                continue
            value = word[place:] or (rest.pop(0) if rest else "")
            if letter in "cm":
                kind: Literal["code", "module"] = "code" if letter == "c" else "module"
                return Program(words, kind, tuple(options), value, tuple(rest))
            options += [f"-{letter}", value]
            break
    if not rest or rest[0].endswith((".pyc", ".pyz", ".zip")) or os.path.isdir(rest[0]):
        return Program(words)
    return Program(words, "file", tuple(options), rest[0], tuple(rest[1:]))
