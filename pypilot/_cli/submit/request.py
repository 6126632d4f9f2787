"""What the user asks of a batch system, and what is then handed to it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import click

# A program's way to say that it has saved its work and should be run again.
AGAIN_STATUS = 85


@dataclass(frozen=True)
class Request:
    name: str
    # The name of this submission's files, without a suffix.
    stem: str
    command: list[str]
    processes: int
    seconds: float
    memory: int | None
    again: int
    options: list[str]


@dataclass(frozen=True)
class Submission:
    text: str
    suffix: str
    # The command that submits the file, whose path comes last.
    submitter: list[str]
    # Any other files that the job needs, by name. They are never shown.
    private_files: dict[str, str] = field(default_factory=dict)


def job_name(command: list[str]) -> str:
    """Name a job after its program, in letters that need no quoting anywhere."""
    program, *arguments = command
    if program in ("python", "python3"):
        program = next((word for word in arguments if not word.startswith("-")), program)
    return re.sub(r"[^A-Za-z0-9_]+", "-", Path(program).stem)[:40].strip("-") or "pypilot"


def refuse_line_breaks(words: Iterable[str], place: str) -> None:
    for word in words:
        if "\n" in word or "\r" in word:
            raise click.UsageError(f"{word!r} has a line break, which {place} cannot hold.")
