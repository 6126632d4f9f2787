"""The walk: finds all that a call reaches.

It begins at the edges of a callable or of its arguments, and follows them through the user's
globals, modules, classes and code. Each node that it visits says what a worker must be sent, and
what a stored result depends on. Installed packages are named, and not entered.
"""

import builtins
import enum
import operator
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import xxhash

from pypilot._shipping import (
    canonical,
    functions,
    libraries,
    modules,
    ownership,
    references,
    sources,
)
from pypilot._shipping.bytecode import RESEEDING, Path, spelled
from pypilot._shipping.packed import Pickled, Setting, Slot
from pypilot._shipping.packing import Packed, Packer
from pypilot._shipping.references import Edge, Edges
from pypilot._shipping.survey import MISSING, Findings, narrowed, survey, survey_definition

_COMMAND_LINE = "module", "sys", ("argv",)
IMPORTS_BY_NAME = {"import_module", "__import__", "spec_from_file_location", "run_module"}


@dataclass(eq=False, slots=True)
class Node:
    edges: Edges = field(default_factory=dict)
    """What its value or code leads to."""
    needs: Edges = field(default_factory=dict)
    """What else its pickle leads to, which a worker needs and no result depends on."""
    parts: dict[str, bytes] = field(default_factory=dict)
    """The digests that a result depends on, by the names under which the user knows them."""
    strings: Iterable[str] = ()
    words: Iterable[str] = ()
    binding: tuple[Slot, Pickled | Setting | None] | None = None
    packed: Packed | None = None
    checks: list[tuple[Callable[[], object], object]] = field(default_factory=list)
    """The node holds for as long as each of these calls gives the very same object."""
    may_change: bool = False
    """Whether it is state of a module's that MAIN or a task may change."""
    is_data: bool = False
    reseeds: bool = False
    is_cache: bool = False
    library: dict[libraries.Place, object] = field(default_factory=dict)
    definition: Any = None
    modules: Iterable[str] = ()
    """The user's modules that it has looked into."""


class Reach:
    """The nodes that some calls reach, each as it was when it was first visited."""

    def __init__(self, walker: "Walker") -> None:
        self._walker = walker
        self.nodes: dict[Edge, Node] = {}
        """Each comes after those that its pickle needs."""
        self.summary: Any = None
        """For whoever has worked something out from the nodes."""
        self._checks: list[Callable[[], object]] = []
        self._values: list[object] = []

    def extended(self, edges: Edges) -> "Reach":
        wider = Reach(self._walker)
        nodes = wider.nodes = dict(self.nodes)
        # The walk keeps a stack of its own, since a chain of calls may be of any length.
        stack: list[tuple[Edge, Node, Iterator[Any]]] = [((), Node(), iter(edges.items()))]
        seen = set(nodes)
        while stack:
            for edge, target in stack[-1][2]:
                if edge not in seen:
                    seen.add(edge)
                    node = self._walker.visit(edge, target)
                    stack.append((edge, node, iter((node.needs | node.edges).items())))
                    break
            else:
                edge, node, _ = stack.pop()
                if edge:
                    nodes[edge] = node
        checks = [check for node in nodes.values() for check in node.checks]
        wider._checks, wider._values = [c for c, _ in checks], [value for _, value in checks]
        return wider

    def is_current(self) -> bool:
        return all(map(operator.is_, map(operator.call, self._checks), self._values))

    def behind(self, edges: Edges, *, with_needs: bool = False) -> list[tuple[Edge, Node]]:
        """Return the nodes that a result depends on, if its call has these edges."""
        found, seen = list(edges), set(edges)
        for edge in found:  # which grows
            node = self.nodes[edge]
            more = (node.needs | node.edges if with_needs else node.edges).keys() - seen
            seen |= more
            found += more
        return [(edge, self.nodes[edge]) for edge in found]


class Walker:
    """Makes the node at the end of an edge. Without `has_journal`, it spares most digests."""

    def __init__(self, packer: Packer, has_journal: bool) -> None:
        self._packer, self._has_journal = packer, has_journal
        self._definitions: dict[int, tuple[object, Node]] = {}
        sources.forget_if_edited()

    def visit(self, edge: Edge, target: Any) -> Node:
        match edge:
            case "global", _, path:
                return self._global(target, path)
            case "module", name, path:
                return self._module(name, path)
            case "definition", _:
                return self._definition(target)
            case "attribute", _, name:
                return self._attribute(target, name)
            case "token", token:
                return self._packed(Node(), ("token", token, ""), target)
            case "code", facts:
                return replace(self._code(facts.strings, facts.words), reseeds=facts.reseeds)
            case "strings", _:
                return Node(strings=target)
            case "package", name, word:
                version = ownership.version_of(name) if self._has_journal else None
                parts = {} if version is None else {f"the package {name}": version.encode()}
                edges: Edges = {("library", place): None for place in libraries.places_in(name)}
                return Node(edges, parts=parts, words=(name, word))
            case "library", place:
                value = libraries.value_at(place)
                node = Node(parts={place[0] + spelled(place[1]): survey(value).digest})
                node.library = {} if value is ... else {place: value}
                node.checks = [(lambda: libraries.value_at(place) == value, True)]
                return node
        return Node()

    def _code(self, strings: Iterable[str], words: Iterable[str]) -> Node:
        node = Node(strings=strings, words=words)
        if not sources.PARSES_COMMAND_LINE.isdisjoint(words):
            node.edges[_COMMAND_LINE] = None
        if "__subclasses__" in words:
            for cls in _derived_classes():
                node.edges |= references.of_name(cls)
                # A rank has made the script's subclasses of a module's class for itself.
                if functions.is_importable(cls) or functions.is_script(cls.__base__.__module__):
                    node.needs |= self._packer.pack_whole(cls).edges
        if IMPORTS_BY_NAME.intersection(words):
            node.edges |= {("module", name, ()): None for name in ownership.loaded_modules()}
            node.checks = [(_count_of_modules, _count_of_modules())]
            node.may_change = True
        return node

    def _module(self, name: str, path: Path) -> Node:
        if not references.is_users(name):
            top = name.partition(".")[0]
            node = Node({("package", top, step): None for step in ("", *path) if type(step) is str})
            if (name, *path[:1]) == ("sys", "modules"):
                node.edges |= self._code((), IMPORTS_BY_NAME).edges
            elif (name, *path[:1]) == ("sys", "argv") and self._has_journal:
                index = path[1][0] if path[1:] and type(path[1]) is tuple else None
                node.strings = sys.argv[index:][:1] if type(index) is int else sys.argv[1:]
                label = "sys.argv" + spelled(path[1:2] if type(index) is int else ())
                node.parts[label] = survey(node.strings).digest
            return node
        if isinstance(module := sys.modules.get(name), ModuleType):
            return Node({("global", id(vars(module)), path): vars(module)}, modules=[name])
        # Importing it here would run it on MAIN, which the program has chosen not to do.
        names = [step for step in path if type(step) is str] or [sources.EVERYTHING]
        inner = f"{name}.{names[0]}"
        node = self._source(Node(may_change=True), name, names, as_imported=True)
        node.checks = [(partial(sys.modules.get, name), None)]
        if parent := name.rpartition(".")[0]:
            node.edges["module", parent, ("__name__",)] = None
        if ownership.spec_of(inner):
            node.edges["module", inner, path[1:]] = None
        return node

    def _source(self, node: Node, module: str, names: list[str], *, as_imported: bool) -> Node:
        """Let the statements that make some names count, in place of their values."""
        for name, excerpt in sources.excerpts(module, names, as_imported=as_imported).items():
            label = name if as_imported else _label(module, names[0])
            digest = xxhash.xxh3_128_digest(excerpt.text.encode())
            node.parts[label] = node.parts.get(label, b"") + digest
            folder = os.path.dirname(ownership.file_of(name) or "")
            beside = [os.path.join(folder, text) for text in excerpt.strings]
            node.strings = {*node.strings, *excerpt.strings, *filter(os.path.isfile, beside)}
            node.modules = {*node.modules, name}
            node.words = {*node.words, *excerpt.words}
            if as_imported and excerpt.words & sources.COMMAND_LINE:
                node.edges[_COMMAND_LINE] = None
            for other in sorted(excerpt.imports):
                if not ownership.is_users(other):
                    node.edges["package", other.partition(".")[0], ""] = None
                elif as_imported and other in sys.modules:
                    used = sorted(excerpt.words & vars(sys.modules[other]).keys())
                    paths = [()] if sources.EVERYTHING in excerpt.words else [(n,) for n in used]
                    node.edges |= {("module", other, path): None for path in paths}
        return node

    def _global(self, namespace: dict[str, Any], path: Path) -> Node:
        module = namespace.get("__name__", "")
        is_script = functions.is_script(module)
        if not is_script and not str(namespace.get("__file__") or ".py").endswith(".py"):
            return self._source(Node(), module, [module], as_imported=True)
        if not path or type(path[0]) is not str or path[0] == "__dict__":
            return self._whole(namespace, is_script)
        name, value = path[0], namespace.get(path[0], MISSING)
        node = Node(checks=[(partial(namespace.get, name, MISSING), value)])
        node.is_cache = isinstance(value, functions.CACHED_FUNCTION)
        if value is MISSING:
            if name in sources.LOOKS_UP_BY_NAME:
                node.edges["global", id(namespace), ()] = namespace
            elif "__path__" in namespace and ownership.spec_of(f"{module}.{name}"):
                node.edges["module", f"{module}.{name}", path[1:]] = None
                return node
            elif "__getattr__" in namespace and not hasattr(builtins, name):
                node.edges["global", id(namespace), ("__getattr__",)] = namespace
        if is_script:
            self._packed(node, ("global", self._packer.home_of(namespace), name), namespace)
        elif name.startswith("__") and name.endswith("__") and type(value) is not FunctionType:
            if name not in ("__all__", "__version__"):
                return node
        elif self._is_workers_own(module, name, value):
            node.may_change = not functions.fixed_parts(value)
            return self._source(node, module, [name], as_imported=False)
        else:
            self._setting(node, ("module", module, name), namespace.get, value)
        return self._counted(node, module, name, value, path[1:])

    def _whole(self, namespace: dict[str, Any], is_script: bool) -> Node:
        """Any global may be meant. A notebook keeps its history under names with an underscore."""
        names = [name for name in namespace if not name.startswith("_" if is_script else "__")]
        node = Node({("global", id(namespace), (name,)): namespace for name in names})
        node.checks = [(partial(_same_count, namespace, len(namespace)), True)]
        return node

    def _definition(self, thing: Any) -> Node:
        is_importable = functions.is_importable(thing)
        if not (is_importable or self._has_journal):
            return Node()  # Its token leads to all that it needs.
        known, node = self._definitions.get(id(thing), (None, Node()))
        if known is thing and all(check() is value for check, value in node.checks):
            return node
        module, attributes = thing.__module__, _attributes(thing) if is_importable else set()
        node = Node({("attribute", id(thing), name): thing for name in sorted(attributes)})
        node.definition, found = thing, survey_definition(thing, attributes)
        self._note(node, module, thing.__qualname__, "", found)
        if isinstance(thing, FunctionType):
            node.checks.append((partial(getattr, thing, "__code__"), thing.__code__))
            held = tuple(functions.cell_values(thing).values())
            node.may_change = references.has_users_code(thing) and not functions.fixed_parts(held)
        elif isinstance(thing, functions.CACHED_FUNCTION):
            node.may_change = True
            if is_importable:
                node.edges["attribute", id(thing), modules.SINGLETON] = thing
        if is_importable:
            members = getattr(thing, "__dict__", {})
            node.checks.append((partial(_same_count, members, len(members)), True))
            self._definitions[id(thing)] = thing, node
        return node

    def _attribute(self, owner: Any, name: str) -> Node:
        is_default = name in functions.DEFAULTS
        get = partial(getattr, owner) if is_default else vars(owner).get
        if name == modules.SINGLETON:
            get = partial(_changed_singleton, owner)
        value, qualified = get(name, MISSING), f"{owner.__qualname__}.{name}"
        node = Node(checks=[(partial(get, name, MISSING), value)])
        if value is MISSING and name == modules.SINGLETON:
            return node
        self._setting(node, ("module", owner.__module__, qualified), get, value)
        return self._counted(node, owner.__module__, qualified, value, ())

    def _is_workers_own(self, module: str, name: str, value: object) -> bool:
        """Say whether each import makes another value, which the program has left alone."""
        if value is MISSING or callable(value) or isinstance(value, ModuleType):
            return False
        if not sources.is_made_per_process(module, name, or_per_moment=True):
            return False
        if not {name, f"{name}."}.isdisjoint(sources.assigned_names()):
            return False
        is_unsent = self._packer.pack_global(("module", module, name), name, value).is_unsent
        return is_unsent or sources.is_made_per_process(module, name, or_per_moment=False)

    def _packed(self, node: Node, slot: Slot, source: Any) -> Node:
        """Send one of the script's globals or classes."""
        pack = partial(self._packer.pack_slot, slot, source)
        if (packed := pack()) is not None:
            node.packed, node.needs = packed, packed.edges
            node.binding = slot, packed.pickled if any(packed.pickled) else None
            if not packed.is_constant:
                node.checks.append((pack, packed))
        return node

    def _setting(self, node: Node, slot: Slot, get: Callable[..., Any], value: object) -> None:
        """Send a module's value, which a worker takes if its own differs."""
        name = slot[2].rpartition(".")[2]
        if value is MISSING:
            node.binding = None if hasattr(builtins, name) else (slot, Setting(None, b""))
            return

        def pack() -> Packed:
            return self._packer.pack_global(slot, _label(*slot[1:]), get(name, None))

        packed = node.packed = pack()
        node.needs, node.may_change = packed.edges, not packed.fixed_parts
        node.is_data = not (callable(value) or isinstance(value, ModuleType))
        if not packed.is_constant:
            node.checks.append((pack, packed))
        digest = modules.digest_of(value, _findings(packed, (), value))
        node.binding = slot, Setting(packed.pickled, digest)

    def _counted(self, node: Node, module: str, name: str, value: Any, path: Path) -> Node:
        """Let a value count, or only the part of it that the code looks up."""
        if value is MISSING:
            return node
        inner, depth = narrowed(value, path)
        node.reseeds = not isinstance(inner, ModuleType) and not RESEEDING.isdisjoint(path[depth:])
        if isinstance(inner, ModuleType):
            node.edges["module", inner.__name__, path[depth:]] = None
            node.parts[_label(module, name) + spelled(path[:depth])] = inner.__name__.encode()
        elif self._has_journal or not node.packed or node.packed.is_unsent:
            # The pickle of a class or a function does not change with its attributes.
            is_known = node.packed and not (depth and callable(value))
            found = _findings(node.packed, path[:depth], inner) if is_known else survey(inner)
            self._note(node, module, name, spelled(path[:depth]), found)
        return node

    def _note(self, node: Node, module: str, name: str, suffix: str, found: Findings) -> None:
        node.parts[_label(module, name) + suffix] = found.digest
        node.edges |= found.edges
        node.strings = found.strings
        if found.is_opaque and self._has_journal:
            self._source(node, module, [name.partition(".")[0]], as_imported=False)


def _findings(packed: Any, path: Path, value: object) -> Findings:
    """A value's pickle is much quicker to make than its survey, and shows when that is due."""
    if path not in packed.findings:
        packed.findings[path] = survey(value)
    return packed.findings[path]  # type: ignore[no-any-return]


def _attributes(thing: Any) -> set[str]:
    """Return the attributes of a module's function or class that a program may well set."""
    if isinstance(thing, type):
        if issubclass(thing, enum.Enum):
            return set()
        return {
            name
            for name, value in canonical.class_body(thing).items()
            if type(value) is FunctionType
            or _is_scripts_descriptor(value)
            or not (name.startswith("__") or hasattr(type(value), "__get__"))
        }
    if registry := functions.registry_of(thing):
        is_extended = any(one.__module__ != thing.__module__ for one in registry.values())
        return {"registry"} if is_extended else set()
    is_plain = type(thing) is FunctionType
    if thing.__qualname__.endswith("__") or not (is_plain or _is_users_object(thing)):
        return set()
    defaults = [name for name in functions.DEFAULTS if getattr(thing, name, None)]
    return {name for name in vars(thing) if not name.startswith("__")}.union(defaults)


def _changed_singleton(function: Any, _name: str, default: object) -> object:
    """Return a cached object, as of `get_settings()`, if the program may have set a field of it."""
    if (value := modules.singleton_of(function)) is MISSING:
        return default
    assigned = sources.assigned_names()
    is_set = f"{function.__name__}." in assigned or not assigned.isdisjoint(
        modules.fields_of(value)
    )
    return value if is_set and modules.fields_of(value) else default


def _is_scripts_descriptor(value: Any) -> bool:
    if type(value) not in (property, staticmethod, classmethod):
        return False
    function = value.fget if type(value) is property else value.__func__
    return functions.is_script(getattr(function, "__module__", None))


def _derived_classes() -> list[Any]:
    """Return the user's classes that have a base of the user's, in the order of definition."""
    found: list[type] = [object]
    derived, seen = {}, set()
    for base in found:  # which grows
        subclasses: list[type] = type.__subclasses__(base)
        for cls in subclasses:
            if references.is_users(base.__module__):
                derived[id(cls)] = cls
            if id(cls) not in seen:
                seen.add(id(cls))
                found.append(cls)
    return list(derived.values())


def _is_users_object(thing: object) -> bool:
    return references.is_users(type(thing).__module__)


def _label(module: str, name: str) -> str:
    return name if module == "__main__" else f"{module}.{name}"


def _same_count(members: Any, count: int) -> bool:
    return len(members) == count


def _count_of_modules() -> int:
    return len(ownership.loaded_modules())
