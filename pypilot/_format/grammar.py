"""Parses format strings.

format = term+, with any white space around terms
term   = "%" [operator "/"] [size] type
size   = a number of 2 or more | "*" | "^"
"""

import functools
import re
from typing import Literal, NamedTuple

from pypilot._base.errors import FormatError
from pypilot._base.quoting import clipped, shown

OPERATORS = ("max", "min", "+", "*", "&&", "||", "^^", "&", "|", "^", "mop")
_TYPES = "c b hhu hd hu d u ld lu f lf Lf s o m".split()  # noqa: SIM905
# How one number travels. To printf and to Python, %f is a double, so only its arrays have 32 bits.
STRUCT_CODES = dict(zip("b hhu hd hu d u ld lu f lf".split(), "BBhHiIqQdd", strict=True))  # noqa: SIM905
_ALIASES = {"hi": "hd", "i": "d", "li": "ld", "lld": "ld", "lli": "ld", "llu": "lu"}
LONGEST_FORMAT = 65_536
MOST_TERMS = 4096
_LONGEST_SIZE = 19
_SPACE = " \t\n\r\f\v"
_TERM = re.compile(
    r"%(?:(?P<operator>[^%/\s]*)/)?(?P<size>[0-9*^]*)(?P<type>[hlL]{0,2}[A-Za-z]?)", re.ASCII
)

Size = int | Literal["*", "^"] | None


class Term(NamedTuple):
    operator: str | None
    size: Size
    type: str

    def __str__(self) -> str:
        operator = f"{self.operator}/" if self.operator else ""
        return f"%{operator}{self.size or ''}{self.type}"

    @property
    def parameters(self) -> tuple[str, ...]:
        """The arguments that both ends give for this term. The writer's value follows them."""
        wanted = {
            "function": self.operator == "mop",
            "length": self.size == "*",
            "dtype": self.type == "m",
        }
        return tuple(name for name, needed in wanted.items() if needed)


def parse(text: str) -> tuple[Term, ...]:
    if not isinstance(text, str):
        raise FormatError(
            f'the first argument must be a format such as "%d", not {type(text).__name__}.'
        )
    if len(text) > LONGEST_FORMAT:
        raise too_long(text, f"{len(text):,} characters, and the limit is {LONGEST_FORMAT:,}")
    if (terms := text.count("%")) > MOST_TERMS:
        raise too_long(text, f"{terms:,} terms, and the limit is {MOST_TERMS:,}")
    return _parse(text)


def too_long(text: str, excess: str) -> FormatError:
    return FormatError(
        f'the format "{clipped(text)}" has {excess}. Send many values as an array, or as %o.'
    )


@functools.lru_cache(maxsize=1024)
def _parse(text: str) -> tuple[Term, ...]:
    terms = []
    position = 0
    while position < len(text):
        if text[position] in _SPACE:
            position += 1
            continue
        match = _TERM.match(text, position)
        try:
            if match is None:
                raise ValueError("a format holds only terms, which start with %, and spaces")
            terms.append(_term(match))
        except ValueError as problem:
            raise FormatError(
                f'bad format "{clipped(text)}" at character {position + 1}: {problem}.'
            ) from None
        position = match.end()
    if not terms:
        raise FormatError(
            f'the format "{clipped(text)}" is empty. Give at least one term, such as "%d".'
        )
    return tuple(terms)


def _term(match: re.Match[str]) -> Term:
    operator, size, kind = match["operator"], _size(match["size"]), match["type"]
    kind = _ALIASES.get(kind, kind)
    if operator is not None and operator not in OPERATORS:
        raise ValueError(f"{shown(operator)} is no operator; choose from {' '.join(OPERATORS)}")
    if kind not in _TYPES:
        found = f"{kind!r} is no type" if kind else "the term lacks a type"
        raise ValueError(f"{found}; choose from {' '.join(_TYPES)}")
    if kind == "s" and size == "^":
        size = None
    if kind in ("s", "o") and size is not None:
        raise ValueError(f"%{kind} carries its own length and takes no size")
    if operator and kind == "s":
        raise ValueError("%s cannot be reduced; use %mop/o")
    return Term(operator, size, kind)


def _size(text: str) -> Size:
    if not text:
        return None
    if text == "*":
        return "*"
    if text == "^":
        return "^"
    if not text.isdecimal() or len(text) > _LONGEST_SIZE:
        raise ValueError(f"{shown(text)} is no size; give one number, * or ^")
    if int(text) < 2:
        raise ValueError("a size is 2 or more; leave it out for one value, or use ^ for any")
    return int(text)
