"""Words of a plan with `{name}` where a sweep's value goes.

Commands are full of other braces (awk, JSON, `${HOME}`), so only what looks like a name counts,
and `{{name}}` stands for that text itself.
"""

import glob
import re
from collections.abc import Iterable, Iterator, Sequence

_FIELD = re.compile(
    r"\{\{(?P<escaped>[^{}]*)\}\}"
    r"|\{(?P<name>[^{}]+?)(?::(?P<spec>\+?\d*(?:\.\d+)?[defg]|0\d+))?\}"
)


def fields(words: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Yield whatever stands in single braces, and whether it can only be a sweep's name."""
    for word in words:
        for match in _FIELD.finditer(word):
            if name := match["name"]:
                yield name, name.isidentifier() and not word.endswith("$", 0, match.start())


class Template:
    """One word, ready to be filled from a row that has a value for each of `names`."""

    def __init__(self, word: str, names: Sequence[str], *, pattern: bool = False) -> None:
        self.numeric_names: dict[str, str] = {}
        parts = []
        end = 0
        for match in _FIELD.finditer(word):
            parts.append(_literal(word[end : match.start()]))
            end = match.end()
            if match["name"] in names:
                parts.append(f"{{{names.index(match['name'])}:{match['spec'] or ''}}}")
                if match["spec"]:
                    self.numeric_names[match["name"]] = match["spec"]
            else:
                parts.append(_literal(match[0] if match["name"] else match[0][1:-1]))
        self._format = "".join([*parts, _literal(word[end:])]).format
        self._escapes = pattern and glob.has_magic(word)

    def fill(self, row: Sequence[str]) -> str:
        if self._escapes:
            row = [glob.escape(value) for value in row]
        return self._format(*map(Value, row)) if self.numeric_names else self._format(*row)


class Value(str):
    """A sweep's text, read as a number where a format asks for one."""

    def __format__(self, spec: str) -> str:
        if not spec:
            return str(self)
        return format(float(self) if spec[-1] in "efg" else int(self), spec)


def _literal(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
