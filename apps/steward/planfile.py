"""Typed access to a plan's TOML tables, with errors that give the line."""

from __future__ import annotations

import difflib
import json
import re
import reprlib
import textwrap
import tomllib
import unicodedata
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeVar

from pypilot_apps.common.blocks import read_text
from pypilot_apps.common.discovery import find_sources
from pypilot_apps.common.errors import InputError, shown
from pypilot_apps.common.unpack import encoding_of

T = TypeVar("T")

_LARGEST_PLAN = 2**25
_MOST_COMMAS = 10**7
_DEEPEST = 32
_MOST_DIGITS = 1000
_LARGEST_NUMBER = 10**_MOST_DIGITS
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_LONG_KEY = re.compile(rf"(?m)(?:^|[{{,\[])[ \t]*+(?:{_KEY_PART}[ \t]*+\.[ \t]*+){{{_DEEPEST}}}")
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
        text = read_text(path, _LARGEST_PLAN)
        if text.count(",") > _MOST_COMMAS:
            problem = f"this has more than {_MOST_COMMAS:,} commas; put long sweeps in CSV files"
            raise InputError(problem, str(path))
        # tomllib's time grows with the square of a key's parts.
        if match := _LONG_KEY.search(text):
            line = text.count("\n", 0, match.start()) + 1
            raise InputError(f"a dotted key has more than {_DEEPEST} parts", str(path), line)
        try:
            values = tomllib.loads(text)
            _check_sizes(values, 0)
        except tomllib.TOMLDecodeError as error:
            problem = f"this is not valid TOML: {error}{_pasted_character(text, error)}"
            raise InputError(problem, str(path)) from None
        except RecursionError:
            problem = f"lists or tables are nested more than {_DEEPEST} deep"
            raise InputError(problem, str(path)) from None
        except ValueError:
            raise InputError(f"a number has more than {_MOST_DIGITS} digits", str(path)) from None
        lines = text.split("\n")
        # Comments may be in any encoding, but values reach commands.
        if not (text.isascii() or _is_ascii(values)):
            _check_encoding(path, lines)
        return cls(values, "", path, lines, range(len(lines)))

    def error(self, problem: str, key: str | None = None) -> InputError:
        where = f"{self.label}: " if self.label else ""
        return InputError(where + problem, str(self._path), self._line_of(key) + 1)

    def allow(self, keys: Collection[str]) -> None:
        for key in self.values:
            if key not in keys:
                raise self.error(f"unknown key {shown(key)}; {hint(key, keys, 'keys')}", key)

    def get(self, key: str, parse: Callable[[Any], T], default: T) -> T:
        if key not in self.values:
            return default
        try:
            return parse(self.values[key])
        except OverflowError:
            raise self.error(f"{key}: the number is too large", key) from None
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
        tables = [self.values, self.values.get("limits")]
        if key is None or not any(isinstance(table, dict) and key in table for table in tables):
            return self._lines.start
        name = rf"""["']?{re.escape(key)}["']?"""
        pattern = re.compile(rf"\s*\[+[\w. ]*?{name}\s*[].]|(?:[^#]*[{{,.])?\s*{name}\s*[=.]")
        return next((i for i in self._lines if pattern.match(self._text[i])), self._lines.start)


def _is_ascii(values: dict[str, Any]) -> bool:
    return json.dumps(values, ensure_ascii=False, default=str).isascii()


def _check_encoding(path: Path, lines: list[str]) -> None:
    if not encoding_of(find_sources([path])[0]).sure:
        guessed = (n for n, line in enumerate(lines, 1) if not line.partition("#")[0].isascii())
        problem = "this plan's encoding is not UTF-8, so its letters can only be guessed"
        raise InputError(f"{problem}; save it as UTF-8", str(path), next(guessed, None))


def _pasted_character(text: str, error: tomllib.TOMLDecodeError) -> str:
    """Name a curly quote, no-break space or the like at an error's place, as it is hard to see."""
    if place := re.search(r"line (\d+), column (\d+)\)$", str(error)):
        line, column = map(int, place.groups())
        found = text.split("\n")[line - 1][column - 1 : column]
        if not found.isascii() and (name := unicodedata.name(found, "")):
            return f"; the character there is a {name}"
    return ""


def _check_sizes(value: object, depth: int) -> None:
    """Raise as tomllib does at Python's own limits, which are higher and vary."""
    if depth > _DEEPEST:
        raise RecursionError
    if isinstance(value, int) and abs(value) >= _LARGEST_NUMBER:
        raise ValueError
    if isinstance(value, list | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            _check_sizes(inner, depth + 1)


def hint(wrong: str, known: Collection[str], noun: str) -> str:
    """Say what may have been meant, or else what there is."""
    if near := difflib.get_close_matches(wrong[:100].lower(), known, 1):
        return f"did you mean {near[0]!r}?"
    return f"the {noun} are {textwrap.shorten(', '.join(known), 200, placeholder=' ...')}"


def text(value: object) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError(f"expected some text in quotes, not {reprlib.repr(value)}")
    return word(value)


def word(value: object) -> str:
    if isinstance(value, list | dict):
        raise ValueError(f"expected text or a number, not {reprlib.repr(value)}")
    if isinstance(value, str) and "\0" in value:
        raise ValueError(
            f"{reprlib.repr(value)} has a NUL character, which no command can be given"
        )
    return str(value).lower() if isinstance(value, bool) else str(value)


def words(value: object) -> list[str]:
    if not isinstance(value, list) or not value:
        raise ValueError(f'expected a list such as ["a", "b"], not {reprlib.repr(value)}')
    return [word(item) for item in value]


def texts(value: object) -> list[str]:
    return [text(item) for item in (value if isinstance(value, list) else [value])]


def count(least: int) -> Callable[[object], int]:
    def parse(value: object) -> int:
        if isinstance(value, bool) or not isinstance(value, int) or value < least:
            raise ValueError(f"expected a whole number from {least} up, not {reprlib.repr(value)}")
        return value

    return parse


def flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"expected true or false, not {reprlib.repr(value)}")
    return value
