"""Dumps the stacks of a process that is to go on, without the risk of crashing it.

`faulthandler` reads the frames without the GIL, so it can follow a pointer that a running thread
has just freed. The compiled twin, `safe_dumps.pyx`, lets a short-lived process that shares our
memory do the reading, so that a fault ends only the dump. After such a fault `faulthandler`
still counts itself as busy, and makes no more. Plain Python cannot do this, and makes no dumps.
"""


def dump_on_signal(number: int, target: int) -> None:
    """Write the stacks to the descriptor at each such signal, if that can be made safe."""
