"""Finds the paths that the words of a command may stand for."""

import functools
import os
import re
from collections.abc import Iterator, Sequence

from .patterns import LONGEST_PATH

_SHELLS = frozenset({"sh", "bash", "dash", "ksh", "zsh", "csh", "tcsh"})
_SCRIPT_FOLLOWS = re.compile(r"-[a-z]*c")
_SCRIPT_WORD = re.compile(
    r"""([;|&()`\n])|(>[>&]?\s*+)?(?:"([^"]*+)"|'([^']*+)'|([^\s;|&<>()'"`]++))"""
)
_KEYWORDS = frozenset({"if", "then", "elif", "else", "while", "until", "do", "!", "{"})
_READ_NO_FILE = frozenset({"test", "[", "[[", "echo", "printf", "ln", "touch", "rm", "mkdir"})
_LETTER = re.compile(r"[^\W\d]")
_NOT_FILES = ("/dev/", "/proc/", "/sys/")


def script_place(command: Sequence[str]) -> int | None:
    """Return the place of the word that a shell runs, as in `sh -c SCRIPT`."""
    shell = False
    for place, word in enumerate(command[:-1]):
        if shell and _SCRIPT_FOLLOWS.fullmatch(word):
            return place + 1
        shell = shell or word.rpartition("/")[2] in _SHELLS
    return None


def paths_in(command: Sequence[str], root: str) -> dict[str, bool]:
    """Return each path, and whether it is a word of its own rather than a part of a script."""
    script = script_place(command)
    words = [word for place, word in enumerate(command) if place != script]
    paths = dict.fromkeys(() if script is None else paths_in_script(command[script], root), False)
    return paths | {path: True for word in words for path in paths_in_word(word, root)}


@functools.lru_cache(maxsize=256)
def paths_in_word(word: str, root: str) -> tuple[str, ...]:
    """The word itself, and the value in one like `--config=run.cfg`. `root` ends with a slash."""
    texts = (word, word.partition("=")[2]) if "=" in word else (word,)
    paths = [os.path.normpath(text) for text in texts if 0 < len(text) <= LONGEST_PATH]
    return tuple([path.removeprefix(root) for path in paths if not _is_system_file(path)])


@functools.lru_cache(maxsize=16)
def paths_in_script(script: str, root: str) -> tuple[str, ...]:
    """A script has many words, so only those that are spelt like a file's name count."""
    words = (word for word in _script_words(script) if _LETTER.search(word))
    return tuple([p for w in words if "." in w or "/" in w for p in paths_in_word(w, root)])


def _script_words(script: str) -> Iterator[str]:
    """Yield the words that may be read: not where output goes, nor those of `test` or `echo`."""
    program = ""
    for separator, redirection, quoted, *spellings in _SCRIPT_WORD.findall(script):
        word = quoted + "".join(spellings)
        if separator:
            program = ""
        elif "$(" in quoted:
            yield from _script_words(quoted)
        elif not redirection:
            program = program or ("" if word in _KEYWORDS else word)
            if program not in _READ_NO_FILE:
                yield word


def _is_system_file(path: str) -> bool:
    return path.startswith(_NOT_FILES) and not path.startswith("/dev/shm/")
