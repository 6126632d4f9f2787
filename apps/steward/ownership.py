"""Keeps apart the files that the campaign made and those of its user.

A file of the user's is never replaced. A *leftover*, which a task made and no task declares any
more, is never taken as an input.
"""

import contextlib
import functools
import glob
import os
import shlex
import shutil
from collections.abc import Iterable, Iterator

from pypilot.journal import JournalReader
from pypilot_apps.common.errors import InputError
from pypilot_apps.common.text import tell

from .archive import has_checksum
from .contents import is_folder, look_at, names_in
from .outputs import is_kept_folder
from .patterns import PathIndex, check_pattern, folders_above
from .rules import Task, name_in
from .states import TaskStates
from .words import paths_in

_SHOWN = 3
_TO_OVERWRITE = "Move it away, or run with --overwrite to have it replaced."


def check(states: TaskStates, *, overwrite: bool) -> None:
    """Raise `InputError` if a task would read a leftover, or replace a file of the user's."""
    _check_leftovers(states)
    for number in () if overwrite else filter(states.is_due, _occupied(states)):
        task = states.plan.task(number)
        if path := users_file(states, task):
            key = next((k for k in ("stdout", "stderr") if getattr(task, k) == path), "outputs")
            raise states.plan.error(number, key, f"{task.key} {would_replace(path)}")


def would_replace(path: str) -> str:
    return f"would replace {path!r}, which this campaign did not make\n{_TO_OVERWRITE}"


def users_file(states: TaskStates, task: Task) -> str:
    """Return a file of the user's that a try would replace, or ""."""
    file_index, plan = states.file_index, states.plan
    for path in _replaced(states, task):
        if not file_index.maker(path):
            return path
    for path in task.outputs if plan.archive else ():
        copy = os.path.join(plan.archive.folder if plan.archive else "", path)
        # Any other folder in the archive is refused when the time comes to replace it.
        for name in names_in(copy) if file_index.maker(f"{path}/") and is_folder(copy) else ():
            if not (file_index.maker(path + name) or os.path.lexists(plan.folder / (path + name))):
                return plan.relative(plan.folder / (copy + name))
    return ""


def keep_edited(states: TaskStates, journal: JournalReader) -> None:
    """Move aside the outputs that have been changed since their task ran, and will be made anew."""
    plan, file_index = states.plan, states.file_index
    kept = []
    # Also of the tasks that `--only` leaves out, since their records are about to be dropped.
    for number in _occupied(states):
        for path in _replaced(states, task := plan.task(number)):
            full = plan.folder / path
            if file_index.maker(path) and not file_index.is_as_made(path) and full.lstat().st_size:
                _copy_to_edited(states, str(full), path)
                # There is a copy now, so the file may be replaced.
                if version := file_index.version(path, follow=False):
                    file_index.add(path, version, file_index.maker(path))
                kept.append(path)
        for path, archived in _edited_in_archive(states, journal, task):
            for name in names_in(archived):
                _copy_to_edited(states, archived + name, path + name)
            kept.append(path)
    if kept:
        place = plan.relative(plan.edited)
        tell("steward", f"changed since made, so copied to {place} and made anew: {_some(kept)}")


def leftovers(states: TaskStates) -> list[str]:
    """Return every leftover in working storage. Folders come after what is in them."""
    files, file_index = states.graph.files, states.file_index
    made = [path for path in file_index.made() if files.is_given(path.rstrip("/"))]
    folders = [p for p in made if p.endswith("/") and is_folder(str(states.plan.folder / p))]
    return [p for p in made if not p.endswith("/") and file_index.is_as_made(p)] + folders[::-1]


def remove(path: str) -> None:
    """Remove a leftover. A folder stays if any file is left in it."""
    if not path.endswith("/"):
        os.unlink(path)
        return
    for folder, _, _ in os.walk(path, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(folder)


def _check_leftovers(states: TaskStates) -> None:
    graph, plan = states.graph, states.plan
    if not (left := [path for path in leftovers(states) if not path.endswith("/")]):
        return
    for node in range(len(plan), graph.size):
        if graph.after(node) and (found := _left_over(states, graph.given(node))):
            raise _refusal(states, graph.after(node)[0], "inputs", found)
    for rule, first in zip(plan.rules, plan.starts, strict=False):
        for values in rule.globs.values():
            folders = [path for path in values if path not in values.inputs]
            if found := [f"{path}/" for path in folders if states.file_index.maker(f"{path}/")]:
                raise _refusal(states, first, "sweep", found)
    _check_commands(states, left)


def _check_commands(states: TaskStates, left: list[str]) -> None:
    """Refuse a command that names a leftover, a folder with one, or a pattern that matches one."""
    index = PathIndex(left)
    places = {*left, *(folder for path in left for folder in folders_above(path))}

    @functools.lru_cache(1024)
    def meant(path: str, *, in_script: bool) -> list[str]:
        if (real := states.graph.files.follow(path)) in places:
            return index.match(glob.escape(real), inside=True)
        with contextlib.suppress(ValueError):
            check_pattern(path)
            return index.match(path, inside=True) if in_script and "*" in path else []
        return []

    for number in range(len(states.plan)):
        task = states.plan.task(number)
        for path, whole in paths_in(task.command, states.graph.files.root).items():
            found = meant(path, in_script=not whole)
            # A task is often given the folder in which the others of its name have written.
            if found and found != [path]:
                found = [p for p in found if name_in(states.file_index.maker(p)) != task.name]
            if found and not states.named.is_written(task, path):
                raise _refusal(states, number, "command", found)


def _left_over(states: TaskStates, paths: Iterable[str]) -> list[str]:
    return list(filter(None, map(states.leftover, paths)))


def _refusal(states: TaskStates, reader: int, key: str, paths: list[str]) -> InputError:
    plan = states.plan
    problem = (
        f"{plan.task(reader).key} would read {_some(paths)}, which "
        f"{states.file_index.maker(paths[0])}{' and others' * (len(paths) > 1)} left behind, and "
        "which no task makes now\n"
        f"`steward clean {shlex.quote(str(plan.path))}` removes such files. "
        "With --keep it makes them your own."
    )
    return plan.error(reader, key, problem)


def _occupied(states: TaskStates) -> list[int]:
    """Return the tasks that are left to run and may find something under their files' names."""
    plan = states.plan
    roots = [str(plan.folder), *([str(plan.archive.folder)] if plan.archive else [])]
    folders: dict[str, list[str]] = {}
    found = set()
    for path, task in states.graph.files.declared():
        if not states.done[task]:
            folder = path.rpartition("/")[0]
            if folder not in folders:
                folders[folder] = [r for r in roots if os.path.isdir(os.path.join(r, folder))]
            for root in folders[folder]:
                if os.path.lexists(os.path.join(root, path)):
                    found.add(task)
    return sorted(found)


def _replaced(states: TaskStates, task: Task) -> Iterator[str]:
    """Yield the files in working storage that a try would take the place of."""
    for path in () if task.key in states.file_index.unfinished else task.outputs:
        full = os.path.join(states.plan.folder, path)
        if os.path.lexists(full) and not is_kept_folder(task, path, full):
            yield from (path + name for name in names_in(full))
    if task.log and os.path.isfile(os.path.join(states.plan.folder, task.log)):
        yield task.log


def _edited_in_archive(
    states: TaskStates, journal: JournalReader, task: Task
) -> Iterator[tuple[str, str]]:
    """Yield each output that has changed in the archive, and its copy there."""
    if not ((archive := states.plan.archive) and (row := journal.find([task.key]).get(task.key))):
        return
    # The list of outputs may have changed, so a copy is whole if it is any of the recorded ones.
    stored = {out.stamp: out.checksum for out in states.record(row).outputs if out.checksum}
    for path in task.outputs if stored else ():
        found = look_at(str(copy := archive.folder / path))
        ours = states.file_index.maker(path) or states.file_index.maker(f"{path}/")
        touched = ours and found and found.stamp not in stored
        if touched and not any(has_checksum(copy, checksum) for checksum in stored.values()):
            yield path, str(copy)


def _copy_to_edited(states: TaskStates, file: str, path: str) -> None:
    copy = first = os.path.join(states.plan.edited, path.replace("../", "").lstrip("/"))
    count = 1
    while os.path.lexists(copy):
        count += 1
        copy = f"{first}.{count}"
    os.makedirs(os.path.dirname(copy), exist_ok=True)
    shutil.copy2(file, copy, follow_symlinks=False)


def _some(paths: list[str]) -> str:
    more = f" and {len(paths) - _SHOWN:,} more" if len(paths) > _SHOWN else ""
    return ", ".join(map(repr, paths[:_SHOWN])) + more
