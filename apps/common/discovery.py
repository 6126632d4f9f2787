"""Turns the paths a user gave into the things to read."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator

from pypilot_apps.common.errors import InputError
from pypilot_apps.common.pipes import STANDARD_INPUT
from pypilot_apps.common.sources import Source
from pypilot_apps.common.unpack import SIGNATURE_BYTES, encoding_of, form_of, reading, wide_encoding

_PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zip", ".xlsx")

# Given the names in a folder or an archive, returns those to read, in order.
Chooser = Callable[[list[str]], list[str]]


def find_sources(
    paths: Iterable[str | os.PathLike[str]],
    choose: Chooser | None = None,
    *,
    encoding: str | None = None,
    lenient: bool = False,
    keep_empty: bool = False,
) -> list[Source]:
    """List what `paths` hold, without taking anything from a pipe.

    `choose` picks among the files of a folder (not its subfolders) or of an archive that has
    several. Without it a folder is refused, and all of an archive is read. `encoding` comes from
    `codec_name`. `lenient` is for a program that takes only codes and numbers from its files.
    With `keep_empty`, a file of no bytes is listed even if its name says that it is packed.
    """
    encoding_of.cache_clear()  # a file may have been saved again
    sources: list[Source] = []
    for path in (os.fspath(given) for given in paths):
        for file in _folder_files(path, choose) if os.path.isdir(path) else [path]:
            with reading(file):
                sources += _file_sources(file, choose, encoding, keep_empty)
    return [
        source._replace(number=number, encoding=encoding, lenient=lenient)
        for number, source in enumerate(sources)
    ]


def _folder_files(folder: str, choose: Chooser | None) -> list[str]:
    with reading(folder):
        if choose is None:
            raise InputError("this is a folder; name the files in it")
        with os.scandir(folder) as entries:
            names = [e.name for e in entries if not e.is_dir() and not e.name.startswith(".")]
        chosen = choose(sorted(names))
        if not chosen:
            raise InputError("this folder holds no file to read")
    return [os.path.join(folder, name) for name in chosen]


def _file_sources(
    path: str, choose: Chooser | None, encoding: str | None, keep_empty: bool
) -> Iterator[Source]:
    if path in STANDARD_INPUT:
        # Open MPI 5.0.11 forwards the data but never its end, so reading it would hang.
        if "OMPI_COMM_WORLD_SIZE" in os.environ:
            raise InputError(
                "standard input cannot be read under Open MPI's launcher; "
                "name a file or a named pipe, or run without the launcher"
            )
        yield Source("standard input", path, 0, piped=True)
        return
    status = os.stat(path)
    if stat.S_ISFIFO(status.st_mode):
        yield Source(path, path, 0, piped=True)
        return
    if not stat.S_ISREG(status.st_mode):
        raise InputError("this is a device or a socket, not a file")
    with open(path, "rb", buffering=SIGNATURE_BYTES) as file:
        start = file.read(SIGNATURE_BYTES)
        form = form_of(start)
        # Too short to be told by its content, and it must not pass for an empty table.
        too_short = status.st_size == 1 or not (status.st_size or keep_empty)
        if too_short and path.lower().endswith(_PACKED_SUFFIXES):
            raise EOFError
        if form != "container":
            plain = form == "text" and not wide_encoding(start, encoding)
            yield Source(path, path, status.st_size, splittable=plain)
            return
        from pypilot_apps.common.containers import Archive, open_container

        file.seek(0)
        container = open_container(file)
        sizes = container.members()
    names = list(sizes)
    if choose and len(names) > 1 and isinstance(container, Archive):
        base_names = {name: name.rpartition("/")[2] for name in names}
        chosen = set(choose(sorted(set(base_names.values()))))
        names = [name for name in names if base_names[name] in chosen]
    if not names:
        raise InputError("this holds no file or sheet to read")
    total = sum(sizes.values()) or 1
    sheet = len(sizes) > 1 and not isinstance(container, Archive)
    for name in names:
        label = f"{path}[{name}]" if len(sizes) > 1 else path
        yield Source(
            label, path, status.st_size * sizes[name] // total, members=(name,), sheet=sheet
        )
