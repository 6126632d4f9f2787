"""Finds the trace's parts, each once."""

import os
import re
from collections.abc import Callable, Sequence

from pypilot_apps.common.discovery import find_sources
from pypilot_apps.common.errors import InputError
from pypilot_apps.common.sources import Source

PART_NAME = re.compile(r"(part-\d{5}-of-\d{5})(\.csv(\.gz|\.bz2|\.xz|\.zip)?|\.zip|\.xlsx)", re.I)
_STEM = re.compile(r"part-\d{5}-of-\d{5}", re.I)
_STEM_LENGTH = len("part-00000-of-00500")
_NEARLY_ALL = 0.9


class Notes:
    """Where a process says what it has left out."""

    def __init__(self, warn: Callable[[str], None], *, allow_incomplete: bool = False) -> None:
        self.warn = warn
        self.allow_incomplete = allow_incomplete

    def incomplete(self, problem: str, source: Source | None = None) -> None:
        """Refuse input that has lost events, unless the user has said to go on."""
        if not self.allow_incomplete:
            raise InputError(
                f"{problem}; replace it, or give --allow-incomplete to leave it out", source
            )
        self.warn(f"{InputError(problem, source)}, and is left out")


def find_parts(paths: Sequence[str], notes: Notes, encoding: str | None = None) -> list[Source]:
    def choose(names: list[str]) -> list[str]:
        chosen = list(filter(PART_NAME.fullmatch, names))
        if not chosen:
            raise InputError(
                "this holds no file named like part-00000-of-00500.csv.gz; "
                "name the files to count, or the job_events folder itself"
            )
        present = {name[:_STEM_LENGTH].lower() for name in chosen}
        for name in sorted({*names} - {*chosen}):
            stem = _STEM.search(name)
            if stem and stem[0].lower() not in present:
                notes.incomplete(f"{name} is an unfinished or renamed part")
            elif stem or name.startswith("part-"):
                notes.warn(f"{name} is not named as a part is, and is left out")
        return chosen

    real_folders: dict[str, str] = {}
    parts: dict[tuple[str, str], Source] = {}
    found = find_sources(
        paths, choose, encoding=encoding, lenient=True, keep_empty=notes.allow_incomplete
    )
    for source in found:
        # An archive of one file is that file; one of several is a folder.
        members = () if source.name == source.path else source.members
        folder, name = os.path.split(os.path.join(source.path, *members))
        if folder not in real_folders:
            real_folders[folder] = os.path.realpath(folder)
        part = PART_NAME.fullmatch(name)
        key = real_folders[folder], part[1].lower() if part else name
        other = parts.setdefault(key, source)
        if other is not source and os.path.basename(other.name) == os.path.basename(source.name):
            notes.warn(f"{source} is given more than once, and counts once")
        # An interrupted gunzip leaves a short plain file that looks whole; a packed one cannot.
        elif other.splittable and not source.splittable:
            parts[key] = source
    for name in _gaps({name for _, name in parts}):
        notes.incomplete(f"{name} is missing from a table that is nearly whole")
    return sorted(parts.values(), key=lambda source: source.number)


def _gaps(names: set[str]) -> list[str]:
    """Return the parts that are missing before the last one, where few enough are for an accident.

    Users often count only the first parts, or a selection, and that is no fault.
    """
    stems = set(filter(_STEM.fullmatch, names))
    if not stems:
        return []
    _, last, _, total = max(stems).split("-")
    if len(stems) < _NEARLY_ALL * int(total):
        return []
    return sorted({f"part-{number:05}-of-{total}" for number in range(int(last))} - stems)
