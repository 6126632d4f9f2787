"""Shell patterns, matched against paths whether or not their files exist."""

import bisect
import fnmatch
import re
from collections.abc import Collection, Iterator

LONGEST_PATH = 4096
_MOST_WILDCARDS = 100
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


def check_pattern(pattern: str) -> None:
    """Raise ValueError for a pattern that is past the limits."""
    if len(pattern) > LONGEST_PATH:
        raise ValueError(f"a pattern is longer than {LONGEST_PATH:,} characters")
    if len(_WILDCARD.findall(pattern)) > _MOST_WILDCARDS:
        raise ValueError(f"a pattern has more than {_MOST_WILDCARDS} wildcards")


def folders_above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _span(ordered: list[str], prefix: str) -> tuple[int, int]:
    return bisect.bisect_left(ordered, prefix), bisect.bisect(ordered, prefix + _LAST_CHARACTER)


def _expression(pattern: str) -> str:
    segments = pattern.split("/")
    if segments[-1] == "**":
        segments.append("*")
    runs = [""]
    for place, segment in enumerate(segments, 1):
        if segment == "**":
            runs.append("")
        else:
            runs[-1] += _segment(segment) + ("/" if place < len(segments) else "")
    return _joined(runs, r"(?:[^./][^/]*/)*")


def _segment(segment: str) -> str:
    pieces = _WILDCARD.split(segment)
    # As in a shell, a wildcard does not match a name's leading dot.
    runs = [r"(?!\.)" if len(pieces) > 1 and not pieces[0] else ""]
    for place, piece in enumerate(pieces):
        if not place % 2:
            runs[-1] += re.escape(piece)
        elif piece[0] == "*":
            runs.append("")
        else:
            runs[-1] += "(?!/)" + fnmatch.translate(piece)[:-2]  # less its end-of-text mark
    return f"(?>{_joined(runs, '[^/]*')}(?![^/]))"


def _joined(runs: list[str], gap: str) -> str:
    """Match the runs with gaps between them.

    A run in the middle may as well take its first place. Never trying another keeps the time
    from growing by a factor with each gap.
    """
    if len(runs) == 1:
        return runs[0]
    return runs[0] + "".join(f"(?>{gap}?{run})" for run in runs[1:-1]) + gap + runs[-1]
