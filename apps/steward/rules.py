"""One `[[task]]` of a plan, and the tasks that its sweep makes of it."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from pypilot.measure import Limits

from .sweeps import Grid, Row, Table
from .templates import Template

_PLAIN = re.compile(r"[\w.+/:@-]+")


class Task(NamedTuple):
    """Paths are relative to the plan's folder, unless they lie outside it."""

    key: str
    name: str
    command: tuple[str, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    validate: tuple[str, ...]
    stdout: str | None
    folders: tuple[str, ...]
    """The outputs that are declared to be folders."""


class Rule:
    def __init__(
        self,
        name: str,
        words: Mapping[str, Sequence[str]],
        sweep: Table,
        *,
        folder: str,
        retries: int,
        limits: Limits,
        auto_memory: bool,
    ) -> None:
        self.name = name
        self.sweep = sweep
        self.retries = retries
        self.limits = limits
        self.auto_memory = auto_memory
        """Whether `limits.memory` is only for a task that outgrows a smaller first allocation."""
        self._prefix = os.path.join(folder, "")
        names = list(sweep.columns)
        self.templates = {
            part: [Template(word, names, pattern=part == "inputs") for word in part_words]
            for part, part_words in words.items()
        }
        self.folder_places = [i for i, word in enumerate(words["outputs"]) if word.endswith("/")]
        # Sorted, so that moving a column does not make every task a new one.
        self._named_places = sorted((name, place) for place, name in enumerate(names))

    def __len__(self) -> int:
        return len(self.sweep)

    def task(self, index: int) -> Task:
        row = self.sweep[index]
        outputs = self.paths("outputs", row)
        return Task(
            self.key(index, row),
            self.name,
            self._words("command", row),
            self.paths("inputs", row),
            outputs,
            self._words("validate", row),
            next(iter(self.paths("stdout", row)), None),
            tuple([outputs[place] for place in self.folder_places]),
        )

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

    def _words(self, part: str, row: Row) -> tuple[str, ...]:
        return tuple([template.fill(row) for template in self.templates[part]])

    @cached_property
    def _repeats(self) -> dict[int, int]:
        """Which repeat of its values each row is, from the second on."""
        columns = self.sweep.columns.values()
        if isinstance(self.sweep, Grid) and all(len({*c}) == len(c) for c in columns):
            return {}
        seen: dict[str, int] = {}
        repeats = {}
        for index, values in enumerate(map("\0".join, self.sweep)):
            count = seen[values] = seen.get(values, 0) + 1
            if count > 1:
                repeats[index] = count
        return repeats


def _quoted(value: str) -> str:
    if value.isalnum() or _PLAIN.fullmatch(value):
        return value
    return json.dumps(value, ensure_ascii=False)
