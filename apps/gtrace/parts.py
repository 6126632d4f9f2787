"""Finds the trace's parts, each once."""

import os
import re
from collections.abc import Callable, Sequence

from pypilot_apps.common.discovery import find_sources
from pypilot_apps.common.errors import InputError
from pypilot_apps.common.sources import Source

PART_NAME = re.compile(r"(part-\d{5}-of-\d{5})(\.csv(\.gz|\.bz2|\.xz|\.zip)?|\.zip|\.xlsx)", re.I)


def find_parts(
    paths: Sequence[str], warn: Callable[[str], None], encoding: str | None = None
) -> list[Source]:
    def choose(names: list[str]) -> list[str]:
        chosen = list(filter(PART_NAME.fullmatch, names))
        if not chosen:
            raise InputError(
                "this holds no file named like part-00000-of-00500.csv.gz; "
                "name the files to count, or the job_events folder itself"
            )
        for name in names:
            if name.startswith("part-") and not PART_NAME.fullmatch(name):
                warn(f"{name} is not named as a part is, and is left out")
        return chosen

    real_folders: dict[str, str] = {}
    parts: dict[tuple[str, str], Source] = {}
    for source in find_sources(paths, choose, encoding=encoding, lenient=True):
        # An archive of one file is that file; one of several is a folder.
        members = () if source.name == source.path else source.members
        folder, name = os.path.split(os.path.join(source.path, *members))
        if folder not in real_folders:
            real_folders[folder] = os.path.realpath(folder)
        part = PART_NAME.fullmatch(name)
        key = real_folders[folder], part[1].lower() if part else name
        other = parts.setdefault(key, source)
        if other is not source and os.path.basename(other.name) == os.path.basename(source.name):
            warn(f"{source} is given more than once, and counts once")
        # An interrupted gunzip leaves a short plain file that looks whole; a packed one cannot.
        elif other.splittable and not source.splittable:
            parts[key] = source
    return sorted(parts.values(), key=lambda source: source.number)
