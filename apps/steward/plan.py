"""A campaign's plan: its tasks, numbered from 0, and where their records and results go."""

import bisect
import dataclasses
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pypilot.measure import Limits, parse_duration, parse_size
from pypilot_apps.common.errors import InputError, shown

from . import planfile
from .planfile import Section
from .rules import Rule, Task
from .sweeps import Grid, Table, read_table
from .templates import Value, fields

_PLAN_KEYS = ("journal", "limits", "task", "archive")
_TASK_KEYS = (
    *("name", "sweep", "command", "inputs", "outputs", "stdout"),
    *("validate", "retries", "limits"),
)
_AUTO = "auto"
_DEFAULT_BATCH = 1000
_MOST_TASKS = 10**8


class ArchiveSettings(NamedTuple):
    folder: Path
    batch: int


class Plan:
    def __init__(self, path: Path) -> None:
        top = Section.read(path)
        top.allow(_PLAN_KEYS)
        self.path = path
        self.folder = Path(os.path.abspath(path.parent))
        self.journal = self._place(top.get("journal", planfile.text, f"{path.stem}.db"))
        self.archive: ArchiveSettings | None = None
        if "archive" in top.values:
            self.archive = self._read_archive(top.table("archive"))
        self.sweep_files: list[Path] = []
        self._sections = top.tables("task")
        if not self._sections:
            raise top.error("there is no [[task]] in this plan")
        shared = _read_limits(top.table("limits"), _Budget(Limits(), auto=False))
        self.rules = [self._read_rule(section, shared) for section in self._sections]
        names = set()
        for rule, section in zip(self.rules, self._sections, strict=True):
            if rule.name in names:
                raise section.error("an earlier task has this name", "name")
            names.add(rule.name)
        self.starts = [0, *itertools.accumulate(map(len, self.rules))]
        """The number of each rule's first task, and last the number of tasks."""

    def __len__(self) -> int:
        return self.starts[-1]

    def rule_number(self, task: int) -> int:
        return bisect.bisect(self.starts, task) - 1

    def rule(self, task: int) -> Rule:
        return self.rules[self.rule_number(task)]

    def task(self, task: int) -> Task:
        number = self.rule_number(task)
        return self.rules[number].task(task - self.starts[number])

    def keys(self) -> Iterator[str]:
        return itertools.chain.from_iterable(map(Rule.keys, self.rules))

    def error(self, task: int, key: str, problem: str) -> InputError:
        """An error at one key of the `[[task]]` that a task comes from."""
        return self._sections[self.rule_number(task)].error(problem, key)

    def _place(self, path: str) -> Path:
        return Path(os.path.normpath(self.folder / os.path.expanduser(path)))

    def _read_archive(self, section: Section) -> ArchiveSettings:
        section.allow(("to", "batch"))
        folder = self._place(section.require("to", planfile.text))
        if folder.resolve() == self.folder.resolve():
            raise section.error("the archive cannot be the plan's own folder", "to")
        return ArchiveSettings(folder, section.get("batch", planfile.count(1), _DEFAULT_BATCH))

    def _read_rule(self, section: Section, shared: "_Budget") -> Rule:
        if name := section.get("name", planfile.text, ""):
            section.label = f"task {name!r}"
        section.allow(_TASK_KEYS)
        if not name or "[" in name or "#" in name:
            raise section.error("it needs a 'name', without '[' or '#' in it", "name")
        stdout = section.get("stdout", lambda value: [planfile.text(value)], list[str]())
        outputs = section.get("outputs", planfile.paths, list[str]())
        words = {
            "command": section.require("command", planfile.words),
            "validate": section.get("validate", planfile.words, list[str]()),
            "inputs": section.get("inputs", planfile.paths, list[str]()),
            "stdout": stdout,
            "outputs": list(
                dict.fromkeys(outputs + [path for path in stdout if path != os.devnull])
            ),
        }
        budget = _read_limits(section.table("limits"), shared)
        rule = Rule(
            name,
            words,
            self._read_sweep(section, words),
            folder=str(self.folder),
            retries=section.get("retries", planfile.count(0), 0),
            limits=budget.limits,
            auto_memory=budget.auto,
        )
        _check_formats(rule, section)
        return rule

    def _read_sweep(self, section: Section, words: dict[str, list[str]]) -> Table:
        if isinstance(section.values.get("sweep"), str):
            used = list(fields(itertools.chain(*words.values())))
            required = {name for name, certain in used if certain}
            path = self.path.parent / section.require("sweep", planfile.text)
            self.sweep_files.append(Path(os.path.abspath(path)))
            return read_table(path, required, {name for name, _ in used})
        sweep = section.table("sweep")
        grid = Grid({name: sweep.require(name, planfile.words) for name in sweep.values})
        if grid.size > _MOST_TASKS:
            raise sweep.error(f"this makes {grid.size:,} tasks; the most is {_MOST_TASKS:,}")
        for part, part_words in words.items():
            for name, certain in fields(part_words):
                if certain and name not in grid.columns:
                    hint = f"for that text itself, write {{{{{name}}}}}"
                    raise section.error(f"the sweep has no {{{name}}}; {hint}", part)
        return grid


def load_plan(path: str | os.PathLike[str]) -> Plan:
    return Plan(Path(path))


class _Budget(NamedTuple):
    limits: Limits
    auto: bool


def _read_limits(section: Section, outer: _Budget) -> _Budget:
    section.allow(("time", "memory", "disk", "grace"))
    inherited = outer.limits
    auto = section.values.get("memory", _AUTO if outer.auto else None) == _AUTO
    if auto:
        memory = inherited.memory or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = dataclasses.replace(
        inherited,
        time=section.get("time", parse_duration, inherited.time),
        disk=section.get("disk", parse_size, inherited.disk),
        grace=section.get("grace", parse_duration, inherited.grace),
    )
    size = memory if auto else section.get("memory", parse_size, inherited.memory)
    try:
        return _Budget(dataclasses.replace(limits, memory=size), auto)
    except ValueError as error:
        raise section.error(str(error), "memory") from None


def _check_formats(rule: Rule, section: Section) -> None:
    for name, column in rule.sweep.columns.items():
        if any("\0" in value for value in column):
            raise section.error(f"a value of {name!r} has a NUL character", "sweep")
    for part, templates in rule.templates.items():
        for name, spec in {field for t in templates for field in t.numeric_names.items()}:
            for value in rule.sweep.columns[name]:
                try:
                    format(Value(value), spec)
                except ValueError:
                    problem = f"{shown(value)} is not a number that fits {{{name}:{spec}}}"
                    raise section.error(problem, part) from None
