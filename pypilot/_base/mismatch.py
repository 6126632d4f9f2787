"""Lays out a mismatch: what differs, a row for each side, and what to do."""

from collections.abc import Sequence

from pypilot._base.errors import FormatMismatch
from pypilot._base.subject import Subject


def side_by_side(heading: str, sides: Sequence[Sequence[str]], advice: str) -> str:
    """Each side has the same number of cells, which are set in columns."""
    widths = [max(map(len, column)) for column in zip(*sides, strict=True)]
    rows = ("  ".join(["", *map(str.ljust, side, widths)]).rstrip() for side in sides)
    return "\n".join([heading, *rows, advice])


def members_disagree(team: object, sides: Sequence[Sequence[str]], advice: str) -> str:
    return side_by_side(f"the members of {team} disagree", sides, advice)


def team_mismatch(team: Subject, text: str) -> FormatMismatch:
    """Return an error that the job reports once, however many of the team's members raise it."""
    error = FormatMismatch(text)
    error._team = team
    return error
