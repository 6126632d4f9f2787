"""Words of a plan with `{name}` where a sweep's value goes.

Commands are full of other braces (awk, JSON, `${HOME}`), so only what looks like a name counts,
and `{{name}}` stands for that text itself.
"""

import glob
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from pypilot_apps.common.errors import shown

_FIELD = re.compile(
    r"\{\{(?P<escaped>[^{}]*)\}\}"
    r"|\{(?P<name>[^{}]+?)(?::(?P<spec>\+?\d*(?:\.\d+)?[defg]|0\d+))?\}"
)
_WIDEST = 999
_PARTS_OF_A_PATH: dict[str, Callable[[str], str]] = {
    "name": os.path.basename,
    "stem": lambda path: os.path.splitext(os.path.basename(path))[0],
    "parent": lambda path: os.path.dirname(path) or ".",
}


def fields(words: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Yield whatever stands in single braces, and whether it can only be a sweep's name."""
    for word in words:
        for match in _FIELD.finditer(word):
            if name := match["name"]:
                yield name, name.isidentifier() and not word.endswith("$", 0, match.start())


def parts_of_paths(words: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield the name and the part of each field like `{name:stem}`."""
    for word in words:
        for match in _FIELD.finditer(word):
            name, _, part = (match["name"] or "").rpartition(":")
            of_a_shell = word.endswith("$", 0, match.start())
            if name.isidentifier() and part in _PARTS_OF_A_PATH and not of_a_shell:
                yield name, part


class Template:
    """One word, ready to be filled from a row that has a value for each of `names`.

    Those in `paths` take `:name`, `:stem` and `:parent`. In a `pattern`, values match only
    themselves.
    """

    def __init__(
        self, word: str, names: Sequence[str], *, paths: Collection[str] = (), pattern: bool = False
    ) -> None:
        self.word = word
        self._fields: list[tuple[str, str]] = []
        self._plain_length = len(word)
        parts = []
        end = 0
        for match in _FIELD.finditer(word):
            parts.append(_literal(word[end : match.start()]))
            end = match.end()
            name, spec = match["name"], match["spec"] or ""
            if name and name not in names and name.rpartition(":")[0] in paths:
                name, _, spec = name.rpartition(":")
            if name in names:
                parts.append(f"{{{names.index(name)}:{spec}}}")
                self._fields.append((name, spec))
                self._plain_length -= len(match[0])
            else:
                parts.append(_literal(match[0] if name else match[0][1:-1]))
        self._format = "".join([*parts, _literal(word[end:])]).format
        self._formats = any(spec for _, spec in self._fields)
        self.varies = bool(self._fields)
        self._escapes = pattern and glob.has_magic(word)

    def fill(self, row: Sequence[str]) -> str:
        if self._escapes:
            row = [glob.escape(value) for value in row]
        return self._format(*map(_Value, row)) if self._formats else self._format(*row)

    def longest(self, width: Callable[[str, str], int]) -> int:
        """Return the most characters that it fills to, given the width of each name and format."""
        return self._plain_length + sum(width(name, spec) for name, spec in self._fields)


def widest(name: str, spec: str, values: Iterable[str]) -> int:
    """Return the length of the longest value in a format. Raises ValueError if one does not fit."""
    if not spec:
        return max(map(len, values))
    if any(float(number) > _WIDEST for number in re.findall(r"\d+", spec)):
        raise ValueError(f"the format {shown(spec)} of {name!r} is wider than {_WIDEST}")
    if spec.isalpha() and len(spec) > 1 and spec not in _PARTS_OF_A_PATH:
        raise ValueError(f"{{{name}:{spec}}} is none of :{', :'.join(_PARTS_OF_A_PATH)}")
    width = 0
    for value in values:
        try:
            width = max(width, len(format(_Value(value), spec)))
        except ValueError:
            raise ValueError(
                f"{shown(value)} is not a number that fits {{{name}:{spec}}}"
            ) from None
    return width


class _Value(str):
    """A sweep's text, read as a number or a path where a format asks for one."""

    def __format__(self, spec: str) -> str:
        if not spec:
            return str(self)
        if spec in _PARTS_OF_A_PATH:
            return _PARTS_OF_A_PATH[spec](str(self))
        return format(float(self) if spec[-1] in "efg" else int(self), spec)


def _literal(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
