"""Recognises files by their content, and reads one again only if its stamp has changed."""

import hashlib
import os
import stat
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from .listing import holds, walk

DIGESTS = 2**63
"""Digests of files are added, so that their order does not matter, modulo this."""

# The steps of a file system's clock, where it does and does not give fractions of a second.
_FINE_TICK_NS, _COARSE_TICK_NS = 2 * 10**7, 2 * 10**9


class Version(NamedTuple):
    stamp: int
    """The digest of the file's size, times and inode. 0 matches no file."""
    content: int


class Output(NamedTuple):
    """A file, or a folder taken as a whole. It has a checksum once it is in the archive."""

    size: int
    modified_ns: int
    checksum: str | None = None
    target: tuple[int, int] | None = None
    """If it is or holds links, the size and latest change of what they lead to."""
    stamp: int = 0
    """The stamp of the copy that was last checked, which may be the archive's."""
    content: int = 0
    names: Sequence[str] | None = None
    """For a folder, the files in it that `content` covers."""
    beyond: int = 0
    """The digest of what else its readers see: files put in it later, and links' targets."""


def digest(*values: object) -> int:
    """63 bits that stand for some strings and numbers, the same in every Python."""
    text = "\0".join(map(str, values)).encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest()) >> 1


def content_of(checksum: str) -> int:
    """The content of a plain file that has this SHA-256."""
    return int(checksum[:16], 16) >> 1


def stamp_of(status: os.stat_result) -> int:
    # The device's number is left out, as hosts that mount one file system disagree on it.
    return digest(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def status_of(path: str, *, follow: bool = True) -> os.stat_result | None:
    try:
        return os.stat(path, follow_symlinks=follow)
    except (OSError, ValueError):
        return None


def read_version(
    path: str, status: os.stat_result, known: Version | None = None, *, finished: bool = False
) -> Version:
    """Return `known` if the file still has its stamp, and else read the file.

    A second write within one tick of the clock would leave the stamp as it is. So a file that has
    only just changed gets none, unless its writer is known to have `finished`.
    """
    stamp = stamp_of(status)
    if known and known.stamp == stamp:
        return known
    tick = _FINE_TICK_NS if status.st_ctime_ns % 10**9 else _COARSE_TICK_NS
    settled = finished or abs(time.time_ns() - status.st_ctime_ns) > tick
    try:
        if stat.S_ISLNK(status.st_mode):
            content = digest("link", os.readlink(path))
        elif stat.S_ISREG(status.st_mode):
            content = content_of(sha256(path))
        else:
            content = digest("kind", stat.S_IFMT(status.st_mode))
    except PermissionError:
        content = digest("unreadable", status.st_size, status.st_mtime_ns)
    except FileNotFoundError:
        return Version(0, 0)
    return Version(stamp if settled else 0, content)


def sha256(path: str | os.PathLike[str]) -> str:
    checksum = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        while block := file.read(2**20):
            checksum.update(block)
    return checksum.hexdigest()


def versions_in(path: str) -> dict[str, Version]:
    """Read a finished output's files, named as by `names_in`."""
    files = {name: path + name for name in names_in(path)}
    return {name: read_version(f, os.lstat(f), finished=True) for name, f in files.items()}


def sum_of(versions: Mapping[str, Version]) -> int:
    """The content of an output with these files."""
    if "" in versions:
        return versions[""].content
    return sum([digest(name, version.content) for name, version in versions.items()]) % DIGESTS


def with_content(output: Output, versions: Mapping[str, Version]) -> Output:
    names = None if "" in versions else list(versions)
    return output._replace(content=sum_of(versions), names=names)


def look_at(path: str) -> Output | None:
    """Return what can be said of an output without reading it, or None if it is not there."""
    try:
        status = os.lstat(path)
        if stat.S_ISREG(status.st_mode):
            return Output(status.st_size, status.st_mtime_ns, stamp=stamp_of(status))
        files = {name: os.lstat(path + name) for name in names_in(path)}
    except (FileNotFoundError, NotADirectoryError):
        return None
    stamp = digest(*files, *map(stamp_of, files.values()))
    target = look_behind(links_out_of(path))
    return Output(*_totals(files.values()), target=target, stamp=stamp)


def links_out_of(path: str) -> list[str]:
    """Return an output that is a link, or the links in a folder that lead out of it."""
    if os.path.islink(path):
        return [path]
    inside = os.path.realpath(path)
    links = filter(os.path.islink, files_in(path))
    return [link for link in links if not holds(inside, os.path.realpath(link))]


def files_behind(links: Iterable[str]) -> list[str]:
    files = []
    for link in links:
        if not os.path.isdir(link):
            files.append(link)
        elif not holds(os.path.realpath(link), os.path.realpath(os.path.dirname(link))):
            files += [entry.path for entry in walk("", link) if not entry.is_folder]
    return list(filter(os.path.isfile, files))


def look_behind(links: Iterable[str]) -> tuple[int, int] | None:
    """Return the size and latest change of the files that paths lead to, if there are any."""
    found = [os.stat(file) for file in files_behind(links)]
    return _totals(found) if found else None


def _totals(files: Collection[os.stat_result]) -> tuple[int, int]:
    return sum(f.st_size for f in files), max((f.st_mtime_ns for f in files), default=0)


def files_in(path: str) -> Iterator[str]:
    """Yield a file itself, or all in a folder, in a fixed order. Links are not followed."""
    if is_folder(path):
        for name in sorted(os.listdir(path)):
            yield from files_in(os.path.join(path, name))
    else:
        yield path


def names_in(path: str) -> list[str]:
    """Return what each of `files_in` adds to the path: "" for a file, "/a/b" in a folder."""
    return [file[len(path) :] for file in files_in(path)]


def is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)
