from collections.abc import Callable, Sequence
from typing import Any

class Scanner:
    """Reads lines of `width` cells, which may be in quotes, and passes over empty lines.

    A field is a cell's position and a function from its bytes to a code from 1 to 65,535, or to 0
    for a bad value. Each line gives a row of codes, in which `None` for a field leaves a gap. The
    cell at `number_position` holds a whole number of up to 15 digits. A line that may have fewer
    than `shortest` bytes besides its quotes is left to the parser. Tests turn `avx2` off.
    """

    def __init__(
        self,
        delimiter: str,
        width: int,
        fields: Sequence[tuple[int, Callable[[bytes], int]] | None],
        number_position: int | None = None,
        shortest: int = 0,
        avx2: bool = True,
    ) -> None: ...
    def read(self, text: bytes, start: int, codes: Any, numbers: Any) -> tuple[int, int, int]:
        """Fill `codes` (uint16) row by row and `numbers` (uint64), from offset `start` on.

        Returns the number of lines read, the offset of the last, and that of the first not read.
        """

    def count(self, text: bytes, counts: Any) -> int:
        """Add each line to `counts[its code - 1]` (uint64). Return where reading stopped."""
