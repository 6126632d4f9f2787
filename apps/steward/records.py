"""What steward keeps in the journal about each task, and how it recognises files."""

import hashlib
import json
import math
import os
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, Self

from pypilot import journal

from .estimation.usage import Usage
from .listing import holds, walk
from .rules import Task, storable

DONE, FAILED, SKIPPED, WAITING, RUNNING = STATES = "done", "failed", "skipped", "waiting", "running"

DIGESTS = 2**63
"""Digests of files are added, so that their order does not matter, modulo this."""

_FORMAT_NOTE = "steward format"
_FORMAT = 1


class Output(NamedTuple):
    """A file, or a folder taken as a whole. It has a checksum once it is in the archive."""

    size: int
    modified_ns: int
    checksum: str | None = None
    target: tuple[int, int] | None = None
    """If it is or holds links, the size and latest change of what they lead to."""


class Record(NamedTuple):
    """The `result` of a task's row, as a JSON list in this order.

    `disk_bytes`, and an output's `target`, are left out where they are not set.
    """

    command: int = 0
    """The digests of the command and inputs that it was last run with."""
    inputs: int = 0
    checkpointed: bool = False
    outputs: Sequence[Output] = ()
    input_bytes: int = 0
    seconds: float = 0.0
    peak_memory_bytes: int = 0
    error: str = ""
    stderr: str = ""
    disk_bytes: int = 0
    """All that it wrote, if its disk limit is "auto"."""

    @property
    def usage(self) -> Usage:
        written = sum(output.size for output in self.outputs)
        return Usage(self.seconds, written, self.peak_memory_bytes or None)

    def row(self, key: str, name: str, state: str) -> journal.Task:
        values = list(self if self.disk_bytes else self[:-1])
        values[3] = [output if output.target else output[:-1] for output in self.outputs]
        return journal.Task(key, name, state, result=json.dumps(values).encode())

    @classmethod
    def of(cls, row: journal.Task) -> Self:
        if not row.result:
            return cls()
        try:
            values = json.loads(row.result)
            values[3] = [Output(*output) for output in values[3]]
            record = cls(*values)
            sizes = [output.size for output in record.outputs]
            # This raises TypeError unless all of them are numbers.
            math.fsum([record.input_bytes, record.seconds, record.peak_memory_bytes, *sizes])
            return record
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
            raise journal.JournalError(f"the journal's record of {row.key} is damaged") from None


def is_stewards(reader: journal.JournalReader) -> bool:
    return bool(reader.note(_FORMAT_NOTE) == _FORMAT)


def check_format(reader: journal.JournalReader) -> None:
    found = reader.note(_FORMAT_NOTE)
    if found is None and next(reader.tasks(), None):
        raise journal.JournalError(f"{reader.path} is the journal of a farm, not of steward")
    if found not in (None, _FORMAT):
        raise journal.JournalError(
            f"the journal {reader.path} has steward's format {found}, and this steward reads "
            f"format {_FORMAT}\nUse the steward that wrote it, or a newer one."
        )


def claim(writer: journal.Journal) -> None:
    check_format(writer)
    writer.set_note(_FORMAT_NOTE, _FORMAT)


def is_own_path(reader: journal.JournalReader, kind: str, path: str) -> bool:
    """Whether the campaign made this path, and so may remove or replace it."""
    return bool(reader.note(f"{kind} {storable(path)}"))


def add_own_path(writer: journal.Journal, kind: str, path: str) -> None:
    """This counts from the journal's next commit."""
    writer.set_note(f"{kind} {storable(path)}", True)


def digest(*values: object) -> int:
    """63 bits that stand for some strings and numbers, the same in every Python."""
    text = "\0".join(map(str, values)).encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest()) >> 1


def command_digest(task: Task) -> int:
    extras = [json.dumps([task.stdin, sorted(task.env)])] if task.stdin or task.env else []
    return digest(len(task.command), *task.command, task.stdout or "", *task.outputs, *extras)


def file_digest(root: str, path: str) -> tuple[int, int]:
    """Return the digest and the size of an input file; both are 0 if it has gone."""
    try:
        status = os.stat(os.path.join(root, path))
    except OSError:
        return 0, 0
    return digest(path, status.st_size, status.st_mtime_ns), status.st_size


def look_at(path: str) -> Output | None:
    """Return an output's size and time of change, or None if it is not there."""
    try:
        status = os.lstat(path)
        if stat.S_ISREG(status.st_mode):
            return Output(status.st_size, status.st_mtime_ns)
        files = {file: os.lstat(file) for file in files_in(path)}
    except (FileNotFoundError, NotADirectoryError):
        return None
    links = [file for file, status in files.items() if stat.S_ISLNK(status.st_mode)]
    if stat.S_ISDIR(status.st_mode):
        inside = os.path.realpath(path)
        links = [link for link in links if not holds(inside, os.path.realpath(link))]
    return Output(*_totals(files.values()), target=look_behind(links))


def look_behind(links: Iterable[str]) -> tuple[int, int] | None:
    """Return the size and latest change of the files that paths lead to, if there are any."""
    files = []
    for link in links:
        if not os.path.isdir(link):
            files.append(link)
        elif not holds(os.path.realpath(link), os.path.realpath(os.path.dirname(link))):
            files += [entry.path for entry in walk("", link) if not entry.is_folder]
    found = [os.stat(file) for file in files if os.path.isfile(file)]
    return _totals(found) if found else None


def _totals(files: Collection[os.stat_result]) -> tuple[int, int]:
    return sum(f.st_size for f in files), max((f.st_mtime_ns for f in files), default=0)


def files_in(path: str) -> Iterator[str]:
    """Yield a file itself, or all in a folder, in a fixed order. Links are not followed."""
    if os.path.islink(path) or not os.path.isdir(path):
        yield path
    else:
        for name in sorted(os.listdir(path)):
            yield from files_in(os.path.join(path, name))
