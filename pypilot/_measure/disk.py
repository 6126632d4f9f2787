"""The files that a command writes, and the space that they take."""

import os

from pypilot._os import procfs


class DiskUse:
    """Adds up named outputs and whatever else the tree has been seen to write."""

    def __init__(self, outputs: list[str], inherited: list[int]) -> None:
        self._outputs = outputs
        self._inherited = inherited
        self._seen: set[str] = set()
        # What a file held before the command wrote to it is not the command's doing.
        self._old_sizes = dict(filter(None, map(procfs.regular_file, inherited)))

    def measure(self, pids: list[int]) -> int:
        sizes = {}
        for pid in pids:
            for file in procfs.files_being_written(pid):
                self._old_sizes.setdefault(file.identity, file.length * file.may_hold_old_data)
                sizes[file.identity] = file.length
                self._seen.add(file.path)
        places: list[str | int] = [*self._seen, *self._inherited]
        sizes.update(filter(None, map(procfs.regular_file, places)))
        grown = {
            identity: max(0, size - self._old_sizes.get(identity, 0))
            for identity, size in sizes.items()
        }
        for output in self._outputs:
            inside = [f"{folder}/{name}" for folder, _, names in os.walk(output) for name in names]
            grown.update(filter(None, map(procfs.regular_file, [output, *inside])))
        return sum(grown.values())


def output_being_written(outputs: list[str], pids: list[int]) -> str | None:
    """Return an output that one of the processes has open for writing, or a file inside it."""
    files = [file.path for pid in pids for file in procfs.files_being_written(pid)]
    for output in outputs:
        place = os.path.realpath(output)
        if any(file == place or file.startswith(f"{place}/") for file in files):
            return output
    return None
