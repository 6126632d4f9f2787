"""The values of a sweep over `{ glob = "..." }`.

They must be the same before and after a run. So what the plan's tasks make counts by the plan,
not by the disk: the outputs of the tasks written above the sweep do, and no others.
"""

import glob
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from .listing import Links, Listing
from .patterns import PathIndex, check_pattern, folders_above
from .rules import Rule
from .sweeps import Matches


class Globber:
    """`declared` are the rules whose files are passed over on disk."""

    def __init__(
        self, root: Path, is_bookkeeping: Callable[[str, str], bool], declared: Iterable[Rule]
    ) -> None:
        self._prefix = os.path.join(root, "")
        self._is_bookkeeping = is_bookkeeping
        self._links = Links(root)
        self._listing = Listing(root)
        self._declared = {
            path
            for rule in declared
            for part in ("outputs", "stderr")
            for path in self._of(rule, part)
        }

    def matches(self, text: str, above: Sequence[Rule], outputs: Iterable[str]) -> Matches:
        """Raises ValueError if nothing matches. `outputs` are the sweeping task's, unfilled."""
        check_pattern(text)
        pattern = os.path.normpath(text).removeprefix(self._prefix)
        # Such a folder appears with the task's first run.
        own_folders = {
            folder for path in outputs for folder in folders_above(os.path.normpath(path))
        }
        is_input = {
            entry.path: not entry.is_folder
            for entry in self._listing.match(f"{pattern}/*" if pattern.endswith("**") else pattern)
            if (entry.is_folder or not text.endswith("/")) and self._is_given(entry.path, pattern)
        }
        is_input.update(self._yet_to_come(pattern, above, folders_only=text.endswith("/")))
        if not (paths := sorted(is_input.keys() - own_folders)):
            raise ValueError(f"{text!r} matches no file, and no output of a task above this one")
        return Matches(paths, {path for path in paths if is_input[path]})

    def _is_given(self, path: str, pattern: str) -> bool:
        place = self._links.place(path)
        declared = not self._declared.isdisjoint([place, *folders_above(place)])
        return not (declared or self._is_bookkeeping(path, pattern))

    def _yet_to_come(
        self, pattern: str, above: Sequence[Rule], *, folders_only: bool
    ) -> Iterator[tuple[str, bool]]:
        """Yield the outputs that match, with True, and the folders above them, with False."""
        *folders, _ = pattern.split("/")
        start = "/".join(itertools.takewhile(lambda name: not glob.has_magic(name), folders))
        real_start = self._links.follow(start) if start else "."
        rest = pattern.removeprefix(start).lstrip("/") if start else pattern
        real_pattern = os.path.normpath(os.path.join(glob.escape(real_start), rest))
        outputs = {path for rule in above for path in self._of(rule, "outputs")}
        whole = {
            self._links.place(rule.paths("outputs", row)[place])
            for rule in above
            for place in rule.folder_places
            for row in rule.sweep
        }
        for folder in folders_above(real_pattern):
            if made := PathIndex(whole).match(folder):
                raise ValueError(
                    f"what a task will put in {min(made)!r} is not known before the run; "
                    "sweep over it in a plan of its own"
                )
        parents = {folder for path in outputs for folder in folders_above(path)}
        for path in PathIndex(parents | (whole if folders_only else outputs)).match(real_pattern):
            inner = path.removeprefix(os.path.join(real_start, ""))
            yield os.path.join(start, inner), path in outputs

    def _of(self, rule: Rule, part: str) -> Iterator[str]:
        for row in rule.sweep if rule.templates[part] else ():
            yield from map(self._links.place, rule.paths(part, row))
