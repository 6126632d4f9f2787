"""Moves outputs between working storage and the archive.

A copy is written under a temporary name, flushed, read back, and only then given its name.
The caller removes the original only after the journal has the checksum, so a crash at any moment
leaves a whole copy in a known place. The temporary name is the same each time, so the next try
clears away what a crash left.
"""

import contextlib
import errno
import hashlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from .contents import Output, digest, files_in, look_at, sha256
from .listing import HIDDEN_PREFIX
from .modes import keep_mode


class DamagedCopy(OSError):
    pass


def damage(copy: str, key: str) -> str:
    return f"the archived {copy} does not match its checksum\nRun again to have {key} make it anew."


class Archive:
    def __init__(self, working: Path, folder: Path) -> None:
        self._working = working
        self.folder = folder

    def prepare(self) -> None:
        # A missing folder above it is more likely a disk that is not mounted.
        self.folder.mkdir(parents=self.folder.is_relative_to(self._working), exist_ok=True)

    def store(self, path: str, recorded: Output, *, replace: bool) -> Output:
        """Copy an output to the archive, and return its record with the checksum.

        Without `replace`, something else of its name there is an error.
        """
        source, target = self._working / path, self.folder / path
        found = look_at(str(source))
        if found is None and recorded.checksum:
            return recorded
        if found is None:
            raise FileNotFoundError(errno.ENOENT, "it has gone from working storage", str(source))
        # Without `parents`, so that an archive that has vanished is not made anew.
        for parent in reversed(Path(path).parents[:-1]):
            (self.folder / parent).mkdir(exist_ok=True)
        if os.path.samefile(source.parent, target.parent):
            raise OSError(errno.EINVAL, "a link makes it the working copy itself", str(target))
        checksum = _checksum(source)
        if not replace and os.path.lexists(target) and not has_checksum(target, checksum):
            problem = "this journal did not put it there; move it away, or run with --overwrite"
            raise FileExistsError(errno.EEXIST, problem, str(target))
        if not (checksum == recorded.checksum and has_checksum(target, checksum)):
            _copy(source, target, checksum)
        stamp = (look_at(str(target)) or found).stamp
        return recorded._replace(size=found.size, checksum=checksum, stamp=stamp)

    def flush(self, paths: Iterable[str]) -> None:
        """Make the names of stored outputs durable."""
        for folder in {parent for path in paths for parent in Path(path).parents}:
            _sync(self.folder / folder)

    def release(self, path: str) -> None:
        """Remove the working copy of a stored output, all at once as far as a later run can see."""
        source = self._working / path
        if source.is_dir():
            remove(_temporary(source))
            source = source.rename(_temporary(source))
        remove(source)

    def tidy(self, path: str) -> None:
        """Remove what a crash left of the release of a folder."""
        remove(_temporary(self._working / path))

    def restore(self, path: str, recorded: Output) -> None:
        target = self._working / path
        if recorded.checksum and not os.path.lexists(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            _copy(self.folder / path, target, recorded.checksum)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _copy(source: Path, target: Path, checksum: str) -> None:
    temporary = _temporary(target)
    remove(temporary)
    try:
        if source.is_dir() and not source.is_symlink():
            shutil.copytree(source, temporary, symlinks=True)
        else:
            shutil.copy2(source, temporary, follow_symlinks=False)
        for file in files_in(str(temporary)):
            if not os.path.islink(file):
                _sync(file)
        if not has_checksum(temporary, checksum):
            raise DamagedCopy(errno.EIO, "its copy does not match its checksum", str(source))
        keep_mode(str(target), str(temporary))
        if temporary.is_dir() or target.is_dir():
            remove(target)
        temporary.replace(target)
    except OSError:
        with contextlib.suppress(OSError):
            remove(temporary)
        raise


def _temporary(path: Path) -> Path:
    return path.with_name(f"{HIDDEN_PREFIX}{digest(path.name):x}")


def _sync(path: str | Path) -> None:
    file = os.open(path, os.O_RDONLY)
    try:
        os.fsync(file)
        if hasattr(os, "posix_fadvise"):
            # So that the check reads the disk's copy, not the one in memory.
            os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some file systems cannot sync a folder.
            raise
    finally:
        os.close(file)


def has_checksum(path: Path, checksum: str) -> bool:
    return os.path.lexists(path) and _checksum(path) == checksum


def _checksum(path: Path) -> str:
    """A file's SHA-256. For a folder, that of the names and checksums of all in it."""
    if path.is_symlink():
        return hashlib.sha256(b"link " + os.fsencode(path.readlink())).hexdigest()
    if path.is_dir():
        entries = [f"{inner.name}\0{_checksum(inner)}" for inner in sorted(path.iterdir())]
        return hashlib.sha256(os.fsencode("\0".join(["folder", *entries]))).hexdigest()
    if not path.is_file():
        raise OSError(errno.EINVAL, "it is not a file, a folder or a link", str(path))
    return sha256(path)
