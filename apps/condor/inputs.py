"""Finds the files to read, and turns what the processes found in them into warnings."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NoReturn

from pypilot.progress import format_size
from pypilot_apps.common.blocks import Block
from pypilot_apps.common.discovery import find_sources
from pypilot_apps.common.errors import InputError
from pypilot_apps.common.sources import Source
from pypilot_apps.common.unpack import NOT_TEXT

# A JSON export may have all its ads on one line.
LINE_LIMIT = 64 << 20
AD_LIMIT = 8 << 20

Warn = Callable[[str], None]

# Jobs write what they like into these folders of a schedd's SPOOL.
_JOB_SANDBOX = re.compile(r"cluster\d+\.proc-?\d+\.subproc\d+")


class Findings:
    """What a process saw in its part of one source."""

    def __init__(self) -> None:
        self.recognised = False
        self.objection: str | None = None  # stands unless some part is recognised
        self.warnings: list[str] = []
        self.other_ads = 0  # which are no job's, or only part of one


def objection_to(error: InputError, wrong_kind: str) -> str:
    """Say why a file's start cannot be read. Many a binary file starts as wide text does."""
    return f"{wrong_kind}; {NOT_TEXT}" if error.problem == NOT_TEXT else error.problem


def find_inputs(paths: Sequence[str]) -> list[Source]:
    files = [file for path in paths for file in _files(path)]
    return find_sources(files, choose=list)


def _files(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    files = list(filter(os.path.isfile, _walk(path)))
    if not files:
        raise InputError("this folder holds no file to read", path)
    return files


def _walk(top: str) -> Iterator[str]:
    def refuse(error: OSError) -> NoReturn:
        raise InputError(str(error.strerror).lower(), error.filename)

    for folder, subfolders, names in os.walk(top, onerror=refuse):
        subfolders[:] = sorted(
            name for name in subfolders if name[0] != "." and not _JOB_SANDBOX.match(name)
        )
        yield from (os.path.join(folder, name) for name in sorted(names) if name[0] != ".")


def review(paths: Sequence[str], shares: Iterable[Mapping[Source, Findings]], warn: Warn) -> None:
    """Pass on the warnings, in the order of the files.

    A file of the wrong kind is an error if the user named it. In a folder, it is skipped.
    """
    parts: dict[Source, list[Findings]] = {}
    for share in shares:
        for source, findings in share.items():
            parts.setdefault(source, []).append(findings)
    named = set(paths)
    refused = []
    for source in sorted(parts, key=lambda source: source.number):
        objection = next((part.objection for part in parts[source] if part.objection), None)
        recognised = any(part.recognised for part in parts[source])
        if recognised or objection is None:
            if not recognised:
                warn(f"{source} is empty")
            if others := sum(part.other_ads for part in parts[source]):
                warn(f"{source}: left out {counted(others, 'ad')} with no job id or no JobStatus")
            for warning in sorted(text for part in parts[source] for text in part.warnings):
                warn(f"{source}: {warning}")
        elif source.path in named and source.name in (source.path, "standard input"):
            raise InputError(objection, source)
        else:
            refused.append(InputError(objection, source))
    if refused and len(refused) == len(parts):
        raise refused[0]
    for error in refused:
        warn(f"skipped {error}")


def check_ad_length(length: int, block: Block) -> None:
    if length > AD_LIMIT:
        problem = f"an ad is longer than {format_size(AD_LIMIT)}; is this a job history?"
        raise InputError(problem, block.source, block.first_line)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
