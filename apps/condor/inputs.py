"""Finds the files to read, and judges what the processes found in them."""

import enum
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, NoReturn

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
# What HTCondor itself names so is empty after a rotation, and is no export that failed.
_DAEMONS_FILE = re.compile(
    r"((epoch_|startd_)?history(\.\d[\dT.]*)?|[A-Z]\w+Log([.-].*)?)(\.[gx]z)?"
)
_NO_JOBS = "the file is empty, as when an export has failed"


class OtherAd(enum.Enum):
    """Why an ad is left out."""

    NO_JOB = "of no job, such as the records of file transfers"
    DAEMON = "of machines or daemons, as condor_status prints them, and not of jobs"
    TRIMMED = "of jobs with no id or no JobStatus; export whole ads, without -attributes"


class Findings:
    """What a process saw in its part of one source."""

    def __init__(self) -> None:
        self.recognised = False
        self.objection: str | None = None  # stands unless some part is recognised
        self.warnings: list[str] = []
        self.faults: list[str] = []  # by which the figures would be wrong, if it is recognised
        self.other_ads: Counter[OtherAd] = Counter()
        self.is_empty_list = False  # of a JSON or XML export that found no job

    def cannot_start(self, error: InputError, wrong_kind: str) -> None:
        """Note why a file's start cannot be read. Many a binary file starts as wide text does."""
        if error.problem == NOT_TEXT:
            self.objection = f"{wrong_kind}; {NOT_TEXT}"
        elif error.problem.endswith("not a text file"):
            self.objection = error.problem
        else:
            self.recognised = True  # It may well hold jobs.
            self.faults.append(error.problem)


class Inputs(NamedTuple):
    """What the command line says of the files."""

    paths: Sequence[str]
    encoding: str | None = None
    allow_incomplete: bool = False

    def find(self) -> list[Source]:
        files = [file for path in self.paths for file in _files(path)]
        first_names: dict[str, str] = {}
        for file in files:
            first_names.setdefault(os.path.realpath(file), file)
        return find_sources(first_names.values(), choose=list, encoding=self.encoding)

    def refuse(self, fault: InputError, warn: Warn) -> None:
        """Stop at what would make a figure wrong, unless the user has said to go on."""
        if not self.allow_incomplete:
            advice = "Add --allow-incomplete to report on what can be counted."
            raise InputError(f"{fault.problem}. {advice}", fault.source)
        warn(str(fault))

    def review(self, shares: Iterable[Mapping[Source, Findings]], warn: Warn) -> None:
        """Pass on the warnings and refuse the faults, in the order of the files.

        A file of the wrong kind is an error if the user named it. In a folder, it is skipped.
        """
        parts: dict[Source, list[Findings]] = {}
        for share in shares:
            for source, findings in share.items():
                parts.setdefault(source, []).append(findings)
        wholes = {s: _joined(parts[s]) for s in sorted(parts, key=lambda source: source.number)}
        suffixes = {_suffix(source) for source, whole in wholes.items() if whole.recognised} - {""}
        named = set(self.paths)
        skipped = []
        for source, whole in wholes.items():
            is_named = source.path in named and source.name in (source.path, "standard input")
            for kind in OtherAd:
                if count := whole.other_ads[kind]:
                    remark = f"left out {counted(count, 'ad')} {kind.value}"
                    if kind is OtherAd.DAEMON and not whole.recognised:
                        whole.objection = (
                            f"this is no HTCondor job history: it holds ads {kind.value}"
                        )
                    else:
                        (whole.warnings if kind is OtherAd.NO_JOB else whole.faults).append(remark)
            if whole.recognised or whole.other_ads[OtherAd.TRIMMED]:
                for fault in whole.faults:
                    self.refuse(InputError(fault, source), warn)
                for warning in whole.warnings:
                    warn(f"{source}: {warning}")
            elif whole.objection and is_named:
                raise InputError(whole.objection, source)
            elif whole.objection:
                skipped.append(InputError(whole.objection, source))
            elif whole.is_empty_list or _DAEMONS_FILE.fullmatch(os.path.basename(source.name)):
                warn(f"{source} is empty")
            elif is_named or _suffix(source) in suffixes:
                self.refuse(InputError(_NO_JOBS, source), warn)
            else:
                skipped.append(InputError(_NO_JOBS, source))
        if skipped and len(skipped) == len(wholes):
            raise skipped[0]
        for error in skipped:
            warn(f"skipped {error}")


def _joined(parts: Sequence[Findings]) -> Findings:
    whole = Findings()
    whole.recognised = any(part.recognised for part in parts)
    whole.is_empty_list = any(part.is_empty_list for part in parts)
    whole.objection = next((part.objection for part in parts if part.objection), None)
    whole.warnings = sorted(text for part in parts for text in part.warnings)
    whole.faults = sorted({text for part in parts for text in part.faults})
    whole.other_ads = sum((part.other_ads for part in parts), Counter())
    return whole


def _suffix(source: Source) -> str:
    return os.path.splitext(source.name)[1]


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


def check_ad_length(length: int, block: Block) -> None:
    if length > AD_LIMIT:
        problem = f"an ad is longer than {format_size(AD_LIMIT)}; is this a job history?"
        raise InputError(problem, block.source, block.first_line)


def host_spellings(names: Iterable[str]) -> dict[str, str]:
    """Give one spelling, in lower case if there is such, to names that DNS holds to be the same."""
    ordered = sorted(names)
    chosen = {name.lower(): name for name in ordered}
    return {name: chosen[name.lower()] for name in ordered}


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
