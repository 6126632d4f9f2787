"""What steward keeps in the journal about each task, and how it recognises files."""

import hashlib
import json
import os
import stat
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from pypilot import journal

from .estimation.usage import Usage
from .rules import Task

DONE, FAILED, SKIPPED, WAITING, RUNNING = STATES = "done", "failed", "skipped", "waiting", "running"

_FORMAT_NOTE = "steward format"
_FORMAT = 1


class Output(NamedTuple):
    """A file, or a folder taken as a whole. It has a checksum once it is in the archive."""

    size: int
    modified_ns: int
    checksum: str | None = None


class Record(NamedTuple):
    """The `result` of a task's row, as a JSON list in this order."""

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

    @property
    def usage(self) -> Usage:
        written = sum(output.size for output in self.outputs)
        return Usage(self.seconds, written, self.peak_memory_bytes or None)

    def row(self, key: str, name: str, state: str) -> journal.Task:
        return journal.Task(key, name, state, result=json.dumps(self).encode())

    @classmethod
    def of(cls, row: journal.Task) -> Self:
        if not row.result:
            return cls()
        values = json.loads(row.result.decode())
        values[3] = [Output(*output) for output in values[3]]
        return cls(*values)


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


class OwnPaths:
    """The paths of one kind that the campaign has made, and so may remove or replace."""

    def __init__(self, book: journal.Journal, kind: str) -> None:
        self._journal = book
        self._kind = kind

    def __contains__(self, path: str) -> bool:
        return bool(self._journal.note(f"{self._kind} {path}"))

    def add(self, path: str) -> None:
        """This counts from the journal's next commit."""
        self._journal.set_note(f"{self._kind} {path}", True)


def digest(*values: object) -> int:
    """63 bits that stand for some strings and numbers, the same in every Python."""
    text = "\0".join(map(str, values)).encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest()) >> 1


def command_digest(task: Task) -> int:
    return digest(len(task.command), *task.command, task.stdout or "", *task.outputs)


def look_at(path: str) -> Output | None:
    """Return an output's size and time of change, or None if it is not there."""
    try:
        status = os.lstat(path)
        if not stat.S_ISDIR(status.st_mode):
            return Output(status.st_size, status.st_mtime_ns)
        files = [os.lstat(file) for file in files_in(path)]
    except (FileNotFoundError, NotADirectoryError):
        return None
    return Output(sum(f.st_size for f in files), max((f.st_mtime_ns for f in files), default=0))


def files_in(path: str) -> Iterator[str]:
    """Yield a file itself, or all in a folder, in a fixed order. Links are not followed."""
    if os.path.islink(path) or not os.path.isdir(path):
        yield path
    else:
        for name in sorted(os.listdir(path)):
            yield from files_in(os.path.join(path, name))
