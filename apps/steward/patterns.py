"""Shell patterns, matched against files that exist and files that are yet to be made."""

import bisect
import fnmatch
import glob
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

_WILDCARD = re.compile(r"(\*+|\?|\[!?\]?[^\]/]*\])")
_LAST_CHARACTER = chr(0x10FFFF)


class PathIndex:
    """Finds the paths that match a pattern, without trying a million for each of a thousand."""

    def __init__(self, paths: Collection[str]) -> None:
        self._paths = paths
        self._asked = False
        self._forwards: list[str] = []
        self._backwards: list[str] = []

    def match(self, pattern: str, *, inside: bool = False) -> list[str]:
        """With `inside`, a path also matches if a folder that holds it does."""
        expression = _expression(pattern) + ("(?:/.*)?" if inside else "")
        candidates = self._candidates(pattern, inside) if self._asked else self._paths
        self._asked = True
        return list(filter(re.compile(expression, re.DOTALL).fullmatch, candidates))

    def _candidates(self, pattern: str, inside: bool) -> list[str]:
        pieces = _WILDCARD.split(pattern)
        self._forwards = self._forwards or sorted(self._paths)
        low, high = _span(self._forwards, pieces[0])
        if high - low < 1000:
            return self._forwards[low:high]
        # Sorting by the end helps only if no match can go on past the pattern's end.
        if not self._backwards:
            self._backwards = sorted(path[::-1] for path in self._paths)
            self._depth = max(path.count("/") for path in self._paths)
        if not inside or ("**" not in pattern and pattern.count("/") >= self._depth):
            first, last = _span(self._backwards, pieces[-1].lstrip("/")[::-1])
            if last - first < high - low:
                return [path[::-1] for path in self._backwards[first:last]]
        return self._forwards[low:high]


class Listing:
    """The files on disk. It reads each folder once, so make a new one to see changes."""

    def __init__(self, root: Path) -> None:
        self._root = str(root)
        self._folders: dict[str, PathIndex] = {}

    def match(self, pattern: str) -> Iterator[str]:
        """Yield the files that match, and those in folders that match."""
        found = ["/" if pattern.startswith("/") else ""]
        for segment in pattern.lstrip("/").split("/"):
            found = [path for folder in found for path in self._step(folder, segment)]
        for path in found:
            if os.path.isdir(self._full(path)):
                for folder, _, names in os.walk(self._full(path)):
                    inner = folder.removeprefix(self._full(""))
                    yield from (os.path.normpath(os.path.join(inner, name)) for name in names)
            elif os.path.exists(self._full(path)):
                yield path

    def _step(self, folder: str, segment: str) -> list[str]:
        if segment == "**":
            inner = glob.glob("**/", root_dir=self._full(folder), recursive=True)
            return [folder, *(os.path.join(folder, path[:-1]) for path in inner)]
        if not glob.has_magic(segment):
            return [os.path.join(folder, segment)]
        if folder not in self._folders:
            try:
                self._folders[folder] = PathIndex(os.listdir(self._full(folder)))
            except OSError:
                return []
        return [os.path.join(folder, name) for name in self._folders[folder].match(segment)]

    def _full(self, path: str) -> str:
        return os.path.join(self._root, path)


def folders_above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _span(ordered: list[str], prefix: str) -> tuple[int, int]:
    return bisect.bisect_left(ordered, prefix), bisect.bisect(ordered, prefix + _LAST_CHARACTER)


def _expression(pattern: str) -> str:
    segments = pattern.split("/")
    if segments[-1] == "**":
        segments.append("*")
    parts = []
    for segment in segments:
        if segment == "**":
            parts.append(r"(?:[^./][^/]*/)*")
            continue
        pieces = _WILDCARD.split(segment)
        # As in a shell, a wildcard does not match a name's leading dot.
        parts.append(r"(?!\.)" if len(pieces) > 1 and not pieces[0] else "")
        for place, piece in enumerate(pieces):
            if not place % 2:
                parts.append(re.escape(piece))
            elif piece[0] == "*":
                parts.append("[^/]*")
            else:
                parts.append("(?!/)" + fnmatch.translate(piece)[:-2])  # less its end-of-text mark
        parts.append("/")
    return "".join(parts[:-1])
