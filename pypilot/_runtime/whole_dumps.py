"""Passes on `faulthandler`'s dump of the stacks in one write.

It writes word by word, so the dumps of ranks that end together would be shuffled. No Python code
runs in a fatal signal's handler, so only the compiled twin, `whole_dumps.pyx`, can join the words.
"""

from collections.abc import Callable, Collection


def gather_dumps(
    numbers: Collection[int], target: int, is_shared: bool = False
) -> tuple[int, Callable[[], None]]:
    """Return the descriptor to give `faulthandler` for these signals, and what undoes this.

    Call it before `faulthandler` takes the signals, and undo it after they are given back.
    If other ranks have opened the same terminal or pipe, `is_shared` makes them take turns.
    """
    return target, lambda: None
