"""A campaign's plan: its tasks, numbered from 0, and where their records and results go."""

import bisect
import itertools
import math
import os
import textwrap
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pypilot.measure import parse_size
from pypilot.progress import format_size
from pypilot_apps.common.encodings import codec_name
from pypilot_apps.common.errors import InputError, shown

from . import planfile, resources
from .globs import Globber
from .listing import holds
from .patterns import LONGEST_PATH
from .planfile import Section
from .resources import DEVICES, Resources
from .rules import PATH_PARTS, Rule, Task, name_in
from .sweeps import MOST_TASKS, Form, Grid, Matches, Range, Table, read_table
from .templates import fields, parts_of_paths

_PLAN_KEYS = ("journal", "limits", "task", "archive")
_SWEEP_FILE_KEYS = ("encoding", "decimal", "verbatim")
_TASK_KEYS = (
    *("name", "sweep", "command", "inputs", "outputs", "after"),
    *("stdin", "stdout", "stderr", "env", "validate", "retries"),
    *("cores", "gpus", "max_running", "limits"),
    *_SWEEP_FILE_KEYS,
    "wildcards",
)
_DEFAULT_BATCH = 1000
_MOST_TEXT_IN_A_TASK = 2**26
_MOST_TEXT_IN_PATHS = 2**32


class ArchiveSettings(NamedTuple):
    folder: Path
    batch: int
    budget: int | None
    """The bytes of results that may wait to be archived."""


class Plan:
    def __init__(self, path: Path) -> None:
        top = Section.read(path)
        top.allow(_PLAN_KEYS)
        self.path = path
        self.folder = Path(os.path.abspath(path.parent))
        self.journal = self._place(top.get("journal", planfile.text, f"{path.stem}.db"))
        self.journal_written = self.journal.stat().st_mtime if self.journal.exists() else math.inf
        """When the last run ended. Opening the journal may change its time."""
        self.tries = Path(f"{self.journal}.tries")
        """The folder that lists the tries whose outputs are not whole."""
        self.edited = Path(f"{self.journal}.edited")
        """The folder of copies of the outputs that were changed, and then made anew."""
        journal = self.relative(self.journal)
        endings = ("", ".lock", ".lease", "-journal", ".tries", ".edited")
        self._journal_files = {f"{journal}{ending}" for ending in endings}
        self._journal_folders = (f"{journal}.tries/", f"{journal}.edited/")
        self.archive: ArchiveSettings | None = None
        self._archive_name = None
        if "archive" in top.values:
            self.archive = self._read_archive(top.table("archive"))
            self._archive_name = self.relative(self.archive.folder)
        self.sweep_files: list[Path] = []
        self._sections = top.tables("task")
        if not self._sections:
            raise top.error("there is no [[task]] in this plan")
        self._numbers = self._read_names()
        self._shared = resources.read_shared(top.table("limits"))
        self.rules = self._read_rules()
        if any(rule.globs for rule in self.rules):
            # Only now is it known which of the files on disk are the plan's own work.
            self.rules = self._read_rules(self.rules)
        for rule, section in zip(self.rules, self._sections, strict=True):
            _check_parts(rule, section)
            _check_resources(rule, section)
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

    def resources(self, task: int) -> Resources:
        number = self.rule_number(task)
        return self.rules[number].resources(task - self.starts[number])

    def keys(self) -> Iterator[str]:
        return itertools.chain.from_iterable(map(Rule.keys, self.rules))

    def tasks_named(self, name: str) -> Sequence[int]:
        """Return all the tasks of a name, or the one with a key. Raises `InputError` for none."""
        rule_name = name_in(name)
        if (number := self._numbers.get(rule_name)) is None:
            raise InputError(self._no_such_name(rule_name), str(self.path))
        tasks = range(self.starts[number], self.starts[number + 1])
        if name == rule_name:
            return tasks
        for task, key in zip(tasks, self.rules[number].keys(), strict=True):
            if key == name:
                return [task]
        problem = f"there is no task {shown(name, 200)}; the first is {self.task(tasks[0]).key}"
        raise InputError(problem, str(self.path))

    def error(self, task: int, key: str, problem: str) -> InputError:
        """An error at one key of the `[[task]]` that a task comes from."""
        return self._sections[self.rule_number(task)].error(problem, key)

    def relative(self, path: Path) -> str:
        return str(path).removeprefix(os.path.join(self.folder, ""))

    def is_journal(self, path: str) -> bool:
        return path in self._journal_files or path.startswith(self._journal_folders)

    def is_bookkeeping(self, path: str, pattern: str) -> bool:
        """Whether a match is the journal's, or in the archive though the pattern is not."""
        archive = self._archive_name
        in_archive = archive and holds(archive, path) and not pattern.startswith(archive)
        return bool(in_archive) or self.is_journal(path)

    def _place(self, path: str) -> Path:
        return Path(os.path.normpath(self.folder / os.path.expanduser(path)))

    def _read_archive(self, section: Section) -> ArchiveSettings:
        section.allow(("to", "batch", "budget"))
        folder = self._place(section.require("to", planfile.text))
        if os.path.realpath(folder) == os.path.realpath(self.folder):
            raise section.error("the archive cannot be the plan's own folder", "to")
        batch = section.get("batch", planfile.count(1), _DEFAULT_BATCH)
        return ArchiveSettings(folder, batch, section.get("budget", parse_size, None))

    def _read_names(self) -> dict[str, int]:
        numbers: dict[str, int] = {}
        for section in self._sections:
            if name := section.get("name", planfile.text, ""):
                section.label = f"task {shown(name)}"
            section.allow(_TASK_KEYS)
            if not name or "[" in name or "#" in name or len(name) > LONGEST_PATH:
                raise section.error("it needs a short 'name', without '[' or '#' in it", "name")
            if name in numbers:
                raise section.error("an earlier task has this name", "name")
            numbers[name] = len(numbers)
        return numbers

    def _no_such_name(self, name: str) -> str:
        return f"no task is named {shown(name)}; {planfile.hint(name, self._numbers, 'names')}"

    def _read_rules(self, drafts: Sequence[Rule] = ()) -> list[Rule]:
        globber = Globber(self.folder, self.is_bookkeeping, drafts)
        rules: list[Rule] = []
        tasks = path_text = 0
        for name, number in self._numbers.items():
            section = self._sections[number]
            if drafts and not drafts[number].globs:
                rule = drafts[number]
            else:
                words = _read_words(section)
                sweep = self._read_sweep(section, words, globber, rules)
                rule = self._read_rule(name, section, words, sweep)
            if (tasks := tasks + len(rule)) > MOST_TASKS:
                raise section.error(f"this makes the plan's tasks over {MOST_TASKS:,}", "sweep")
            path_text += len(rule) * _check_text(rule, section)
            if path_text > _MOST_TEXT_IN_PATHS:
                most = format_size(_MOST_TEXT_IN_PATHS)
                raise section.error(f"this makes the plan's paths longer than {most}", "sweep")
            rules.append(rule)
        return rules

    def _read_rule(
        self, name: str, section: Section, words: dict[str, list[str]], sweep: Table
    ) -> Rule:
        after = section.get("after", planfile.texts, list[str]())
        for other in after:
            if other not in self._numbers:
                raise section.error(f"after: {self._no_such_name(other)}", "after")
        if "gpus" in section.values and DEVICES in section.table("env").values:
            raise section.error(
                f"steward sets {DEVICES} for 'gpus', so take it out of 'env'", "env"
            )
        return Rule(
            name,
            words,
            sweep,
            folder=str(self.folder),
            variables=list(section.table("env").values),
            after=list(dict.fromkeys(after)),
            retries=section.get("retries", planfile.count(0), 0),
            max_running=section.get("max_running", planfile.count(1), 0),
            fixed=resources.read_fixed(section, self._shared),
            wildcards=section.get("wildcards", planfile.flag, False),
        )

    def _read_sweep(
        self, section: Section, words: dict[str, list[str]], globber: Globber, above: list[Rule]
    ) -> Table:
        if isinstance(section.values.get("sweep"), str):
            used = list(fields(itertools.chain(*words.values())))
            required = {name for name, certain in used if certain}
            path = self.path.parent / section.require("sweep", planfile.text)
            self.sweep_files.append(Path(os.path.abspath(path)))
            form = Form(
                section.get("encoding", lambda value: codec_name(planfile.text(value)), None),
                section.get("decimal", _decimal_mark, None),
                section.get("verbatim", planfile.flag, False),
            )
            return read_table(path, required, {name for name, _ in used}, form)
        for key in section.values.keys() & _SWEEP_FILE_KEYS:
            raise section.error(f"{key!r} is only for a sweep that is read from a file", key)

        def read_glob(value: object) -> Matches:
            return globber.matches(planfile.text(value), above, words["outputs"])

        sweep = section.table("sweep")
        columns: dict[str, Sequence[str]] = {}
        for name, value in sweep.values.items():
            if name == "glob" and isinstance(value, str):
                raise sweep.error('give the files a name: { file = { glob = "..." } }', name)
            if not isinstance(value, dict):
                columns[name] = sweep.require(name, planfile.words)
                continue
            source = sweep.table(name)
            source.allow(("glob", "range"))
            if len(value) != 1:
                raise source.error("give either 'glob' or 'range'")
            [kind] = value
            columns[name] = source.require(kind, read_glob if kind == "glob" else Range)
        try:
            grid = Grid(columns)
        except ValueError as error:
            raise sweep.error(str(error)) from None
        _check_names(section, words, columns)
        return grid


def load_plan(path: str | os.PathLike[str]) -> Plan:
    """Raises `InputError`, with the line, for whatever is wrong in the plan's own text."""
    return Plan(Path(path))


def _read_words(section: Section) -> dict[str, list[str]]:
    """Return the words that a sweep fills in, by their key."""
    words = {
        "command": section.require("command", planfile.words),
        "validate": section.get("validate", planfile.words, list[str]()),
    }
    for stream in ("stdin", "stdout", "stderr"):
        words[stream] = section.get(stream, lambda value: [planfile.text(value)], list[str]())
    for part, stream in (("inputs", "stdin"), ("outputs", "stdout")):
        paths = section.get(part, planfile.texts, list[str]())
        paths += [path for path in words[stream] if path != os.devnull]
        words[part] = list(dict.fromkeys(paths))
    env = section.table("env")
    for name in env.values:
        if not name or "=" in name or "\0" in name:
            raise env.error(f"{shown(name)} cannot be the name of a variable", name)
    words["env"] = [env.require(name, planfile.word) for name in env.values]
    return words | resources.swept_words(section)


def _check_resources(rule: Rule, section: Section) -> None:
    for key in rule.swept_resources:
        [template] = rule.templates[key]
        for text in dict.fromkeys(map(template.fill, rule.sweep)):
            try:
                resources.with_value(rule.fixed, key, text)
            except (ValueError, OverflowError) as error:
                index = next(n for n, row in enumerate(rule.sweep) if template.fill(row) == text)
                problem = f"{key} of {rule.key(index, rule.sweep[index])}: {error}"
                raise section.error(textwrap.shorten(problem, 400), key) from None


def _check_names(section: Section, words: dict[str, list[str]], names: Collection[str]) -> None:
    for part, part_words in words.items():
        for name, certain in fields(part_words):
            if certain and name not in names:
                hint = f"for that text itself, write {{{{{name}}}}}"
                raise section.error(f"the sweep has no {{{name}}}; {hint}", part)


def _decimal_mark(value: object) -> str:
    if value not in (".", ","):
        raise ValueError('expected "." or ","')
    return str(value)


def _check_parts(rule: Rule, section: Section) -> None:
    """Only a glob's values are known to be paths, and so take `:stem` and the like."""
    # Of a CSV file, only the columns that are filled in have been read.
    from_file = not isinstance(rule.sweep, Grid)
    for key, templates in rule.templates.items():
        for name, part in parts_of_paths(template.word for template in templates):
            if name not in rule.globs and (from_file or name in rule.sweep.columns):
                problem = (
                    f"{{{name}:{part}}} needs a path, and {name!r} is not a glob's value\n"
                    f'Sweep over {{ {name} = {{ glob = "..." }} }}, or give the {part} as a value '
                    f"of its own. For that text itself, write {{{{{name}:{part}}}}}."
                )
                raise section.error(problem, key)


def _check_text(rule: Rule, section: Section) -> int:
    """Refuse what cannot be filled in, or would be huge. Return the length of a task's paths."""
    lengths = {}
    for part, templates in rule.templates.items():
        try:
            longest = [template.longest(rule.sweep.width) for template in templates]
        except ValueError as error:
            raise section.error(str(error), part) from None
        if part in PATH_PARTS and max(longest, default=0) > LONGEST_PATH:
            raise section.error(f"a path is longer than {LONGEST_PATH:,} characters", part)
        lengths[part] = sum(longest)
        if sum(lengths.values()) > _MOST_TEXT_IN_A_TASK:
            most = format_size(_MOST_TEXT_IN_A_TASK)
            raise section.error(f"filled in, a task's words are longer than {most}", part)
    return sum(lengths[part] for part in PATH_PARTS)
