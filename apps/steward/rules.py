"""One `[[task]]` of a plan, and the tasks that its sweep makes of it."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from . import resources
from .resources import Resources
from .sweeps import Grid, Matches, Row, Table
from .templates import Template, fields

PATH_PARTS = ("inputs", "outputs", "stdin", "stdout", "stderr")
_PLAIN = re.compile(r"[\w.+/:@-]+")


class Task(NamedTuple):
    """Paths are relative to the plan's folder, unless they lie outside it."""

    key: str
    name: str
    command: tuple[str, ...]
    outputs: tuple[str, ...]
    validate: tuple[str, ...]
    stdin: str | None
    stdout: str | None
    stderr: str | None
    env: tuple[tuple[str, str], ...]
    folders: tuple[str, ...]
    """The outputs that are declared to be folders."""

    @property
    def log(self) -> str | None:
        """The file of standard error, unless that is an output or is thrown away."""
        return None if self.stderr in (*self.outputs, os.devnull) else self.stderr


class Rule:
    """`words` are those of each key, unfilled. `variables` names the words of `env`."""

    def __init__(
        self,
        name: str,
        words: Mapping[str, Sequence[str]],
        sweep: Table,
        *,
        folder: str,
        variables: Sequence[str],
        after: Sequence[str],
        retries: int,
        max_running: int,
        fixed: Resources,
        wildcards: bool,
    ) -> None:
        self.name = name
        self.sweep = sweep
        self.retries = retries
        self.max_running = max_running
        """0 if there is no cap."""
        self.fixed = fixed
        """The resources that do not depend on the sweep."""
        self.swept_resources = [key for key in resources.KEYS if key in words]
        self.after = after
        self.wildcards = wildcards
        """Whether a sweep's value with `?` or `[` may be a pattern in `inputs`."""
        self._variables = variables
        self._prefix = os.path.join(folder, "")
        names = list(sweep.columns)
        self.globs = {
            name: column for name, column in sweep.columns.items() if isinstance(column, Matches)
        }
        self._glob_places = [(names.index(name), m.inputs) for name, m in self.globs.items()]
        self.templates = {
            part: [
                Template(word, names, paths=self.globs, pattern=part == "inputs")
                for word in part_words
            ]
            for part, part_words in words.items()
        }
        self.folder_places = [i for i, word in enumerate(words["outputs"]) if word.endswith("/")]
        # A change to a limit repeats nothing, so a file's column of limits is no part of a key.
        others = [word for key in words.keys() - resources.KEYS for word in words[key]]
        in_keys = set(names) if isinstance(sweep, Grid) else {name for name, _ in fields(others)}
        # Sorted, so that moving a column does not make every task a new one.
        self._named_places = sorted((n, place) for place, n in enumerate(names) if n in in_keys)

    def __len__(self) -> int:
        return len(self.sweep)

    def task(self, index: int) -> Task:
        row = self.sweep[index]
        outputs = self.paths("outputs", row)
        return Task(
            self.key(index, row),
            self.name,
            self._words("command", row),
            outputs,
            self._words("validate", row),
            self.stream("stdin", row),
            self.stream("stdout", row),
            self.stream("stderr", row),
            tuple(zip(self._variables, self._words("env", row), strict=True)),
            tuple([outputs[place] for place in self.folder_places]),
        )

    def resources(self, index: int) -> Resources:
        found = self.fixed
        for key in self.swept_resources:
            [text] = self._words(key, self.sweep[index])
            found = resources.with_value(found, key, text)
        return found

    def keys(self) -> Iterator[str]:
        return (self.key(index, row) for index, row in enumerate(self.sweep))

    def key(self, index: int, row: Row) -> str:
        """Name a task by its values, so that it stays the same when other rows come or go."""
        values = ",".join([f"{name}={_quoted(row[place])}" for name, place in self._named_places])
        key = f"{self.name}[{values}]" if values else self.name
        return f"{key}#{self._repeats[index]}" if index in self._repeats else key

    def paths(self, part: str, row: Row) -> tuple[str, ...]:
        templates = self.templates[part]
        return tuple([os.path.normpath(t.fill(row)).removeprefix(self._prefix) for t in templates])

    def inputs(self, row: Row) -> tuple[str, ...]:
        """Those that the plan lists, in its order, and then the files that globs gave."""
        swept = [row[place] for place, inputs in self._glob_places if row[place] in inputs]
        return (*self.paths("inputs", row), *swept)

    def stream(self, part: str, row: Row) -> str | None:
        return self.paths(part, row)[0] if self.templates[part] else None

    def _words(self, part: str, row: Row) -> tuple[str, ...]:
        return tuple([template.fill(row) for template in self.templates[part]])

    @property
    def longest_grace(self) -> float:
        indices = range(len(self) if "grace" in self.swept_resources else 1)
        return max(self.resources(index).limits.grace for index in indices)

    @cached_property
    def _repeats(self) -> dict[int, int]:
        """Which repeat of its values each row is, from the second on."""
        columns = {name: self.sweep.columns[name] for name, _ in self._named_places}
        if isinstance(self.sweep, Grid) and all(len({*c}) == len(c) for c in columns.values()):
            return {}
        seen: dict[str, int] = {}
        repeats = {}
        rows = self.sweep if isinstance(self.sweep, Grid) else Table(columns, len(self.sweep))
        for index, values in enumerate(map("\0".join, rows)):
            count = seen[values] = seen.get(values, 0) + 1
            if count > 1:
                repeats[index] = count
        return repeats


def name_in(key: str) -> str:
    return re.split(r"[\[#]", key)[0]


def storable(text: str) -> str:
    """Spell out the bytes of a file's name that are not UTF-8, which SQLite would refuse."""
    return text.encode(errors="backslashreplace").decode()


def _quoted(value: str) -> str:
    if value.isalnum() or _PLAIN.fullmatch(value):
        return value
    return storable(json.dumps(value, ensure_ascii=False))
