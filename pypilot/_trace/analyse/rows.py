"""What the findings' tables have in common."""

from typing import Any, SupportsInt

Row = dict[str, Any]

LONGEST_TABLE = 10
NOTABLE_SHARE = 1 / 3


def seconds_of(nanoseconds: SupportsInt) -> float:
    return int(nanoseconds) / 1e9
