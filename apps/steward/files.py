"""The files that a plan's tasks make, and which of them an input means.

A *slot* is one output of one task. A file is known by its name in the plan and, where links above
it give it another, by that too. An output that is itself a link is not followed, since its task
replaces it.
"""

import glob
import os
from array import array
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pypilot_apps.common.errors import InputError

from .listing import Links, Listing
from .patterns import PathIndex, check_pattern, folders_above
from .plan import Plan


class InputSource(NamedTuple):
    """What an input stands for."""

    slots: list[int]
    log_writers: list[int]
    pattern: str | None = None
    """The pattern that matches its files, unless it is a single file."""
    exists: bool = False
    """Whether it is the literal name of a file or folder on disk."""
    linked: set[int] | None = None
    """If any link is on the way to its files, the slots that only links lead to."""


class Files:
    def __init__(self, plan: Plan) -> None:
        """Raises `InputError` for an output that is not its task's alone."""
        self._plan = plan
        self.root = os.path.join(plan.folder, "")
        self._links = Links(plan.folder)
        self.listing = Listing(plan.folder)
        self.first_slot = array("q", [0])
        self.owner = array("q")
        # By path: an output's slot, or for a log its task's number as ~task, which is negative.
        self._made: dict[str, int] = {}
        self._other_names: set[str] = set()
        self._folders: list[str] = []
        self._add_outputs()
        self._check_outputs()
        self._made_index, self._folder_index = PathIndex(self._made), PathIndex(self._folders)

    def find(self, text: str) -> InputSource:
        """An input is a name if anything has that name, or will have. Else it is a pattern.

        Raises ValueError for a pattern that is past the limits.
        """
        if made := self._holder(text):
            return self._meaning([made])
        real = self._links.follow(text, self._holder)
        if made := self._holder(real):
            return self._meaning([], [made])
        full = os.path.join(self.root, text)
        exists = os.path.exists(full)
        if exists and not os.path.isdir(full):
            return InputSource([], [], exists=True)
        folder = self._match("**" if text == "." else glob.escape(text))
        if exists or folder.slots or folder.log_writers or not glob.has_magic(text):
            return folder._replace(exists=exists)
        check_pattern(text)
        return self._match(text)

    def given(self, pattern: str, *, afresh: bool = False) -> Iterator[str]:
        """Yield a pattern's files that no task declares. `afresh` reads their folders again."""
        listing = Listing(self._plan.folder) if afresh else self.listing
        for path in dict.fromkeys(listing.files(pattern)):
            if not (self._holder(path) or self._plan.is_bookkeeping(path, pattern)):
                real = self._links.follow(path, self._holder)
                if real == path or not (self._holder(real) or self._plan.is_journal(real)):
                    yield path

    def holder(self, path: str) -> str | None:
        """Return the declared file or folder that a path is, lies in or leads to."""
        return self._holder(path) or self._holder(self._links.follow(path, self._holder))

    def maker(self, path: str) -> int:
        """Return the task that declares a `holder`."""
        return self._task(self._made[path])

    def is_given(self, path: str) -> bool:
        """Whether a path is neither a task's nor the journal's."""
        return not (self.holder(path) or self._plan.is_journal(path))

    def follow(self, path: str) -> str:
        return self._links.follow(path, self._holder)

    def declared(self) -> Iterator[tuple[str, int]]:
        """Yield every output and log, with its task."""
        return ((path, self._task(number)) for path, number in self._made.items())

    def is_declared(self, path: str) -> bool:
        """Whether the plan has this very name for an output, or for a folder that holds it."""
        return (made := self._holder(path)) is not None and made not in self._other_names

    def _holder(self, path: str) -> str | None:
        if path in self._made:
            return path
        return next(filter(self._made.__contains__, folders_above(path)), None)

    def _match(self, pattern: str) -> InputSource:
        links = [pair for pair in self.listing.links(pattern) if not self._holder(pair[0])]
        behind = []
        for link, rest in links:
            target = self._links.follow(link, self._holder)
            made = self._holder(target)
            if made and (made != target or not rest):
                behind.append(made)
            elif not os.path.isfile(os.path.join(self.root, target)):
                behind += self._matching(self._links.shortened(f"{glob.escape(target)}/{rest}"))
        meaning = self._meaning(self._matching(pattern), behind)
        return meaning._replace(
            pattern=pattern, linked=meaning.linked or (set() if links else None)
        )

    def _matching(self, pattern: str) -> list[str]:
        paths = self._made_index.match("**" if pattern == "." else pattern, inside=True)
        for above in folders_above(pattern) if self._folders else ():
            paths += self._folder_index.match(above)
        return paths

    def _meaning(self, named: list[str], behind_links: Iterable[str] = ()) -> InputSource:
        found = dict.fromkeys([self._made[path] for path in (*named, *behind_links)])
        linked = None
        if behind_links or self._other_names:
            linked = found.keys() - {self._made[p] for p in named if p not in self._other_names}
        slots = [slot for slot in found if slot >= 0]
        return InputSource(slots, [~log for log in found if log < 0], linked=linked or None)

    def _add_outputs(self) -> None:
        for rule, first in zip(self._plan.rules, self._plan.starts, strict=False):
            for task, row in enumerate(rule.sweep, first):
                paths = rule.paths("outputs", row)
                for path in paths:
                    self.owner.append(task)
                    self._add(path, len(self.owner) - 1)
                self.first_slot.append(len(self.owner))
                for place in rule.folder_places:
                    self._folders += {paths[place], self._links.place(paths[place])}
                if (log := rule.stream("stderr", row)) and log != os.devnull and log not in paths:
                    self._add(log, ~task)

    def _add(self, path: str, number: int) -> None:
        if self._made.setdefault(path, number) != number:
            raise self._bad_output(number, path, f"which {self._key_of(path)} makes too")
        if (real := self._links.place(path)) != path:
            if self._made.setdefault(real, number) != number:
                problem = f"which a link makes {real!r}, and {self._key_of(real)} makes that too"
                raise self._bad_output(number, path, problem)
            self._other_names.add(real)

    def _check_outputs(self) -> None:
        """Outputs are set aside before a try and moved afterwards, so they must be a task's own."""
        plan = self._plan
        archives = [plan.relative(plan.archive.folder)] if plan.archive else []
        vital = {".", "/", plan.path.name, *archives}
        vital.update(map(plan.relative, [plan.journal, *plan.sweep_files]))
        vital.update([self._links.follow(path) for path in vital])
        roots = [self.root, os.path.realpath(self.root)]
        vital.update(*(folders_above(path) for path in [*vital, *roots]))
        checked = set()
        for path, number in self._made.items():
            if path in vital or path.endswith("..") or plan.is_journal(path):
                raise self._bad_output(
                    number, path, "which is or holds the plan, a sweep, the journal or the archive"
                )
            if path.startswith("/dev/") and not path.startswith("/dev/shm/"):
                raise self._bad_output(number, path, "which is a device, not a file")
            if (parent := path.rpartition("/")[0]) in checked and not path.startswith("/"):
                continue
            checked.add(parent)
            archived = plan.archive and number >= 0 and path not in self._other_names
            if archived and path.startswith(("/", "../")):
                raise self._bad_output(number, path, "but only the plan's folder can be archived")
            for folder in folders_above(path):
                if folder in self._made:
                    problem = f"inside an output of {self._key_of(folder)}"
                    raise self._bad_output(number, path, problem)
                if folder in archives:
                    raise self._bad_output(number, path, "which is inside the archive")

    def _bad_output(self, number: int, path: str, problem: str) -> InputError:
        task = self._task(number)
        problem = f"{self._plan.task(task).key} makes {path!r}, {problem}"
        return self._plan.error(task, "outputs" if number >= 0 else "stderr", problem)

    def _key_of(self, path: str) -> str:
        return self._plan.task(self.maker(path)).key

    def _task(self, number: int) -> int:
        return self.owner[number] if number >= 0 else ~number
