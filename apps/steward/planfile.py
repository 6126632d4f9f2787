"""Typed access to a plan's TOML tables, with errors that give the line."""

from __future__ import annotations

import codecs
import difflib
import re
import tomllib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeVar

from pypilot_apps.common.errors import InputError

T = TypeVar("T")

_HEADING = re.compile(r"""\s*\[\[?\s*["']?([\w-]+)["']?\s*\]\]?\s*(#.*)?$""")


class Section:
    """One table of the plan. `lines` are those of the file in which its keys are looked for."""

    def __init__(
        self, values: dict[str, Any], label: str, path: Path, text: list[str], lines: range
    ) -> None:
        self.values = values
        self.label = label
        self._path = path
        self._text = text
        self._lines = lines

    @classmethod
    def read(cls, path: Path) -> Section:
        try:
            data = path.read_bytes()
            wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            text = data.decode("utf-16" if wide else "utf-8-sig")
            text = text.replace("\r\n", "\n").replace("\r", "\n")
            values = tomllib.loads(text)
        except OSError as error:
            raise InputError(error.strerror or str(error), str(path)) from None
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise InputError("this is not UTF-8 text, as TOML must be", str(path), line) from None
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"this is not valid TOML: {error}", str(path)) from None
        lines = text.split("\n")
        return cls(values, "", path, lines, range(len(lines)))

    def error(self, problem: str, key: str | None = None) -> InputError:
        where = f"{self.label}: " if self.label else ""
        return InputError(where + problem, str(self._path), self._line_of(key) + 1)

    def allow(self, keys: Collection[str]) -> None:
        for key in self.values:
            if key not in keys:
                near = difflib.get_close_matches(key.lower(), keys, 1)
                hint = f"did you mean {near[0]!r}?" if near else f"the keys are {', '.join(keys)}"
                raise self.error(f"unknown key {key!r}; {hint}", key)

    def get(self, key: str, parse: Callable[[Any], T], default: T) -> T:
        if key not in self.values:
            return default
        try:
            return parse(self.values[key])
        except ValueError as error:
            raise self.error(f"{key}: {error}", key) from None

    def require(self, key: str, parse: Callable[[Any], T]) -> T:
        value = self.get(key, parse, None)
        if value is None:
            raise self.error(f"{key!r} is missing")
        return value

    def table(self, key: str) -> Section:
        values = self.values.get(key, {})
        if not isinstance(values, dict):
            raise self.error(f"{key!r} must be a table", key)
        lines = range(self._line_of(key), self._lines.stop)
        return Section(values, f"{self.label}, {key}".lstrip(", "), self._path, self._text, lines)

    def tables(self, key: str) -> list[Section]:
        tables = self.values.get(key, [])
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise self.error(f"write each {key} under a heading [[{key}]]", key)
        starts = self._headings(key)
        if len(starts) != len(tables):
            starts = [self._line_of(key)] * len(tables)
        return [
            Section(
                table, f"{key} {number}", self._path, self._text, range(start, self._lines.stop)
            )
            for number, (table, start) in enumerate(zip(tables, starts, strict=True), 1)
        ]

    def _headings(self, key: str) -> list[int]:
        return [i for i in self._lines if (m := _HEADING.match(self._text[i])) and m[1] == key]

    def _line_of(self, key: str | None) -> int:
        """tomllib keeps no places, so the key is looked for in the text."""
        if key not in self.values:
            return self._lines.start
        name = rf"""["']?{re.escape(key)}["']?"""
        pattern = re.compile(rf"\s*\[+[\w. ]*?{name}\s*[].]|(?:[^#]*[{{,.])?\s*{name}\s*[=.]")
        return next((i for i in self._lines if pattern.match(self._text[i])), self._lines.start)


def text(value: object) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError(f"expected some text in quotes, not {value!r}")
    return word(value)


def word(value: object) -> str:
    if isinstance(value, list | dict):
        raise ValueError(f"expected text or a number, not {value!r}")
    if isinstance(value, str) and "\0" in value:
        raise ValueError(f"{value!r} has a NUL character, which no command can be given")
    return str(value).lower() if isinstance(value, bool) else str(value)


def words(value: object) -> list[str]:
    if not isinstance(value, list) or not value:
        raise ValueError(f'expected a list such as ["a", "b"], not {value!r}')
    return [word(item) for item in value]


def paths(value: object) -> list[str]:
    return [text(item) for item in (value if isinstance(value, list) else [value])]


def count(least: int) -> Callable[[object], int]:
    def parse(value: object) -> int:
        if isinstance(value, bool) or not isinstance(value, int) or value < least:
            raise ValueError(f"expected a whole number from {least} up, not {value!r}")
        return value

    return parse
