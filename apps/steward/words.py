"""Finds the paths that the words of a command may stand for."""

import functools
import itertools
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
_ATTACHED = re.compile(r"[^=]*+=(.+)|@(.+)|-[A-Za-z](?=.*[./])(.+)")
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
    if "-m" in words:
        paths |= dict.fromkeys(_module_files(words), False)
    return paths | {path: True for word in words for path in paths_in_word(word, root)}


@functools.lru_cache(maxsize=256)
def paths_in_word(word: str, root: str) -> tuple[str, ...]:
    """The word, and the file in `--config=a.cfg`, `-fa.cfg` or `@a`. `root` ends with a slash."""
    attached = _ATTACHED.fullmatch(word)
    texts = (word, *filter(None, attached.groups() if attached else ()))
    paths = [os.path.normpath(text) for text in texts if 0 < len(text) <= LONGEST_PATH]
    return tuple([path.removeprefix(root) for path in paths if not _is_system_file(path)])


@functools.lru_cache(maxsize=16)
def paths_in_script(script: str, root: str) -> tuple[str, ...]:
    """A script's numbers and signs are no files, and after `cd` a word may lie in either folder."""
    paths: list[str] = []
    words = list(_script_words(script))
    folder = ""
    for program, word in words:
        if program == "cd":
            folder = os.path.join(folder, word)
        elif _LETTER.search(word):
            paths += paths_in_word(word, root)
            paths += paths_in_word(os.path.join(folder, word), root) if folder else ()
    return (*paths, *_module_files([word for _, word in words]))


def _module_files(words: Sequence[str]) -> Iterator[str]:
    """Yield the files that `python -m NAME` may run."""
    for before, word in itertools.pairwise(words):
        if before == "-m" and all(map(str.isidentifier, parts := word.split("."))):
            yield from ("/".join(parts) + ending for ending in (".py", "/__main__.py"))


def _script_words(script: str) -> Iterator[tuple[str, str]]:
    """Yield each program with a word that it may read: not where output goes, nor any of `echo`."""
    program = ""
    for separator, redirection, quoted, *spellings in _SCRIPT_WORD.findall(script):
        word = quoted + "".join(spellings)
        if separator:
            program = ""
        elif "$(" in quoted:
            yield from _script_words(quoted)
        elif not (redirection or program or word in _KEYWORDS):
            program = word
            if "/" in word or "." in word:
                yield program, word
        elif program and not (redirection or program in _READ_NO_FILE):
            yield program, word


def _is_system_file(path: str) -> bool:
    return path.startswith(_NOT_FILES) and not path.startswith("/dev/shm/")
