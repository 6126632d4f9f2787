"""What steward keeps in the journal about each task."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from pypilot import journal

from .contents import Output, digest
from .estimation.usage import Usage
from .rules import Task, storable

DONE, FAILED, SKIPPED, WAITING, RUNNING = STATES = "done", "failed", "skipped", "waiting", "running"

UNKNOWN_VALIDATION = -1
"""Stands for the `validate` of a record of format 1, whose plan has been edited since."""

_FORMAT_NOTE = "steward format"
_FORMAT = 2
_FORMAT_BY_TIMES = 1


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
    disk_bytes: int = 0
    """All that it wrote, if its disk limit is "auto"."""
    named: Mapping[str, int] | None = None
    """The content of the inputs that only its command names. A record of format 1 has None."""
    validation: int = 0
    """The digest of the `validate` that its outputs have passed."""

    @property
    def usage(self) -> Usage:
        written = sum(output.size for output in self.outputs)
        return Usage(self.seconds, written, self.peak_memory_bytes or None)

    def row(self, key: str, name: str, state: str) -> journal.Task:
        result = json.dumps(self, separators=(",", ":")).encode()
        return journal.Task(key, name, state, result=result)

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
    return reader.note(_FORMAT_NOTE) in (_FORMAT_BY_TIMES, _FORMAT)


def is_old(reader: journal.JournalReader) -> bool:
    """Whether the journal has no list yet of the files that its campaign made."""
    return bool(reader.note(_FORMAT_NOTE) == _FORMAT_BY_TIMES)


def check_format(reader: journal.JournalReader) -> None:
    found = reader.note(_FORMAT_NOTE)
    if found is None and next(reader.tasks(), None):
        raise journal.JournalError(f"{reader.path} is the journal of a farm, not of steward")
    if found not in (None, _FORMAT_BY_TIMES, _FORMAT):
        raise journal.JournalError(
            f"the journal {reader.path} has steward's format {found}, and this steward reads "
            f"format {_FORMAT}\nUse the steward that wrote it, or a newer one."
        )


def claim(writer: journal.Journal) -> None:
    writer.set_note(_FORMAT_NOTE, _FORMAT)


def is_own_path(reader: journal.JournalReader, kind: str, path: str) -> bool:
    """Whether the campaign made this path, and so may remove or replace it."""
    return bool(reader.note(f"{kind} {storable(path)}"))


def add_own_path(writer: journal.Journal, kind: str, path: str) -> None:
    """This counts from the journal's next commit."""
    writer.set_note(f"{kind} {storable(path)}", True)


def command_digest(task: Task) -> int:
    extras = [json.dumps([task.stdin, sorted(task.env)])] if task.stdin or task.env else []
    return digest(len(task.command), *task.command, task.stdout or "", *task.outputs, *extras)
