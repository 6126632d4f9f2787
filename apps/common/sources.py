"""One thing to read. `discovery` finds these."""

from typing import NamedTuple


class Source(NamedTuple):
    """One file, member of an archive or sheet of a workbook. It prints as its name."""

    name: str
    path: str
    size: int  # as stored; 0 for a pipe
    number: int = 0  # its place among all the inputs
    splittable: bool = False  # plain text, which can be read from any offset
    piped: bool = False  # only MAIN can read it
    members: tuple[str, ...] = ()
    sheet: bool = False  # one of a workbook's several, so it may hold only notes
    encoding: str | None = None  # as the user gave it; see `unpack.encoding_of`
    lenient: bool = False  # bytes that are no text become U+FFFD, and are not refused

    def __str__(self) -> str:
        return self.name
