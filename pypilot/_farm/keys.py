"""Works out, at the time of a call, all that a journal needs to know of it."""

import dataclasses
import enum
import functools
import inspect
import json
import os
import pickle
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import xxhash

from pypilot._shipping import ownership
from pypilot._shipping.packing import Packer
from pypilot._shipping.references import Edges
from pypilot._shipping.routines import ENVIRONMENT_WORDS, Routine
from pypilot._shipping.survey import Findings, survey
from pypilot._transport.environment import without_launcher

LARGEST_ARGUMENT_BYTES = 2**20
_SMALL_BYTES = 4096
_PACKAGE = "the package "
_IN_SHELL = re.compile(r"\$\{?(\w+)")
_OF_THE_JOB = re.compile(
    r"(SLURM|PBS|LSB|LSF|SGE|OAR|FLUX|PALS|ALPS|HYDRA|I_MPI|MV2|_CONDOR|_?PYPILOT)_.*"
    r"|JOB_ID|NSLOTS|HOSTNAME|TMPDIR|TMP|TEMP|CUDA_VISIBLE_DEVICES|\w+_NUM_THREADS|SHLVL|_"
)


class Ignored:
    """The names that `Farm(ignore=)` gives."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = [*names]
        self._paths = [os.path.join(os.path.abspath(name), "") for name in self.names]

    def hides(self, label: str) -> bool:
        label = label.rstrip()
        bare = label.removeprefix(_PACKAGE).removeprefix("$")
        dotted = f".{bare.replace('[', '.[')}."
        if any(name == label or f".{name}." in dotted for name in self.names):
            return True
        return label.startswith(_PACKAGE) and bare in self._packages

    def hides_path(self, path: str) -> bool:
        return (path + os.sep).startswith(tuple(self._paths))

    def digest(self, parts: dict[str, str]) -> str:
        return _digest({label: part for label, part in parts.items() if not self.hides(label)})

    @functools.cached_property
    def _packages(self) -> set[str]:
        unknown = [name for name in self.names if name not in sys.modules]
        return {package for name in unknown for package in ownership.packages_of(name)}


class Basis(NamedTuple):
    """What a result is made from, apart from its arguments and files."""

    parts: dict[str, str]
    digest: str
    counted: str
    """The digest of the parts that are not ignored."""
    classes: dict[str, Any]
    """The fields of the user's classes, with which results can be read without the script."""
    modules: set[str]
    function: str
    """Tells the function from others of its name, as one lambda from another."""


class Call(NamedTuple):
    digest: str
    basis: Basis
    signature: str
    arguments: bytes | None
    """None if the task's payload will do."""
    records: dict[str, bytes]
    """The large arguments, and the signature."""


class Keys:
    def __init__(
        self,
        packer: Packer,
        ignored: Ignored,
        version: object,
        initializer: Routine | None,
        team_size: int = 1,
    ) -> None:
        self._packer, self._ignored = packer, ignored
        self._common = {"Python's version": f"{sys.version_info[0]}.{sys.version_info[1]}"}
        self._common["the farm's version"] = survey(version).digest.hex()
        if team_size > 1:
            self._common["the size of the team"] = str(team_size)
        self._modules: set[str] = set()
        if initializer:
            basis = self._basis(initializer, {}, b"", set())
            # A space after the label keeps the initializer's globals apart from a task's.
            self._common |= {f"{label} ": part for label, part in basis.parts.items()}
            self._common["the initializer"] = initializer.findings.digest.hex()
            self._modules = basis.modules

    def call(
        self,
        function: Callable[..., Any],
        routine: Routine,
        digest: bytes,
        found: Findings | None,
        strings: set[str],
    ) -> Call:
        """`digest` is that of the arguments, and `found` their survey if they needed one."""
        memo = routine.memo
        kind = (frozenset(found.edges), found.code) if found else None
        if kind not in memo:
            edges = found.edges if found else {}
            memo[kind] = self._basis(routine, edges, found.code if found else b"", set())
        if "own" not in memo:
            name = routine.name.encode(errors="replace")
            memo["own"] = name + routine.findings.data, *self._signature(function)
        own, signature, records = memo["own"]
        basis = memo[kind]
        if strings and (variables := strings & routine.surroundings.variables.keys()):
            basis = self._basis(
                routine, found.edges if found else {}, found.code if found else b"", variables
            )
        return Call(xxhash.xxh3_128_hexdigest(own + digest), basis, signature, None, records)

    def with_arguments(self, call: Call, args: Any, keywords: Any, payload: Any) -> Call:
        """Keep each large argument once, however many calls have it."""
        if len(payload) < _SMALL_BYTES:
            return call
        records = dict(call.records)
        parts = self._parts(args, keywords or {}, records, _SMALL_BYTES)
        return call._replace(arguments=pickle.dumps(parts), records=records)

    def _basis(self, routine: Routine, edges: Edges, code: bytes, variables: set[str]) -> Basis:
        own = routine.findings
        nodes = [node for _, node in routine.reach.behind(own.edges | edges)]
        digests: dict[str, set[bytes]] = defaultdict(set)
        for node in nodes:
            for label, part in node.parts.items():
                digests[label].add(part)
        if own.code:
            digests[routine.name].add(own.code)
        if code:
            digests["a function among the arguments"].add(code)
        parts = {k: xxhash.xxh3_64_hexdigest(b"".join(sorted(v))) for k, v in digests.items()}
        words = {word for node in nodes for word in node.words}
        strings = own.strings.union(variables, *(node.strings for node in nodes))
        parts |= self._common | _of_surroundings(routine, words, strings)
        classes = {
            f"{node.definition.__module__}.{node.definition.__qualname__}": shape
            for node in nodes
            if (shape := _shape_of(node.definition))
        }
        modules = self._modules.union(*(node.modules for node in nodes))
        digest = _digest(parts)
        counted = self._ignored.digest(parts) if self._ignored.names else digest
        function = (
            f"{routine.name} {xxhash.xxh3_64_hexdigest(own.code + repr(sorted(parts)).encode())}"
        )
        return Basis(parts, digest, counted, classes, modules, function)

    def _signature(self, function: Any) -> tuple[str, dict[str, bytes]]:
        args: tuple[Any, ...] = ()
        keywords: dict[str, Any] = {}
        while isinstance(function, functools.partial):
            args, keywords = function.args + args, function.keywords | keywords
            function = function.func
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except Exception:
            parameters = []
        records: dict[str, bytes] = {}
        signature = {
            "parameters": [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD],
            "rest": next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args"),
            "fixed": self._parts(args, keywords, records, 0),
        }
        return _kept(json.dumps(signature).encode(), records), records

    def _parts(self, args: Any, keywords: Any, records: dict[str, bytes], small: int) -> list[Any]:
        def part(value: object) -> bytes | str:
            # Pickling a large array only to learn its size would double the cost of the call.
            size = getattr(value, "nbytes", 0)
            if type(size) is not int or size <= LARGEST_ARGUMENT_BYTES:
                size = len(data := self._packer.pack_whole(value).pickled.pickle)
            if size > LARGEST_ARGUMENT_BYTES:
                data = pickle.dumps(f"<{type(value).__name__} of {size:,} bytes, not stored>")
            return data if len(data) < small else _kept(data, records)

        return [list(map(part, args)), {name: part(value) for name, value in keywords.items()}]


def _kept(data: bytes, records: dict[str, bytes]) -> str:
    name = xxhash.xxh3_128_hexdigest(data)
    records[name] = data
    return name


def _digest(parts: dict[str, str]) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())


def _of_surroundings(routine: Routine, words: set[str], strings: set[str]) -> dict[str, str]:
    found: dict[str, object] = {}
    variables = routine.surroundings.variables
    names = {name for text in strings if "$" in text for name in _IN_SHELL.findall(text)}
    if words & ENVIRONMENT_WORDS:
        # The code may complete a name, as in f"MODEL_{key}".
        starts = tuple(text for text in strings if len(text) > 2 and text.endswith("_"))
        names |= strings | {name for name in variables if name.startswith(starts)}
    for name, value in without_launcher(
        {n: variables[n] for n in names & variables.keys()}
    ).items():
        if not _OF_THE_JOB.fullmatch(name):
            found[f"${name}"] = value
    decimal, errors = routine.recipe.changes.arithmetic
    if decimal:
        found["the decimal context"] = decimal
    if errors:
        found["NumPy's error state"] = errors
    return {label: survey(value).digest.hex() for label, value in found.items()}


def _shape_of(cls: Any) -> dict[str, Any] | None:
    if not isinstance(cls, type):
        return None
    if issubclass(cls, enum.Enum):
        return {"members": {repr(member.value): member.name for member in cls}}
    if dataclasses.is_dataclass(cls):
        return {"fields": [field.name for field in dataclasses.fields(cls)]}
    return {"items": cls._fields} if issubclass(cls, tuple) and hasattr(cls, "_fields") else None
