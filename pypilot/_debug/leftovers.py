"""Removes the files that a run of `check` has made, since they could hide a race in the next."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

from pypilot._trace.format import MANIFEST, RANK_FILE, TAPE_FILE


def clear_away(files: Mapping[str, bool]) -> list[str]:
    """Given the paths that a run changed, and whether each was new, return the new ones that stay.

    Only those under the current folder go. If the run has changed an older file, all stay, since
    they may hold its contents.
    """
    changed = {path: is_new for path, is_new in files.items() if not _is_trace(Path(path))}
    made = sorted(path for path, is_new in changed.items() if is_new)
    if all(changed.values()):
        for path in map(Path, reversed(made)):
            with contextlib.suppress(OSError):
                if path.is_relative_to(Path.cwd()):
                    path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()
    return list(filter(os.path.lexists, made))


def _is_trace(path: Path) -> bool:
    """Each run moves the last trace aside by itself."""
    is_part = path.name == MANIFEST or any(f.fullmatch(path.name) for f in (RANK_FILE, TAPE_FILE))
    return is_part or os.path.exists(path / MANIFEST)
