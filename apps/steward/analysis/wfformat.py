"""Reads a workflow's run in WfFormat, the JSON of the WfCommons project."""

import graphlib
import math
import re
from typing import Any

from ..estimation.usage import Usage
from .replay import Run
from .workflow import Node

_VERSIONS = ("1.5", "1.6")
_REQUIRED: Any = object()
_TYPE_NAMES: dict[type, str] = {dict: "an object", list: "a list", str: "text"}


class TraceError(ValueError):
    """What is wrong with a trace, and where in it."""


class _Part:
    """A JSON object that knows its place in the document."""

    def __init__(self, value: object, place: str) -> None:
        if not isinstance(value, dict):
            raise TraceError(f"{place or 'a WfFormat trace'} must be a JSON object")
        self._fields = value
        self.place = place

    def part(self, key: str, default: Any = _REQUIRED) -> "_Part":
        return _Part(self._get(key, dict, default), self._name(key))

    def parts(self, key: str, default: Any = _REQUIRED) -> list["_Part"]:
        items = enumerate(self._get(key, list, default))
        return [_Part(item, f"{self._name(key)}[{index}]") for index, item in items]

    def by_id(self, key: str, default: Any = _REQUIRED) -> dict[str, "_Part"]:
        found: dict[str, _Part] = {}
        for part in self.parts(key, default):
            first = found.setdefault(part.text("id"), part)
            if first._fields != part._fields:
                raise TraceError(f"{part.place} has the same id as {first.place}")
        return found

    def text(self, key: str, default: Any = _REQUIRED) -> str:
        return str(self._get(key, str, default))

    def ids(self, key: str, known: dict[str, Any], noun: str) -> list[str]:
        ids = self._get(key, list, [])
        for item in ids:
            if not isinstance(item, str) or item not in known:
                raise TraceError(f"{self._name(key)} names {item!r}, which is no {noun}'s id")
        return list(dict.fromkeys(ids))

    def amount(self, key: str, default: Any = _REQUIRED) -> float:
        value = self._get(key, object, default)
        if type(value) not in (int, float) or not 0 <= value < 2**64:
            raise TraceError(f"{self._name(key)} must be a number from 0 to 2^64, not {value!r}")
        return float(value)

    def _get(self, key: str, expected: type, default: Any) -> Any:
        value = self._fields.get(key)
        if value is None:
            if default is _REQUIRED:
                raise TraceError(f"{self._name(key)} is missing")
            return default
        if not isinstance(value, expected):
            raise TraceError(f"{self._name(key)} must be {_TYPE_NAMES[expected]}")
        return value

    def _name(self, key: str) -> str:
        return f"{self.place}.{key}" if self.place else key


def parse_trace(document: object) -> Run:
    root = _Part(document, "")
    if (version := root.text("schemaVersion")) not in _VERSIONS:
        raise TraceError(
            f"this is WfFormat {version}, and steward reads {' and '.join(_VERSIONS)}; "
            "WfFormat's wfcommons-migrate-instance.py converts older traces"
        )
    workflow = root.part("workflow")
    specification, execution = workflow.part("specification"), workflow.part("execution")
    tasks, records = specification.by_id("tasks"), execution.by_id("tasks")
    if not tasks:
        raise TraceError("the trace has no tasks")
    files = specification.by_id("files", [])
    sizes = {name: file.amount("sizeInBytes") for name, file in files.items()}
    inputs = {name: task.ids("inputFiles", sizes, "file") for name, task in tasks.items()}
    # A trace lists files in any order. Sorting gives similar tasks' files the same index.
    outputs = {name: sorted(task.ids("outputFiles", sizes, "file")) for name, task in tasks.items()}
    parents = _parents(tasks)
    numbers = {name: number for number, name in enumerate(_in_order(parents))}
    makers = {file: name for name in numbers for file in outputs[name]}
    places = {file: place for name in numbers for place, file in enumerate(outputs[name])}

    nodes, input_bytes, usages, output_sizes = [], [], [], []
    for name, number in numbers.items():
        if name not in records:
            raise TraceError(f"{execution.place}.tasks has no record of the task {name!r}")
        record = records[name]
        made = {file for file in inputs[name] if numbers[makers.get(file, name)] < number}
        reads: dict[str, list[int]] = {parent: [] for parent in parents[name]}
        for file in filter(made.__contains__, inputs[name]):
            reads.setdefault(makers[file], []).append(places[file])
        links = tuple((numbers[parent], tuple(read)) for parent, read in reads.items())
        source_bytes = sum(sizes[file] for file in inputs[name] if file not in made)
        nodes.append(Node(_kind(tasks[name], record), source_bytes, links, len(outputs[name])))
        input_bytes.append(sum(sizes[file] for file in inputs[name]))
        output_sizes.append([sizes[file] for file in outputs[name]])
        memory = record.amount("memoryInBytes", 0) or None
        usages.append(Usage(record.amount("runtimeInSeconds"), sum(output_sizes[-1]), memory))
    cores = sum(m.part("cpu", {}).amount("coreCount", 1) for m in execution.parts("machines", []))
    return Run(nodes, input_bytes, usages, max(math.floor(cores), 1), output_sizes=output_sizes)


def _parents(tasks: dict[str, _Part]) -> dict[str, list[str]]:
    parents = {name: task.ids("parents", tasks, "task") for name, task in tasks.items()}
    for name, task in tasks.items():
        for child in task.ids("children", tasks, "task"):
            parents[child].append(name)
    return parents


def _in_order(parents: dict[str, list[str]]) -> list[str]:
    try:
        return list(graphlib.TopologicalSorter(parents).static_order())
    except graphlib.CycleError as error:
        raise TraceError(f"tasks wait for each other: {' -> '.join(error.args[1])}") from None


def _kind(task: _Part, record: _Part) -> str:
    """The program or, where that is missing or a whole script, the name less its serial number."""
    program = record.part("command", {}).text("program", "").strip()
    if program and "\n" not in program:
        return program
    return re.sub(r"(?<=.)[_-](ID)?\d+$", "", task.text("name")) or "unnamed"
