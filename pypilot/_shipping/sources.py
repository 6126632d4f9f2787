"""Reads the user's source files, for what the live objects cannot tell.

That is: what a module holds that MAIN has not imported, how a value was made, and which names
the program assigns. It errs towards finding too much.
"""

import ast
import contextlib
import copy
import functools
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import xxhash

from pypilot._shipping import ownership

EVERYTHING = "*"
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_BLOCKS = ("body", "orelse", "handlers", "finalbody", "cases")
_UNSEEDED = "a generator with no seed"
_GENERATORS = {"default_rng", "RandomState", "Random", "SeedSequence", "PCG64", "MT19937"}
_OF_THE_PROCESS = {
    *("getpid", "getppid", "current_process", "get_ident", "get_native_id", "gethostname"),
    *("getfqdn", "uname", "Get_rank", "Get_processor_name", "COMM_WORLD", "uuid1", "uuid4"),
    *("mkdtemp", "mkstemp", "mktemp", "TemporaryDirectory", "NamedTemporaryFile"),
    *("urandom", "token_hex", "token_urlsafe", _UNSEEDED),
}
_OF_THE_MOMENT = {"time", "time_ns", "monotonic", "perf_counter", "now", "random"}
_MUTATORS = {"update", "append", "extend", "add", "seed"}
_CONSTRUCTORS = {"__new__", "__init__", "__post_init__"}
PARSES_COMMAND_LINE = {"parse_args", "parse_known_args"}
COMMAND_LINE = {"argv", *PARSES_COMMAND_LINE}
LOOKS_UP_BY_NAME = {"eval", "exec", "globals"}
_ASSIGNS_BY_NAME = {"setattr", "delattr", "vars", "__dict__", "patch", "reload", *LOOKS_UP_BY_NAME}
_read_files: dict[str, tuple[int, int] | None] = {}


@dataclass(eq=False)
class Excerpt:
    """Some of a module's top-level statements."""

    text: str = ""
    words: set[str] = field(default_factory=set)
    strings: set[str] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)


@dataclass(eq=False)
class _Statement(Excerpt):
    binds: set[str] = field(default_factory=set)
    reads: set[str] = field(default_factory=set)
    has_effects: bool = False
    owner: str = ""
    """The class of which this is a method."""


def excerpts(module: str, names: Iterable[str], *, as_imported: bool) -> dict[str, Excerpt]:
    """Return, for each of the user's modules, the statements from which some names are made.

    `as_imported` adds every method of a class and whatever else an import does, and stops at
    modules that are imported.
    """
    wanted, waiting, found = {module: set(names)}, [module], {}
    while waiting:
        name = waiting.pop()
        excerpt = found[name] = _excerpt(name, wanted[name], as_imported)
        for other in sorted(filter(ownership.is_users, excerpt.imports)):
            words = excerpt.words | wanted[name]
            is_known = other in wanted and words <= wanted[other]
            if not is_known and not (as_imported and other in sys.modules):
                wanted[other] = wanted.get(other, set()) | words
                waiting.append(other)
    return found


def is_made_per_process(module: str, name: str, *, or_per_moment: bool) -> bool:
    """Say whether each import gives a global another value, as one made from the process's id."""
    words = _words_behind(module, name)
    sources = _OF_THE_PROCESS | _OF_THE_MOMENT if or_per_moment else _OF_THE_PROCESS
    return bool(words & sources) and not words & COMMAND_LINE


def assigned_names() -> frozenset[str]:
    """Return the attributes and globals that the user's code may set after an import.

    A name with a dot after it is that of a value which the code changes in place. The set holds
    EVERYTHING if the code computes such names, or the script cannot be read.
    """
    return _assigned_names(len(sys.modules))


def home_of_sentinel(thing: object) -> tuple[str, str] | None:
    """Return the module and name under which every import makes such a plain `object()`."""
    for module in ownership.loaded_modules():
        for name, value in list(getattr(sys.modules[module], "__dict__", {}).items()):
            if value is thing and name not in assigned_names():
                return module, name
    return None


def forget_if_edited() -> None:
    """A notebook lives through many edits of its modules, so each farm looks at them again."""
    script = ownership.file_of("__main__")
    if any(_version_of(file) != seen for file, seen in _read_files.items() if file != script):
        _read_files.clear()
        for cache in _words_behind, _assigned_names, _assigned_in, _statements, tree_of:
            cache.cache_clear()


def digest_of(path: str) -> str:
    """Return a digest of a module's file that comments and docstrings leave unchanged."""
    tree = _parsed(path)
    return xxhash.xxh3_128_hexdigest(ast.dump(tree).encode() if tree else Path(path).read_bytes())


@functools.cache
def _words_behind(module: str, name: str) -> frozenset[str]:
    found = excerpts(module, [name], as_imported=False).values()
    return frozenset(word for excerpt in found for word in excerpt.words)


@functools.lru_cache(maxsize=1)
def _assigned_names(_modules: int) -> frozenset[str]:
    unread = [] if tree_of("__main__") else [EVERYTHING]
    return frozenset(unread).union(*map(_assigned_in, ["__main__", *ownership.loaded_modules()]))


@functools.cache
def _assigned_in(module: str) -> set[str]:
    names = set()
    for node in ast.walk(tree_of(module) or ast.Pass()):
        if isinstance(node, ast.Global) and module != "__main__":
            names.update(node.names)
        elif _word(node) in _ASSIGNS_BY_NAME:
            names.add(EVERYTHING)
        elif isinstance(node, ast.Call) and _word(node.func) in ("setattr", "delattr"):
            names.update(
                f"{_word(part)}." for part in ast.walk(node.args[0] if node.args else node)
            )
            names.update(
                str(part.value) for part in node.args[1:2] if isinstance(part, ast.Constant)
            )
        elif isinstance(node, ast.Attribute | ast.Subscript):
            is_stored = not isinstance(node.ctx, ast.Load)
            if is_stored and _word(node.value) != "self":
                key = getattr(getattr(node, "slice", None), "value", None)
                names.add(key if isinstance(key, str) else _word(node))
            if is_stored or _word(node) in _MUTATORS:
                names.update(f"{_word(part)}." for part in ast.walk(node.value))
    return names


def _excerpt(module: str, wanted: set[str], as_imported: bool) -> Excerpt:
    statements, names, whole = _statements(module), set(wanted), Excerpt()
    chosen: set[_Statement] = set()

    def is_needed(statement: _Statement) -> bool:
        if statement.owner:
            is_called = statement.binds & (_CONSTRUCTORS | wanted | whole.words)
            return statement.owner in names and bool(as_imported or is_called)
        return bool(statement.binds & names or (as_imported and statement.has_effects))

    while more := {s for s in statements if EVERYTHING in names or is_needed(s)} - chosen:
        chosen |= more
        for statement in more:
            names |= statement.reads | (set() if statement.owner else statement.binds)
            whole.words |= statement.words
            whole.strings |= statement.strings
            whole.imports |= statement.imports
    whole.text = "\n".join(statement.text for statement in statements if statement in chosen)
    return whole


@functools.cache
def _statements(module: str) -> list[_Statement]:
    file, tree = ownership.file_of(module), tree_of(module)
    if tree is None:  # A compiled module counts whole.
        is_file = file and Path(file).is_file()
        return [_Statement(digest_of(file), has_effects=True)] if file and is_file else []
    package = module if Path(file or "").stem == "__init__" else module.rpartition(".")[0]
    flat = _flattened(tree.body, [], is_script=module == "__main__")
    statements = []
    for node, conditions in flat:
        methods = []
        if isinstance(node, ast.ClassDef):
            methods = [part for part in node.body if isinstance(part, ast.FunctionDef)]
            node.body = [part for part in node.body if part not in methods]
        statements.append(_statement(node, conditions, package))
        statements += [replace(_statement(m, [], package), owner=node.name) for m in methods]
    return statements


def _flattened(nodes: list[Any], conditions: list[Any], is_script: bool) -> Iterator[Any]:
    """Yield each definition and simple statement, with the heads of the blocks that govern it."""
    for node in nodes:
        blocks = [] if isinstance(node, _DEFINITIONS) else [b for b in _BLOCKS if hasattr(node, b)]
        head = copy.copy(node)
        vars(head).update({block: [] for block in blocks})
        if blocks and not is_script and "Constant(value='__main__'" in ast.dump(head):
            continue
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else [None]:
            if alias:  # Each imported name is a statement of its own.
                head = copy.copy(node)
                head.names = [alias]
            yield head, conditions
        governing = conditions if isinstance(node, ast.With) else [*conditions, head]
        for block in blocks:
            yield from _flattened(getattr(node, block), governing, is_script)


def _statement(top: ast.AST, conditions: list[ast.AST], package: str) -> _Statement:
    made = _Statement(" ".join(map(ast.dump, [*conditions, top])))
    nodes = [node for part in [*conditions, top] for node in ast.walk(part)]
    for node in nodes:
        if isinstance(node, ast.Name):
            made.reads.add(node.id)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            made.strings.add(node.value)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            made.imports.update(_imported(node, package))
        elif isinstance(node, ast.Call) and _word(node.func) in _GENERATORS:
            made.words.update([] if node.args or node.keywords else [_UNSEEDED])
        made.words.add(_word(node))
    if made.words & LOOKS_UP_BY_NAME or "getattr" in made.words:
        made.words.add(EVERYTHING)
    if made.words & LOOKS_UP_BY_NAME:
        made.reads.add(EVERYTHING)
    if isinstance(top, _DEFINITIONS):
        made.binds, made.has_effects = {top.name}, _may_register(top)
    elif isinstance(top, ast.Import | ast.ImportFrom):
        made.binds = {(alias.asname or alias.name).partition(".")[0] for alias in top.names}
        made.has_effects = True
    else:
        targets = [n for n in ast.walk(top) if isinstance(getattr(n, "ctx", None), ast.Store)]
        made.binds = {_word(node) for target in targets for node in ast.walk(target)} - {""}
        made.has_effects = not targets or not all(isinstance(t, ast.Name) for t in targets)
        made.has_effects |= any(isinstance(node, ast.Call) for node in nodes)
    return made


def _may_register(definition: Any) -> bool:
    """A decorator or a base class may put a definition where other code finds it."""
    return bool(definition.decorator_list or getattr(definition, "bases", ()))


def _imported(node: ast.Import | ast.ImportFrom, package: str) -> Iterator[str]:
    names = [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        base = "." * node.level + (node.module or "")
        with contextlib.suppress(ImportError):
            base = importlib.util.resolve_name(base, package)
        inner = [f"{base}.{name}" for name in names] if ownership.is_users(base) else []
        names = [base, *filter(ownership.spec_of, inner)]
    for name in names:
        while name:
            yield name
            name = name.rpartition(".")[0]


def _word(node: ast.AST) -> str:
    if isinstance(node, ast.alias):
        return node.name
    return getattr(node, "id", None) or getattr(node, "attr", "")


@functools.cache
def tree_of(module: str) -> ast.Module | None:
    if not (file := ownership.file_of(module)):
        return None
    _read_files[file] = _version_of(file)
    return _parsed(file)


def _version_of(file: str) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        status = Path(file).stat()
        return status.st_size, status.st_ctime_ns
    return None


def _parsed(path: str) -> ast.Module | None:
    """Return a file's tree, without its docstrings."""
    try:
        tree = ast.parse(Path(path).read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return None
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, *_DEFINITIONS)) and ast.get_docstring(node) is not None:
            del node.body[0]
    return tree
